#pragma once

#include <keen/core/tensor.h>

namespace keen {

/// exp(x) over its sum along `dim`, without overflow.
Tensor softmax(const Tensor& x, int64_t dim);
/// The logarithm of that, without underflow.
Tensor log_softmax(const Tensor& x, int64_t dim);

}  // namespace keen
