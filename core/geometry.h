#pragma once

// Arithmetic on sizes and strides. All of it accepts symbolic sizes.

#include <keen/core/shape.h>

#include <optional>

namespace keen::detail {

[[noreturn]] void throw_bad_dimension(const char* op, int64_t dim, size_t rank);

/// Turns a dimension that may count from the end into an index. As in PyTorch, a 0-d tensor takes
/// 0 and -1.
inline size_t wrap_dim(const char* op, int64_t dim, size_t rank) {
  const auto count = static_cast<int64_t>(rank == 0 ? 1 : rank);
  if (dim < -count || dim >= count) throw_bad_dimension(op, dim, rank);
  return dim < 0 ? dim + count : dim;
}

/// A set of dimensions, one bit each. Throws if `dims` repeats one.
uint32_t dimension_mask(const char* op, const Ints& dims, size_t rank);

inline bool same(DimSpan a, DimSpan b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!same(a[i], b[i])) return false;
  }
  return true;
}

inline Dim product(DimSpan sizes) {
  Dim total = 1;
  for (const Dim size : sizes) total *= size;
  return total;
}

/// Throws if a size is negative.
void check_sizes(const char* op, DimSpan sizes);

Shape broadcast_shapes(const char* op, DimSpan a, DimSpan b);

/// The strides that read a tensor as if it were expanded to `target`, to which it must broadcast.
Shape broadcast_strides(DimSpan sizes, DimSpan strides, DimSpan target);

Shape row_major_strides(DimSpan sizes);

/// Dense strides that nest the dimensions in `order`, outermost first.
Shape strides_in_order(DimSpan sizes, const Ints& order);

/// The dimensions from the largest stride to the smallest.
Ints memory_order(DimSpan strides);

bool is_row_major(DimSpan sizes, DimSpan strides);

/// Whether the elements fill one run of memory, in any order of dimensions.
bool is_dense(DimSpan sizes, DimSpan strides);

/// Whether a stride of zero makes several elements share one place.
bool is_expanded(DimSpan sizes, DimSpan strides);

/// Whether elements may share a place for another reason, as overlapping windows do.
bool has_overlapping_strides(DimSpan sizes, DimSpan strides);

/// Elements from the first to the last, gaps included.
Dim extent(DimSpan sizes, DimSpan strides);

/// The strides that give the same elements the shape `target` in place, if there are any.
std::optional<Shape> view_strides(DimSpan sizes, DimSpan strides, DimSpan target);

}  // namespace keen::detail
