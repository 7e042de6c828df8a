#pragma once

// Pooling of [batch, channels, ...] or [channels, ...] over its last one, two or three dimensions.
// With a window of a given size, a result's memory is channels-last.

#include <keen/core/tensor.h>

#include <optional>

namespace keen {

/// An optional size that can also be written in braces: `2` or `{2, 1}`.
template <class Size>
struct PoolStride : std::optional<Size> {
  using std::optional<Size>::optional;  // NOLINT(modernize-use-equals-default): it is inherited.
  constexpr PoolStride(std::optional<Size> size) : std::optional<Size>(size) {}
  template <std::integral... Ts>
    requires(sizeof...(Ts) > 1)
  constexpr PoolStride(Ts... sizes) : std::optional<Size>(Size(sizes...)) {}
};

template <class Size>
struct MaxPoolOptions {
  PoolStride<Size> stride = {};  ///< The window's size by default.
  Size padding = 0;
  Size dilation = 1;
  bool ceil_mode = false;  ///< Keeps a last window that sticks out.
};

using MaxPool1dOptions = MaxPoolOptions<int64_t>;
using MaxPool2dOptions = MaxPoolOptions<Size2>;
using MaxPool3dOptions = MaxPoolOptions<Size3>;

/// The largest value in each window, or NaN if it holds one.
Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const MaxPool1dOptions& options = {});
Tensor max_pool2d(const Tensor& x, Size2 kernel_size, const MaxPool2dOptions& options = {});
Tensor max_pool3d(const Tensor& x, Size3 kernel_size, const MaxPool3dOptions& options = {});

/// The same, with the place of each value in the pooled dimensions, flattened.
ValuesAndIndices max_pool1d_with_indices(const Tensor& x, int64_t kernel_size,
                                         const MaxPool1dOptions& options = {});
ValuesAndIndices max_pool2d_with_indices(const Tensor& x, Size2 kernel_size,
                                         const MaxPool2dOptions& options = {});
ValuesAndIndices max_pool3d_with_indices(const Tensor& x, Size3 kernel_size,
                                         const MaxPool3dOptions& options = {});

template <class Size>
struct AvgPoolOptions {
  PoolStride<Size> stride = {};  ///< The window's size by default.
  Size padding = 0;
  bool ceil_mode = false;  ///< Keeps a last window that sticks out.
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override = {};
};

using AvgPool1dOptions = AvgPoolOptions<int64_t>;
using AvgPool2dOptions = AvgPoolOptions<Size2>;
using AvgPool3dOptions = AvgPoolOptions<Size3>;

/// The mean of each window.
Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const AvgPool1dOptions& options = {});
Tensor avg_pool2d(const Tensor& x, Size2 kernel_size, const AvgPool2dOptions& options = {});
Tensor avg_pool3d(const Tensor& x, Size3 kernel_size, const AvgPool3dOptions& options = {});

/// The means of windows that cover the input, and are so many that the result has `output_size`.
Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, Size2 output_size);
Tensor adaptive_avg_pool3d(const Tensor& x, Size3 output_size);

/// The largest values of the same windows. As in PyTorch's functional interface, it gives only the
/// values.
Tensor adaptive_max_pool1d(const Tensor& x, int64_t output_size);
Tensor adaptive_max_pool2d(const Tensor& x, Size2 output_size);
Tensor adaptive_max_pool3d(const Tensor& x, Size3 output_size);

// LibTorch's positional stride `{1, 1}` would be read as a stride and a padding: write `{.stride =
// 1}`.
template <std::integral T>
Tensor max_pool2d(const Tensor&, Size2, std::initializer_list<T>) = delete;
template <std::integral T>
Tensor max_pool3d(const Tensor&, Size3, std::initializer_list<T>) = delete;
template <std::integral T>
ValuesAndIndices max_pool2d_with_indices(const Tensor&, Size2, std::initializer_list<T>) = delete;
template <std::integral T>
ValuesAndIndices max_pool3d_with_indices(const Tensor&, Size3, std::initializer_list<T>) = delete;
template <std::integral T>
Tensor avg_pool2d(const Tensor&, Size2, std::initializer_list<T>) = delete;
template <std::integral T>
Tensor avg_pool3d(const Tensor&, Size3, std::initializer_list<T>) = delete;

}  // namespace keen
