#pragma once

#include <keen/ops/cpu/convert.h>

namespace keen::detail {

enum class Fold : uint8_t { kSum, kNansum, kSquares, kProduct, kMax, kMin };

/// The vector code of one kind of reduction, for float, double or int64_t. Extrema keep NaN.
template <class T>
struct FoldLoops {
  /// Of `count` consecutive elements, at least one.
  T (*run)(const T* x, int64_t count);
  /// out[c] = the fold of x[r * stride + c] over at least one row r. `out` may be one of the rows.
  void (*rows)(const T* x, int64_t rows, int64_t stride, int64_t columns, T* out);
  /// The index of the first element that is `value`, or is NaN. There must be one.
  int64_t (*find)(const T* x, int64_t count, T value);
  /// If it is not null, the input must be copied by this on its way to rows().
  Converter prepare = nullptr;
};

template <class T>
FoldLoops<T> fold_loops(Fold fold);

}  // namespace keen::detail
