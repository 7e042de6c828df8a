#pragma once

// The elementwise ops. Each has one formula, which serves every dtype and device.

#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/elementwise_family.h>

namespace keen::detail {

// Formulas are written with + - * /, comparisons joined by & and |, V(constant), and
//   choose(condition, a, b), mul_add(a, b, c), is_nan, abs, floor, ceil, round, sqrt, exp, log,
//   sin, cos, tanh, pow.

template <class Condition, class V>
V one_if(Condition condition, const V& /*type*/) {
  return choose(condition, V(1), V(0));
}

// The derivatives of activations are ops of their own: one pass over memory, in place.

/// (g, y): g where the result y of relu is positive.
struct ReluGradOp : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "relu_grad";
  static constexpr Saves kSaves = {kInput1};
  template <class V>
  static V formula(V g, V y) {
    return choose(y <= V(0), V(0), g);
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, zeros_like(b.grad()));
    if (b.needs(0)) b.set(0, apply<ReluGradOp>(b.take_grad(), b.input(1)));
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

struct SigmoidGradOp : Elementwise<2, DtypeRule::kFloating> {
  static constexpr char kName[] = "sigmoid_grad";
  static constexpr Saves kSaves = {kInput1, kInput0 | kInput1};
  template <class V>
  static V formula(V g, V y) {
    return g * (V(1) - y) * y;
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, b.grad() * b.input(0) * (1 - 2 * b.input(1)));
    if (b.needs(0)) b.set(0, apply<SigmoidGradOp>(b.take_grad(), b.input(1)));
  }
};

// One operand.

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

/// A function that is constant between its steps.
template <DtypeRule kDtypes>
struct Staircase : Elementwise<1, kDtypes> {
  void derive(Backward& b) const { b.set(0, zeros_like(b.grad())); }
};

struct SignOp : Staircase<DtypeRule::kAny> {
  static constexpr char kName[] = "sign";
  template <class V>
  static V formula(V x) {
    return one_if(x > V(0), x) - one_if(x < V(0), x);
  }
};

struct FloorOp : Staircase<DtypeRule::kNumeric> {
  static constexpr char kName[] = "floor";
  template <class V>
  static V formula(V x) {
    return floor(x);
  }
};

struct CeilOp : Staircase<DtypeRule::kNumeric> {
  static constexpr char kName[] = "ceil";
  template <class V>
  static V formula(V x) {
    return ceil(x);
  }
};

struct RoundOp : Staircase<DtypeRule::kNumeric> {
  static constexpr char kName[] = "round";
  template <class V>
  static V formula(V x) {
    return round(x);
  }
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
  void derive(Backward& b) const { b.set(0, -b.take_grad() * square(b.result(0))); }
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
  void derive(Backward& b) const { b.set(0, b.take_grad() * -0.5 * pow(b.result(0), 3)); }
};

struct ExpOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "exp";
  static constexpr Saves kSaves = {kResult0};
  template <class V>
  static V formula(V x) {
    return exp(x);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad() * b.result(0)); }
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

struct TanhOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "tanh";
  static constexpr Saves kSaves = {kResult0};
  template <class V>
  static V formula(V x) {
    return tanh(x);
  }
  void derive(Backward& b) const { b.set(0, apply<TanhGradOp>(b.take_grad(), b.result(0))); }
};

struct SigmoidOp : Elementwise<1, DtypeRule::kFloating> {
  static constexpr char kName[] = "sigmoid";
  static constexpr Saves kSaves = {kResult0};
  template <class V>
  static V formula(V x) {
    return V(1) / (V(1) + exp(-x));
  }
  void derive(Backward& b) const { b.set(0, apply<SigmoidGradOp>(b.take_grad(), b.result(0))); }
};

struct ReluOp : Elementwise<1, DtypeRule::kNumeric> {
  static constexpr char kName[] = "relu";
  static constexpr Saves kSaves = {kResult0};
  template <class V>
  static V formula(V x) {
    return choose(x < V(0), V(0), x);
  }
  void derive(Backward& b) const { b.set(0, apply<ReluGradOp>(b.take_grad(), b.result(0))); }
};

struct IsNanOp : Elementwise<1, DtypeRule::kPredicate> {
  static constexpr char kName[] = "isnan";
  template <class V>
  static V formula(V x) {
    return one_if(is_nan(x), x);
  }
};

struct LogicalNotOp : Elementwise<1, DtypeRule::kPredicate> {
  static constexpr char kName[] = "logical_not";
  template <class V>
  static V formula(V x) {
    return one_if(x == V(0), x);
  }
};

// Two operands.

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
    const Tensor x = b.input(0).to(b.grad().dtype());
    const Tensor y = b.input(1).to(b.grad().dtype());
    // At x = 0 the general forms are 0 * inf where the derivative is 0.
    if (b.needs(1)) {
      b.set(1, b.grad() * where(logical_and(x == 0, y >= 0), 0, b.result(0) * log(x)));
    }
    if (b.needs(0)) b.set(0, b.take_grad() * y * pow(x, where(y == 0, 1, y - 1)));
  }
};

