#include <keen/ops/primitives/quantized.h>

#include <keen/core/logging.h>
#include <keen/device/chunks.h>
#include <keen/ops/cpu/converting_gemm.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/norm_loops.h>
#include <keen/ops/cpu/quantized_loops.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace keen::detail {
namespace {

/// The packed rows that are an input of a kernel.
class Rows {
 public:
  Rows(const Tensor& bytes, PackedRows rows) : dense_(bytes), rows_(rows) {}

  const uint8_t* data() const { return dense_.data<uint8_t>(); }

  /// Whether the loops over groups can multiply by them.
  bool are_groups() const {
    return !scales_rows() || (codes() == kInt8 && rows_.columns % kGroup == 0);
  }

  /// The ReadTile of the packed matrix.
  Matrix<float> operator()(const MatrixTile& tile, float* room) const {
    const QuantizedLoops& loops = QuantizedLoops::of(rows_.quantization());
    const int64_t row_bytes = rows_.row_bytes();
    for (int64_t i = 0; i < tile.rows; ++i) {
      const uint8_t* row = data() + (tile.row + i) * row_bytes;
      float* values = room + i * tile.columns;
      if (!scales_rows()) {
        loops.unpack(row, tile.column / kGroup, tile.columns / kGroup, values);
        continue;
      }
      float scale = 0;
      std::memcpy(&scale, row, sizeof(scale));
      converter(kFloat32, codes())(values, 1, row + sizeof(scale) + tile.column, 1, tile.columns);
      NormLoops<float>::get().run_affine(values, nullptr, {0, scale, 0}, values, tile.columns);
    }
    return {room, tile.columns, 1};
  }

 private:
  bool scales_rows() const { return layout_of(rows_.quantization()).scales_rows(); }
  Dtype codes() const {
    return rows_.quantization() == Quantization::kFloat8E4M3   ? kFloat8_e4m3fn
           : rows_.quantization() == Quantization::kFloat8E5M2 ? kFloat8_e5m2
                                                               : kInt8;
  }

  Arranged dense_;
  PackedRows rows_;
};

void dequantize_kernel(const Launch& launch) {
  const auto& op = attributes_of<DequantizeOp>(launch);
  const Tensor& result = launch.results[0];
  if (result.numel() == 0) return;
  const Rows rows(launch.inputs[0], op.rows());
  parallel_for(size_of(result, 0), grain_for(op.columns), [&](int64_t begin, int64_t end) {
    if (op.dtype == kFloat32) {
      rows({begin, end - begin, 0, op.columns}, elements<float>(result) + begin * op.columns);
      return;
    }
    const Scratch<float> values(op.columns);
    for (int64_t row = begin; row < end; ++row) {
      rows({row, 1, 0, op.columns}, values.data());
      converter(op.dtype, kFloat32)(
          elements<char>(result) + row * op.columns * result.element_size(), 1, values.data(), 1,
          op.columns);
    }
  });
}

/// The float32 y = x * rows^T + bias.
void multiply_groups(const Tensor& x, const Rows& rows, PackedRows form, const float* bias,
                     const Tensor& y) {
  const QuantizedLoops& loops = QuantizedLoops::of(form.quantization());
  const int64_t m = size_of(y, 0);
  const int64_t n = size_of(y, 1);
  const int64_t k = form.columns;
  // Up to here, unpacking a panel would cost more than its tiles save.
  const bool by_dots = m <= 9;
  log_kernel(QuantizedMatmulOp::kName, by_dots ? "integer dots" : "integer tiles");

  const int64_t padded = by_dots ? m : divide_up(m, loops.kTileRows) * loops.kTileRows;
  const int64_t groups = k / kGroup;
  const Scratch<int16_t> codes(padded * k);
  const Scratch<float> numbers(2 * padded * groups);
  const RoundedRows rounded{m, groups, codes.data(), numbers.data(), &numbers[padded * groups]};
  const Arranged values = Arranged::computed(x);
  parallel_for(padded, grain_for(2 * k), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      loops.round(values.data<float>() + std::min(row, m - 1) * k, rounded, row);
  });

  const PackedProduct product{rounded, rows.data(), form.row_bytes(), bias, elements<float>(y), n};
  const int threads = threads_for(m * n * k, 32 << 10);
  const int64_t unit = by_dots ? 16 : loops.tile_width;
  const int64_t length = divide_up(n, unit * threads * (by_dots ? 4 : 16)) * unit;
  for_each_chunk(n, length, threads, [&](int64_t begin, int64_t end) {
    (by_dots ? loops.multiply_by_dots : loops.multiply_in_tiles)(product, begin, end);
  });
}

void matmul_kernel(const Launch& launch) {
  const auto& op = attributes_of<QuantizedMatmulOp>(launch);
  const Tensor& x = launch.inputs[0];
  const Tensor& y = launch.results[0];
  const bool has_bias = launch.inputs.size() == 3;
  if (y.numel() == 0) return;
  if (x.numel() == 0) return has_bias ? copy_elements(y, launch.inputs[2]) : fill_zeros(y);
  const Rows rows(launch.inputs[1], op.rows());
  std::optional<Arranged> wide_bias;
  const float* bias =
      has_bias ? wide_bias.emplace(Arranged::computed(launch.inputs[2])).data<float>() : nullptr;

  if (op.transpose_b && rows.are_groups()) {
    if (y.dtype() == kFloat32) return multiply_groups(x, rows, op.rows(), bias, y);
    const Tensor wide = allocate_tensor(sizes_of(y), kFloat32);
    multiply_groups(x, rows, op.rows(), bias, wide);
    return copy_elements(y, wide);
  }
  log_kernel(QuantizedMatmulOp::kName, "converted tiles");
  converting_gemm({size_of(y, 0), size_of(y, 1), size_of(x, 1), elements<void>(y), y.dtype(), bias},
                  StoredMatrix{elements<void>(x), x.dtype(), stride_of(x, 0), stride_of(x, 1)},
                  [&](const MatrixTile& t, float* room) {
                    return op.transpose_b
                               ? rows({t.column, t.columns, t.row, t.rows}, room).transposed()
                               : rows(t, room);
                  });
}

[[maybe_unused]] const bool kKernels = register_cpu_kernel<DequantizeOp>(&dequantize_kernel) &&
                                       register_cpu_kernel<QuantizedMatmulOp>(&matmul_kernel);

}  // namespace
}  // namespace keen::detail
