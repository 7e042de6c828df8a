#include <keen/ops/gpu/matmul.h>

#include <keen/ops/gpu/first_use.h>
#include <keen/ops/gpu/map.h>
#include <keen/ops/primitives/matmul.h>

namespace keen::detail::gpu {
namespace {

// Which way an operand lies is decided at run time, so that one kernel serves all transpositions.
constexpr char kStridedOperands[] = R"(
#define OPEN_BATCH
#define READ_A(value, row, at) value = GET(a, batch * a_batch + row * a_row + at * a_column)
#define READ_B(value, at, column) value = GET(b, batch * b_batch + column * b_column + at * b_row)
#define WRITE_C(value, row, column) PUT(c, batch * c_batch + row * c_row + column * c_column, value)
#define BIAS_OF(column) column
#define A_ALONG_K (a_column <= a_row)
#define B_ALONG_K (b_row < b_column)
)";

/// Nothing if neither the rows nor the columns lie as BLAS needs them.
std::optional<hardware::Matrices> as_stored(const Tensor& x, bool transposed = false) {
  const Matrices m(x, transposed);
  void* data = header_of(x).data;
  if (m.column_stride == 1 && m.row_stride >= m.columns)
    return hardware::Matrices{data, false, m.row_stride, m.batch_stride};
  if (m.row_stride == 1 && m.column_stride >= m.rows)
    return hardware::Matrices{data, true, m.column_stride, m.batch_stride};
  return std::nullopt;
}

bool multiply_in_driver(MatrixProduct product, const Tensor& result) {
  const auto a = as_stored(product.a, product.transpose_a);
  const auto b = as_stored(product.b, product.transpose_b);
  const auto c = as_stored(result);
  const Matrices sizes(result);
  const int64_t k = Matrices(product.a, product.transpose_a).columns;
  const Dtype dtype = result.dtype();
  if (!a || !b || !c || c->is_transposed || result.numel() == 0 || k == 0 ||
      !is_floating_point(dtype) ||
      !running_queue().multiply({dtype, sizes.batches, sizes.rows, sizes.columns, k, *a, *b, *c}))
    return false;
  const Tensor* bias = std::exchange(product.bias, nullptr);
  const Use use{MatmulOp::kName, dtype,
                variant_of({a->is_transposed, b->is_transposed, sizes.batches > 1})};
  if (is_first(use)) {
    const std::string what = fmt::format("the driver's {} product of {} and {}", dtype,
                                         product.a.sizes(), product.b.sizes());
    compare_with_twin(use, {what, product.a, product.b, result, k, {}},
                      [&](const Tensor& twin, Terms terms) { multiply(product, twin, terms); });
  }
  if (bias != nullptr) {
    Kernel kernel(map_template());
    launch_map(kernel.type("T", dtype).text("RESULT(a, b, c)", "a + b"), result,
               std::array<MapOperand, 2>{{{&result}, {bias}}}, {dtype});
  }
  return true;
}

void matmul_kernel(const Launch& launch) {
  const MatrixProduct product = product_of(launch);
  if (!multiply_in_driver(product, launch.results[0])) multiply(product, launch.results[0]);
}

[[maybe_unused]] const bool kKernels = register_gpu_kernel<MatmulOp, matmul_kernel>();

}  // namespace

Matrices::Matrices(const Tensor& x, bool transposed)
    : batches(x.dim() == 3 ? size_of(x, 0) : 1),
      rows(size_of(x, x.dim() - (transposed ? 1 : 2))),
      columns(size_of(x, x.dim() - (transposed ? 2 : 1))),
      batch_stride(batches > 1 ? stride_of(x, 0) : 0),
      row_stride(stride_of(x, x.dim() - (transposed ? 1 : 2))),
      column_stride(stride_of(x, x.dim() - (transposed ? 2 : 1))) {}

MatrixProduct product_of(const Launch& launch) {
  const auto& op = attributes_of<MatmulOp>(launch);
  return {launch.inputs[0], launch.inputs[1], op.transpose_a, op.transpose_b,
          launch.inputs.size() == 3 ? &launch.inputs[2] : nullptr};
}

void multiply(const MatrixProduct& product, const Tensor& result, Terms terms) {
  const Matrices a(product.a, product.transpose_a);
  const Matrices b(product.b, product.transpose_b);
  const Matrices c(result);
  const Contraction work{.batches = c.batches,
                         .m = c.rows,
                         .n = c.columns,
                         .k = a.columns,
                         .a = product.a,
                         .b = product.b,
                         .bias = product.bias,
                         .c = result,
                         .epilogue = product.epilogue,
                         .terms = terms,
                         .operands = kStridedOperands};
  contract(work, [&](Kernel& kernel) {
    kernel.size("a_batch", a.batch_stride)
        .size("a_row", a.row_stride)
        .size("a_column", a.column_stride);
    kernel.size("b_batch", b.batch_stride)
        .size("b_row", b.row_stride)
        .size("b_column", b.column_stride);
    kernel.size("c_batch", c.batch_stride)
        .size("c_row", c.row_stride)
        .size("c_column", c.column_stride);
  });
}

}  // namespace keen::detail::gpu
