#include <keen/ops/views.h>

#include <keen/core/storage.h>
#include <keen/ops/primitives/copies.h>

namespace keen {
namespace {

using detail::call;
using detail::fail;
using detail::same;

/// `shape`, with its -1 replaced by the size that gives it the `count` elements of `sizes`.
Shape resolve(const char* op, detail::DimSpan sizes, Dim count, const Shape& shape) {
  Shape resolved = shape;
  Dim* open = nullptr;
  Dim known = 1;
  for (Dim& size : resolved) {
    if (same(size, -1) && open == nullptr) {
      open = &size;
    } else if (detail::known_less(size, 0)) {
      fail(ErrorKind::kShape, op, "the shape {} may have one -1 and no other negative size", shape);
    } else {
      known = detail::as_op(op, [&] { return known * size; });
    }
  }
  if (open != nullptr && same(known, 0)) {
    fail(ErrorKind::kShape, op, "the -1 in {} could be any size, since another size is 0", shape);
  }
  if (open != nullptr) *open = count / known;
  if (!same(open != nullptr ? *open * known : known, count)) {
    fail(ErrorKind::kShape, op, "cannot give the shape {} to {}, which has {} elements", shape,
         Shape(sizes), count);
  }
  return resolved;
}

bool is_relaid(const Tensor& x) { return detail::header_of(x).has(detail::kRelaid); }

bool can_view(const Tensor& x, const Shape& shape) {
  return x.is_contiguous() ||
         detail::view_strides(detail::sizes_of(x), detail::strides_of(x), shape).has_value();
}

/// A row-major copy. If Keen chose the layout of x, LibTorch might have made a view here, so a
/// write to either must not pass unnoticed.
Tensor row_major_copy(const Tensor& x) {
  Tensor copy = call(detail::CloneOp{x.dtype(), x.device(), /*row_major=*/true}, x);
  if (is_relaid(x)) {
    detail::link_storages(*detail::header_of(x).storage, *detail::header_of(copy).storage);
  }
  return copy;
}

/// A bound of a slice, counted from the end if negative, and clamped.
Dim clamp_bound(Dim bound, Dim size) {
  return bound < 0 ? detail::larger(bound + size, 0) : detail::smaller(bound, size);
}

int64_t dimension_of(const char* op, const Tensor& x, int64_t dim) {
  return static_cast<int64_t>(detail::dimension_index(op, detail::header_of(x), dim));
}

}  // namespace

Tensor Tensor::view(const Shape& shape) const {
  const detail::ViewOp op{resolve("view", header().sizes(), sym_numel(), shape)};
  if (is_relaid(*this) && !can_view(*this, op.shape)) return call(op, row_major_copy(*this));
  return call(op, *this);
}

Tensor Tensor::reshape(const Shape& shape) const {
  const detail::ViewOp op{resolve("reshape", header().sizes(), sym_numel(), shape)};
  // Under Keen's own layout a view may be possible where LibTorch would have copied.
  const bool copies =
      is_relaid(*this) ? !same(op.shape, header().sizes()) : !can_view(*this, op.shape);
  return copies ? detail::as_new(call(op, row_major_copy(*this))) : call(op, *this);
}

Tensor Tensor::contiguous() const {
  return is_contiguous() && !is_relaid(*this) ? *this : row_major_copy(*this);
}

Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  const size_t first = detail::wrap_dim("flatten", start_dim, dim());
  const size_t last = detail::wrap_dim("flatten", end_dim, dim());
  if (first > last) {
    fail(ErrorKind::kIndex, "flatten", "start_dim {} comes after end_dim {}", start_dim, end_dim);
  }
  if (dim() == 0) return view({1});
  if (first == last) return *this;
  Shape shape = sym_sizes();
  for (size_t i = first; i < last; ++i) {
    shape[first] *= shape[first + 1];
    shape.erase(first + 1);
  }
  return reshape(shape);
}

Tensor Tensor::squeeze() const {
  Shape shape;
  for (const Dim size : header().sizes()) {
    if (size != 1) shape.push_back(size);
  }
  return view(shape);
}

