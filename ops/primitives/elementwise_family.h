#pragma once

// What all elementwise ops share: the shape function, type promotion and the way to call one.

#include <keen/core/storage.h>
#include <keen/dispatch/backward.h>
#include <keen/dispatch/call.h>

#include <concepts>

namespace keen::detail {

/// How an op's dtypes follow from the promoted dtype of its operands.
enum class DtypeRule : uint8_t {
  kAny,        ///< The result has it.
  kNumeric,    ///< The same, but it must not be bool.
  kFloating,   ///< The same, but integers become float32.
  kIntegral,   ///< The same, but it must not be floating-point.
  kPredicate,  ///< The formula gives 0 or 1 in it, and the result is bool.
  kSelect,     ///< The first operand is a bool, and takes no part.
};

inline constexpr size_t kMaxOperands = 3;

/// Applies a formula to `count` consecutive elements. Bit i of `repeated` says that operand i is
/// one value for all of them.
using Loop = void (*)(void* result, const void* const* operands, unsigned repeated, int64_t count);

struct ElementwiseOp : Op {
  uint8_t arity;
  DtypeRule rule;
  /// The CPU's loops, for the dtypes that it computes in.
  Loop loops[kDtypeCount];
};

/// The base of an elementwise op's struct, which adds kName, a derivative and
///
///   template <class V> static V formula(V...)
///
/// V is a vector of numbers on the CPU (ops/cpu/pack.h) and source text for a GPU (ops/gpu/term.h).
template <int kOperands, DtypeRule kDtypes>
struct Elementwise {
  static constexpr uint8_t kTraits = kElementwise;
  static constexpr int kArity = kOperands;
  static constexpr DtypeRule kRule = kDtypes;
};

template <class Def>
concept ElementwiseDef = std::derived_from<Def, Elementwise<Def::kArity, Def::kRule>>;

/// Whether an op with this rule ever computes in `dtype`.
constexpr bool computes_in(DtypeRule rule, Dtype dtype) {
  return rule != (is_floating_point(dtype) ? DtypeRule::kIntegral : DtypeRule::kFloating);
}

/// The dtype that the operands are converted to.
Dtype operand_dtype(const ElementwiseOp& op, Inputs inputs);

void infer_elementwise(const Op& op, const void* attributes, Inputs inputs, Spec* result);

template <ElementwiseDef Def>
struct Descriptor<Def> {
  static inline constinit ElementwiseOp value = [] {
    ElementwiseOp op{describe<Def>(), Def::kArity, Def::kRule, {}};
    op.infer = &infer_elementwise;
    return op;
  }();
};

/// A number as a 0-d tensor that yields in type promotion.
Tensor make_literal(Scalar number, Dtype dtype);

/// Calls an elementwise op on tensors and numbers.
template <size_t kArity>
Tensor apply(const ElementwiseOp& op, const std::array<const Operand*, kArity>& operands,
             bool in_place);

template <ElementwiseDef Def, class... Args>
Tensor apply(Args&&... operands) {
  static_assert(sizeof...(Args) == Def::kArity);
  const auto address = [](const Operand& operand) { return &operand; };
  return apply<Def::kArity>(op_of<Def>(), {address(std::forward<Args>(operands))...}, false);
}

/// The same, writing to the first operand.
template <ElementwiseDef Def, class... Args>
const Tensor& apply_in_place(const Tensor& self, const Args&... others) {
  const auto address = [](const Operand& operand) { return &operand; };
  apply<Def::kArity>(op_of<Def>(), {address(self), address(others)...}, true);
  return self;
}

}  // namespace keen::detail
