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

}  // namespace keen
