// Every kernel here reads the packed bytes in place. Activations are not rounded.

#include <keen/ops/primitives/quantized.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/contraction.h>

namespace keen::detail::gpu {
namespace {

// FORMAT is the number of a Quantization. Bytes are read singly, since a block is aligned only to
// two.
constexpr char kValues[] = R"(
typedef struct { float scale, depth; } Step;
DEVICE float half_at(GLOBAL const u8* at) { return keen_from_float16((u16)(at[0] | at[1] << 8)); }
DEVICE GLOBAL const u8* block_of(GLOBAL const u8* row, Index column) {
  return FORMAT < 3 ? row : row + column / BLOCK_VALUES * BLOCK_BYTES;
}
DEVICE Step step_at(GLOBAL const u8* row, Index column) {
  GLOBAL const u8* b = block_of(row, column);
  Step step = {0, 0};
#if FORMAT < 3
  step.scale = keen_bits_float((u32)b[0] | (u32)b[1] << 8 | (u32)b[2] << 16 | (u32)b[3] << 24);
#elif FORMAT < 6
  step.scale = half_at(b);
#elif FORMAT < 8
  const int group = (int)(column % 256 / 32);
  GLOBAL const u8* six = b + 4 + group % 4;
  step.scale = half_at(b) * (group < 4 ? six[0] & 63 : (six[8] & 15) | six[0] >> 6 << 4);
  step.depth = half_at(b + 2) * (group < 4 ? six[4] & 63 : six[8] >> 4 | six[4] >> 6 << 4);
#else
  step.scale = half_at(b + 208) * (i8)b[192 + column % 256 / 16];
#endif
  return step;
}
DEVICE float code_at(GLOBAL const u8* row, Index column) {
  GLOBAL const u8* b = block_of(row, column);
#if FORMAT == 0
  return (i8)b[4 + column];
#elif FORMAT == 1
  return keen_from_float8_e4m3fn(b[4 + column]);
#elif FORMAT == 2
  return keen_from_float8_e5m2(b[4 + column]);
#else
  const int i = (int)(column % 32);
#if FORMAT == 3
  return (i8)b[2 + i];
#elif FORMAT == 4
  return (b[2 + i % 16] >> i / 16 * 4 & 15) - 8;
#elif FORMAT == 5
  return ((b[6 + i % 16] >> i / 16 * 4 & 15) | (b[2 + i / 8] >> i % 8 & 1) << 4) - 16;
#else
  const int group = (int)(column % 256 / 32);
#if FORMAT == 6
  return b[16 + group / 2 * 32 + i] >> group % 2 * 4 & 15;
#elif FORMAT == 7
  return (b[48 + group / 2 * 32 + i] >> group % 2 * 4 & 15) | (b[16 + i] >> group & 1) << 4;
#else
  return ((b[group / 4 * 64 + group % 2 * 32 + i] >> group % 4 / 2 * 4 & 15) |
          (b[128 + group / 4 * 32 + i] >> group % 4 * 2 & 3) << 4) - 32;
#endif
#endif
#endif
}
DEVICE float value_at(GLOBAL const u8* row, Index column) {
  const Step step = step_at(row, column);
  return step.scale * code_at(row, column) - step.depth;
}
)";

constexpr Template kDequantize{"dequantize", "", R"(
  FOR_EACH(i, count) {
    const Index row = QUOTIENT(i, columns);
    const float value = value_at(b + row * row_bytes, i - row * (Index)columns.size);
    PUT(y, i, value);
  }
)"};

// For a few rows of x, which would leave a tile empty: 32 threads share each packed row, in runs of
// 8 values that have one scale.
constexpr Template kDots{"quantized_dots", "#define ADD(x, y) ((x) + (y))", R"(
  const Index number = BLOCK * (THREADS / 32) + THREAD / 32;
  const Index column = QUOTIENT(number, m), row = number - column * (Index)m.size;
  float sum = 0;
  for (Index first = THREAD % 32 * 8; first < k && column < n; first += 256) {
    GLOBAL const u8* packed = b + column * row_bytes;
    const Step step = step_at(packed, first);
    UNROLL for (int i = 0; i < 8; ++i) {
      if (FORMAT >= 3 || first + i < k)
        sum = fma(step.scale * code_at(packed, first + i) - step.depth, (float)GET(a, row * k + first + i), sum);
    }
  }
  REDUCE(float, sum, ADD, 32)
  if (column < n && THREAD % 32 == 0) {
    if (has_bias) sum += GET(bias, column);
    PUT(y, row * n + column, sum);
  }
)"};

constexpr char kOperands[] = R"(
#define OPEN_BATCH
#define READ_A(value, row, at) value = GET(a, row * k + at)
#if TRANSPOSED
#define READ_B(value, at, column) value = value_at(b + column * row_bytes, at)
#else
#define READ_B(value, at, column) value = value_at(b + at * row_bytes, column)
#endif
#define WRITE_C(value, row, column) PUT(c, row * n + column, value)
#define BIAS_OF(column) column
#define A_ALONG_K 1
#define B_ALONG_K TRANSPOSED
)";

Kernel& describe(Kernel& kernel, PackedRows rows) {
  const BlockLayout& layout = layout_of(rows.quantization());

  return kernel.constant("FORMAT", rows.format)
      .constant("BLOCK_VALUES", layout.values)
      .constant("BLOCK_BYTES", layout.bytes)
      .include(kValues)
      .size("row_bytes", rows.row_bytes());
}

void dequantize_kernel(const Launch& launch) {
  const auto& op = attributes_of<DequantizeOp>(launch);
  const Tensor& y = launch.results[0];
  if (y.numel() == 0) return;
  const Tensor bytes = dense(launch.inputs[0]);
  Kernel kernel(kDequantize);
  describe(kernel, op.rows())
      .in("b", bytes)
      .out("y", y)
      .divisor("columns", op.columns)
      .size("count", y.numel())
      .launch_over(y.numel());
}

void matmul_kernel(const Launch& launch) {
  const auto& op = attributes_of<QuantizedMatmulOp>(launch);
  const Tensor& y = launch.results[0];
  if (y.numel() == 0) return;
  const Tensor x = dense(launch.inputs[0]);
  const Tensor bytes = dense(launch.inputs[1]);
  const Tensor bias = launch.inputs.size() == 3 ? dense(launch.inputs[2]) : Tensor();
  const int64_t m = size_of(y, 0);
  const int64_t n = size_of(y, 1);
  if (op.transpose_b && m <= 8) {
    Kernel kernel(kDots);
    return describe(kernel, op.rows())
        .in("a", x)
        .in("b", bytes)
        .in("bias", bias.defined() ? bias : x)
        .out("y", y)
        .size("has_bias", bias.defined())
        .divisor("m", m)
        .size("n", n)
        .size("k", op.columns)
        .launch(divide_up(m * n, kThreads / 32));
  }
  const Contraction work{.batches = 1,
                         .m = m,
                         .n = n,
                         .k = size_of(x, 1),
                         .a = x,
                         .b = bytes,
                         .bias = bias.defined() ? &bias : nullptr,
                         .c = y,
                         .epilogue = Epilogue::kNone,
                         .terms = Terms::kSigned,
                         .operands = kOperands};
  contract(work, [&](Kernel& kernel) {
    describe(kernel, op.rows()).constant("TRANSPOSED", op.transpose_b);
  });
}

[[maybe_unused]] const bool kKernels = register_gpu_kernel<DequantizeOp, dequantize_kernel>() &&
                                       register_gpu_kernel<QuantizedMatmulOp, matmul_kernel>();

}  // namespace
}  // namespace keen::detail::gpu
