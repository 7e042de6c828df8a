#pragma once

// A quantised tensor has sizes, strides and an offset like any other, over elements that do not
// exist. The owner of its storage holds them as packed rows, in an ordinary tensor. An interceptor,
// which comes before all others, turns each call into calls on that (ops/packed_calls.cc). So
// streams, the tape, graphs and their files know nothing of quantisation.

#include <keen/core/allocator.h>
#include <keen/ops/primitives/quantized.h>

namespace keen::detail {

struct Packed final : Lender {
  Packed(Tensor bytes, PackedRows rows) : bytes(std::move(bytes)), rows(rows) {}

  /// Row-major.
  const Tensor bytes;
  const PackedRows rows;
};

/// That of a quantised tensor. A trace that did not make it is told that it depends on it.
const Packed& packed_of(const Tensor& x);

/// How a tensor of this shape is packed: a row for each index of the first dimension, or one if
/// that is the only one. Throws if such rows are not whole blocks.
PackedRows rows_for(const char* op, Quantization format, DimSpan shape);

/// The packed rows that a quantised tensor with these sizes and strides shows, if they are whole
/// and in their order. Else undefined.
Tensor rows_shown(const Tensor& x, DimSpan sizes, DimSpan strides);

/// to(), except that a quantised tensor stays so whatever the dtype.
Tensor converted_as_packed(const Tensor& x, const TensorOptions& options);

/// clone(), except that a quantised tensor stays so.
Tensor clone_as_packed(const Tensor& x);

/// The packed form of the floating-point matrix `values`.
Tensor pack_rows(const Tensor& values, Quantization format);

}  // namespace keen::detail
