#pragma once

// Products of matrices that are not float32 in memory. Each thread converts tiles that stay in its
// cache, so no wide copy of an operand ever exists.

#include <absl/functional/function_ref.h>
#include <keen/core/dtype.h>
#include <keen/ops/cpu/gemm.h>

namespace keen::detail {

/// A part of a matrix. Its first row and column are multiples of 32.
struct MatrixTile {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// Gives the tile's values, for which it may use `room`.
using ReadTile = absl::FunctionRef<Matrix<float>(const MatrixTile& tile, float* room)>;

/// Reads a matrix of any dtype that is computed in float32.
struct StoredMatrix {
  const void* data;
  Dtype dtype;
  int64_t row_stride;
  int64_t column_stride;

  Matrix<float> operator()(const MatrixTile& tile, float* room) const;
};

/// The row-major c [m, n] = a [m, k] * b [k, n] + bias, summed in float32 and rounded once. No size
/// is 0.
struct ConvertingProduct {
  int64_t m;
  int64_t n;
  int64_t k;
  void* c;
  Dtype dtype;
  /// Null for none.
  const float* bias;
};

void converting_gemm(const ConvertingProduct& product, ReadTile a, ReadTile b);

}  // namespace keen::detail
