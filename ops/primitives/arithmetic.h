#pragma once

// Elementwise arithmetic and rounding.

#include <keen/ops/primitives/formula.h>

namespace keen::detail {

struct NegOp : Elementwise<1, DtypeRule::kNumeric> {
  static constexpr char kName[] = "neg";
  template <class V>
  static V formula(V x) {
    return -x;
  }
  void derive(Backward& b) const { b.set(0, -b.take_grad()); }
};

struct AbsOp : Elementwise<1, DtypeRule::kNumeric> {
  static constexpr char kName[] = "abs";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return abs(x);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() * sign(b.input(0))); }
};

struct SignOp : Staircase<1, DtypeRule::kAny> {
  static constexpr char kName[] = "sign";
  template <class V>
  static V formula(V x) {
    return one_if(x > V(0), x) - one_if(x < V(0), x);
  }
};

struct FloorOp : Staircase<1, DtypeRule::kNumeric> {
  static constexpr char kName[] = "floor";
  template <class V>
  static V formula(V x) {
    return floor(x);
  }
};

struct CeilOp : Staircase<1, DtypeRule::kNumeric> {
  static constexpr char kName[] = "ceil";
  template <class V>
  static V formula(V x) {
    return ceil(x);
  }
};

struct RoundOp : Staircase<1, DtypeRule::kNumeric> {
  static constexpr char kName[] = "round";
  template <class V>
  static V formula(V x) {
    return round(x);
  }
};

struct TruncOp : Staircase<1, DtypeRule::kNumeric> {
  static constexpr char kName[] = "trunc";
  template <class V>
  static V formula(V x) {
    return choose(x < V(0), ceil(x), floor(x));
  }
};

struct FracOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "frac";
  template <class V>
  static V formula(V x) {
    return x - TruncOp::formula(x);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad()); }
};

struct SquareOp : Elementwise<1, DtypeRule::kNumeric> {
  static constexpr char kName[] = "square";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return x * x;
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() * 2 * b.input(0)); }
};

struct ReciprocalOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "reciprocal";
  static constexpr Saves kSaves = {kResult0};
  template <class V>
  static V formula(V x) {
    return V(1) / x;
  }
  void derive(Backward& b) const { b.set(0, -b.take_grad() * square(widened(b.result(0)))); }
};

struct SqrtOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "sqrt";
  static constexpr Saves kSaves = {kResult0};
  template <class V>
  static V formula(V x) {
    return sqrt(x);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() * 0.5 / b.result(0)); }
};

struct RsqrtOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "rsqrt";
  static constexpr Saves kSaves = {kResult0};
  template <class V>
  static V formula(V x) {
    return V(1) / sqrt(x);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() * -0.5 * pow(widened(b.result(0)), 3)); }
};

struct AddOp : Elementwise<2, DtypeRule::kAny> {
  static constexpr char kName[] = "add";
  template <class V>
  static V formula(V x, V y) {
    return x + y;
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, b.grad());
    if (b.needs(0)) b.set(0, b.take_grad());
  }
};

/// x + alpha * y.
struct AddScaledOp : Elementwise<3, DtypeRule::kAny> {
  static constexpr char kName[] = "add_scaled";
  static constexpr Saves kSaves = {0, kInput2, kInput1};
  template <class V>
  static V formula(V x, V y, V alpha) {
    return mul_add(alpha, y, x);
  }
  void derive(Backward& b) const {
    if (b.needs(2)) b.set(2, b.grad() * b.input(1));
    if (b.needs(1)) b.set(1, b.grad() * b.input(2));
    if (b.needs(0)) b.set(0, b.take_grad());
  }
};

struct SubOp : Elementwise<2, DtypeRule::kNumeric> {
  static constexpr char kName[] = "sub";
  template <class V>
  static V formula(V x, V y) {
    return x - y;
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, -b.grad());
    if (b.needs(0)) b.set(0, b.take_grad());
  }
};

struct MulOp : Elementwise<2, DtypeRule::kAny> {
  static constexpr char kName[] = "mul";
  static constexpr Saves kSaves = {kInput1, kInput0};
  template <class V>
  static V formula(V x, V y) {
    return x * y;
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, b.grad() * b.input(0));
    if (b.needs(0)) b.set(0, b.take_grad() * b.input(1));
  }
};

struct DivOp : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "div";
  static constexpr Saves kSaves = {kInput1, kInput0 | kInput1};
  template <class V>
  static V formula(V x, V y) {
    return x / y;
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, -b.grad() * (b.input(0) / b.input(1) / b.input(1)));
    if (b.needs(0)) b.set(0, b.take_grad() / b.input(1));
  }
};

