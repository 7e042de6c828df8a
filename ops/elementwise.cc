#include <keen/ops/autocast.h>
#include <keen/ops/elementwise.h>

#include <keen/dispatch/modes.h>
#include <keen/ops/composing.h>
#include <keen/ops/primitives/elementwise.h>

#include <cmath>

namespace keen {

using detail::apply;
using detail::apply_in_place;

namespace detail {
namespace {

template <class Def, class... Listed>
constexpr bool kIsAmong = (std::is_same_v<Def, Listed> || ...);

/// apply(), but in float32 for the ops whose results an Autocast must not let overflow.
template <class Def, class... Operands>
[[gnu::always_inline]] inline Tensor apply_cast(const Operands&... operands) {
  if constexpr (kIsAmong<Def, AcosOp, AsinOp, CoshOp, ErfinvOp, ExpOp, Expm1Op, LogOp, Log10Op,
                         Log1pOp, Log2Op, PowOp, ReciprocalOp, RsqrtOp, SinhOp, SquareOp, TanOp>) {
    const auto is_narrow = [](const Operand& x) {
      return x.tensor() != nullptr && widens(*x.tensor());
    };
    if (autocasts() && (is_narrow(operands) || ...)) [[unlikely]]
      return apply<Def>((is_narrow(operands) ? Operand(autocast_wide(*Operand(operands).tensor()))
                                             : Operand(operands))...);
  }
  return apply<Def>(operands...);
}

}  // namespace
}  // namespace detail

#define KEEN_UNARY(name, Def)                                             \
  Tensor name(TensorArg x) { return detail::apply_cast<detail::Def>(x); } \
  Tensor Tensor::name() const& { return keen::name(*this); }              \
  Tensor Tensor::name() && { return keen::name(std::move(*this)); }       \
  const Tensor& Tensor::name##_() const { return apply_in_place<detail::Def>(*this); }
#define KEEN_BINARY(name, Def)                                                                 \
  Tensor name(const Operand& a, const Operand& b) {                                            \
    return detail::apply_cast<detail::Def>(a, b);                                              \
  }                                                                                            \
  Tensor Tensor::name(const Operand& other) const& { return keen::name(*this, other); }        \
  Tensor Tensor::name(const Operand& other) && { return keen::name(std::move(*this), other); } \
  const Tensor& Tensor::name##_(const Operand& other) const {                                  \
    return apply_in_place<detail::Def>(*this, other);                                          \
  }
#include <keen/core/elementwise.def>

namespace {

Scalar negated(Scalar value) {
  if (value.is_symbolic()) return -value.to<Dim>();
  if (value.is_floating_point()) return -value.to<double>();
  return static_cast<int64_t>(0 - value.to<uint64_t>());
}

bool is_bool(const Operand& x) {
  return (x.tensor() != nullptr ? x.tensor()->dtype() : x.number().dtype()) == kBool;
}

/// Bools stay bools, whatever integer scales them.
Scalar factor_for(const Operand& a, const Operand& b, Scalar alpha) {
  const bool is_whole = alpha.dtype() == kInt64 && !alpha.is_symbolic();
  return is_bool(a) && is_bool(b) && is_whole ? Scalar(alpha.to<bool>()) : alpha;
}

void check_bounds(const Bound& min, const Bound& max) {
  if (!min && !max) detail::fail(ErrorKind::kValue, "clamp", "expected a min, a max or both");
}

void check_rounding_mode(std::string_view rounding_mode) {
  if (rounding_mode != "floor" && rounding_mode != "trunc") {
    detail::fail(ErrorKind::kValue, "div",
                 R"(expected the rounding mode "floor" or "trunc", but got "{}")", rounding_mode);
  }
}

/// `step(op, x, numbers...)` applies an elementwise op, in place or not.
template <class Step>
Tensor replace_special_values(const Tensor& x, std::optional<double> nan,
                              std::optional<double> posinf, std::optional<double> neginf,
                              const Step& step) {
  const double most = detail::largest_finite(x.dtype());
  const double above = posinf.value_or(most);
  const double below = neginf.value_or(-most);
  if (below == -above) return step(detail::ReplaceNanOp{}, x, nan.value_or(0), above);
  return step(detail::ReplaceNanOp{}, step(detail::ReplaceInfOp{}, x, above, below),
              nan.value_or(0), HUGE_VAL);
}

/// Subtraction is the one op that bools do not have.
Scalar negated_for(const Operand& a, const Operand& b, Scalar alpha) {
  if (is_bool(a) && is_bool(b))
    detail::fail(ErrorKind::kDtype, "sub", "expected numbers, but got bool; convert with to()");
  return negated(alpha);
}

using Combine = Tensor (*)(const Operand&, const Operand&);

/// x + value * combine(a, b), rounded once. `Rule` is an op that promotes three operands as this
/// must.
template <class Rule>
Tensor add_combined(const char* op, const Tensor& x, const Tensor& a, const Tensor& b, Scalar value,
                    Combine combine, bool in_place) {
  return detail::as_op(op, [&] {
    const std::array inputs{&x, &a, &b};
    const Dtype dtype = operand_dtype(detail::op_of<Rule>(), detail::Inputs(inputs));
    const Dtype wide = detail::without_narrowing(dtype);
    const Scalar factor = detail::as_setting(op, value, dtype);
    if (!in_place && combine == static_cast<Combine>(mul) && !factor.is_symbolic() &&
        factor.to<double>() == 1) {
      return apply<detail::AddScaledOp>(x, a, b);
    }
    Tensor term = combine(a.to(wide), b.to(wide));
    return in_place ? x.add_(term, factor) : add(x, std::move(term), factor).to(dtype);
  });
}

}  // namespace

