#pragma once

// The type on which an elementwise formula writes ONNX nodes instead of computing. So an op that
// ONNX lacks needs no translation of its own.

#include <keen/onnx/export/op_call.h>

namespace keen::detail::onnx::formulas {

/// While it lives, this thread's constants go to that builder in that dtype.
class Context {
 public:
  Context(Builder& builder, Dtype dtype);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  Builder& builder;
  Dtype dtype;
};

struct V {
  explicit V(double constant);
  explicit V(Term term) : term(term) {}

  Term term;
};

V operator-(V x);
V operator+(V a, V b);
V operator-(V a, V b);
V operator*(V a, V b);
V operator/(V a, V b);
V operator==(V a, V b);
V operator!=(V a, V b);
V operator<(V a, V b);
V operator<=(V a, V b);
V operator>(V a, V b);
V operator>=(V a, V b);
V operator&(V a, V b);
V operator|(V a, V b);
V choose(V condition, V a, V b);
V mul_add(V a, V b, V c);
V is_nan(V x);
V is_inf(V x);
V abs(V x);
V floor(V x);
V ceil(V x);
V round(V x);
V sqrt(V x);
V exp(V x);
V exp2(V x);
V expm1(V x);
V log(V x);
V log2(V x);
V log10(V x);
V log1p(V x);
V sin(V x);
V cos(V x);
V atan(V x);
V tanh(V x);
V erf(V x);
V erfc(V x);
V pow(V a, V b);
V copysign(V a, V b);
V quotient(V a, V b);
V fmod(V a, V b);
V bit_and(V a, V b);
V bit_or(V a, V b);
V bit_xor(V a, V b);
V shift_left(V a, V b);
V shift_right(V a, V b);

}  // namespace keen::detail::onnx::formulas
