#pragma once

#include <keen/core/tensor.h>

namespace keen {

/// exp(x) over its sum along `dim`, without overflow. With `dtype`, x is converted first.
Tensor softmax(const Tensor& x, int64_t dim, std::optional<Dtype> dtype = {});
/// The logarithm of that, without underflow.
Tensor log_softmax(const Tensor& x, int64_t dim, std::optional<Dtype> dtype = {});
/// softmax() of -x.
inline Tensor softmin(const Tensor& x, int64_t dim) { return softmax(x.neg(), dim); }

}  // namespace keen
