#pragma once

#include <keen/core/tensor.h>

#include <vector>

namespace keen {

/// A copy with memory of its own, through which gradients flow.
inline Tensor clone(const Tensor& x) { return x.clone(); }
/// Joins tensors along `dim`. Their other sizes must agree; their dtypes are promoted.
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
/// cat().
inline Tensor concat(const std::vector<Tensor>& tensors, int64_t dim = 0) {
  return cat(tensors, dim);
}
/// cat() along dimension 1, or for vectors and numbers along dimension 0.
Tensor hstack(const std::vector<Tensor>& tensors);
/// cat() along dimension 0, of vectors and numbers as rows.
Tensor vstack(const std::vector<Tensor>& tensors);
/// Joins tensors of one shape along a new dimension.
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

}  // namespace keen
