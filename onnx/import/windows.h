#pragma once

#include <keen/onnx/import/node_call.h>

namespace keen::detail::onnx {

/// The convolution that the node's attributes describe. The bias may be undefined.
Tensor convolve(const NodeCall& c, const Tensor& x, const Tensor& weight, const Tensor& bias);

}  // namespace keen::detail::onnx
