#pragma once

// What the losses share.

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/losses.h>

namespace keen::detail {

inline Tensor reduce_losses(Tensor losses, Reduction reduction) {
  if (reduction == kBatchMean)
    fail(ErrorKind::kValue, "loss", "only kl_div has the reduction kBatchMean");
  if (reduction == kNone) return losses;
  return reduction == kSum ? losses.sum() : losses.mean();
}

/// Runs `body` on the tensors in the floating-point dtype that they promote to, and for a narrow
/// one rounds only the result, which under an Autocast it does not.
template <class Body, class... Tensors>
Tensor in_floating_point(const char* op, const Body& body, const Tensor& first,
                         const Tensors&... others) {
  return as_op(op, [&] {
    Dtype dtype = first.dtype();
    ((dtype = promote_types(dtype, others.dtype())), ...);
    check_floating(op, dtype);
    const Dtype wide = without_narrowing(dtype);
    return body(first.to(wide), others.to(wide)...).to(autocasts() ? wide : dtype);
  });
}

}  // namespace keen::detail
