#include <keen/nn/init.h>

#include <keen/dispatch/modes.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/linalg.h>
#include <keen/ops/primitives/checks.h>
#include <keen/ops/random.h>

#include <cmath>
#include <numbers>

namespace keen::nn::init {
namespace {

using detail::fail;

template <class Fill>
const Tensor& filled(const char* op, const Tensor& x, const Fill& fill) {
  const NoGradGuard no_grad;
  detail::as_op(op, [&] {
    if (x.numel() > 0) fill();
  });
  return x;
}

struct Fans {
  explicit Fans(const Tensor& x) {
    if (x.dim() < 2)
      fail(ErrorKind::kShape, "init", "expected a weight [out, in, ...], but got {}", x.sizes());
    in = static_cast<double>(x.numel()) / static_cast<double>(x.size(0));
    out = static_cast<double>(x.numel()) / static_cast<double>(x.size(1));
  }
  double in;
  double out;
};

double xavier_deviation(const Tensor& x, double gain) {
  const Fans fans(x);
  return gain * std::sqrt(2 / (fans.in + fans.out));
}

double kaiming_deviation(const Tensor& x, double a, std::string_view mode,
                         std::string_view nonlinearity) {
  if (mode != "fan_in" && mode != "fan_out")
    fail(ErrorKind::kValue, "init", R"(expected "fan_in" or "fan_out", but got "{}")", mode);
  return calculate_gain(nonlinearity, a) / std::sqrt(mode == "fan_in" ? Fans(x).in : Fans(x).out);
}

void uniform_with_deviation(const Tensor& x, double deviation, GeneratorArg generator) {
  x.uniform_(-std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation, generator);
}

}  // namespace

const Tensor& constant_(const Tensor& x, Scalar value) {
  return filled("constant_", x, [&] { x.fill_(value); });
}

const Tensor& eye_(const Tensor& x) {
  return filled("eye_", x, [&] {
    detail::check_rank("eye_", "weight", x, 2);
    x.zero_().fill_diagonal_(1);
  });
}

const Tensor& dirac_(const Tensor& x, int64_t groups) {
  return filled("dirac_", x, [&] {
    if (x.dim() < 3 || groups < 1 || x.size(0) % groups != 0) {
      fail(ErrorKind::kShape, "dirac_", "expected a convolution's weight in {} groups, but got {}",
           groups, x.sizes());
    }
    Tensor centre = x.zero_();
    while (centre.dim() > 2) centre = centre.select(2, centre.size(2) / 2);
    centre.unflatten(0, {groups, -1}).diagonal(0, 1, 2).fill_(1);
  });
}

const Tensor& uniform_(const Tensor& x, double a, double b, GeneratorArg generator) {
  return filled("uniform_", x, [&] { x.uniform_(a, b, generator); });
}

const Tensor& normal_(const Tensor& x, double mean, double std, GeneratorArg generator) {
  return filled("normal_", x, [&] { x.normal_(mean, std, generator); });
}

const Tensor& trunc_normal_(const Tensor& x, double mean, double std, double a, double b,
                            GeneratorArg generator) {
  return filled("trunc_normal_", x, [&] {
    detail::check_floating("trunc_normal_", x.dtype());
    if (!(std > 0 && a < b)) {
      fail(ErrorKind::kValue, "trunc_normal_", "expected std > 0 and a < b, but got {}, {} and {}",
           std, a, b);
    }
    const double scale = std * std::numbers::sqrt2;
    const double low = std::erf((a - mean) / scale);
    const double high = std::erf((b - mean) / scale);
    if (std::max(low, -high) > 1 - 1e-9) {
      fail(ErrorKind::kValue, "trunc_normal_", "[{}, {}] is over 6 deviations from the mean {}", a,
           b, mean);
    }
    // In float32, one draw in 2^24 would be -1, whose inverse is the far bound.
    const Tensor levels = x.new_empty(x.sizes(), {.dtype = detail::widest_float(x.device())})
                              .uniform_(low, high, generator);
    x.copy_(levels.erfinv_().mul_(scale).add_(mean).clamp_(a, b));
  });
}

double calculate_gain(std::string_view nonlinearity, double negative_slope) {
  for (const char* name : {"linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
                           "conv_transpose2d", "conv_transpose3d", "sigmoid"}) {
    if (nonlinearity == name) return 1;
  }
  if (nonlinearity == "tanh") return 5.0 / 3;
  if (nonlinearity == "relu") return std::numbers::sqrt2;
  if (nonlinearity == "selu") return 0.75;
  if (nonlinearity == "leaky_relu") return std::sqrt(2 / (1 + negative_slope * negative_slope));
  fail(ErrorKind::kValue, "calculate_gain", "there is no gain for \"{}\"", nonlinearity);
}

const Tensor& xavier_uniform_(const Tensor& x, double gain, GeneratorArg generator) {
  return filled("xavier_uniform_", x,
                [&] { uniform_with_deviation(x, xavier_deviation(x, gain), generator); });
}

const Tensor& xavier_normal_(const Tensor& x, double gain, GeneratorArg generator) {
  return filled("xavier_normal_", x, [&] { x.normal_(0, xavier_deviation(x, gain), generator); });
}

const Tensor& kaiming_uniform_(const Tensor& x, double a, std::string_view mode,
                               std::string_view nonlinearity, GeneratorArg generator) {
  return filled("kaiming_uniform_", x, [&] {
    uniform_with_deviation(x, kaiming_deviation(x, a, mode, nonlinearity), generator);
  });
}

const Tensor& kaiming_normal_(const Tensor& x, double a, std::string_view mode,
                              std::string_view nonlinearity, GeneratorArg generator) {
  return filled("kaiming_normal_", x,
                [&] { x.normal_(0, kaiming_deviation(x, a, mode, nonlinearity), generator); });
}

const Tensor& orthogonal_(const Tensor& x, double gain, GeneratorArg generator) {
  return filled("orthogonal_", x, [&] {
    detail::check_floating("orthogonal_", x.dtype());
    const auto columns = static_cast<int64_t>(Fans(x).in);
    const int64_t rows = x.size(0);
    Tensor basis = randn({std::min(rows, columns), std::max(rows, columns)}, *generator,
                         {.dtype = detail::widest_float(x.device()), .device = x.device()});
    // Gram-Schmidt by a Cholesky factor, which squares the condition number: a second round removes
    // what the first one's rounding left.
    for (int round = 0; round < 2; ++round)
      basis = linalg_solve_triangular(basis.mm(basis.t()).cholesky(), basis, /*upper=*/false);
    x.copy_(((rows <= columns ? basis : basis.t()) * gain).reshape(x.sizes()));
  });
}

}  // namespace keen::nn::init
