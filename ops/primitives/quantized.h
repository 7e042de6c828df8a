#pragma once

// The ops on packed rows, which are uint8 [rows, bytes]. docs/precision.md has the layouts.

#include <keen/dispatch/backward.h>
#include <keen/ops/primitives/checks.h>
#include <keen/ops/quantization.h>

namespace keen::detail {

struct BlockLayout {
  const char* name;
  /// The values in a block and its bytes. A row with one scale has blocks of one.
  int64_t values;
  int64_t bytes;

  constexpr bool scales_rows() const { return values == 1; }
};

/// In the order of Quantization, whose numbers graph files store.
inline constexpr BlockLayout kBlockLayouts[] = {
    {"int8", 1, 1},     {"float8_e4m3fn", 1, 1}, {"float8_e5m2", 1, 1},
    {"q8_0", 32, 34},   {"q4_0", 32, 18},        {"q5_0", 32, 22},
    {"q4_k", 256, 144}, {"q5_k", 256, 176},      {"q6_k", 256, 210}};

constexpr const BlockLayout& layout_of(Quantization format) {
  return kBlockLayouts[static_cast<size_t>(format)];
}

/// The attributes that say how to read packed rows.
struct PackedRows {
  int64_t format;
  int64_t columns;

  Quantization quantization() const { return static_cast<Quantization>(format); }
  int64_t row_bytes() const {
    const BlockLayout& layout = layout_of(quantization());
    return columns / layout.values * layout.bytes + (layout.scales_rows() ? sizeof(float) : 0);
  }
  /// Throws unless `bytes` are such rows.
  void check(const char* op, const Tensor& bytes) const;
};

/// (bytes): [rows, columns].
struct DequantizeOp {
  static constexpr char kName[] = "dequantize";
  int64_t format;
  int64_t columns;
  Dtype dtype;
  KEEN_ATTRIBUTES(format, columns, dtype)

  PackedRows rows() const { return {format, columns}; }
  void check_call(Inputs inputs) const;
  void infer(Inputs inputs, Spec& result) const {
    rows().check(kName, inputs[0]);
    check_floating(kName, dtype);
    result.dtype = dtype;
    result.sizes = {inputs[0].sym_size(0), columns};
  }
};

/// (x, bytes) or (x, bytes, bias): the matrix x times the packed matrix, or times its transpose, as
/// a layer does. The dtype of x is one that is computed in float32.
struct QuantizedMatmulOp {
  static constexpr char kName[] = "quantized_matmul";
  static constexpr Saves kSaves = {kInput1};
  int64_t format;
  int64_t columns;
  bool transpose_b;
  KEEN_ATTRIBUTES(format, columns, transpose_b)

  PackedRows rows() const { return {format, columns}; }
  void check_call(Inputs inputs) const;
  double flops(Inputs inputs, const Tensor& result) const;
  void infer(Inputs inputs, Spec& result) const {
    rows().check(kName, inputs[1]);
    const Dim count = inputs[1].sym_size(0);
    check_rank(kName, "input", inputs[0], 2);
    const Dim length = inputs[0].sym_size(0);
    check_shape(kName, "input", inputs[0], {length, transpose_b ? Dim(columns) : count});
    result.sizes = {length, transpose_b ? count : Dim(columns)};
    if (inputs.size() == 3) check_shape(kName, "bias", inputs[2], {result.sizes[1]});
  }
  void derive(Backward& b) const {
    if (b.input_count() == 3 && b.needs(2)) b.set(2, b.grad());
    if (b.needs(0))
      b.set(0, call(QuantizedMatmulOp{format, columns, !transpose_b}, b.grad(), b.input(1)));
  }
};

}  // namespace keen::detail
