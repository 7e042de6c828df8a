#pragma once

// The error and gamma functions, and their kin.

#include <keen/ops/primitives/formula.h>

namespace keen::detail {

inline constexpr double kTwoOverRootPi = 2 * std::numbers::inv_sqrtpi;

struct ErfOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "erf";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return erf(x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() * (exp(-square(x)) * kTwoOverRootPi));
  }
};

struct ErfcOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "erfc";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return erfc(x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() * (exp(-square(x)) * -kTwoOverRootPi));
  }
};

struct ErfinvOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "erfinv";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return erfinv(x);
  }
  void derive(Backward& b) const {
    b.set(0, b.take_grad() * (exp(square(erfinv(widened(b.input(0))))) / kTwoOverRootPi));
  }
};

struct LgammaOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "lgamma";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return lgamma(x);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() * digamma(widened(b.input(0)))); }
};

/// The Bernoulli numbers B2, B4 and so on, for series that hold from 10 upwards.
inline constexpr double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                        5.0 / 66, -691.0 / 2730, 7.0 / 6};
inline constexpr int kSeriesShift = 10;

/// (x, n, factor): factor times the sum of (x + k)^-(n + 1) over k from 0. With the factor
/// (-1)^(n + 1) * n!, that is the n-th derivative of digamma.
struct PolygammaOp : Elementwise<3, DtypeRule::kFloating> {
  static constexpr char kName[] = "polygamma";
  static constexpr Saves kSaves = {kInput0 | kInput1 | kInput2};

  /// The sum for a positive x, by Euler and Maclaurin's formula.
  template <class V>
  static V zeta(V x, V s) {
    V sum(0);
#pragma GCC unroll 1
    for (int k = 0; k < kSeriesShift; ++k) sum = sum + pow(V(1) / (x + V(k)), s);
    const V inverse = V(1) / (x + V(kSeriesShift));
    V series = V(1) / (s - V(1)) + V(0.5) * inverse;
    V term = V(0.5) * s * inverse * inverse;
    for (int k = 1; k <= std::ssize(kBernoulli); ++k) {
      series = series + V(kBernoulli[k - 1]) * term;
      term = term * (s + V(2 * k - 1)) * (s + V(2 * k)) * inverse * inverse *
             V(1.0 / ((2 * k + 1) * (2 * k + 2)));
    }
    return sum + series * pow(inverse, s - V(1));
  }

  template <class V>
  static V formula(V x, V n, V factor) {
    // The terms below zero mirror those from 1 - part up to 1 - x.
    const V part = choose(x < V(0), x - floor(x), x);
    const V starts[] = {part, choose(x < V(0), V(1) - part, V(1)),
                        choose(x < V(0), V(1) - x, V(1))};
    const V parity = choose(floor(n * V(0.5)) * V(2) == n, V(-1), V(1));
    const V weights[] = {V(1), parity, -parity};
    V sum(0);
#pragma GCC unroll 1
    for (int i = 2; i >= 0; --i) sum = sum + weights[i] * zeta(starts[i], n + V(1));
    return factor * sum;
  }
  void derive(Backward& b) const {
    const Tensor next = b.input(1) + 1;
    b.set(0, b.take_grad() * apply<PolygammaOp>(widened(b.input(0)), next, -b.input(2) * next));
  }
};

struct DigammaOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "digamma";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    const V mirrored = choose(x < V(0), V(1) - x, x);
    const V far = mirrored + V(kSeriesShift);
    const V inverse_square = V(1) / (far * far);
    V series(0);
    for (int k = std::ssize(kBernoulli); k > 0; --k)
      series = (series + V(kBernoulli[k - 1] / (2 * k))) * inverse_square;
    V result = log(far) - V(0.5) / far - series;
    for (int k = kSeriesShift - 1; k > 0; --k) result = result - V(1) / (mirrored + V(k));
    result = result - V(1) / mirrored;
    const V angle = V(std::numbers::pi) * choose(x < V(0), x - round(x), V(0.5));
    const V reflected = result - V(std::numbers::pi) * cos(angle) / sin(angle);
    return choose(x < V(0), choose(angle == V(0), angle / angle, reflected), result);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() * polygamma(1, widened(b.input(0)))); }
};

struct SincOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "sinc";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    const V angle = V(std::numbers::pi) * x;
    return choose(x == V(0), V(1), sin(angle) / angle);
  }
  void derive(Backward& b) const {
    // Near 0 the quotient cancels, and its series takes over.
    const Tensor angle = widened(b.input(0)) * std::numbers::pi;
    const Tensor is_near = abs(angle) < 0.25;
    const Tensor far = where(is_near, 1, angle);
    const Tensor near = where(is_near, angle, 0);
    Tensor series = zeros_like(near);
    for (const double divisor : {-518918400, 3991680, -45360, 840, -30, 3})
      series = series * square(near) - 1 / divisor;
    b.set(0, b.take_grad() * (where(is_near, series * near, (cos(far) - sin(far) / far) / far) *
                              std::numbers::pi));
  }
};

/// (x, low): of x limited to [low, 1 - low].
struct LogitOp : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "logit";
  static constexpr Saves kSaves = {kInput0 | kInput1};
  template <class V>
  static V formula(V x, V low) {
    const V p = choose(x < low, low, choose(x > V(1) - low, V(1) - low, x));
    return log(p / (V(1) - p));
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    const Tensor outside = logical_or(x < b.input(1), x > 1 - b.input(1));
    b.set(0, where(outside, 0, b.take_grad() / where(outside, 1, x * (1 - x))));
  }
};

/// (x, target). As in PyTorch, the value and the slope are both limited at 0 and at 1.
struct BinaryCrossEntropyOp : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "binary_cross_entropy";
  static constexpr Saves kSaves = {kInput0 | kInput1, kInput0};
  template <class V>
  static V formula(V x, V y) {
    const auto limited = [](V logarithm) {
      return choose(logarithm < V(-100), V(-100), logarithm);
    };
    return (y - V(1)) * limited(log1p(-x)) - y * limited(log(x));
  }
  void derive(Backward& b) const {
    const Tensor& x = b.input(0);
    if (b.needs(1)) b.set(1, b.grad() * -logit(x));
    if (b.needs(0)) b.set(0, b.take_grad() * (x - b.input(1)) / clamp_min((1 - x) * x, 1e-12F));
  }
};

}  // namespace keen::detail
