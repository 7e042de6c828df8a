#pragma once

// Pooling over the last two dimensions of [batch, channels, h, w] or [channels, h, w]. A result's
// memory is channels-last.

#include <keen/core/tensor.h>

#include <optional>

namespace keen {

struct MaxPool2dOptions {
  std::optional<Size2> stride = {};  ///< The window's size by default.
  Size2 padding = 0;
  Size2 dilation = 1;
  bool ceil_mode = false;  ///< Keeps a last window that sticks out.
};

/// The largest value in each window, or NaN if it holds one.
Tensor max_pool2d(const Tensor& x, Size2 kernel_size, const MaxPool2dOptions& options = {});

struct AvgPool2dOptions {
  std::optional<Size2> stride = {};  ///< The window's size by default.
  Size2 padding = 0;
  bool ceil_mode = false;  ///< Keeps a last window that sticks out.
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override = {};
};

/// The mean of each window.
Tensor avg_pool2d(const Tensor& x, Size2 kernel_size, const AvgPool2dOptions& options = {});

// LibTorch's positional stride `{1, 1}` would be read as a stride and a padding: write `{.stride =
// 1}`.
template <std::integral T>
Tensor max_pool2d(const Tensor&, Size2, std::initializer_list<T>) = delete;
template <std::integral T>
Tensor avg_pool2d(const Tensor&, Size2, std::initializer_list<T>) = delete;

}  // namespace keen
