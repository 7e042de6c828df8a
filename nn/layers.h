#pragma once

// Layers, with PyTorch's parameter layouts and initialisation: uniform within 1 / sqrt(fan-in).

#include <keen/nn/module.h>
#include <keen/ops/convolution.h>
#include <keen/ops/matmul.h>

namespace keen::nn {

struct LinearOptions {
  bool bias = true;
  Device device = {};
  Dtype dtype = kFloat32;
};

/// x * weight^T + bias, over the last dimension of x.
struct Linear : Module {
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});

  Parameter weight;  ///< [out_features, in_features]
  Parameter bias;
  KEEN_MODULE(weight, bias)

  Tensor forward(const Tensor& x) const { return linear(x, weight, bias); }
};

struct Conv2dOptions {
  Size2 stride = 1;
  ConvPadding<Size2> padding = 0;
  Size2 dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  Device device = {};
  Dtype dtype = kFloat32;
};

/// conv2d() with its weights.
struct Conv2d : Module {
  Conv2d(int64_t in_channels, int64_t out_channels, Size2 kernel_size,
         const Conv2dOptions& options = {});
  /// Settings are named: `{.stride = 2}`.
  template <std::integral T>
  Conv2d(int64_t, int64_t, Size2, std::initializer_list<T>) = delete;

  Parameter weight;  ///< [out_channels, in_channels / groups, kernel height, kernel width]
  Parameter bias;
  KEEN_MODULE(weight, bias)

  Tensor forward(const Tensor& x) const { return conv2d(x, weight, bias, options_); }

 private:
  keen::Conv2dOptions options_;
};

}  // namespace keen::nn