struct PowOp : Elementwise<2, DtypeRule::kNumeric> {
  static constexpr char kName[] = "pow";
  static constexpr Saves kSaves = {kInput0 | kInput1, kInput0 | kInput1 | kResult0};
  template <class V>
  static V formula(V x, V y) {
    return pow(x, y);
  }
  void derive(Backward& b) const {
    const Tensor x = b.input(0).to(wide_dtype(b));
    const Tensor y = b.input(1).to(wide_dtype(b));
    // At x = 0 the general forms are 0 * inf where the derivative is 0.
    if (b.needs(1)) {
      b.set(1, b.grad() * where(logical_and(x == 0, y >= 0), 0, b.result(0) * log(x)));
    }
    if (b.needs(0)) b.set(0, b.take_grad() * y * pow(x, where(y == 0, 1, y - 1)));
  }
};

template <class V>
auto signs_differ(V rest, V divisor) {
  return ((rest < V(0)) & (divisor > V(0))) | ((rest > V(0)) & (divisor < V(0)));
}

struct FmodOp : Elementwise<2, DtypeRule::kNumeric> {
  static constexpr char kName[] = "fmod";
  static constexpr uint8_t kTraits = kElementwise | kDivides;
  static constexpr Saves kSaves = {0, kInput0 | kInput1};
  template <class V>
  static V formula(V x, V y) {
    return fmod(x, y);
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, -b.grad() * div(b.input(0), b.input(1), "trunc"));
    if (b.needs(0)) b.set(0, b.take_grad());
  }
};

struct RemainderOp : Elementwise<2, DtypeRule::kNumeric> {
  static constexpr char kName[] = "remainder";
  static constexpr uint8_t kTraits = kElementwise | kDivides;
  static constexpr Saves kSaves = {0, kInput0 | kInput1};
  template <class V>
  static V formula(V x, V y) {
    const V rest = fmod(x, y);
    return choose(signs_differ(rest, y), rest + y, rest);
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, -b.grad() * floor_divide(b.input(0), b.input(1)));
    if (b.needs(0)) b.set(0, b.take_grad());
  }
};

struct TruncDivideOp : Staircase<2, DtypeRule::kNumeric> {
  static constexpr char kName[] = "trunc_divide";
  static constexpr uint8_t kTraits = kElementwise | kDivides;
  template <class V>
  static V formula(V x, V y) {
    return TruncOp::formula(quotient(x, y));
  }
};

struct FloorDivideOp : Staircase<2, DtypeRule::kNumeric> {
  static constexpr char kName[] = "floor_divide";
  static constexpr uint8_t kTraits = kElementwise | kDivides;
  template <class V>
  static V formula(V x, V y) {
    // From the exact remainder, since x / y may round up to a whole number.
    const V rest = fmod(x, y);
    const V whole = round(quotient(x - rest, y)) - one_if(signs_differ(rest, y), x);
    return choose(y == V(0), quotient(x, y),
                  choose(whole == V(0), copysign(V(0), quotient(x, y)), whole));
  }
};

struct CopysignOp : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "copysign";
  static constexpr Saves kSaves = {kInput0 | kResult0};
  template <class V>
  static V formula(V x, V y) {
    return copysign(x, y);
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, zeros_like(b.grad()));
    if (b.needs(0)) b.set(0, b.take_grad() * sign(b.input(0)) * sign(b.result(0)));
  }
};

struct HypotOp : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "hypot";
  static constexpr Saves kSaves = {kInput0 | kInput1, kInput0 | kInput1};
  template <class V>
  static V formula(V x, V y) {
    // Scaled by the larger, so that no square overflows or underflows.
    const V large = choose(abs(x) > abs(y), abs(x), abs(y));
    const V ratio = choose(abs(x) > abs(y), y, x) / choose(large == V(0), V(1), large);
    return choose(is_inf(x) | is_inf(y), V(1) / V(0), large * sqrt(mul_add(ratio, ratio, V(1))));
  }
  void derive(Backward& b) const {
    const Tensor x = b.input(0).to(wide_dtype(b));
    const Tensor y = b.input(1).to(wide_dtype(b));
    const Tensor length = hypot(x, y);
    if (b.needs(0)) b.set(0, b.grad() * (x / length));
    if (b.needs(1)) b.set(1, b.grad() * (y / length));
  }
};

struct LerpOp : Elementwise<3, DtypeRule::kFloating> {
  static constexpr char kName[] = "lerp";
  static constexpr Saves kSaves = {kInput2, kInput2, kInput0 | kInput1};
  template <class V>
  static V formula(V x, V y, V weight) {
    // From the nearer end, so that both ends are exact.
    return choose(abs(weight) < V(0.5), mul_add(weight, y - x, x),
                  mul_add(weight - V(1), y - x, y));
  }
  void derive(Backward& b) const {
    if (b.needs(2)) b.set(2, b.grad() * (widened(b.input(1)) - b.input(0)));
    if (b.needs(1)) b.set(1, b.grad() * b.input(2));
    if (b.needs(0)) b.set(0, b.grad() * (1 - b.input(2)));
  }
};

}  // namespace keen::detail
