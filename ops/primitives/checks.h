#pragma once

// Checks that several shape functions make.

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/dispatch/op.h>

#include <cfloat>

namespace keen::detail {

inline void check_arithmetic(const char* op, Dtype dtype) {
  if (is_storage_only(dtype)) {
    fail(ErrorKind::kDtype, op, "{} is for storage only; convert with to()", dtype);
  }
}

inline void check_floating(const char* op, Dtype dtype) {
  if (!is_floating_point(dtype)) {
    fail(ErrorKind::kDtype, op, "expected a floating-point dtype, but got {}", dtype);
  }
  check_arithmetic(op, dtype);
}

/// A factor or a bound, which takes no part in type promotion, for an op on `dtype`.
inline Scalar as_setting(const char* op, Scalar value, Dtype dtype) {
  if (is_floating_point(dtype) || !value.is_floating_point()) return value;
  const auto whole = checked_number<int64_t>(op, value);
  if (static_cast<double>(whole) != value.to<double>()) {
    fail(ErrorKind::kDtype, op, "expected a whole number for {} tensors, but got {}", dtype, value);
  }
  return whole;
}

/// Of a floating-point dtype that takes part in arithmetic.
inline double largest_finite(Dtype dtype) {
  return dtype == kFloat64   ? DBL_MAX
         : dtype == kFloat32 ? FLT_MAX
         : dtype == kFloat16 ? 65504
                             : 0x1.FEp127;
}

/// float32 for a narrow float, and else `dtype` itself.
inline Dtype without_narrowing(Dtype dtype) { return is_narrow_float(dtype) ? kFloat32 : dtype; }

inline void check_same_dtype(const char* op, Inputs inputs) {
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != inputs[0].dtype()) {
      fail(ErrorKind::kDtype, op, "expected one dtype, but got {} and {}; convert with to()",
           inputs[0].dtype(), inputs[i].dtype());
    }
  }
}

template <class... Tensors>
void check_same_dtype(const char* op, const Tensor& first, const Tensors&... others) {
  const std::array<const Tensor*, sizeof...(Tensors) + 1> inputs{&first, &others...};
  check_same_dtype(op, Inputs(inputs));
}

/// `what` is the argument's name.
inline void check_rank(const char* op, const char* what, const Tensor& tensor, int64_t rank) {
  if (tensor.dim() != rank) {
    fail(ErrorKind::kShape, op, "expected a {}-d {}, but its shape is {}", rank, what,
         tensor.sym_sizes());
  }
}

inline void check_shape(const char* op, const char* what, const Tensor& tensor,
                        const Shape& expected) {
  if (!same(sizes_of(tensor), expected)) {
    fail(ErrorKind::kShape, op, "expected a {} of shape {}, but got {}", what, expected,
         tensor.sym_sizes());
  }
}

}  // namespace keen::detail
