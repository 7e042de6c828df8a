#pragma once

// Reductions. An empty list of dimensions means all of them; `keepdim` leaves each with size 1.

#include <keen/core/tensor.h>

#include <concepts>

namespace keen {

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
/// The variance, divided by n - 1 if `unbiased` and else by n.
inline Tensor var(const Tensor& x) { return x.var(); }
template <std::same_as<bool> Bool>
Tensor var(const Tensor& x, Bool unbiased) {
  return x.var(unbiased);
}
inline Tensor var(const Tensor& x, const Ints& dims, bool unbiased = true, bool keepdim = false) {
  return x.var(dims, unbiased, keepdim);
}
/// The largest value, or NaN if there is one. Equal values share the gradient.
inline Tensor amax(const Tensor& x, const Ints& dims = {}, bool keepdim = false) {
  return x.amax(dims, keepdim);
}
inline Tensor amin(const Tensor& x, const Ints& dims = {}, bool keepdim = false) {
  return x.amin(dims, keepdim);
}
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
/// The vector norm: p may be any number, an infinity included. At 0 its gradient is 0.
inline Tensor norm(const Tensor& x, double p = 2, const Ints& dims = {}, bool keepdim = false) {
  return x.norm(p, dims, keepdim);
}
/// Whether the shapes and all the elements are equal.
inline bool equal(const Tensor& a, const Tensor& b) { return a.equal(b); }
/// Whether |a - b| <= atol + rtol * |b| everywhere.
inline bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
                     bool equal_nan = false) {
  return a.allclose(b, rtol, atol, equal_nan);
}

}  // namespace keen
