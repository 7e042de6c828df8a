#pragma once

// Activation functions with settings. Those without, such as relu and silu, are in elementwise.h.

#include <keen/core/tensor.h>

#include <string_view>

namespace keen {

/// x times the normal distribution's cumulative function. `approximate` is "none" or "tanh".
Tensor gelu(TensorArg x, std::string_view approximate = "none");
Tensor gelu(TensorArg, std::nullptr_t) = delete;
/// x if it is positive, and else x * negative_slope.
Tensor leaky_relu(TensorArg x, double negative_slope = 0.01);
/// x if it is positive, and else alpha * (exp(x) - 1).
Tensor elu(TensorArg x, double alpha = 1);
/// elu(), with the alpha and the scale that keep a layer's mean 0 and its variance 1.
Tensor selu(TensorArg x);
/// log(1 + exp(beta * x)) / beta, or x where beta * x is above `threshold`.
Tensor softplus(TensorArg x, double beta = 1, double threshold = 20);
/// Limits x to [min_val, max_val]. Unlike clamp(), it has no gradient at the limits.
Tensor hardtanh(TensorArg x, Scalar min_val = -1, Scalar max_val = 1);
/// hardtanh() from 0 to 6.
Tensor relu6(TensorArg x);
/// If `train`, zeroes each element with the probability `p`, and divides the others by 1 - p.
Tensor dropout(const Tensor& x, double p, bool train);

}  // namespace keen
