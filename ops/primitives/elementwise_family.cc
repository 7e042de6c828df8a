#include <keen/ops/primitives/elementwise_family.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/ops/cpu/shortcut.h>
#include <keen/ops/primitives/creation.h>

#include <optional>

namespace keen::detail {
namespace {

/// Promotion among operands of one standing: with dimensions, 0-d, or numbers.
using Standing = std::optional<Dtype>;

/// An operand of lower standing counts only if it is of a higher category.
Standing overrule(Standing higher, Standing lower) {
  if (!higher || !lower) return higher ? higher : lower;
  return info(*lower).category > info(*higher).category ? lower : higher;
}

/// The result follows a layout that Keen chose, since its neighbours have it too, and else the
/// first operand that has the result's shape.
void choose_layout(Inputs inputs, Spec& result) {
  const Header* model = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Header& header = header_of(inputs[i]);
    if (!same(header.sizes(), result.sizes) || is_expanded(header.sizes(), header.strides())) {
      continue;
    }
    if (model == nullptr || (header.has(kRelaid) && !model->has(kRelaid))) model = &header;
  }
  if (model == nullptr) return;
  result.flags = model->flags & kRelaid;
  if (is_dense(model->sizes(), model->strides())) {
    result.strides = model->strides();
  } else {
    result.strides = strides_in_order(result.sizes, memory_order(model->strides()));
  }
}

template <size_t kArity>
[[gnu::noinline]] Tensor call_dispatcher(const ElementwiseOp& op,
                                         std::array<const Tensor*, kArity> inputs, uint8_t donors,
                                         bool in_place) {
  Tensor result;
  Call call{op, &op, Inputs(inputs), &result, in_place, donors};
  dispatch(call);
  return result;
}

template <size_t kArity>
[[gnu::always_inline]] inline Tensor call_on(const ElementwiseOp& op,
                                             const std::array<const Tensor*, kArity>& inputs,
                                             uint8_t donors, bool in_place) {
  Tensor result;
  Call call{op, &op, Inputs(inputs), &result, in_place, donors};
  if (interceptors_for(call) == 0 && op.shortcut != nullptr && shortcut<kArity>(call))
    return result;
  return call_dispatcher(op, inputs, donors, in_place);
}

/// Stores each number in the dtype that the op will compute in, which loses nothing and needs no
/// conversion.
template <size_t kArity>
[[gnu::noinline]] Tensor call_with_numbers(const ElementwiseOp& op,
                                           const std::array<const Operand*, kArity>& operands,
                                           uint8_t donors, bool in_place) {
  std::array<const Tensor*, kArity> inputs{};
  std::optional<Dtype> floating;
  for (size_t i = 0; i < kArity; ++i) {
    inputs[i] = operands[i]->tensor();
    if (inputs[i] != nullptr && inputs[i]->defined() && inputs[i]->is_floating_point()) {
      floating = promote_types(floating.value_or(kFloat32), inputs[i]->dtype());
    }
  }
  std::array<Tensor, kArity> literals;
  for (size_t i = 0; i < kArity; ++i) {
    if (inputs[i] != nullptr) continue;
    const Scalar number = operands[i]->number();
    literals[i] = make_literal(number, floating.value_or(number.dtype()));
    inputs[i] = &literals[i];
  }
  for (size_t i = 0; i < kArity && op.is(kPicks) && !floating; ++i) {
    if (!literals[i].defined() || operands[i]->number().is_symbolic()) continue;
    with_type(operand_dtype(op, Inputs(inputs)),
              [&]<class T>(T) { checked_number<T>(op.name, operands[i]->number()); });
  }
  return call_on(op, inputs, donors, in_place);
}

}  // namespace

Dtype operand_dtype(const ElementwiseOp& op, Inputs inputs) {
  std::array<Standing, 3> standings;
  for (size_t i = op.rule == DtypeRule::kSelect ? 1 : 0; i < inputs.size(); ++i) {
    const Header& header = header_of(inputs[i]);
    Standing& standing = standings[header.has(kLiteral) ? 2 : header.rank == 0 ? 1 : 0];
    standing = promote_types(standing.value_or(header.dtype), header.dtype);
  }
  const Dtype dtype = overrule(standings[0], overrule(standings[1], standings[2])).value_or(kBool);
  return op.rule == DtypeRule::kFloating && !is_floating_point(dtype) ? kFloat32 : dtype;
}

void infer_elementwise(const Op& op, const void* /*attributes*/, Inputs inputs, Spec* result) {
  const auto& elementwise = static_cast<const ElementwiseOp&>(op);
  const DtypeRule rule = elementwise.rule;
  for (size_t i = 0; i < inputs.size(); ++i) check_arithmetic(op.name, inputs[i].dtype());
  result->dtype = rule == DtypeRule::kPredicate ? kBool : operand_dtype(elementwise, inputs);
  if (rule == DtypeRule::kNumeric && result->dtype == kBool) {
    fail(ErrorKind::kDtype, op.name, "expected numbers, but got bool; convert with to()");
  }
  if (rule == DtypeRule::kIntegral && is_floating_point(result->dtype)) {
    fail(ErrorKind::kDtype, op.name, "expected integers or bools, but got {}", result->dtype);
  }
  if (rule == DtypeRule::kSelect && inputs[0].dtype() != kBool) {
    fail(ErrorKind::kDtype, op.name, "expected a bool condition, but got {}", inputs[0].dtype());
  }
  result->sizes = sizes_of(inputs[0]);
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!same(result->sizes, sizes_of(inputs[i]))) {
      result->sizes = broadcast_shapes(op.name, result->sizes, sizes_of(inputs[i]));
    }
  }
  choose_layout(inputs, *result);
}

Tensor make_literal(Scalar number, Dtype dtype) {
  if (number.is_symbolic()) return call(FullOp{{}, number, dtype, kCPU, /*literal=*/true});
  Header* header = new_header(dtype, kCPU, 0, 1, sizeof(double), kRowMajor | kLiteral);
  Tensor literal = adopt(header);
  with_type(dtype, [&]<class T>(T) { *elements<T>(literal) = checked_number<T>("fill", number); });
  return literal;
}

template <size_t kArity>
Tensor apply(const ElementwiseOp& op, const std::array<const Operand*, kArity>& operands,
             bool in_place) {
  std::array<const Tensor*, kArity> inputs{};
  uint8_t donors = 0;
  bool has_number = false;
  for (size_t i = 0; i < kArity; ++i) {
    inputs[i] = operands[i]->tensor();
    donors |= static_cast<uint8_t>(operands[i]->is_temporary()) << i;
    has_number |= inputs[i] == nullptr;
  }
  if (has_number) return call_with_numbers(op, operands, donors, in_place);
  return call_on(op, inputs, donors, in_place);
}

template Tensor apply<1>(const ElementwiseOp&, const std::array<const Operand*, 1>&, bool);
template Tensor apply<2>(const ElementwiseOp&, const std::array<const Operand*, 2>&, bool);
template Tensor apply<3>(const ElementwiseOp&, const std::array<const Operand*, 3>&, bool);

}  // namespace keen::detail
