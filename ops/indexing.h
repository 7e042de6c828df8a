#pragma once

// Ops that take their places from an int64 or int32 tensor, or from a bool mask. Unless an op says
// otherwise, an index outside [0, size) is an error. Those that return a changed copy of x have an
// in-place method too. NumPy's subscripts are Tensor::index() and Tensor::index_put_().

#include <keen/core/tensor.h>

#include <string_view>

namespace keen {

/// The slices of `dim` that the 1-d `index` names, in its order.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
/// A copy of x with slice i of `source`, times `alpha`, added to the slice index[i].
Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha = 1);
/// A copy of x with slice i of `source` as the slice index[i].
Tensor index_copy(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
/// A copy of x with the named slices filled. A negative index counts from the end.
Tensor index_fill(const Tensor& x, int64_t dim, const Tensor& index, const Operand& value);
/// For dim 0, result[i][j] = x[index[i][j]][j], and so on. The result has the shape of `index`.
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
/// A copy of x with, for dim 0, source[i][j] or a number written to [index[i][j]][j], and so on.
/// Where indices repeat, the last one wins.
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source);
/// scatter() that adds.
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
/// scatter() that takes the "sum", "prod", "mean", "amax" or "amin" of what goes to one place, and
/// of what is there if `include_self`.
Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view reduce, bool include_self = true);
/// The elements of x flattened, in the shape of `index`. A negative index counts from the end.
Tensor take(const Tensor& x, const Tensor& index);
/// gather() that broadcasts, and counts a negative index from the end; without `dim`, of both
/// flattened.
Tensor take_along_dim(const Tensor& x, const Tensor& indices, std::optional<int64_t> dim = {});
/// The elements where `mask` is true, as a vector. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);
/// A copy of x with the elements of `source`, in order, where `mask` is true.
Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source);
/// The row of `weight` for each index. The row `padding_idx` gets no gradient; -1 is none.
Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx = -1);
/// int64 zeros along a new last dimension, with a one at each index. Without `num_classes`, there
/// is one more than the largest index.
Tensor one_hot(const Tensor& indices, int64_t num_classes = -1);

}  // namespace keen
