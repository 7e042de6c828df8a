#pragma once

// LU, Cholesky and triangular solves of one matrix, in place, for float and double.

#include <keen/ops/cpu/gemm.h>

namespace keen::detail {

/// Memory to write, whose rows are consecutive elements, `stride` apart.
template <class T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row, int64_t column) const { return {(*this)[row] + column, stride}; }
  Matrix<T> matrix() const { return {data, stride, 1}; }
};

template <class T>
struct Triangle {
  Matrix<T> a;
  int64_t n;
  bool upper;
  /// Its diagonal is taken for ones.
  bool unit;
};

template <class T>
struct Factorizations {
  /// Replaces b [n, columns] by the solution.
  static void solve(const Triangle<T>& triangle, Rows<T> b, int64_t columns);
  /// Swaps `order` as it swaps rows.
  static void lu(Rows<T> a, int64_t n, int64_t* order);
  /// Replaces the upper half by the factor, and spoils the lower. Returns the size of the first
  /// leading block that is not positive definite, or 0.
  static int64_t cholesky(Rows<T> a, int64_t n);
};

extern template struct Factorizations<float>;
extern template struct Factorizations<double>;

}  // namespace keen::detail
