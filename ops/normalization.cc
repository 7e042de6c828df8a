#include <keen/ops/normalization.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/copies.h>
#include <keen/ops/draws.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/normalization.h>

namespace keen {
namespace {

using detail::as_op;
using detail::call;
using detail::fail;
using detail::reshaped;
using detail::same;
using detail::sizes_of;

/// A weight, a bias or a statistic in the dtype that x is computed in, or `neutral` if there is
/// none.
Tensor parameter(const char* what, const Tensor& x, const Tensor& given, const Shape& shape,
                 double neutral) {
  detail::check_floating("norm", x.dtype());
  const Dtype wide = detail::without_narrowing(x.dtype());
  if (!given.defined()) return full(shape, neutral, {wide, x.device()});
  if (given.dtype() != wide) detail::check_same_dtype("norm", x, given);
  detail::check_shape("norm", what, given, shape);
  return given.to(wide);
}

Tensor normalize_last(const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias,
                      double eps, bool centered) {
  if (shape.empty() || std::ssize(shape) > x.dim() ||
      !same(sizes_of(x).last(shape.size()), shape)) {
    fail(ErrorKind::kShape, "norm", "the input {} does not end in the normalized_shape {}",
         x.sym_sizes(), shape);
  }
  const detail::LayerNormOp op{{}, std::ssize(shape), eps, centered};
  return call(op, x, parameter("weight", x, weight, shape, 1),
              parameter("bias", x, bias, shape, 0))[0];
}

Shape channels_of(const Tensor& x) {
  if (x.dim() < 2)
    fail(ErrorKind::kShape, "norm", "expected [batch, channels, ...], but got {}", x.sym_sizes());
  return {x.sym_size(1)};
}

void check_running(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                   bool needed) {
  if (running_mean.defined() != running_var.defined() || (needed && !running_mean.defined())) {
    fail(ErrorKind::kValue, "norm", "expected both running_mean and running_var{}",
         needed ? " outside training" : ", or neither");
  }
  for (const Tensor* running : {&running_mean, &running_var}) {
    if (!running->defined()) continue;
    parameter("running statistic", x, *running, channels_of(x), 0);
    if (running->requires_grad() && is_grad_enabled())
      fail(ErrorKind::kAutograd, "norm", "a running statistic cannot require a gradient");
  }
}

void check_several(const Tensor& x, Dim count) {
  if (same(count, 1))
    fail(ErrorKind::kShape, "norm",
         "training needs more than one value for each channel, but the input is {}", x.sym_sizes());
}

/// `moments` holds means and biased variances, each of `count` values.
void update_running(const Tensor& running_mean, const Tensor& running_var, const Tensor& moments,
                    Dim count, double momentum) {
  if (!running_mean.defined() || detail::is_recomputing()) return;
  const NoGradGuard no_grad;
  running_mean.lerp_(moments[0], momentum);
  running_var.lerp_(moments[1] * count / (count - 1), momentum);
}

}  // namespace

void detail::derive_normalization(Backward& b, const Shape& form, const Shape& weight_form,
                                  const Ints& dims, double eps, bool centered,
                                  const Tensor& fixed) {
  const Dtype wide = b.input(1).dtype();
  const Tensor g = reshaped(b.grad().to(wide), form);
  Tensor x = reshaped(b.input(0).to(wide), form);
  if (centered) x = x - (fixed.defined() ? fixed[0].view(weight_form) : x.mean(dims, true));
  const Tensor scale =
      rsqrt((fixed.defined() ? fixed[1].view(weight_form) : square(x).mean(dims, true)) + eps);
  const Tensor unit = x * scale;
  if (b.needs(0)) {
    Tensor back = g * reshaped(b.input(1), weight_form);
    if (!fixed.defined()) {
      const Tensor along = unit * (back * unit).mean(dims, true);
      back = (centered ? back - back.mean(dims, true) : back) - along;
    }
    b.set(0, reshaped(back * scale, b.input_sizes(0)));
  }
  if (b.needs(1)) b.set(1, reshaped((g * unit).sum_to_size(weight_form), b.input_sizes(1)));
  if (b.needs(2)) b.set(2, reshaped(g.sum_to_size(weight_form), b.input_sizes(2)));
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  if (detail::autocasts())
    return detail::widening(layer_norm, x, normalized_shape, weight, bias, eps);
  return as_op("layer_norm", [&] {
    return normalize_last(x, normalized_shape, weight, bias, eps, /*centered=*/true);
  });
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  if (detail::autocasts()) return detail::widening(rms_norm, x, normalized_shape, weight, eps);
  return as_op("rms_norm", [&] {
    // As in PyTorch, this norm alone takes a weight of any dtype.
    const Tensor scale =
        weight.defined() ? weight.to(detail::without_narrowing(x.dtype())) : weight;
    return normalize_last(x, normalized_shape, scale, {},
                          eps.value_or(x.dtype() == kFloat64 ? DBL_EPSILON : FLT_EPSILON),
                          /*centered=*/false);
  });
}

Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  if (detail::autocasts()) return detail::widening(group_norm, x, num_groups, weight, bias, eps);
  return as_op("group_norm", [&] {
    const Shape channels = channels_of(x);
    if (num_groups < 1 || channels[0] % num_groups != 0) {
      fail(ErrorKind::kValue, "group_norm", "cannot split the {} channels of {} into {} groups",
           channels[0], x.sym_sizes(), num_groups);
    }
    return call(detail::GroupNormOp{{}, num_groups, eps}, x,
                parameter("weight", x, weight, channels, 1),
                parameter("bias", x, bias, channels, 0))[0];
  });
}

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var, bool training,
                  double momentum, double eps, bool /*cudnn_enabled*/) {
  return as_op("batch_norm", [&] {
    const Shape channels = channels_of(x);
    const Tensor scale = parameter("weight", x, weight, channels, 1);
    const Tensor shift = parameter("bias", x, bias, channels, 0);
    check_running(x, running_mean, running_var, !training);
    const Dim count = x.sym_size(0) * detail::product(sizes_of(x).subspan(2));
    if (training) check_several(x, count);
    const Tensor moments = training ? call(detail::ChannelMomentsOp{}, x)
                                    : stack({running_mean, running_var}).to(scale.dtype());
    const Tensor result = call(detail::BatchNormOp{eps, training}, x, scale, shift, moments);
    if (training && !same(count, 0))
      update_running(running_mean, running_var, moments, count, momentum);
    return result;
  });
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const Tensor& running_mean, const Tensor& running_var, bool use_input_stats,
                     double momentum, double eps, bool /*cudnn_enabled*/) {
  const detail::Uncast uncast;
  return as_op("instance_norm", [&] {
    if (!use_input_stats)
      return batch_norm(x, weight, bias, running_mean, running_var, false, momentum, eps);
    check_running(x, running_mean, running_var, false);
    const Dim channels = channels_of(x)[0];
    const Dim count = detail::product(sizes_of(x).subspan(2));
    check_several(x, count);
    const Tensor result = group_norm(x, std::max<int64_t>(channels.value(), 1), weight, bias, eps);
    if (running_mean.defined() && !same(x.sym_numel(), 0)) {
      const Tensor each = call(detail::ChannelMomentsOp{},
                               reshaped(x.detach(), {1, x.sym_size(0) * channels, count}));
      update_running(running_mean, running_var, each.view({2, x.sym_size(0), channels}).mean(1),
                     count, momentum);
    }
    return result;
  });
}

Tensor normalize(const Tensor& x, double p, int64_t dim, double eps) {
  if (detail::autocasts()) return detail::widening(normalize, x, p, dim, eps);
  return as_op("normalize", [&] {
    return detail::computing_wide(
        x, [&](const Tensor& wide) { return wide / wide.norm(p, dim, true).clamp_min(eps); });
  });
}

}  // namespace keen
