#pragma once

// What compositions are written with, beside public ops.

#include <keen/dispatch/modes.h>
#include <keen/ops/gpu/range_check.h>
#include <keen/ops/primitives/copies.h>
#include <keen/ops/primitives/elementwise_family.h>

namespace keen::detail {

/// Runs `body` on x in the dtype that it is computed in, and rounds only the result to that of x.
template <class Body>
Tensor computing_wide(const Tensor& x, const Body& body) {
  if (!is_narrow_float(x.dtype()) || is_storage_only(x.dtype())) return body(x);
  return body(x.to(kFloat32)).to(x.dtype());
}

/// The in-place form of an op that has no kernel for it: writes `function(x)` to x.
template <class Function>
const Tensor& overwrite(const char* op, const Tensor& x, const Function& function) {
  const Uncast uncast;
  as_op(op, [&] {
    // What the tape saves of x must outlive the write.
    const Tensor result = function(is_grad_enabled() ? x.clone() : x);
    if (!same(sizes_of(result), sizes_of(x))) {
      fail(ErrorKind::kShape, op, "cannot write a result of shape {} to a tensor of shape {}",
           result.sym_sizes(), x.sym_sizes());
    }
    if (info(result.dtype()).category > info(x.dtype()).category) {
      fail(ErrorKind::kDtype, op, "cannot write a {} result to a {} tensor", result.dtype(),
           x.dtype());
    }
    x.copy_(result);
  });
  return x;
}

/// reshape() for a tensor that the caller will never see: it is a view wherever it can be, and a
/// copy is linked to nothing. The shape has no -1.
Tensor reshaped(const Tensor& x, const Shape& shape);

/// `value` in the dtype of x, whatever promotion would say.
inline Tensor value_like(const Tensor& x, const Operand& value) {
  if (value.tensor() != nullptr) return value.tensor()->to(x.dtype());
  return make_literal(value.number(), x.dtype());
}

inline Tensor at_least_1d(const Tensor& x) { return x.dim() == 0 ? x.view({1}) : x; }

/// Runs `body(x, dim)` with a dimension that is in range, and gives a 0-d x one for as long as that
/// takes.
template <class Body>
Tensor along_dimension(const char* op, const Tensor& x, int64_t dim, const Body& body) {
  return as_op(op, [&] {
    const Tensor result = body(at_least_1d(x), static_cast<int64_t>(wrap_dim(op, dim, x.dim())));
    return x.dim() == 0 && same(result.sym_numel(), 1) ? as_new(result.view({})) : result;
  });
}

/// Indices as kernels want them: int64.
inline Tensor as_indices(const char* op, const Tensor& index) {
  if (index.dtype() != kInt64 && index.dtype() != kInt32) {
    fail(ErrorKind::kDtype, op, "expected int64 or int32 indices, but got {}", index.dtype());
  }
  return index.to(kInt64);
}

/// Whether the host can read any element of x.
inline bool has_values(const Tensor& x) {
  return !x.device().is_meta() && !is_tracing() && x.numel() > 0;
}

/// Throws unless every element is from 0 to `most`, if there are values. A GPU throws when it is
/// next waited for.
inline void check_range(const char* op, const char* what, const Tensor& x, double most) {
  if (!has_values(x)) return;
  if (x.device().is_gpu()) return gpu::check_range(op, what, x, most);
  const NoGradGuard no_grad;
  for (const double value : {x.min().item<double>(), x.max().item<double>()}) {
    if (!(value >= 0 && value <= most))
      fail(ErrorKind::kValue, op, "expected {}, but got {}", what, value);
  }
}

/// The result of an op that has found `indices` along `dim`. Without `keepdim` that has the size 1,
/// and goes.
inline ValuesAndIndices picked(const Tensor& x, int64_t dim, const Tensor& indices,
                               bool keepdim = true) {
  const Tensor values = x.gather(dim, indices);
  if (keepdim) return {values, indices};
  return {as_new(values.squeeze(dim)), as_new(indices.squeeze(dim))};
}

}  // namespace keen::detail
