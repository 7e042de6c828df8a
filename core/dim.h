#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>

namespace keen {

class Dim;

namespace detail {
enum class DimOp : uint8_t { kAdd, kSubtract, kMultiply, kDivide, kMin, kMax };
/// Arithmetic on symbols, and the checks for overflow and division by zero.
Dim combine(DimOp op, Dim a, Dim b);
bool less_symbolic(Dim a, Dim b);
bool equal_symbolic(Dim a, Dim b);
bool known_less_symbolic(Dim a, Dim b);
[[noreturn]] void throw_symbolic(Dim dim);
}  // namespace detail

/// A size: an integer or, inside a trace, an expression over the trace's dynamic sizes. It is one
/// word either way. Nothing about an expression is guessed: a comparison that its bounds do not
/// decide throws. So does arithmetic that overflows; an integer below -2^62 is taken for -2^62.
class Dim {
 public:
  /// Uninitialised, as an integer would be.
  Dim() = default;
  /// Integers only, so that `size * 0.5` does not compile to a truncation.
  template <std::integral T>
  constexpr Dim(T value)
      : word_(static_cast<int64_t>(value) < kLowest ? kLowest : static_cast<int64_t>(value)) {}

  constexpr bool is_symbolic() const { return word_ < kLowest; }
  /// The integer. Throws for an expression.
  int64_t value() const {
    if (is_symbolic()) detail::throw_symbolic(*this);
    return word_;
  }

  friend Dim operator+(Dim a, Dim b) {
    int64_t sum = 0;
    const bool overflow = __builtin_add_overflow(a.word_, b.word_, &sum);
    return result_or(detail::DimOp::kAdd, a, b, sum, overflow);
  }
  friend Dim operator-(Dim a, Dim b) {
    int64_t difference = 0;
    const bool overflow = __builtin_sub_overflow(a.word_, b.word_, &difference);
    return result_or(detail::DimOp::kSubtract, a, b, difference, overflow);
  }
  friend Dim operator*(Dim a, Dim b) {
    int64_t product = 0;
    const bool overflow = __builtin_mul_overflow(a.word_, b.word_, &product);
    return result_or(detail::DimOp::kMultiply, a, b, product, overflow);
  }
  /// Rounds down.
  friend Dim operator/(Dim a, Dim b) {
    if (a.word_ >= 0 && b.word_ > 0) return a.word_ / b.word_;
    return detail::combine(detail::DimOp::kDivide, a, b);
  }
  /// What that leaves, with the sign of b.
  friend Dim operator%(Dim a, Dim b) { return a - a / b * b; }
  Dim operator-() const { return Dim(0) - *this; }
  Dim& operator+=(Dim other) { return *this = *this + other; }
  Dim& operator-=(Dim other) { return *this = *this - other; }
  Dim& operator*=(Dim other) { return *this = *this * other; }

  friend bool operator==(Dim a, Dim b) {
    return both_integers(a, b) ? a.word_ == b.word_ : detail::equal_symbolic(a, b);
  }
  friend bool operator<(Dim a, Dim b) {
    return both_integers(a, b) ? a.word_ < b.word_ : detail::less_symbolic(a, b);
  }
  friend bool operator>(Dim a, Dim b) { return b < a; }
  friend bool operator<=(Dim a, Dim b) { return !(b < a); }
  friend bool operator>=(Dim a, Dim b) { return !(a < b); }

 private:
  /// Words below this one are handles of expressions.
  static constexpr int64_t kLowest = -(int64_t{1} << 62);

  static constexpr bool both_integers(Dim a, Dim b) { return !a.is_symbolic() && !b.is_symbolic(); }
  static Dim result_or(detail::DimOp op, Dim a, Dim b, int64_t result, bool overflow) {
    if (both_integers(a, b) && !overflow && result >= kLowest) [[likely]]
      return result;
    return detail::combine(op, a, b);
  }

  int64_t word_;
};

/// "3" or "2*batch + 1".
std::string to_string(Dim dim);
std::ostream& operator<<(std::ostream& out, Dim dim);

// Shape functions use these in place of the comparison operators. They never throw: what is not
// known while tracing is checked again when the graph runs.
namespace detail {

/// The integer, unchecked: for kernels, which never meet an expression.
constexpr int64_t word(Dim dim) { return __builtin_bit_cast(int64_t, dim); }

/// Whether two sizes are the same integer or the same expression.
constexpr bool same(Dim a, Dim b) { return word(a) == word(b); }

/// Whether a < b for every value of the dynamic sizes.
inline bool known_less(Dim a, Dim b) {
  return a.is_symbolic() || b.is_symbolic() ? known_less_symbolic(a, b) : word(a) < word(b);
}

inline Dim smaller(Dim a, Dim b) {
  if (a.is_symbolic() || b.is_symbolic()) return combine(DimOp::kMin, a, b);
  return word(a) < word(b) ? a : b;
}

inline Dim larger(Dim a, Dim b) {
  if (a.is_symbolic() || b.is_symbolic()) return combine(DimOp::kMax, a, b);
  return word(a) < word(b) ? b : a;
}

}  // namespace detail
}  // namespace keen
