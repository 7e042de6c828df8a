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
/// Limits x to [min_val, max_val].
Tensor hardtanh(TensorArg x, Scalar min_val = -1, Scalar max_val = 1);
/// hardtanh() from 0 to 6.
Tensor relu6(TensorArg x);
/// x if it is positive, and else alpha * (exp(x / alpha) - 1).
Tensor celu(const Tensor& x, double alpha = 1);
/// leaky_relu() with a learnt slope: one for all, or one for each index of dimension 1.
Tensor prelu(const Tensor& x, const Tensor& weight);
/// x if it is above `threshold`, and else `value`.
Tensor threshold(TensorArg x, Scalar threshold, Scalar value);
/// 0 within `lambd` of 0, and else x.
Tensor hardshrink(TensorArg x, double lambd = 0.5);
/// Moves x towards 0 by at most `lambd`.
Tensor softshrink(TensorArg x, double lambd = 0.5);
/// x - tanh(x).
Tensor tanhshrink(const Tensor& x);
/// The first half of `dim` times the sigmoid of the second.
Tensor glu(const Tensor& x, int64_t dim = -1);

// The same in place.
inline const Tensor& relu_(const Tensor& x) { return x.relu_(); }
inline const Tensor& silu_(const Tensor& x) { return x.silu_(); }
const Tensor& gelu_(const Tensor& x, std::string_view approximate = "none");
const Tensor& leaky_relu_(const Tensor& x, double negative_slope = 0.01);
const Tensor& elu_(const Tensor& x, double alpha = 1);
const Tensor& selu_(const Tensor& x);
const Tensor& hardtanh_(const Tensor& x, Scalar min_val = -1, Scalar max_val = 1);
const Tensor& relu6_(const Tensor& x);
const Tensor& dropout_(const Tensor& x, double p, bool train);

/// If `train`, zeroes each element with the probability `p`, and divides the others by 1 - p.
Tensor dropout(const Tensor& x, double p, bool train);
/// dropout() of whole channels: one draw for each index of the first two dimensions.
Tensor feature_dropout(const Tensor& x, double p, bool train);

}  // namespace keen
