#pragma once

// Elementwise functions. Operands broadcast, and their dtypes are promoted by PyTorch's rules.

#include <keen/core/tensor.h>

#include <concepts>
#include <string_view>
#include <type_traits>

namespace keen {

#define KEEN_UNARY(name, Def) Tensor name(TensorArg x);
#define KEEN_BINARY(name, Def) Tensor name(const Operand& a, const Operand& b);
#include <keen/core/elementwise.def>

/// a + alpha * b.
Tensor add(const Operand& a, const Operand& b, Scalar alpha);
/// a - alpha * b.
Tensor sub(const Operand& a, const Operand& b, Scalar alpha);
/// a / b, rounded as `rounding_mode` says: "floor" or "trunc". Integers stay integers.
Tensor div(const Operand& a, const Operand& b, std::string_view rounding_mode);
Tensor div(const Operand&, const Operand&, std::nullptr_t) = delete;
/// start + weight * (end - start), exact at both ends.
Tensor lerp(TensorArg start, const Operand& end, const Operand& weight);
/// x + value * a * b.
Tensor addcmul(const Tensor& x, const Tensor& a, const Tensor& b, Scalar value = 1);
/// x + value * a / b.
Tensor addcdiv(const Tensor& x, const Tensor& a, const Tensor& b, Scalar value = 1);
/// Rounds floating-point numbers to `decimals` places, or before the point if that is negative.
Tensor round(const Tensor& x, int64_t decimals);
/// ~x of integers, and !x of bools.
Tensor bitwise_not(TensorArg x);
/// Limits x to [min, max]. At least one of the two must be given. Where x equals a limit, it has no
/// gradient if that is a number, and shares it if that is a tensor.
Tensor clamp(TensorArg x, const Bound& min, const Bound& max = {});
/// clamp().
inline Tensor clip(TensorArg x, const Bound& min, const Bound& max = {}) {
  return clamp(x, min, max);
}
/// Replaces NaN, by default with 0, and the infinities, by default with the dtype's limits.
Tensor nan_to_num(const Tensor& x, std::optional<double> nan = {},
                  std::optional<double> posinf = {}, std::optional<double> neginf = {});
/// The n-th derivative of digamma().
Tensor polygamma(int64_t n, TensorArg x);
/// The inverse of sigmoid(). With `eps`, x is first limited to [eps, 1 - eps].
Tensor logit(TensorArg x, std::optional<double> eps = {});
/// Degrees to radians.
Tensor deg2rad(TensorArg x);
/// Radians to degrees.
Tensor rad2deg(TensorArg x);
/// 0 where x is negative, 1 where it is positive, and `values` where it is 0. It has no gradient.
Tensor heaviside(const Tensor& x, const Tensor& values);
/// Whether |a - b| <= atol + rtol * |b|.
Tensor isclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);
/// `a` where the bool tensor `condition` is true, and `b` elsewhere.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
/// `value` where the bool tensor `mask` is true, and x elsewhere, in the dtype of x.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);

namespace detail {
template <class T>
concept TensorLike = std::derived_from<std::remove_cvref_t<T>, Tensor>;

/// Keeps the operators away from two numbers, which would convert to Operands as well.
template <class A, class B>
concept TensorOperands = (TensorLike<A> || TensorLike<B>) && std::convertible_to<A, Operand> &&
                         std::convertible_to<B, Operand>;
}  // namespace detail

#define KEEN_OPERATOR(symbol, function)                      \
  template <class A, class B>                                \
    requires detail::TensorOperands<A, B>                    \
  Tensor operator symbol(A&& a, B&& b) {                     \
    return function(std::forward<A>(a), std::forward<B>(b)); \
  }
KEEN_OPERATOR(+, add)
KEEN_OPERATOR(-, sub)
KEEN_OPERATOR(*, mul)
KEEN_OPERATOR(/, div)
KEEN_OPERATOR(==, eq)
KEEN_OPERATOR(!=, ne)
KEEN_OPERATOR(<, lt)
KEEN_OPERATOR(<=, le)
KEEN_OPERATOR(>, gt)
KEEN_OPERATOR(>=, ge)
KEEN_OPERATOR(%, remainder)
KEEN_OPERATOR(&, bitwise_and)
KEEN_OPERATOR(|, bitwise_or)
KEEN_OPERATOR(^, bitwise_xor)
#undef KEEN_OPERATOR

inline Tensor operator-(TensorArg x) { return neg(x); }
inline Tensor operator~(TensorArg x) { return bitwise_not(x); }

}  // namespace keen