Tensor add(const Operand& a, const Operand& b, Scalar alpha) {
  return detail::as_op("add",
                       [&] { return apply<detail::AddScaledOp>(a, b, factor_for(a, b, alpha)); });
}

Tensor sub(const Operand& a, const Operand& b, Scalar alpha) {
  return detail::as_op("sub",
                       [&] { return apply<detail::AddScaledOp>(a, b, negated_for(a, b, alpha)); });
}

Tensor div(const Operand& a, const Operand& b, std::string_view rounding_mode) {
  check_rounding_mode(rounding_mode);
  return detail::as_op("div", [&] {
    return rounding_mode == "floor" ? floor_divide(a, b) : apply<detail::TruncDivideOp>(a, b);
  });
}

Tensor lerp(TensorArg start, const Operand& end, const Operand& weight) {
  return apply<detail::LerpOp>(start, end, weight);
}

Tensor addcmul(const Tensor& x, const Tensor& a, const Tensor& b, Scalar value) {
  return add_combined<detail::AddScaledOp>("addcmul", x, a, b, value, keen::mul,
                                           /*in_place=*/false);
}

Tensor addcdiv(const Tensor& x, const Tensor& a, const Tensor& b, Scalar value) {
  return add_combined<detail::LerpOp>("addcdiv", x, a, b, value, keen::div, /*in_place=*/false);
}

Tensor round(const Tensor& x, int64_t decimals) {
  if (decimals == 0) return round(x);
  return detail::as_op("round", [&] {
    detail::check_floating("round", x.dtype());
    const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
    return detail::computing_wide(x, [&](const Tensor& wide) {
      return decimals > 0 ? round(wide * unit) / unit : round(wide / unit) * unit;
    });
  });
}

Tensor bitwise_not(TensorArg x) {
  return detail::as_op("bitwise_not",
                       [&] { return x->dtype() == kBool ? logical_not(x) : bitwise_xor(x, -1); });
}

Tensor clamp(TensorArg x, const Bound& min, const Bound& max) {
  check_bounds(min, max);
  return detail::as_op("clamp", [&] {
    if (min && max) return apply<detail::ClampOp>(x, *min, *max);
    return min ? clamp_min(x, *min) : clamp_max(x, *max);
  });
}

Tensor nan_to_num(const Tensor& x, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  return detail::as_op("nan_to_num", [&] {
    if (!x.is_floating_point()) return x.clone();
    return replace_special_values(x, nan, posinf, neginf, []<class Def>(Def, auto&&... operands) {
      return apply<Def>(std::forward<decltype(operands)>(operands)...);
    });
  });
}

const Tensor& Tensor::nan_to_num_(std::optional<double> nan, std::optional<double> posinf,
                                  std::optional<double> neginf) const {
  detail::as_op("nan_to_num", [&] {
    if (!is_floating_point()) return;
    replace_special_values(*this, nan, posinf, neginf, []<class Def>(Def, const auto&... operands) {
      return Tensor(apply_in_place<Def>(operands...));
    });
  });
  return *this;
}

Tensor polygamma(int64_t n, TensorArg x) {
  if (n < 0)
    detail::fail(ErrorKind::kValue, "polygamma", "expected an n of at least 0, but got {}", n);
  if (n == 0) return digamma(x);
  const double factorial = std::tgamma(static_cast<double>(n) + 1);
  return apply<detail::PolygammaOp>(x, static_cast<double>(n), n % 2 == 1 ? factorial : -factorial);
}

Tensor logit(TensorArg x, std::optional<double> eps) {
  return apply<detail::LogitOp>(x, eps && *eps >= 0 ? *eps : -HUGE_VAL);
}

Tensor deg2rad(TensorArg x) {
  return detail::as_op("deg2rad", [&] { return mul(x, std::numbers::pi / 180); });
}

Tensor rad2deg(TensorArg x) {
  return detail::as_op("rad2deg", [&] { return mul(x, 180 / std::numbers::pi); });
}

