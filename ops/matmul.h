#pragma once

// Matrix products, of two tensors with the same dtype, which is not bool.

#include <keen/core/tensor.h>

namespace keen {

/// Multiplies the last two dimensions and broadcasts the others. A vector counts as a row on the
/// left and as a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);
/// Of two matrices.
Tensor mm(const Tensor& a, const Tensor& b);
/// Of two equally long batches of matrices.
Tensor bmm(const Tensor& a, const Tensor& b);
/// Of a matrix and a vector.
Tensor mv(const Tensor& a, const Tensor& b);
/// Of two vectors: a number.
Tensor dot(const Tensor& a, const Tensor& b);
/// Of two vectors: the matrix of a[i] * b[j].
Tensor outer(const Tensor& a, const Tensor& b);
/// beta * x + alpha * mm(a, b). With a beta of 0, the values of x do not matter.
Tensor addmm(const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1);
/// addmm() with bmm().
Tensor baddbmm(const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta = 1,
               Scalar alpha = 1);
/// addmm() with mv().
Tensor addmv(const Tensor& x, const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1);
/// The Kronecker product: b once for each element of a, times that.
Tensor kron(const Tensor& a, const Tensor& b);
/// The cross product of the vectors of 3 along `dim`. The other dimensions broadcast.
Tensor linalg_cross(const Tensor& a, const Tensor& b, int64_t dim = -1);
/// linalg_cross().
inline Tensor cross(const Tensor& a, const Tensor& b, int64_t dim) {
  return linalg_cross(a, b, dim);
}
/// x * weight^T + bias, for x [..., in], weight [out, in] and an optional bias [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace keen
