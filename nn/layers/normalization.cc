#include <keen/nn/layers/normalization.h>

#include <keen/nn/layers/weights.h>
#include <keen/ops/composing.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/draws.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/rearranging.h>

namespace keen {
namespace detail {

ChannelNorm::ChannelNorm(int64_t num_features, const nn::BatchNormOptions& options)
    : eps(options.eps), momentum(options.momentum), num_features_(num_features) {
  const WeightMaker make("normalisation", options);
  if (options.affine) {
    weight = make.constant({num_features}, 1);
    bias = make.constant({num_features}, 0);
  }
  if (options.track_running_stats) {
    running_mean = make.constant({num_features}, 0);
    running_var = make.constant({num_features}, 1);
    num_batches_tracked = zeros({}, {.dtype = kInt64, .device = options.device});
  }
}

ChannelNorm::ChannelNorm(int64_t num_features, const nn::InstanceNormOptions& o)
    : ChannelNorm(num_features, nn::BatchNormOptions{o.eps, o.momentum, o.affine,
                                                     o.track_running_stats, o.device, o.dtype}) {}

void ChannelNorm::check_input(const char* name, const Tensor& x, bool rank_fits,
                              int64_t dim) const {
  if (!rank_fits)
    fail(ErrorKind::kShape, name, "the input {} has the wrong number of dimensions", x.sym_sizes());
  if (!same(x.sym_size(dim), num_features_)) {
    fail(ErrorKind::kShape, name, "expected {} channels, but the input {} has {}", num_features_,
         x.sym_sizes(), x.sym_size(dim));
  }
}

Tensor ChannelNorm::over_batch(const Tensor& x, int rank) const {
  constexpr const char* kNames[] = {"BatchNorm1d", "BatchNorm2d", "BatchNorm3d"};
  return as_op(kNames[rank - 1], [&] {
    check_input(kNames[rank - 1], x, x.dim() == rank + 2 || (rank == 1 && x.dim() == 2), 1);
    const bool counts = is_training() && num_batches_tracked.defined() && !is_recomputing();
    double share = momentum.value_or(0);
    if (!momentum && counts && !x.device().is_meta())
      share = 1 / (num_batches_tracked.item<double>() + 1);
    Tensor result = sum_over_ranks && is_training()
                        ? over_ranks(x, share)
                        : batch_norm(x, weight, bias, running_mean, running_var,
                                     is_training() || !running_mean.defined(), share, eps);
    if (counts) num_batches_tracked.add_(1);
    return result;
  });
}

Tensor ChannelNorm::over_ranks(const Tensor& x, double share) const {
  const Uncast uncast;
  // Channels last, so that their statistics broadcast.
  const Tensor rows = x.to(info(x.dtype()).compute).movedim(1, -1);
  Ints dims;
  for (int64_t dim = 0; dim < x.dim() - 1; ++dim) dims.push_back(dim);
  const Tensor own_count = ones_like(rows.narrow(-1, 0, 1)).sum(dims);
  const Tensor sums = sum_over_ranks(cat({own_count, rows.sum(dims)}));
  const Tensor count = sums[0].detach();
  const Tensor mean = sums.slice(0, 1) / count;
  const Tensor centred = rows - mean;
  const Tensor squares = sum_over_ranks(square(centred).sum(dims));
  if (running_mean.defined() && !is_recomputing()) {
    const NoGradGuard no_grad;
    running_mean.lerp_(mean.to(running_mean.dtype()), share);
    running_var.lerp_((squares / (count - 1).clamp_min(1)).to(running_var.dtype()), share);
  }
  const Tensor scale = rsqrt(squares / count + eps);
  const Tensor y = weight.defined() ? addcmul(bias, centred, scale * weight) : centred * scale;
  return as_new(y.to(x.dtype()).movedim(-1, 1));
}

Tensor ChannelNorm::over_samples(const Tensor& x, int rank) const {
  constexpr const char* kNames[] = {"InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"};
  return as_op(kNames[rank - 1], [&] {
    const bool is_batch = x.dim() == rank + 2;
    check_input(kNames[rank - 1], x, is_batch || x.dim() == rank + 1, -rank - 1);
    const Tensor result =
        instance_norm(is_batch ? x : x.unsqueeze(0), weight, bias, running_mean, running_var,
                      is_training() || !running_mean.defined(), momentum.value_or(0), eps);
    return is_batch ? result : as_new(result.squeeze(0));
  });
}

}  // namespace detail

namespace nn {

LayerNorm::LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options)
    : shape_(normalized_shape), eps_(options.eps) {
  const detail::WeightMaker make("LayerNorm", options);
  if (options.elementwise_affine) weight = make.constant(shape_, 1);
  if (options.elementwise_affine && options.bias) bias = make.constant(shape_, 0);
}

RMSNorm::RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options)
    : shape_(normalized_shape), eps_(options.eps) {
  if (options.elementwise_affine)
    weight = detail::WeightMaker("RMSNorm", options).constant(shape_, 1);
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : groups_(num_groups), eps_(options.eps) {
  if (num_groups < 1 || num_channels % num_groups != 0) {
    detail::fail(ErrorKind::kValue, "GroupNorm", "cannot split {} channels into {} groups",
                 num_channels, num_groups);
  }
  if (!options.affine) return;
  const detail::WeightMaker make("GroupNorm", options);
  weight = make.constant({num_channels}, 1);
  bias = make.constant({num_channels}, 0);
}

LocalResponseNorm::LocalResponseNorm(int64_t size, const LocalResponseNormOptions& options)
    : size_(size), options_(options) {
  detail::check_positive("LocalResponseNorm", "size", size);
}

Tensor LocalResponseNorm::forward(const Tensor& x) const {
  return detail::as_op("LocalResponseNorm", [&] {
    if (x.dim() < 3) {
      detail::fail(ErrorKind::kShape, "LocalResponseNorm",
                   "expected [batch, channels, ...], but got {}", x.sym_sizes());
    }
    return detail::computing_wide(x, [&](const Tensor& wide) {
      const Tensor squares = pad(square(wide).movedim(1, -1), {size_ / 2, (size_ - 1) / 2});
      const Tensor means = squares.unfold(-1, size_, 1).mean(-1).movedim(-1, 1);
      return wide / pow(means * options_.alpha + options_.k, options_.beta);
    });
  });
}

}  // namespace nn
}  // namespace keen
