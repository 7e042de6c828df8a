#include <keen/core/geometry.h>

#include <keen/core/fail.h>

#include <algorithm>

namespace keen::detail {
namespace {

bool is_empty(DimSpan sizes) {
  return std::ranges::any_of(sizes, [](Dim size) { return same(size, 0); });
}

/// A size of zero steps like a size of one, so that strides stay positive and ordered.
Dim step_over(Dim size) { return same(size, 0) ? Dim(1) : size; }

}  // namespace

void throw_too_many_dimensions(size_t count) {
  fail(ErrorKind::kShape, "Shape", "{} dimensions are more than the limit of {}", count, kMaxRank);
}

void throw_bad_dimension(const char* op, int64_t dim, size_t rank) {
  if (rank == 0) fail(ErrorKind::kIndex, op, "a 0-d tensor has no dimension {}", dim);
  fail(ErrorKind::kIndex, op, "dimension {} is out of range: expected -{} to {}", dim, rank,
       rank - 1);
}

uint32_t dimension_mask(const char* op, const Ints& dims, size_t rank) {
  uint32_t mask = 0;
  for (const int64_t dim : dims) {
    const uint32_t bit = 1U << wrap_dim(op, dim, rank);
    if ((mask & bit) != 0) fail(ErrorKind::kIndex, op, "{} names dimension {} twice", dims, dim);
    mask |= bit;
  }
  return mask;
}

void check_sizes(const char* op, DimSpan sizes) {
  double elements = 1;
  for (const Dim size : sizes) {
    if (!size.is_symbolic() && word(size) > 1) elements *= static_cast<double>(word(size));
    if (elements > 0x1p60) {
      fail(ErrorKind::kShape, op, "the shape {} is too large: its size would overflow",
           Shape(sizes));
    }
    if (known_less(size, 0)) {
      fail(ErrorKind::kShape, op, "the shape {} has the negative size {}", Shape(sizes), size);
    }
  }
}

Shape broadcast_shapes(const char* op, DimSpan a, DimSpan b) {
  const DimSpan longer = a.size() >= b.size() ? a : b;
  const DimSpan shorter = a.size() >= b.size() ? b : a;
  Shape result(longer);
  const size_t lead = longer.size() - shorter.size();
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& size = result[lead + i];
    if (same(size, 1)) {
      size = shorter[i];
    } else if (!same(size, shorter[i]) && !same(shorter[i], 1)) {
      const bool a_first = a.size() >= b.size();
      fail(ErrorKind::kShape, op, "cannot broadcast {} with {}: sizes {} and {} differ", Shape(a),
           Shape(b), a_first ? size : shorter[i], a_first ? shorter[i] : size);
    }
  }
  return result;
}

Shape broadcast_strides(DimSpan sizes, DimSpan strides, DimSpan target) {
  Shape result = Shape::filled(target.size(), 0);
  const size_t lead = target.size() - sizes.size();
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (same(sizes[i], target[lead + i])) result[lead + i] = strides[i];
  }
  return result;
}

Shape row_major_strides(DimSpan sizes) {
  Shape strides(sizes);
  Dim stride = 1;
  for (size_t i = sizes.size(); i-- > 0;) {
    strides[i] = stride;
    stride *= step_over(sizes[i]);
  }
  return strides;
}

Shape strides_in_order(DimSpan sizes, const Ints& order) {
  Shape strides(sizes);
  Dim stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= step_over(sizes[order[i]]);
  }
  return strides;
}

Ints memory_order(DimSpan strides) {
  // An insertion sort is stable, and tolerates symbolic strides that have no known order.
  Ints order;
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    size_t at = dim;
    const auto is_inside = [&](Dim stride) {
      return !same(stride, strides[dim]) && same(smaller(stride, strides[dim]), stride);
    };
    while (at > 0 && is_inside(strides[order[at - 1]])) --at;
    order.insert(at, static_cast<int64_t>(dim));
  }
  return order;
}

bool is_row_major(DimSpan sizes, DimSpan strides) {
  Dim expected = 1;
  for (size_t i = sizes.size(); i-- > 0;) {
    if (same(sizes[i], 1)) continue;
    if (!same(strides[i], expected)) return is_empty(sizes);
    expected *= sizes[i];
  }
  return true;
}

bool is_dense(DimSpan sizes, DimSpan strides) {
  if (is_empty(sizes)) return true;
  uint32_t left = 0;
  for (size_t i = 0; i < sizes.size(); ++i) left |= same(sizes[i], 1) ? 0 : 1U << i;
  for (Dim expected = 1; left != 0;) {
    size_t i = 0;
    while (i < sizes.size() && ((left >> i & 1) == 0 || !same(strides[i], expected))) ++i;
    if (i == sizes.size()) return false;
    left &= ~(1U << i);
    expected *= sizes[i];
  }
  return true;
}

bool is_expanded(DimSpan sizes, DimSpan strides) {
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (same(strides[i], 0) && !same(sizes[i], 1)) return !is_empty(sizes);
  }
  return false;
}

bool has_overlapping_strides(DimSpan sizes, DimSpan strides) {
  if (is_empty(sizes)) return false;
  const Ints order = memory_order(strides);
  Dim reach = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const Dim size = sizes[order[i]];
    const Dim stride = strides[order[i]];
    if (same(size, 1) || same(stride, 0)) continue;
    if (known_less(stride, reach)) return true;
    reach += (size - 1) * stride;
  }
  return false;
}

Dim extent(DimSpan sizes, DimSpan strides) {
  if (is_empty(sizes)) return 0;
  Dim total = 1;
  for (size_t i = 0; i < sizes.size(); ++i) total += (sizes[i] - 1) * strides[i];
  return total;
}

std::optional<Shape> view_strides(DimSpan sizes, DimSpan strides, DimSpan target) {
  if (is_row_major(sizes, strides)) return row_major_strides(target);

  // From the inside out, find each run of dimensions that one stride could cover. The target's
  // dimensions must divide every run without crossing into the next.
  Shape result = Shape::filled(target.size(), 1);
  size_t source = sizes.size();
  size_t next = target.size();
  while (source > 0) {
    if (same(sizes[--source], 1)) continue;
    const Dim step = strides[source];
    Dim length = sizes[source];
    while (source > 0 && (same(sizes[source - 1], 1) || same(strides[source - 1], step * length))) {
      length *= sizes[--source];
    }
    Dim covered = 1;
    while (next > 0 && (!same(covered, length) || same(target[next - 1], 1))) {
      result[--next] = step * covered;
      covered *= target[next];
    }
    if (!same(covered, length)) return std::nullopt;
  }
  return result;
}

}  // namespace keen::detail
