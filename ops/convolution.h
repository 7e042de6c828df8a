#pragma once

#include <keen/core/tensor.h>

namespace keen {

struct Conv2dOptions {
  Size2 stride = 1;
  Size2 padding = 0;  ///< Zeros on each side.
  Size2 dilation = 1;
  int64_t groups = 1;
};

/// The cross-correlation of x [batch, in, h, w], or [in, h, w], with weight [out, in / groups, kh,
/// kw], plus an optional bias [out]. The result's memory is channels-last.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv2dOptions& options = {});

/// LibTorch's positional stride `{1, 1}` would be read as a stride and a padding: write `{.stride =
/// 1}`.
template <std::integral T>
Tensor conv2d(const Tensor&, const Tensor&, const Tensor&, std::initializer_list<T>) = delete;

}  // namespace keen
