#pragma once

// The type on which a formula writes GPU source instead of computing. Each operation adds a line
// that names its value, so a value that is used twice is computed once.

#include <fmt/format.h>

#include <string>
#include <utility>

namespace keen::detail::gpu {

/// The statements of one function, in which the type T is that of the operands.
class Body {
 public:
  std::string define(const char* type, const std::string& expression) {
    std::string name = fmt::format("v{}", count_++);
    text_ += fmt::format("  const {} {} = {};\n", type, name, expression);
    return name;
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  int count_ = 0;
};

/// A value in a Body, or a constant, which belongs to none.
class Term {
 public:
  explicit Term(double constant) : text_(fmt::format("(T){}", constant)) {}
  Term(Body* body, std::string text) : body_(body), text_(std::move(text)) {}

  const std::string& text() const { return text_; }

  template <class... Terms>
  static Term emit(const char* type, const char* pattern, const Terms&... operands) {
    Body* body = nullptr;
    ((body = operands.body_ != nullptr ? operands.body_ : body), ...);
    const std::string expression = fmt::format(fmt::runtime(pattern), operands.text_...);
    return {body, body != nullptr ? body->define(type, expression) : "(" + expression + ")"};
  }

 private:
  Body* body_ = nullptr;
  std::string text_;
};

// Macros come from ops/gpu/prelude.cc, and functions with the prefix keen_ from
// ops/gpu/elementwise.cc.
// clang-format off
inline Term operator-(const Term& x) { return Term::emit("T", "NEGATED({})", x); }
inline Term operator+(const Term& a, const Term& b) { return Term::emit("T", "PLUS({}, {})", a, b); }
inline Term operator-(const Term& a, const Term& b) { return Term::emit("T", "MINUS({}, {})", a, b); }
inline Term operator*(const Term& a, const Term& b) { return Term::emit("T", "TIMES({}, {})", a, b); }
inline Term operator/(const Term& a, const Term& b) { return Term::emit("T", "{} / {}", a, b); }
inline Term operator==(const Term& a, const Term& b) { return Term::emit("bool", "{} == {}", a, b); }
inline Term operator!=(const Term& a, const Term& b) { return Term::emit("bool", "{} != {}", a, b); }
inline Term operator<(const Term& a, const Term& b) { return Term::emit("bool", "{} < {}", a, b); }
inline Term operator<=(const Term& a, const Term& b) { return Term::emit("bool", "{} <= {}", a, b); }
inline Term operator>(const Term& a, const Term& b) { return Term::emit("bool", "{} > {}", a, b); }
inline Term operator>=(const Term& a, const Term& b) { return Term::emit("bool", "{} >= {}", a, b); }
inline Term operator&(const Term& a, const Term& b) { return Term::emit("bool", "{} && {}", a, b); }
inline Term operator|(const Term& a, const Term& b) { return Term::emit("bool", "{} || {}", a, b); }
inline Term is_nan(const Term& x) { return Term::emit("bool", "{0} != {0}", x); }
inline Term abs(const Term& x) { return Term::emit("T", "keen_abs({})", x); }
inline Term floor(const Term& x) { return Term::emit("T", "keen_floor({})", x); }
inline Term ceil(const Term& x) { return Term::emit("T", "keen_ceil({})", x); }
inline Term round(const Term& x) { return Term::emit("T", "keen_round({})", x); }
inline Term sqrt(const Term& x) { return Term::emit("T", "sqrt({})", x); }
inline Term exp(const Term& x) { return Term::emit("T", "exp({})", x); }
inline Term log(const Term& x) { return Term::emit("T", "log({})", x); }
inline Term sin(const Term& x) { return Term::emit("T", "sin({})", x); }
inline Term cos(const Term& x) { return Term::emit("T", "cos({})", x); }
inline Term tanh(const Term& x) { return Term::emit("T", "TANH({})", x); }
inline Term exp2(const Term& x) { return Term::emit("T", "exp2({})", x); }
inline Term expm1(const Term& x) { return Term::emit("T", "expm1({})", x); }
inline Term log2(const Term& x) { return Term::emit("T", "log2({})", x); }
inline Term log10(const Term& x) { return Term::emit("T", "log10({})", x); }
inline Term log1p(const Term& x) { return Term::emit("T", "log1p({})", x); }
inline Term atan(const Term& x) { return Term::emit("T", "atan({})", x); }
inline Term erf(const Term& x) { return Term::emit("T", "erf({})", x); }
inline Term erfc(const Term& x) { return Term::emit("T", "erfc({})", x); }
inline Term erfinv(const Term& x) { return Term::emit("T", "keen_erfinv({})", x); }
inline Term lgamma(const Term& x) { return Term::emit("T", "lgamma({})", x); }
inline Term is_inf(const Term& x) { return Term::emit("bool", "keen_is_inf({})", x); }
inline Term bit_and(const Term& a, const Term& b) { return Term::emit("T", "{} & {}", a, b); }
inline Term bit_or(const Term& a, const Term& b) { return Term::emit("T", "{} | {}", a, b); }
inline Term bit_xor(const Term& a, const Term& b) { return Term::emit("T", "{} ^ {}", a, b); }
inline Term pow(const Term& a, const Term& b) { return Term::emit("T", "keen_pow({}, {})", a, b); }
// clang-format on

inline Term copysign(const Term& a, const Term& b) {
  return Term::emit("T", "keen_copysign({}, {})", a, b);
}

inline Term quotient(const Term& a, const Term& b) {
  return Term::emit("T", "keen_quotient({}, {})", a, b);
}

inline Term fmod(const Term& a, const Term& b) {
  return Term::emit("T", "keen_fmod({}, {})", a, b);
}

inline Term shift_left(const Term& a, const Term& b) {
  return Term::emit("T", "keen_shift_left({}, {})", a, b);
}

inline Term shift_right(const Term& a, const Term& b) {
  return Term::emit("T", "keen_shift_right({}, {})", a, b);
}

inline Term choose(const Term& condition, const Term& a, const Term& b) {
  return Term::emit("T", "{} ? {} : {}", condition, a, b);
}

inline Term mul_add(const Term& a, const Term& b, const Term& c) {
  return Term::emit("T", "keen_mul_add({}, {}, {})", a, b, c);
}

}  // namespace keen::detail::gpu
