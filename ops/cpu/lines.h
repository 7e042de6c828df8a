#pragma once

#include <keen/core/geometry.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/kernel.h>

#include <algorithm>

namespace keen::detail {

/// Dense memory as [outer, length, inner], for work along one dimension.
struct Lines {
  /// Of row-major memory.
  Lines(DimSpan sizes, int64_t dim)
      : outer(word(product(sizes.first(dim)))),
        length(word(sizes[dim])),
        inner(word(product(sizes.subspan(dim + 1)))) {}
  /// Of memory that nests the dimensions in `order`.
  Lines(DimSpan sizes, int64_t dim, const Ints& order)
      : outer(1), length(word(sizes[dim])), inner(1) {
    bool is_inside = false;
    for (const int64_t other : order) {
      if (other != dim) (is_inside ? inner : outer) *= word(sizes[other]);
      is_inside = is_inside || other == dim;
    }
  }

  int64_t count() const { return outer * inner; }
  /// Where a line starts. Its elements are `inner` apart.
  int64_t start(int64_t line) const {
    return inner == 1 ? line * length : line / inner * length * inner + line % inner;
  }

  /// Calls `body(start, columns)` for bundles of at most `most` lines that lie side by side.
  template <class Body>
  void for_each_bundle(int64_t most, const Body& body) const {
    if (count() == 0 || length == 0) return;
    const int64_t bundles = divide_up(inner, most);
    parallel_for(outer * bundles, grain_for(length * std::min(most, inner)),
                 [&](int64_t begin, int64_t end) {
                   const int64_t columns = inner;
                   const int64_t block = length * inner;
                   int64_t start = begin / bundles * block;
                   for (int64_t task = begin, column = begin % bundles * most; task < end; ++task) {
                     body(start + column, std::min(most, columns - column));
                     column += most;
                     if (column < columns) continue;
                     column = 0;
                     start += block;
                   }
                 });
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

}  // namespace keen::detail
