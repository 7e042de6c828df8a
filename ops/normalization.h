#pragma once

// Each of these brings sets of elements to the mean 0 and the variance 1, and then applies an
// optional weight and bias. With a float16 or bfloat16 input, those may be float32.

#include <keen/core/tensor.h>

#include <optional>

namespace keen {

/// Over the last dimensions, which must have `normalized_shape`, as must the weight and the bias.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
/// layer_norm() that does not subtract the mean. `eps` defaults to the epsilon of the dtype that x
/// is computed in.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});
/// Over each of `num_groups` runs of channels in each sample of x [batch, channels, ...]. The
/// weight and the bias are for each channel.
Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
/// Over all of each channel of x [batch, channels, ...]. In training it uses the batch's
/// statistics, of which it needs more than one value a channel, and moves the running ones, if they
/// are given, a share `momentum` towards them. Otherwise it uses the running ones. `cudnn_enabled`
/// is ignored: it is there for code that comes from LibTorch.
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var, bool training,
                  double momentum = 0.1, double eps = 1e-5, bool cudnn_enabled = true);
/// batch_norm() of each sample by itself. The running statistics move towards the mean of the
/// samples'.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                     const Tensor& running_mean = {}, const Tensor& running_var = {},
                     bool use_input_stats = true, double momentum = 0.1, double eps = 1e-5,
                     bool cudnn_enabled = true);
/// x over its `p`-norm along `dim`, or over `eps` if that is larger.
Tensor normalize(const Tensor& x, double p = 2, int64_t dim = 1, double eps = 1e-12);

}  // namespace keen