struct MaximumOp : Elementwise<2, DtypeRule::kAny> {
  static constexpr char kName[] = "maximum";
  static constexpr Saves kSaves = {kInput0 | kInput1, kInput0 | kInput1};
  template <class V>
  static V formula(V x, V y) {
    return choose((x > y) | is_nan(x), x, y);
  }
  void derive(Backward& b) const {
    const Tensor shared = where(b.input(0) == b.input(1), b.grad() / 2, b.grad());
    if (b.needs(0)) b.set(0, where(b.input(0) < b.input(1), 0, shared));
    if (b.needs(1)) b.set(1, where(b.input(0) > b.input(1), 0, shared));
  }
};

struct MinimumOp : Elementwise<2, DtypeRule::kAny> {
  static constexpr char kName[] = "minimum";
  static constexpr Saves kSaves = {kInput0 | kInput1, kInput0 | kInput1};
  template <class V>
  static V formula(V x, V y) {
    return choose((x < y) | is_nan(x), x, y);
  }
  void derive(Backward& b) const {
    const Tensor shared = where(b.input(0) == b.input(1), b.grad() / 2, b.grad());
    if (b.needs(0)) b.set(0, where(b.input(0) > b.input(1), 0, shared));
    if (b.needs(1)) b.set(1, where(b.input(0) < b.input(1), 0, shared));
  }
};

/// maximum(), but at a tie the first operand has all the gradient.
struct ClampMinOp : MaximumOp {
  static constexpr char kName[] = "clamp_min";
  void derive(Backward& b) const {
    if (b.needs(0)) b.set(0, where(b.input(0) >= b.input(1), b.grad(), 0));
    if (b.needs(1)) b.set(1, where(b.input(0) < b.input(1), b.grad(), 0));
  }
};

struct ClampMaxOp : MinimumOp {
  static constexpr char kName[] = "clamp_max";
  void derive(Backward& b) const {
    if (b.needs(0)) b.set(0, where(b.input(0) <= b.input(1), b.grad(), 0));
    if (b.needs(1)) b.set(1, where(b.input(0) > b.input(1), b.grad(), 0));
  }
};

struct EqOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "eq";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x == y, x);
  }
};

struct NeOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "ne";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x != y, x);
  }
};

struct LtOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "lt";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x < y, x);
  }
};

struct LeOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "le";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x <= y, x);
  }
};

struct GtOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "gt";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x > y, x);
  }
};

struct GeOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "ge";
  template <class V>
  static V formula(V x, V y) {
    return one_if(x >= y, x);
  }
};

struct LogicalAndOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "logical_and";
  template <class V>
  static V formula(V x, V y) {
    return one_if((x != V(0)) & (y != V(0)), x);
  }
};

struct LogicalOrOp : Elementwise<2, DtypeRule::kPredicate> {
  static constexpr char kName[] = "logical_or";
  template <class V>
  static V formula(V x, V y) {
    return one_if((x != V(0)) | (y != V(0)), x);
  }
};

// Three operands.

struct WhereOp : Elementwise<3, DtypeRule::kSelect> {
  static constexpr char kName[] = "where";
  static constexpr Saves kSaves = {0, kInput0, kInput0};
  template <class V>
  static V formula(V condition, V x, V y) {
    return choose(condition == V(0), y, x);
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, where(b.input(0), b.grad(), 0));
    if (b.needs(2)) b.set(2, where(b.input(0), 0, b.take_grad()));
  }
};

/// x + alpha * y, where alpha is a number.
struct AddScaledOp : Elementwise<3, DtypeRule::kAny> {
  static constexpr char kName[] = "add_scaled";
  static constexpr Saves kSaves = {0, kInput2};
  template <class V>
  static V formula(V x, V y, V alpha) {
    return mul_add(alpha, y, x);
  }
  void derive(Backward& b) const {
    if (b.needs(1)) b.set(1, b.grad() * b.input(2));
    if (b.needs(0)) b.set(0, b.take_grad());
  }
};

/// Calls `visit(Def{})` for every elementwise op: how a backend makes its kernels.
template <class Visit>
void for_each_elementwise_op(const Visit& visit) {
#define KEEN_UNARY(name, Def) visit(Def{});
#define KEEN_BINARY(name, Def) visit(Def{});
#include <keen/core/elementwise.def>
  visit(ReluGradOp{});
  visit(TanhGradOp{});
  visit(SigmoidGradOp{});
  visit(WhereOp{});
  visit(AddScaledOp{});
}

/// Def::formula() on the first Def::kArity of `operands`.
template <class Def, class V>
V evaluate(const V* operands) {
  if constexpr (Def::kArity == 1) {
    return Def::formula(operands[0]);
  } else if constexpr (Def::kArity == 2) {
    return Def::formula(operands[0], operands[1]);
  } else {
    return Def::formula(operands[0], operands[1], operands[2]);
  }
}

}  // namespace keen::detail
