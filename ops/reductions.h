#pragma once

// Reductions. An empty list of dimensions means all of them; `keepdim` leaves each with size 1.

#include <keen/core/tensor.h>

#include <concepts>

namespace keen {

/// The result of var_mean().
struct VarAndMean {
  Tensor var;
  Tensor mean;
};

/// The result of std_mean().
struct StdAndMean {
  Tensor std;
  Tensor mean;
};

/// The result of aminmax().
struct MinAndMax {
  Tensor min;
  Tensor max;
};

/// Adds pairwise, so that the error grows slowly. Integers and bools give int64. With `dtype`, x is
/// converted first.
inline Tensor sum(const Tensor& x, std::optional<Dtype> dtype = {}) { return x.sum(dtype); }
inline Tensor sum(const Tensor& x, const Ints& dims, bool keepdim = false,
                  std::optional<Dtype> dtype = {}) {
  return x.sum(dims, keepdim, dtype);
}
/// Of a floating-point tensor, or of any with a floating-point `dtype`.
inline Tensor mean(const Tensor& x, std::optional<Dtype> dtype = {}) { return x.mean(dtype); }
inline Tensor mean(const Tensor& x, const Ints& dims, bool keepdim = false,
                   std::optional<Dtype> dtype = {}) {
  return x.mean(dims, keepdim, dtype);
}
/// Integers and bools give int64. With `dtype`, x is converted first.
inline Tensor prod(const Tensor& x, std::optional<Dtype> dtype = {}) { return x.prod(dtype); }
inline Tensor prod(const Tensor& x, const Ints& dims, bool keepdim = false,
                   std::optional<Dtype> dtype = {}) {
  return x.prod(dims, keepdim, dtype);
}
/// sum() of what is not NaN.
inline Tensor nansum(const Tensor& x, const Ints& dims = {}, bool keepdim = false) {
  return x.nansum(dims, keepdim);
}
/// mean() of what is not NaN.
inline Tensor nanmean(const Tensor& x, const Ints& dims = {}, bool keepdim = false) {
  return x.nanmean(dims, keepdim);
}
/// How many elements are not zero.
inline Tensor count_nonzero(const Tensor& x, const Ints& dims = {}) {
  return x.count_nonzero(dims);
}
/// The variance, divided by n - `correction`. That is 1 by default; `unbiased` makes it 1 or 0.
inline Tensor var(const Tensor& x) { return x.var(); }
template <std::same_as<bool> Bool>
Tensor var(const Tensor& x, Bool unbiased) {
  return x.var(unbiased);
}
inline Tensor var(const Tensor& x, const Ints& dims, std::optional<Scalar> correction = {},
                  bool keepdim = false) {
  return x.var(dims, correction, keepdim);
}
/// The root of var(). Call it as `keen::std(x)` or `x.std()`, since a namespace has the same name.
inline Tensor std(const Tensor& x) { return x.std(); }
template <std::same_as<bool> Bool>
Tensor std(const Tensor& x, Bool unbiased) {
  return x.std(unbiased);
}
inline Tensor std(const Tensor& x, const Ints& dims, std::optional<Scalar> correction = {},
                  bool keepdim = false) {
  return x.std(dims, correction, keepdim);
}
/// var() and mean().
inline VarAndMean var_mean(const Tensor& x, const Ints& dims = {},
                           std::optional<Scalar> correction = {}, bool keepdim = false) {
  return {x.var(dims, correction, keepdim), x.mean(dims, keepdim)};
}
/// std() and mean().
inline StdAndMean std_mean(const Tensor& x, const Ints& dims = {},
                           std::optional<Scalar> correction = {}, bool keepdim = false) {
  return {x.std(dims, correction, keepdim), x.mean(dims, keepdim)};
}
/// LibTorch's `unbiased` as the second argument would be read as a dimension: write `(x, {},
/// false)`.
template <std::same_as<bool> Bool>
VarAndMean var_mean(const Tensor&, Bool) = delete;
template <std::same_as<bool> Bool>
StdAndMean std_mean(const Tensor&, Bool) = delete;
/// amin() and amax().
inline MinAndMax aminmax(const Tensor& x, const Ints& dims = {}, bool keepdim = false) {
  return {x.amin(dims, keepdim), x.amax(dims, keepdim)};
}
/// The largest value, or NaN if there is one. Equal values share the gradient.
inline Tensor amax(const Tensor& x, const Ints& dims = {}, bool keepdim = false) {
  return x.amax(dims, keepdim);
}
/// The smallest value, likewise.
inline Tensor amin(const Tensor& x, const Ints& dims = {}, bool keepdim = false) {
  return x.amin(dims, keepdim);
}
/// amax() and amin() of all elements.
inline Tensor max(const Tensor& x) { return x.max(); }
inline Tensor min(const Tensor& x) { return x.min(); }
/// maximum() and minimum().
inline Tensor max(const Tensor& a, const Tensor& b) { return a.maximum(b); }
inline Tensor min(const Tensor& a, const Tensor& b) { return a.minimum(b); }
/// The largest value along `dim` and its index. The first of equal values has all the gradient.
inline ValuesAndIndices max(const Tensor& x, int64_t dim, bool keepdim = false) {
  return x.max(dim, keepdim);
}
inline ValuesAndIndices min(const Tensor& x, int64_t dim, bool keepdim = false) {
  return x.min(dim, keepdim);
}
/// The index of the first NaN or else of the first largest value; without `dim`, of x flattened.
inline Tensor argmax(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false) {
  return x.argmax(dim, keepdim);
}
inline Tensor argmin(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false) {
  return x.argmin(dim, keepdim);
}
/// Whether any element is non-zero.
inline Tensor any(const Tensor& x, const Ints& dims = {}, bool keepdim = false) {
  return x.any(dims, keepdim);
}
/// Whether every element is non-zero.
inline Tensor all(const Tensor& x, const Ints& dims = {}, bool keepdim = false) {
  return x.all(dims, keepdim);
}
/// log(sum(exp(x))), without overflow. Of nothing but minus infinity, it has the gradient 0.
inline Tensor logsumexp(const Tensor& x, const Ints& dims, bool keepdim = false) {
  return x.logsumexp(dims, keepdim);
}
/// The vector norm: p is 2, or any number, an infinity included. At 0 its gradient is 0.
inline Tensor norm(const Tensor& x, std::optional<double> p = {}, const Ints& dims = {},
                   bool keepdim = false) {
  return x.norm(p, dims, keepdim);
}
/// norm().
inline Tensor linalg_vector_norm(const Tensor& x, std::optional<double> ord = {},
                                 const Ints& dims = {}, bool keepdim = false) {
  return x.norm(ord, dims, keepdim);
}
/// Whether the shapes and all the elements are equal.
inline bool equal(const Tensor& a, const Tensor& b) { return a.equal(b); }
/// Whether |a - b| <= atol + rtol * |b| everywhere.
inline bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
                     bool equal_nan = false) {
  return a.allclose(b, rtol, atol, equal_nan);
}

}  // namespace keen
