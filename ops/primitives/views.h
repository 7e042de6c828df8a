#pragma once

// Dimensions in attributes are in range and not negative: the public functions see to that.

#include <keen/dispatch/backward.h>
#include <keen/dispatch/call.h>
#include <keen/ops/creation.h>
#include <keen/ops/primitives/checks.h>

#include <algorithm>

namespace keen::detail {

inline void keep_geometry(const Tensor& x, Spec& result) {
  result.sizes = sizes_of(x);
  result.strides = strides_of(x);
}

struct ViewOp {
  static constexpr char kName[] = "view";
  static constexpr uint8_t kTraits = kView;
  Shape shape;
  KEEN_ATTRIBUTES(shape)

  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const {
    const Tensor& x = inputs[0];
    if (!same(product(shape), x.sym_numel())) {
      fail(ErrorKind::kShape, kName, "cannot view {} as {}: they have {} and {} elements",
           x.sym_sizes(), shape, x.sym_numel(), product(shape));
    }
    result.sizes = shape;
    if (x.is_contiguous()) return;
    const std::optional<Shape> strides = view_strides(sizes_of(x), strides_of(x), shape);
    if (!strides) {
      fail(ErrorKind::kShape, kName,
           "cannot view {} with the strides {} as {} without a copy; use reshape()", x.sym_sizes(),
           Shape(strides_of(x)), shape);
    }
    result.strides = *strides;
  }
  void derive(Backward& b) const { b.set(0, b.grad().reshape(b.input_sizes(0))); }
};

struct PermuteOp {
  static constexpr char kName[] = "permute";
  static constexpr uint8_t kTraits = kView;
  Ints dims;
  KEEN_ATTRIBUTES(dims)

  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const {
    for (const int64_t dim : dims) {
      result.sizes.push_back(sizes_of(inputs[0])[dim]);
      result.strides.push_back(strides_of(inputs[0])[dim]);
    }
  }
  void derive(Backward& b) const {
    Ints inverse = dims;
    for (size_t i = 0; i < dims.size(); ++i) inverse[dims[i]] = static_cast<int64_t>(i);
    b.set(0, b.grad().permute(inverse));
  }
};

inline bool broadcasts_to(DimSpan sizes, DimSpan target) {
  if (sizes.size() > target.size()) return false;
  for (size_t i = 1; i <= sizes.size(); ++i) {
    const Dim size = sizes[sizes.size() - i];
    if (!same(size, 1) && !same(size, target[target.size() - i])) return false;
  }
  return true;
}

struct ExpandOp {
  static constexpr char kName[] = "expand";
  static constexpr uint8_t kTraits = kView;
  Shape shape;
  KEEN_ATTRIBUTES(shape)

  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const {
    const Tensor& x = inputs[0];
    check_sizes(kName, shape);
    if (!broadcasts_to(sizes_of(x), shape)) {
      fail(ErrorKind::kShape, kName, "cannot expand {} to {}: only a size of 1 can change",
           x.sym_sizes(), shape);
    }
    result.sizes = shape;
    result.strides = broadcast_strides(sizes_of(x), strides_of(x), shape);
  }
  void derive(Backward& b) const { b.set(0, b.take_grad()); }
};

/// `length` indices of `dim`, `step` apart, from `start`.
struct SliceOp {
  static constexpr char kName[] = "slice";
  static constexpr uint8_t kTraits = kView;
  int64_t dim;
  Dim start;
  Dim length;
  int64_t step;
  KEEN_ATTRIBUTES(dim, start, length, step)

  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const {
    keep_geometry(inputs[0], result);
    const Dim end = same(length, 0) ? start : start + (length - 1) * step + 1;
    if (known_less(start, 0) || known_less(length, 0) || known_less(result.sizes[dim], end)) {
      fail(ErrorKind::kIndex, kName,
           "{} indices from {} are out of range for dimension {} of size {}", length, start, dim,
           result.sizes[dim]);
    }
    result.offset = start * result.strides[dim];
    result.sizes[dim] = length;
    result.strides[dim] *= step;
  }
  void derive(Backward& b) const { b.set_part(); }
};

struct SelectOp {
  static constexpr char kName[] = "select";
  static constexpr uint8_t kTraits = kView;
  int64_t dim;
  Dim index;  ///< Counts from the end if negative.
  KEEN_ATTRIBUTES(dim, index)

  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const {
    keep_geometry(inputs[0], result);
    const Dim size = result.sizes[dim];
    if (known_less(index, -size) || known_less(size - 1, index)) {
      fail(ErrorKind::kIndex, kName, "index {} is out of range for dimension {} of size {}", index,
           dim, size);
    }
    result.offset = (index < 0 ? index + size : index) * result.strides[dim];
    result.sizes.erase(dim);
    result.strides.erase(dim);
  }
  void derive(Backward& b) const { b.set_part(); }
};

struct DiagonalOp {
  static constexpr char kName[] = "diagonal";
  static constexpr uint8_t kTraits = kView;
  int64_t offset;
  int64_t dim1;
  int64_t dim2;
  KEEN_ATTRIBUTES(offset, dim1, dim2)

  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const {
    keep_geometry(inputs[0], result);
    const int64_t shifted = offset < 0 ? dim1 : dim2;
    const Dim skipped = smaller(offset < 0 ? -Dim(offset) : Dim(offset), result.sizes[shifted]);
    result.offset = skipped * result.strides[shifted];
    result.sizes[shifted] -= skipped;
    const Dim length = smaller(result.sizes[dim1], result.sizes[dim2]);
    const Dim stride = result.strides[dim1] + result.strides[dim2];
    for (const int64_t dim : {std::max(dim1, dim2), std::min(dim1, dim2)}) {
      result.sizes.erase(dim);
      result.strides.erase(dim);
    }
    result.sizes.push_back(length);
    result.strides.push_back(stride);
  }
  void derive(Backward& b) const { b.set_part(); }
};

/// The inverse of unfold() where windows do not overlap, and where they do, their sum: `length`
/// indices of `dim`, from windows that start `step` apart and whose elements are `spacing` apart.
Tensor add_windows(const Tensor& windows, int64_t dim, Dim length, int64_t step,
                   int64_t spacing = 1);

struct UnfoldOp {
  static constexpr char kName[] = "unfold";
  static constexpr uint8_t kTraits = kView;
  int64_t dim;
  int64_t size;
  int64_t step;
  KEEN_ATTRIBUTES(dim, size, step)

  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const {
    keep_geometry(inputs[0], result);
    if (size < 0 || step < 1 || known_less(result.sizes[dim], size)) {
      fail(ErrorKind::kValue, kName,
           "cannot take windows of {}, {} apart, from dimension {} of size {}", size, step, dim,
           result.sizes[dim]);
    }
    result.sizes[dim] = (result.sizes[dim] - size) / step + 1;
    result.sizes.push_back(size);
    check_sizes(kName, result.sizes);
    result.strides.push_back(result.strides[dim]);
    // A step that is never taken could only make the stride overflow.
    if (!same(result.sizes[dim], 1)) result.strides[dim] *= step;
  }
  void derive(Backward& b) const {
    b.set(0, add_windows(b.grad(), dim, b.input_sizes(0)[dim], step));
  }
};

struct ViewDtypeOp {
  static constexpr char kName[] = "view_dtype";
  static constexpr uint16_t kTraits = kView | kDetaches | kReinterprets;
  Dtype dtype;
  KEEN_ATTRIBUTES(dtype)

  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const {
    const Header& x = header_of(inputs[0]);
    keep_geometry(inputs[0], result);
    result.dtype = dtype;
    if (dtype == kBool)
      fail(ErrorKind::kDtype, "view",
           "cannot view {} as bool, whose bytes must be 0 or 1; use to()", x.dtype);
    const size_t from = element_size(x.dtype);
    const size_t to = element_size(dtype);
    if (from == to) return;
    bool fits = x.rank > 0 && same(result.strides.back(), 1) &&
                reinterpret_cast<uintptr_t>(x.data) % to == 0;
    const auto rescale = [&](Dim count) {
      const Dim scaled = count * from / to;
      fits = fits && same(scaled * to, count * from);
      return scaled;
    };
    rescale(x.offset);
    for (size_t i = 0; i + 1 < x.rank; ++i) result.strides[i] = rescale(result.strides[i]);
    if (fits) result.sizes.back() = rescale(result.sizes.back());
    if (!fits) {
      fail(ErrorKind::kShape, "view",
           "cannot view {} {} with the strides {} and the offset {} as {}: the last dimension must "
           "have the stride 1, and hold whole, aligned elements",
           x.dtype, Shape(x.sizes()), Shape(x.strides()), x.offset, dtype);
    }
  }
};

/// Any sizes and strides over a flat tensor. The tape uses it to find a view in its base.
struct WindowOp {
  static constexpr char kName[] = "window";
  static constexpr uint8_t kTraits = kView;
  Shape sizes;
  Shape strides;
  Dim offset;
  KEEN_ATTRIBUTES(sizes, strides, offset)

  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const {
    check_sizes(kName, sizes);
    const Dim reach = extent(sizes, strides);
    if (known_less(0, reach) &&
        (known_less(offset, 0) || known_less(inputs[0].sym_numel(), offset + reach))) {
      fail(ErrorKind::kIndex, kName, "{} elements from {} are out of range for {} elements", reach,
           offset, inputs[0].sym_numel());
    }
    result.sizes = sizes;
    result.strides = strides;
    result.offset = offset;
  }
  /// A flat tensor of `count` zeros, to which `values` were added through this window.
  Tensor spread(const Tensor& values, Dim count) const {
    WindowOp distinct = *this;
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (same(strides[i], 0) && !same(sizes[i], 0)) distinct.sizes[i] = 1;
    }
    Tensor flat = zeros({count}, values.options());
    const Tensor sums = values.sum_to_size(distinct.sizes);
    if (has_overlapping_strides(sizes, strides)) {
      return flat.index_add(0, call(distinct, arange(count, flat.device())).flatten(),
                            sums.flatten());
    }
    call(distinct, flat).copy_(sums);
    return flat;
  }
  void derive(Backward& b) const { b.set(0, spread(b.grad(), b.input_sizes(0)[0])); }
};

struct DetachOp {
  static constexpr char kName[] = "detach";
  static constexpr uint8_t kTraits = kView | kDetaches;

  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const { keep_geometry(inputs[0], result); }
};

}  // namespace keen::detail
