#pragma once

#include <keen/nn/module.h>
#include <keen/ops/normalization.h>

namespace keen {
namespace nn {

struct BatchNormOptions {
  double eps = 1e-5;
  /// Without one, the running statistics are the mean of all batches', and a step waits for its
  /// device.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  /// Otherwise eval mode uses the batch's statistics too.
  bool track_running_stats = true;
  Device device = {};
  Dtype dtype = kFloat32;
};

struct InstanceNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
  Device device = {};
  Dtype dtype = kFloat32;
};

}  // namespace nn

namespace detail {

/// What batch and instance normalisation share.
struct ChannelNorm : nn::Module {
  nn::Parameter weight;
  nn::Parameter bias;
  nn::Buffer running_mean;
  nn::Buffer running_var;
  nn::Buffer num_batches_tracked;
  double eps;
  std::optional<double> momentum;
  /// If set, the batch's statistics in training are those of all processes.
  std::function<Tensor(const Tensor&)> sum_over_ranks;

 protected:
  ChannelNorm(int64_t num_features, const nn::BatchNormOptions& options);
  ChannelNorm(int64_t num_features, const nn::InstanceNormOptions& options);

  Tensor over_batch(const Tensor& x, int rank) const;
  Tensor over_samples(const Tensor& x, int rank) const;

 private:
  void check_input(const char* name, const Tensor& x, bool rank_fits, int64_t dim) const;
  Tensor over_ranks(const Tensor& x, double share) const;

  int64_t num_features_;
};

}  // namespace detail

namespace nn {

/// batch_norm() of x [batch, num_features, ...], with kRank more dimensions; BatchNorm1d takes none
/// too.
template <int kRank>
struct BatchNorm : detail::ChannelNorm {
  explicit BatchNorm(int64_t num_features, const BatchNormOptions& options = {})
      : ChannelNorm(num_features, options) {}
  KEEN_MODULE(weight, bias, running_mean, running_var, num_batches_tracked)
  Tensor forward(const Tensor& x) const { return over_batch(x, kRank); }
};

/// instance_norm() of x [batch, num_features, ...] or [num_features, ...].
template <int kRank>
struct InstanceNorm : detail::ChannelNorm {
  explicit InstanceNorm(int64_t num_features, const InstanceNormOptions& options = {})
      : ChannelNorm(num_features, options) {}
  KEEN_MODULE(weight, bias, running_mean, running_var, num_batches_tracked)
  Tensor forward(const Tensor& x) const { return over_samples(x, kRank); }
};

using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;
using InstanceNorm1d = InstanceNorm<1>;
using InstanceNorm2d = InstanceNorm<2>;
using InstanceNorm3d = InstanceNorm<3>;

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
  Device device = {};
  Dtype dtype = kFloat32;
};

/// layer_norm() over the last dimensions of x, which must be `normalized_shape`.
struct LayerNorm : Module {
  explicit LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options = {});
  template <std::integral T>
  explicit LayerNorm(T features, const LayerNormOptions& options = {})
      : LayerNorm(Shape{features}, options) {}

  Parameter weight;
  Parameter bias;
  KEEN_MODULE(weight, bias)

  Tensor forward(const Tensor& x) const { return layer_norm(x, shape_, weight, bias, eps_); }

 private:
  Shape shape_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps = {};
  bool elementwise_affine = true;
  Device device = {};
  Dtype dtype = kFloat32;
};

/// rms_norm() over the last dimensions of x, which must be `normalized_shape`.
struct RMSNorm : Module {
  explicit RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options = {});
  template <std::integral T>
  explicit RMSNorm(T features, const RMSNormOptions& options = {})
      : RMSNorm(Shape{features}, options) {}

  Parameter weight;
  KEEN_MODULE(weight)

  Tensor forward(const Tensor& x) const { return rms_norm(x, shape_, weight, eps_); }

 private:
  Shape shape_;
  std::optional<double> eps_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
  Device device = {};
  Dtype dtype = kFloat32;
};

/// group_norm() of x [batch, num_channels, ...].
struct GroupNorm : Module {
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});

  Parameter weight;
  Parameter bias;
  KEEN_MODULE(weight, bias)

  Tensor forward(const Tensor& x) const { return group_norm(x, groups_, weight, bias, eps_); }

 private:
  int64_t groups_;
  double eps_;
};

struct LocalResponseNormOptions {
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};

/// x / (k + alpha * the mean square of `size` neighbouring channels) ^ beta.
struct LocalResponseNorm : Module {
  explicit LocalResponseNorm(int64_t size, const LocalResponseNormOptions& options = {});
  KEEN_MODULE()
  Tensor forward(const Tensor& x) const;

 private:
  int64_t size_;
  LocalResponseNormOptions options_;
};

}  // namespace nn
}  // namespace keen
