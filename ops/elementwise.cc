#include <keen/ops/elementwise.h>

#include <keen/ops/primitives/checks.h>
#include <keen/ops/primitives/elementwise.h>

namespace keen {

using detail::apply;
using detail::apply_in_place;

#define KEEN_UNARY(name, Def)                                       \
  Tensor name(TensorArg x) { return apply<detail::Def>(x); }        \
  Tensor Tensor::name() const& { return keen::name(*this); }        \
  Tensor Tensor::name() && { return keen::name(std::move(*this)); } \
  const Tensor& Tensor::name##_() const { return apply_in_place<detail::Def>(*this); }
#define KEEN_BINARY(name, Def)                                                                 \
  Tensor name(const Operand& a, const Operand& b) { return apply<detail::Def>(a, b); }         \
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

void check_bounds(const Bound& min, const Bound& max) {
  if (!min && !max) detail::fail(ErrorKind::kValue, "clamp", "expected a min, a max or both");
}

/// `value` in the dtype of x, whatever promotion would say.
Tensor value_like(const Tensor& x, const Operand& value) {
  if (value.tensor() != nullptr) return value.tensor()->to(x.dtype());
  return detail::make_literal(value.number(), x.dtype());
}

/// x + value * combine(a, b), rounded once. `Rule` is an op that promotes three operands as this
/// must.
template <class Rule>
Tensor add_combined(const char* op, const Tensor& x, const Tensor& a, const Tensor& b, Scalar value,
                    Tensor (*combine)(const Operand&, const Operand&), bool in_place) {
  return detail::as_op(op, [&] {
    const std::array inputs{&x, &a, &b};
    const Dtype dtype = operand_dtype(detail::op_of<Rule>(), detail::Inputs(inputs));
    const Dtype wide = detail::without_narrowing(dtype);
    const Scalar factor = detail::as_setting(op, value, dtype);
    Tensor term = combine(a.to(wide), b.to(wide));
    return in_place ? x.add_(term, factor) : add(x, std::move(term), factor).to(dtype);
  });
}

}  // namespace

Tensor add(const Operand& a, const Operand& b, Scalar alpha) {
  return detail::as_op("add", [&] { return apply<detail::AddScaledOp>(a, b, alpha); });
}

Tensor sub(const Operand& a, const Operand& b, Scalar alpha) {
  return detail::as_op("sub", [&] { return apply<detail::AddScaledOp>(a, b, negated(alpha)); });
}

Tensor div(const Operand& a, const Operand& b, std::string_view rounding_mode) {
  if (rounding_mode != "floor" && rounding_mode != "trunc") {
    detail::fail(ErrorKind::kValue, "div",
                 R"(expected the rounding mode "floor" or "trunc", but got "{}")", rounding_mode);
  }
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

Tensor bitwise_not(TensorArg x) {
  return detail::as_op("bitwise_not",
                       [&] { return x->dtype() == kBool ? logical_not(x) : bitwise_xor(x, -1); });
}

Tensor clamp(TensorArg x, const Bound& min, const Bound& max) {
  check_bounds(min, max);
  return detail::as_op("clamp", [&] {
    if (min && max) return clamp_max(clamp_min(x, *min), *max);
    return min ? clamp_min(x, *min) : clamp_max(x, *max);
  });
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return apply<detail::WhereOp>(condition, a, b);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  return detail::as_op("masked_fill", [&] { return where(mask, value_like(x, value), x); });
}

Tensor Tensor::add(const Operand& other, Scalar alpha) const {
  return keen::add(*this, other, alpha);
}

Tensor Tensor::sub(const Operand& other, Scalar alpha) const {
  return keen::sub(*this, other, alpha);
}

const Tensor& Tensor::add_(const Operand& other, Scalar alpha) const {
  detail::as_op("add", [&] { apply_in_place<detail::AddScaledOp>(*this, other, alpha); });
  return *this;
}

const Tensor& Tensor::sub_(const Operand& other, Scalar alpha) const {
  detail::as_op("sub", [&] { add_(other, negated(alpha)); });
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

Tensor Tensor::bitwise_not() const { return keen::bitwise_not(*this); }

Tensor Tensor::clamp(const Bound& min, const Bound& max) const {
  return keen::clamp(*this, min, max);
}

const Tensor& Tensor::clamp_(const Bound& min, const Bound& max) const {
  check_bounds(min, max);
  detail::as_op("clamp", [&] {
    if (min) clamp_min_(*min);
    if (max) clamp_max_(*max);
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
