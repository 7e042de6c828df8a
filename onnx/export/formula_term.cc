#include <keen/onnx/export/formula_term.h>

#include <numbers>

namespace keen::detail::onnx::formulas {
namespace {

constinit thread_local const Context* current = nullptr;

bool is_whole() { return !is_floating_point(current->dtype); }

V unary(const char* op, V x) { return V(node(op, {x.term})); }
V binary(const char* op, V a, V b) { return V(node(op, {a.term, b.term})); }
V rounding(const char* op, V x) { return is_whole() ? x : unary(op, x); }

V on_bits(const char* op, V a, V b) {
  if (current->builder.opset() < 18) throw NoTranslation{"before opset 18"};
  return binary(op, a, b);
}

/// BitShift takes unsigned types only. Keen shifts every bit out for a count beyond the width.
V shifted(V x, V places, const char* direction) {
  const V fits = (places >= V(0)) & (places < V(64));
  const Term wide =
      node("BitShift",
           {cast(cast(x.term, kInt64), kUInt64), cast(choose(fits, places, V(0)).term, kUInt64)},
           {{"direction", direction}});
  return choose(fits, V(cast(cast(wide, kInt64), current->dtype)), V(0));
}

}  // namespace

Context::Context(Builder& builder, Dtype dtype) : builder(builder), dtype(dtype) { current = this; }
Context::~Context() { current = nullptr; }

V::V(double constant) : term(current->builder.number(constant, current->dtype)) {}

V operator-(V x) { return unary("Neg", x); }
V operator+(V a, V b) { return V(onnx::operator+(a.term, b.term)); }
V operator-(V a, V b) { return V(onnx::operator-(a.term, b.term)); }
V operator*(V a, V b) { return V(onnx::operator*(a.term, b.term)); }
V operator/(V a, V b) { return V(onnx::operator/(a.term, b.term)); }
V operator==(V a, V b) { return V(equals(a.term, b.term)); }
V operator!=(V a, V b) { return unary("Not", a == b); }
V operator<(V a, V b) { return V(onnx::operator<(a.term, b.term)); }
V operator<=(V a, V b) { return V(onnx::operator<=(a.term, b.term)); }
V operator>(V a, V b) { return b < a; }
V operator>=(V a, V b) { return b <= a; }
V operator&(V a, V b) { return binary("And", a, b); }
V operator|(V a, V b) { return binary("Or", a, b); }

V choose(V condition, V a, V b) {
  // Equal constants are one value.
  if (a.term.number == V(1).term.number && b.term.number == V(0).term.number)
    return V(cast(condition.term, current->dtype));
  return V(onnx::choose(condition.term, a.term, b.term));
}

V mul_add(V a, V b, V c) { return a * b + c; }
V is_nan(V x) {
  return is_whole() ? x != x : V(node("IsNaN", {x.term}, {}, kBool));
}  // NOLINT(misc-redundant-expression)
V is_inf(V x) { return is_whole() ? is_nan(x) : V(node("IsInf", {x.term}, {}, kBool)); }
V abs(V x) { return unary("Abs", x); }
V floor(V x) { return rounding("Floor", x); }
V ceil(V x) { return rounding("Ceil", x); }
V round(V x) { return rounding("Round", x); }
V sqrt(V x) { return unary("Sqrt", x); }
V exp(V x) { return unary("Exp", x); }
V exp2(V x) { return pow(V(2), x); }
V log(V x) { return unary("Log", x); }
V log2(V x) { return log(x) * V(std::numbers::log2e); }
V log10(V x) { return log(x) * V(std::numbers::log10e); }
V sin(V x) { return unary("Sin", x); }
V cos(V x) { return unary("Cos", x); }
V atan(V x) { return unary("Atan", x); }
V tanh(V x) { return unary("Tanh", x); }
V erf(V x) { return unary("Erf", x); }
V erfc(V x) { return V(1) - erf(x); }

V expm1(V x) {
  const V half = tanh(x * V(0.5));
  return choose(abs(x) < V(0.5), V(2) * half / (V(1) - half), exp(x) - V(1));
}

/// The quotient makes up for the rounding of 1 + x.
V log1p(V x) {
  const V sum = V(1) + x;
  return choose((sum == V(1)) | (is_inf(x) & (x > V(0))), x, log(sum) * (x / (sum - V(1))));
}

V pow(V a, V b) { return binary("Pow", a, b); }

/// The reciprocal of -0 shows its sign.
V copysign(V a, V b) {
  const V is_negative = is_whole() ? b < V(0) : (b < V(0)) | (V(1) / b < V(0));
  return abs(a) * choose(is_negative, V(-1), V(1));
}

V quotient(V a, V b) { return a / b; }
/// Runtimes take Mod of integers through floats.
V fmod(V a, V b) {
  return is_whole() ? a - a / b * b : V(node("Mod", {a.term, b.term}, {{"fmod", 1}}));
}
V bit_and(V a, V b) { return on_bits("BitwiseAnd", a, b); }
V bit_or(V a, V b) { return on_bits("BitwiseOr", a, b); }
V bit_xor(V a, V b) { return on_bits("BitwiseXor", a, b); }
V shift_left(V a, V b) { return shifted(a, b, "LEFT"); }

V shift_right(V a, V b) {
  const V is_negative = a < V(0);
  const V size = shifted(choose(is_negative, V(-1) - a, a), b, "RIGHT");
  return choose(is_negative, V(-1) - size, size);
}

}  // namespace keen::detail::onnx::formulas