Tensor Tensor::squeeze(int64_t dim) const {
  const size_t index = detail::wrap_dim("squeeze", dim, this->dim());
  Shape shape = sym_sizes();
  if (!shape.empty() && shape[index] == 1) shape.erase(index);
  return view(shape);
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  Shape shape = sym_sizes();
  shape.insert(detail::wrap_dim("unsqueeze", dim, shape.size() + 1), 1);
  return view(shape);
}

Tensor Tensor::permute(const Ints& dims) const {
  if (dims.size() != header().rank) {
    fail(ErrorKind::kShape, "permute", "the order {} does not name the {} dimensions of {}", dims,
         dim(), sym_sizes());
  }
  detail::dimension_mask("permute", dims, dims.size());
  detail::PermuteOp op{dims};
  for (int64_t& dim : op.dims) dim = dimension_of("permute", *this, dim);
  return call(op, *this);
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  const size_t a = detail::wrap_dim("transpose", dim0, dim());
  const size_t b = detail::wrap_dim("transpose", dim1, dim());
  detail::PermuteOp op;
  for (int64_t i = 0; i < dim(); ++i) op.dims.push_back(i);
  if (a != b) std::swap(op.dims[a], op.dims[b]);
  return call(op, *this);
}

Tensor Tensor::t() const {
  if (dim() > 2) {
    fail(ErrorKind::kShape, "t", "expected at most 2 dimensions, but got {}; use transpose()",
         sym_sizes());
  }
  return transpose(0, -1);
}

Tensor Tensor::expand(const Shape& shape) const {
  detail::ExpandOp op{shape};
  const detail::DimSpan sizes = header().sizes();
  for (size_t i = 1; i <= sizes.size() && i <= shape.size(); ++i) {
    Dim& size = op.shape[shape.size() - i];
    if (same(size, -1)) size = sizes[sizes.size() - i];
  }
  return call(op, *this);
}

Tensor Tensor::slice(int64_t dim, std::optional<Dim> start, std::optional<Dim> end,
                     int64_t step) const {
  const int64_t index = dimension_of("slice", *this, dim);
  if (step < 1) fail(ErrorKind::kValue, "slice", "expected a positive step, but got {}", step);
  const Dim size = sym_size(index);
  const Dim first = start ? clamp_bound(*start, size) : Dim(0);
  const Dim span = detail::larger((end ? clamp_bound(*end, size) : size) - first, 0);
  const Dim length = (span - 1) / step + 1;
  // A step that is never taken could only make the stride overflow.
  return call(detail::SliceOp{index, first, length, detail::known_less(length, 2) ? 1 : step},
              *this);
}

Tensor Tensor::narrow(int64_t dim, Dim start, Dim length) const {
  const int64_t index = dimension_of("narrow", *this, dim);
  const detail::SliceOp op{index, start < 0 ? start + sym_size(index) : start, length, 1};
  return detail::as_op("narrow", [&] { return call(op, *this); });
}

Tensor Tensor::select(int64_t dim, Dim index) const {
  return call(detail::SelectOp{dimension_of("select", *this, dim), index}, *this);
}

Tensor Tensor::movedim(int64_t source, int64_t destination) const {
  const size_t from = detail::wrap_dim("movedim", source, dim());
  const size_t to = detail::wrap_dim("movedim", destination, dim());
  Ints order;
  for (size_t i = 0; i < header().rank; ++i) {
    if (i != from) order.push_back(static_cast<int64_t>(i));
  }
  if (dim() > 0) order.insert(to, static_cast<int64_t>(from));
  return permute(order);
}

Tensor Tensor::unflatten(int64_t dim, const Shape& sizes) const {
  size_t at = dimension_of("unflatten", *this, dim);
  Shape shape = sym_sizes();
  const Shape parts = resolve("unflatten", Shape{shape[at]}, shape[at], sizes);
  shape.erase(at);
  for (const Dim size : parts) shape.insert(at++, size);
  return view(shape);
}

Tensor Tensor::diagonal(int64_t offset, int64_t dim1, int64_t dim2) const {
  detail::dimension_mask("diagonal", {dim1, dim2}, dim());
  return call(detail::DiagonalOp{offset, dimension_of("diagonal", *this, dim1),
                                 dimension_of("diagonal", *this, dim2)},
              *this);
}

Tensor Tensor::detach() const { return call(detail::DetachOp{}, *this); }

}  // namespace keen
