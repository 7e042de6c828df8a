#pragma once

#include <keen/autograd/node.h>

namespace keen::detail {

/// Records that `node` has overwritten a tensor, and so the base and the other views, if it has
/// any.
void record_overwrite(const Tensor& destination, NodePtr node);

}  // namespace keen::detail
