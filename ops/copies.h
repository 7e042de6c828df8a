#pragma once

#include <keen/core/tensor.h>

#include <vector>

namespace keen {

/// A copy with memory of its own, through which gradients flow.
inline Tensor clone(const Tensor& x) { return x.clone(); }
/// Joins tensors along `dim`. Their other sizes must agree; their dtypes are promoted.
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
/// Joins tensors of one shape along a new dimension.
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

}  // namespace keen