Tensor heaviside(const Tensor& x, const Tensor& values) {
  return detail::as_op("heaviside", [&] {
    detail::check_same_dtype("heaviside", x, values);
    const NoGradGuard no_grad;
    return where(x == 0, values, x > 0);
  });
}

Tensor isclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  return detail::as_op("isclose", [&] {
    if (!(rtol >= 0 && atol >= 0)) {
      detail::fail(ErrorKind::kValue, "isclose",
                   "expected an rtol and an atol of at least 0, but got {} and {}", rtol, atol);
    }
    const NoGradGuard no_grad;
    const Dtype common = promote_types(a.dtype(), b.dtype());
    const Dtype dtype = is_floating_point(common) ? detail::without_narrowing(common)
                                                  : detail::widest_float(b.device());
    const Tensor y = b.to(dtype);
    // An infinite distance must not pass, however much is allowed.
    const Tensor allowed = add(atol, abs(y), rtol).clamp_max(detail::largest_finite(dtype));
    const Tensor close = logical_or(a == b, abs(a.to(dtype) - y) <= allowed);
    return equal_nan ? logical_or(close, logical_and(isnan(a), isnan(b))) : close;
  });
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return apply<detail::WhereOp>(condition, a, b);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  return detail::as_op("masked_fill", [&] {
    if (value.tensor() != nullptr) detail::check_rank("masked_fill", "value", *value.tensor(), 0);
    return where(mask, detail::value_like(x, value), x);
  });
}

Tensor Tensor::add(const Operand& other, Scalar alpha) const {
  return keen::add(*this, other, alpha);
}

Tensor Tensor::sub(const Operand& other, Scalar alpha) const {
  return keen::sub(*this, other, alpha);
}

const Tensor& Tensor::add_(const Operand& other, Scalar alpha) const {
  detail::as_op("add", [&] {
    apply_in_place<detail::AddScaledOp>(*this, other, factor_for(*this, other, alpha));
  });
  return *this;
}

const Tensor& Tensor::sub_(const Operand& other, Scalar alpha) const {
  detail::as_op("sub", [&] { add_(other, negated_for(*this, other, alpha)); });
  return *this;
}

Tensor Tensor::div(const Operand& other, std::string_view rounding_mode) const {
  return keen::div(*this, other, rounding_mode);
}

Tensor Tensor::lerp(const Operand& end, const Operand& weight) const {
  return keen::lerp(*this, end, weight);
}

const Tensor& Tensor::lerp_(const Operand& end, const Operand& weight) const {
  return apply_in_place<detail::LerpOp>(*this, end, weight);
}

Tensor Tensor::addcmul(const Tensor& a, const Tensor& b, Scalar value) const {
  return keen::addcmul(*this, a, b, value);
}

const Tensor& Tensor::addcmul_(const Tensor& a, const Tensor& b, Scalar value) const {
  add_combined<detail::AddScaledOp>("addcmul", *this, a, b, value, keen::mul, /*in_place=*/true);
  return *this;
}

Tensor Tensor::addcdiv(const Tensor& a, const Tensor& b, Scalar value) const {
  return keen::addcdiv(*this, a, b, value);
}

const Tensor& Tensor::addcdiv_(const Tensor& a, const Tensor& b, Scalar value) const {
  add_combined<detail::LerpOp>("addcdiv", *this, a, b, value, keen::div, /*in_place=*/true);
  return *this;
}

const Tensor& Tensor::div_(const Operand& other, std::string_view rounding_mode) const {
  check_rounding_mode(rounding_mode);
  return detail::as_op("div", [&]() -> const Tensor& {
    return rounding_mode == "floor" ? floor_divide_(other)
                                    : apply_in_place<detail::TruncDivideOp>(*this, other);
  });
}

const Tensor& Tensor::bitwise_not_() const {
  return detail::as_op("bitwise_not", [&]() -> const Tensor& {
    return dtype() == kBool ? logical_not_() : bitwise_xor_(-1);
  });
}

Tensor Tensor::bitwise_not() const { return keen::bitwise_not(*this); }

Tensor Tensor::clamp(const Bound& min, const Bound& max) const {
  return keen::clamp(*this, min, max);
}

const Tensor& Tensor::clamp_(const Bound& min, const Bound& max) const {
  check_bounds(min, max);
  detail::as_op("clamp", [&] {
    if (min && max) return apply_in_place<detail::ClampOp>(*this, *min, *max);
    return min ? clamp_min_(*min) : clamp_max_(*max);
  });
  return *this;
}

Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  return keen::masked_fill(*this, mask, value);
}

const Tensor& Tensor::masked_fill_(const Tensor& mask, const Operand& value) const {
  detail::as_op("masked_fill", [&] { copy_(masked_fill(mask, value)); });
  return *this;
}

}  // namespace keen
