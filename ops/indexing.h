#pragma once

// Ops that take their places from an int64 or int32 tensor. An index outside [0, size) is an error.

#include <keen/core/tensor.h>

namespace keen {

/// The slices of `dim` that the 1-d `index` names, in its order.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
/// For dim 0, result[i][j] = x[index[i][j]][j], and so on. The result has the shape of `index`.
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
/// A copy of x with, for dim 0, source[i][j] added to [index[i][j]][j], and so on.
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);

}  // namespace keen
