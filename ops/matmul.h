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
/// x * weight^T + bias, for x [..., in], weight [out, in] and an optional bias [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace keen
