#pragma once

// The vector loops over packed rows. They take values in groups of 32, each of which is
// `scale * code - depth` with codes of at most 13 bits.

#include <keen/ops/quantization.h>

#include <cstdint>

namespace keen::detail {

inline constexpr int64_t kGroup = 32;

/// Rows of activations, each group of which is a power of two times integers of 15 bits. A
/// processor multiplies and adds twice as many of those as of floats. With 8 bits it would be no
/// faster without VNNI, and a hundred times less exact.
struct RoundedRows {
  int64_t count;
  int64_t groups;
  int16_t* codes;
  float* scales;
  /// Of each group's values.
  float* sums;
};

/// y [x.count, n] = x times the transpose of n packed rows, plus a bias that may be null.
struct PackedProduct {
  RoundedRows x;
  const uint8_t* rows;
  int64_t row_bytes;
  const float* bias;
  float* y;
  int64_t n;
};

struct QuantizedLoops {
  /// multiply_in_tiles() reads whole tiles of this many rows of x.
  static constexpr int64_t kTileRows = 6;

  /// Not for the fp8 formats.
  static const QuantizedLoops& of(Quantization format);

  /// Writes row `row` of `to`.
  void (*round)(const float* values, const RoundedRows& to, int64_t row);
  /// Writes `count` groups of a row from number `first`.
  void (*unpack)(const uint8_t* row, int64_t first, int64_t count, float* values);
  // These two write the columns of y from `begin` to `end`. The first is for a few rows of x.
  void (*multiply_by_dots)(const PackedProduct& product, int64_t begin, int64_t end);
  void (*multiply_in_tiles)(const PackedProduct& product, int64_t begin, int64_t end);
  /// How many columns a tile has.
  int64_t tile_width;
};

}  // namespace keen::detail
