#include <keen/ops/activations.h>

#include <keen/ops/primitives/activations.h>
#include <keen/ops/primitives/checks.h>
#include <keen/ops/random.h>

namespace keen {

using detail::apply;
using detail::fail;

Tensor gelu(TensorArg x, std::string_view approximate) {
  if (approximate == "none") return apply<detail::GeluOp>(x);
  if (approximate == "tanh") return apply<detail::GeluTanhOp>(x);
  fail(ErrorKind::kValue, "gelu", R"(expected approximate to be "none" or "tanh", but got "{}")",
       approximate);
}

Tensor leaky_relu(TensorArg x, double negative_slope) {
  return apply<detail::LeakyReluOp>(x, negative_slope);
}

Tensor elu(TensorArg x, double alpha) { return apply<detail::EluOp>(x, alpha, 1); }

Tensor selu(TensorArg x) {
  // From Klambauer and others, 2017.
  return detail::as_op(
      "selu", [&] { return apply<detail::EluOp>(x, 1.6732632423543772, 1.0507009873554805); });
}

Tensor softplus(TensorArg x, double beta, double threshold) {
  return apply<detail::SoftplusOp>(x, beta, threshold);
}

Tensor hardtanh(TensorArg x, Scalar min_val, Scalar max_val) {
  if (min_val.to<double>() > max_val.to<double>()) {
    fail(ErrorKind::kValue, "hardtanh", "min_val {} is above max_val {}", min_val, max_val);
  }
  return apply<detail::HardtanhOp>(x, detail::as_setting("hardtanh", min_val, x->dtype()),
                                   detail::as_setting("hardtanh", max_val, x->dtype()));
}

Tensor relu6(TensorArg x) {
  return detail::as_op("relu6", [&] { return hardtanh(x, 0, 6); });
}

Tensor dropout(const Tensor& x, double p, bool train) {
  if (!(p >= 0 && p <= 1))
    fail(ErrorKind::kValue, "dropout", "expected p from 0 to 1, but got {}", p);
  if (!train || p == 0) return x;
  return detail::as_op("dropout", [&] {
    detail::check_floating("dropout", x.dtype());
    // The tape keeps only the mask of bools.
    return x * (rand_like(x, kFloat32) >= p) * (p == 1 ? 0 : 1 / (1 - p));
  });
}

}  // namespace keen
