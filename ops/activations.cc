#include <keen/ops/activations.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/primitives/activations.h>
#include <keen/ops/random.h>

namespace keen {

using detail::apply;
using detail::apply_in_place;
using detail::fail;

namespace {

/// Zeroes by a mask of `shape`, which broadcasts to that of x.
Tensor drop(const char* op, const Tensor& x, const Shape& shape, double p, bool train) {
  if (!(p >= 0 && p <= 1)) fail(ErrorKind::kValue, op, "expected p from 0 to 1, but got {}", p);
  if (!train || p == 0) return x;
  return detail::as_op(op, [&] {
    detail::check_floating(op, x.dtype());
    // The tape keeps only the mask of bools.
    return x * (rand(shape, {.device = x.device()}) >= p) * (p == 1 ? 0 : 1 / (1 - p));
  });
}

bool is_tanh(std::string_view approximate) {
  if (approximate != "none" && approximate != "tanh") {
    fail(ErrorKind::kValue, "gelu", R"(expected approximate to be "none" or "tanh", but got "{}")",
         approximate);
  }
  return approximate == "tanh";
}

std::pair<Scalar, Scalar> hardtanh_limits(Dtype dtype, Scalar min_val, Scalar max_val) {
  if (min_val.to<double>() > max_val.to<double>()) {
    fail(ErrorKind::kValue, "hardtanh", "min_val {} is above max_val {}", min_val, max_val);
  }
  return {detail::as_setting("hardtanh", min_val, dtype),
          detail::as_setting("hardtanh", max_val, dtype)};
}

// From Klambauer and others, 2017.
constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluScale = 1.0507009873554805;

}  // namespace

Tensor gelu(TensorArg x, std::string_view approximate) {
  return is_tanh(approximate) ? apply<detail::GeluTanhOp>(x) : apply<detail::GeluOp>(x);
}

Tensor leaky_relu(TensorArg x, double negative_slope) {
  return apply<detail::LeakyReluOp>(x, negative_slope);
}

Tensor elu(TensorArg x, double alpha) { return apply<detail::EluOp>(x, alpha, 1); }

Tensor selu(TensorArg x) {
  return detail::as_op("selu", [&] { return apply<detail::EluOp>(x, kSeluAlpha, kSeluScale); });
}

Tensor softplus(TensorArg x, double beta, double threshold) {
  if (detail::autocasts())
    return apply<detail::SoftplusOp>(detail::autocast_wide(*x), beta, threshold);
  return apply<detail::SoftplusOp>(x, beta, threshold);
}

Tensor hardtanh(TensorArg x, Scalar min_val, Scalar max_val) {
  const auto [low, high] = hardtanh_limits(x->dtype(), min_val, max_val);
  return apply<detail::HardtanhOp>(x, low, high);
}

Tensor relu6(TensorArg x) {
  return detail::as_op("relu6", [&] { return hardtanh(x, 0, 6); });
}

Tensor celu(const Tensor& x, double alpha) {
  if (alpha == 0) fail(ErrorKind::kValue, "celu", "alpha must not be 0");
  return detail::as_op("celu", [&] {
    if (alpha == 1) return elu(x);
    return detail::computing_wide(x, [&](const Tensor& wide) {
      // A negative alpha turns the quotient's sign round, and so the branch that elu() takes.
      return alpha > 0 ? apply<detail::EluOp>(wide / alpha, 1, alpha)
                       : where(wide > 0, wide, expm1(where(wide > 0, 0, wide) / alpha) * alpha);
    });
  });
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  if (detail::autocasts()) return detail::narrowing(prelu, x, weight);
  return detail::as_op("prelu", [&] {
    detail::check_floating("prelu", x.dtype());
    detail::check_same_dtype("prelu", x, weight);
    Shape along = Shape::filled(x.dim(), 1);
    if (x.dim() > 1 && !detail::same(weight.sym_numel(), 1)) along[1] = x.sym_size(1);
    if (weight.dim() > 1 || !detail::same(weight.sym_numel(), detail::product(along))) {
      fail(ErrorKind::kShape, "prelu",
           "expected one weight, or one for each channel of {}, but got {}", x.sym_sizes(),
           weight.sym_sizes());
    }
    return apply<detail::LeakyReluOp>(x, weight.view(along));
  });
}

Tensor threshold(TensorArg x, Scalar threshold, Scalar value) {
  return apply<detail::ThresholdOp>(x, detail::as_setting("threshold", threshold, x->dtype()),
                                    detail::as_setting("threshold", value, x->dtype()));
}

Tensor hardshrink(TensorArg x, double lambd) { return apply<detail::HardshrinkOp>(x, lambd); }

Tensor softshrink(TensorArg x, double lambd) {
  if (!(lambd >= 0))
    fail(ErrorKind::kValue, "softshrink", "expected a lambd of at least 0, but got {}", lambd);
  return apply<detail::SoftshrinkOp>(x, lambd);
}

Tensor tanhshrink(const Tensor& x) {
  return detail::as_op("tanhshrink", [&] {
    return detail::computing_wide(x, [](const Tensor& wide) { return wide - tanh(wide); });
  });
}

Tensor glu(const Tensor& x, int64_t dim) {
  return detail::as_op("glu", [&] {
    const Dim half = x.sym_size(dim) / 2;
    if (!detail::same(2 * half, x.sym_size(dim))) {
      fail(ErrorKind::kShape, "glu", "cannot halve dimension {} of {}", dim, x.sym_sizes());
    }
    return detail::computing_wide(x, [&](const Tensor& wide) {
      return wide.narrow(dim, 0, half) * sigmoid(wide.narrow(dim, half, half));
    });
  });
}

Tensor dropout(const Tensor& x, double p, bool train) {
  return drop("dropout", x, x.sym_sizes(), p, train);
}

Tensor feature_dropout(const Tensor& x, double p, bool train) {
  if (!train || p == 0) return drop("feature_dropout", x, {}, p, train);
  if (x.dim() < 2)
    fail(ErrorKind::kShape, "feature_dropout", "expected [batch, channels, ...], but got {}",
         x.sym_sizes());
  Shape shape = x.sym_sizes();
  std::fill(shape.begin() + 2, shape.end(), 1);
  return drop("feature_dropout", x, shape, p, train);
}

const Tensor& gelu_(const Tensor& x, std::string_view approximate) {
  return is_tanh(approximate) ? apply_in_place<detail::GeluTanhOp>(x)
                              : apply_in_place<detail::GeluOp>(x);
}

const Tensor& leaky_relu_(const Tensor& x, double negative_slope) {
  return apply_in_place<detail::LeakyReluOp>(x, negative_slope);
}

const Tensor& elu_(const Tensor& x, double alpha) {
  return apply_in_place<detail::EluOp>(x, alpha, 1);
}

const Tensor& selu_(const Tensor& x) {
  detail::as_op("selu", [&] { apply_in_place<detail::EluOp>(x, kSeluAlpha, kSeluScale); });
  return x;
}

const Tensor& hardtanh_(const Tensor& x, Scalar min_val, Scalar max_val) {
  const auto [low, high] = hardtanh_limits(x.dtype(), min_val, max_val);
  return apply_in_place<detail::HardtanhOp>(x, low, high);
}

const Tensor& relu6_(const Tensor& x) {
  detail::as_op("relu6", [&] { hardtanh_(x, 0, 6); });
  return x;
}

const Tensor& dropout_(const Tensor& x, double p, bool train) {
  const Tensor dropped = dropout(x, p, train);
  return dropped.is_same(x) ? x : x.copy_(dropped);
}

}  // namespace keen
