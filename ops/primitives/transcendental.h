#pragma once

// Exponentials, logarithms, and trigonometric and hyperbolic functions.

#include <keen/ops/primitives/formula.h>

namespace keen::detail {

/// Above this, x * x + 1 is x * x in every dtype.
inline constexpr double kHuge = 0x1p28;

struct ExpOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "exp";
  static constexpr Saves kSaves = {kResult0};
  template <class V>
  static V formula(V x) {
    return exp(x);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() * b.result(0)); }
};

struct Exp2Op : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "exp2";
  static constexpr Saves kSaves = {kResult0};
  template <class V>
  static V formula(V x) {
    return exp2(x);
  }
  void derive(Backward& b) const {
    const Tensor y = widened(b.result(0));
    b.set(0, b.take_grad() * (y * std::numbers::ln2));
  }
};

struct Expm1Op : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "expm1";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return expm1(x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() * exp(x));
  }
};

struct LogOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "log";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return log(x);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() / b.input(0)); }
};

struct Log2Op : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "log2";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return log2(x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() / (x * std::numbers::ln2));
  }
};

struct Log10Op : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "log10";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return log10(x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() / (x * std::numbers::ln10));
  }
};

struct Log1pOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "log1p";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return log1p(x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() / (x + 1));
  }
};

struct LogaddexpOp : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "logaddexp";
  static constexpr Saves kSaves = {kInput0 | kInput1, kInput0 | kInput1};
  template <class V>
  static V formula(V x, V y) {
    // The difference of two equal infinities would be NaN.
    const V distance = choose(x == y, V(0), abs(x - y));
    return choose(x > y, x, y) + log1p(exp(-distance));
  }
  void derive(Backward& b) const {
    const Tensor x = b.input(0).to(wide_dtype(b));
    const Tensor y = b.input(1).to(wide_dtype(b));
    if (b.needs(0)) b.set(0, b.grad() * sigmoid(x - y));
    if (b.needs(1)) b.set(1, b.grad() * sigmoid(y - x));
  }
};

struct XlogyOp : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "xlogy";
  static constexpr Saves kSaves = {kInput0 | kInput1, kInput0 | kInput1};
  template <class V>
  static V formula(V x, V y) {
    return choose(is_nan(y), y, choose(x == V(0), V(0), x * log(y)));
  }
  void derive(Backward& b) const {
    const Tensor x = b.input(0).to(wide_dtype(b));
    const Tensor y = b.input(1).to(wide_dtype(b));
    if (b.needs(0)) b.set(0, where(logical_and(x == 0, y <= 0), 0, b.grad() * log(y)));
    if (b.needs(1)) b.set(1, b.grad() * (x / y));
  }
};

struct SinOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "sin";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return sin(x);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() * cos(b.input(0))); }
};

struct CosOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "cos";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return cos(x);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() * -sin(b.input(0))); }
};

struct TanOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "tan";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return sin(x) / cos(x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() / square(cos(x)));
  }
};

struct AsinOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "asin";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return atan(x / sqrt((V(1) - x) * (V(1) + x)));
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() * rsqrt((1 - x) * (1 + x)));
  }
};

struct AcosOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "acos";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return V(2) * atan(sqrt((V(1) - x) / (V(1) + x)));
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() * -rsqrt((1 - x) * (1 + x)));
  }
};

struct AtanOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "atan";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return atan(x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() / (square(x) + 1));
  }
};

struct Atan2Op : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "atan2";
  static constexpr Saves kSaves = {kInput0 | kInput1, kInput0 | kInput1};
  template <class V>
  static V formula(V y, V x) {
    // Two zeros or two infinities would divide to NaN.
    const V slope = choose(abs(x) == abs(y), one_if(y != V(0), y), abs(y / x));
    const V angle = atan(slope);
    return copysign(choose(copysign(V(1), x) < V(0), V(std::numbers::pi) - angle, angle), y);
  }
  void derive(Backward& b) const {
    const Tensor y = b.input(0).to(wide_dtype(b));
    const Tensor x = b.input(1).to(wide_dtype(b));
    const Tensor norm = square(x) + square(y);
    const Tensor scale = b.grad() / where(norm == 0, HUGE_VAL, norm);
    if (b.needs(0)) b.set(0, scale * x);
    if (b.needs(1)) b.set(1, -scale * y);
  }
};

struct SinhOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "sinh";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    // exp(|x|) overflows a little before the result does, so it is taken as a square.
    const V rise = expm1(abs(x) * choose(abs(x) < V(20), V(1), V(0.5)));
    const V power = rise + V(1);
    return copysign(choose(abs(x) < V(20), V(0.5) * (rise + rise / power), V(0.5) * power * power),
                    x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() * cosh(x));
  }
};

struct CoshOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "cosh";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    const V root = exp(abs(x) * V(0.5));
    return V(0.5) * root * root + V(0.5) / (root * root);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() * sinh(x));
  }
};

struct TanhGradOp : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "tanh_grad";
  static constexpr Saves kSaves = {kInput1, kInput0 | kInput1};
  template <class V>
  static V formula(V g, V y) {
    return g * mul_add(-y, y, V(1));
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, b.grad() * b.input(0) * b.input(1) * -2);
    if (b.needs(0)) b.set(0, apply<TanhGradOp>(b.take_grad(), b.input(1)));
  }
};

struct TanhOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "tanh";
  static constexpr Saves kSaves = {kResult0};
  template <class V>
  static V formula(V x) {
    return tanh(x);
  }
  void derive(Backward& b) const { b.set(0, apply<TanhGradOp>(b.take_grad(), b.result(0))); }
};

struct AsinhOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "asinh";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    const V size = abs(x);
    const V excess = x * x / (V(1) + sqrt(mul_add(x, x, V(1))));
    const V result = log1p(choose(size > V(kHuge), size - V(1), size + excess));
    return copysign(mul_add(one_if(size > V(kHuge), x), V(std::numbers::ln2), result), x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() / hypot(x, 1));
  }
};

struct AcoshOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "acosh";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    const V above = x - V(1);
    const V result = log1p(choose(x > V(kHuge), above, above + sqrt(above) * sqrt(x + V(1))));
    return mul_add(one_if(x > V(kHuge), x), V(std::numbers::ln2), result);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() * rsqrt((x - 1) * (x + 1)));
  }
};

struct AtanhOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "atanh";
  static constexpr Saves kSaves = {kInput0};
  template <class V>
  static V formula(V x) {
    return copysign(V(0.5) * log1p(V(2) * (abs(x) / (V(1) - abs(x)))), x);
  }
  void derive(Backward& b) const {
    const Tensor x = widened(b.input(0));
    b.set(0, b.take_grad() / ((1 - x) * (1 + x)));
  }
};

}  // namespace keen::detail
