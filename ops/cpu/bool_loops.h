#pragma once

#include <keen/ops/primitives/elementwise_family.h>

namespace keen::detail {

/// The loop of an op with one or two operands, where those and the result are all bools.
Loop loop_for_bools(const ElementwiseOp& op);

}  // namespace keen::detail
