#pragma once

// Views, which share their input's memory: a write to either shows in both.

#include <keen/core/tensor.h>

#include <string_view>
#include <vector>

namespace keen {

/// The same elements under another shape, one of whose sizes may be -1. A copy if the strides allow
/// no view.
inline Tensor reshape(const Tensor& x, const Shape& shape) { return x.reshape(shape); }
/// Merges the dimensions from `start_dim` to `end_dim`, as reshape() would.
inline Tensor flatten(const Tensor& x, int64_t start_dim = 0, int64_t end_dim = -1) {
  return x.flatten(start_dim, end_dim);
}
/// Drops every dimension of size 1.
inline Tensor squeeze(const Tensor& x) { return x.squeeze(); }
/// Drops those of `dims` whose size is 1.
inline Tensor squeeze(const Tensor& x, const Ints& dims) { return x.squeeze(dims); }
/// Inserts a dimension of size 1.
inline Tensor unsqueeze(const Tensor& x, int64_t dim) { return x.unsqueeze(dim); }
/// Dimension i of the result is dimension dims[i] of x.
inline Tensor permute(const Tensor& x, const Ints& dims) { return x.permute(dims); }
/// Swaps two dimensions.
inline Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1) {
  return x.transpose(dim0, dim1);
}
/// Every `step`-th index of [start, end). Negative bounds count from the end; both are clamped.
inline Tensor slice(const Tensor& x, int64_t dim = 0, std::optional<Dim> start = {},
                    std::optional<Dim> end = {}, int64_t step = 1) {
  return x.slice(dim, start, end, step);
}
/// `length` indices from `start`, all of which must exist.
inline Tensor narrow(const Tensor& x, int64_t dim, Dim start, Dim length) {
  return x.narrow(dim, start, length);
}
/// One index of `dim`, which the result no longer has.
inline Tensor select(const Tensor& x, int64_t dim, Dim index) { return x.select(dim, index); }
/// Moves dimensions, and keeps the order of the others.
inline Tensor movedim(const Tensor& x, const Ints& source, const Ints& destination) {
  return x.movedim(source, destination);
}
/// Splits a dimension into several, one of whose sizes may be -1.
inline Tensor unflatten(const Tensor& x, int64_t dim, const Shape& sizes) {
  return x.unflatten(dim, sizes);
}
/// The elements whose index in `dim2` is `offset` more than in `dim1`, along a new last dimension.
inline Tensor diagonal(const Tensor& x, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) {
  return x.diagonal(offset, dim1, dim2);
}
/// transpose().
inline Tensor swapaxes(const Tensor& x, int64_t dim0, int64_t dim1) {
  return x.transpose(dim0, dim1);
}
/// Tensor::expand().
inline Tensor broadcast_to(const Tensor& x, const Shape& shape) { return x.expand(shape); }
/// Each expanded to the shape that they all broadcast to.
std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors);
/// Vector i expanded to a grid along whose dimension i it runs; with "xy", the first two swap.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors, std::string_view indexing = "ij");
/// The same memory, with no history and no gradient.
inline Tensor detach(const Tensor& x) { return x.detach(); }

}  // namespace keen
