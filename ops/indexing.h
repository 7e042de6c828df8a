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
/// The row of `weight` for each index. The row `padding_idx` gets no gradient; -1 is none.
Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx = -1);
/// int64 zeros along a new last dimension, with a one at each index. Without `num_classes`, there
/// is one more than the largest index.
Tensor one_hot(const Tensor& indices, int64_t num_classes = -1);

}  // namespace keen
