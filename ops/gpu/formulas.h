#pragma once

// The source of elementwise ops, for the kernels that have them in them.

#include <keen/ops/gpu/term.h>
#include <keen/ops/primitives/elementwise_family.h>

namespace keen::detail::gpu {

/// The functions that Terms call, in the type T.
const char* formula_functions();

/// Writes the op's statements to its operands' Body. It takes three operands.
Term write_formula(const ElementwiseOp& op, const Term* operands);

/// An expression for `x` with no more bits than a narrow float has.
const char* rounded_to(Dtype dtype);
/// The same for any expression.
std::string rounded(const std::string& value, Dtype dtype);

}  // namespace keen::detail::gpu
