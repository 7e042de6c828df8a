#include <keen/ops/primitives/matmul.h>

#include <keen/core/logging.h>
#include <keen/device/parallel.h>
#include <keen/device/threads.h>
#include <keen/ops/cpu/aids.h>
#include <keen/ops/cpu/converting_gemm.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/gemm.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/onednn.h>
#include <keen/ops/cpu/shortcut.h>

#include <optional>

namespace keen::detail {
namespace {

template <class T>
Matrix<T> matrix_of(const Tensor& x, bool transposed) {
  const size_t row = x.dim() - 2;
  const Matrix<T> matrix{elements<T>(x), stride_of(x, row), stride_of(x, row + 1)};
  return transposed ? matrix.transposed() : matrix;
}

template <class T>
bool multiply_in_library([[maybe_unused]] const Product<T>& product) {
  if constexpr (std::is_same_v<T, float> && onednn::kAvailable) {
    if (!onednn::multiply(product)) return false;
    log_kernel(MatmulOp::kName, "oneDNN");
    return true;
  }
  return false;
}

template <class T>
void multiply_all(const Launch& launch) {
  const auto& op = attributes_of<MatmulOp>(launch);
  const Tensor& a = launch.inputs[0];
  const Tensor& b = launch.inputs[1];
  const Tensor& result = launch.results[0];
  const size_t row = result.dim() - 2;
  Product<T> first{.m = size_of(result, row),
                   .n = size_of(result, row + 1),
                   .k = size_of(a, op.transpose_a ? row : row + 1),
                   .a = matrix_of<T>(a, op.transpose_a),
                   .b = matrix_of<T>(b, op.transpose_b),
                   .c = elements<T>(result),
                   .c_stride = size_of(result, row + 1)};
  const bool has_bias = launch.inputs.size() == 3;
  if (first.k == 0) return has_bias ? copy_elements(result, launch.inputs[2]) : fill_zeros(result);
  std::optional<Arranged> bias;
  if (has_bias) first.addend = bias.emplace(launch.inputs[2]).data<T>();
  if (row == 0) {
    if (multiply_in_library(first)) return;
    log_kernel(MatmulOp::kName, "tiles");
    return gemm(first, {take_epilogue(launch), 0, packed_weight(launch)});
  }
  log_kernel(MatmulOp::kName, "batched");
  const Epilogue* epilogue = take_epilogue(launch);

  // A short batch leaves the threads to each product.
  const int64_t batch = size_of(result, 0);
  const int64_t grain =
      batch < get_num_threads() ? batch : grain_for(first.m * first.n * first.k / 8);
  parallel_for(batch, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Product<T> product = first;
      product.a.data += i * stride_of(a, 0);
      product.b.data += i * stride_of(b, 0);
      product.c += i * first.m * first.n;
      const int64_t count = first.m * first.n;
      if (end - begin != batch || !multiply_in_library(product)) {
        gemm(product, {epilogue, i * count});
      } else if (epilogue != nullptr) {
        parallel_for(count, kGrain, [&](int64_t from, int64_t to) {
          epilogue->finish(i * count + from, i * count + to);
        });
      }
    }
  });
}

/// Of bfloat16 or float16.
void multiply_narrow(const Launch& launch) {
  const auto& op = attributes_of<MatmulOp>(launch);
  const Tensor& result = launch.results[0];
  const size_t row = result.dim() - 2;
  const int64_t batch = row == 1 ? size_of(result, 0) : 1;
  const int64_t m = size_of(result, row);
  const int64_t n = size_of(result, row + 1);
  const int64_t k = size_of(launch.inputs[0], op.transpose_a ? row : row + 1);
  const bool has_bias = launch.inputs.size() == 3;
  if (k == 0) return has_bias ? copy_elements(result, launch.inputs[2]) : fill_zeros(result);
  std::optional<Arranged> wide_bias;
  const float* bias =
      has_bias ? wide_bias.emplace(Arranged::computed(launch.inputs[2])).data<float>() : nullptr;

  const int64_t grain = batch < get_num_threads() ? batch : grain_for(m * n * k / 8);
  parallel_for(batch, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto stored = [&](const Tensor& x, bool transposed) {
        return StoredMatrix{elements<uint16_t>(x) + i * stride_of(x, 0), x.dtype(),
                            stride_of(x, transposed ? row + 1 : row),
                            stride_of(x, transposed ? row : row + 1)};
      };
      const StoredMatrix a = stored(launch.inputs[0], op.transpose_a);
      const StoredMatrix b = stored(launch.inputs[1], op.transpose_b);
      const ConvertingProduct product{
          m, n, k, elements<uint16_t>(result) + i * m * n, result.dtype(), bias};
      if constexpr (onednn::kAvailable) {
        if (result.dtype() == kBFloat16 && end - begin == batch && onednn::has_bfloat16() &&
            onednn::multiply(product, a, b))
          continue;
      }
      if (i == 0) log_kernel(MatmulOp::kName, "converted tiles");
      converting_gemm(product, a, b);
    }
  });
}

/// Expanded operands can ask for more multiplications than the kernels can count.
void check_work(const Launch& launch) {
  const Tensor& a = launch.inputs[0];
  const int64_t k = size_of(a, a.dim() - (attributes_of<MatmulOp>(launch).transpose_a ? 2 : 1));
  if (static_cast<double>(k) * static_cast<double>(launch.results[0].numel()) > 0x1p60) {
    fail(ErrorKind::kShape, MatmulOp::kName,
         "the product of {} and {} is too large: it takes over 2^60 multiplications", a.sym_sizes(),
         launch.inputs[1].sym_sizes());
  }
}

void matmul_kernel(const Launch& launch) {
  const Tensor& result = launch.results[0];
  if (result.numel() == 0) return;
  check_work(launch);
  if (result.dtype() == kInt64) return multiply_all<int64_t>(launch);
  if (!result.is_floating_point())
    return run_widened(result.dtype(), &multiply_all<int64_t>, launch);
  if (is_narrow_float(result.dtype())) return multiply_narrow(launch);
  result.dtype() == kFloat32 ? multiply_all<float>(launch) : multiply_all<double>(launch);
}

/// Small float32 matrices, whose product takes less time than the shape function and the queue.
bool multiply_small(Call& call) {
  const auto& op = *static_cast<const MatmulOp*>(call.attributes);
  const auto is_plain = [&](size_t input, size_t rank) {
    const Header& x = *header_or_null(call.inputs[input]);
    return x.rank == rank && x.dtype == kFloat32 && x.device.is_cpu() && word(x.numel) > 0;
  };
  if (!is_plain(0, 2) || !is_plain(1, 2) || !needs_no_queue(call.inputs)) return false;
  const Tensor& a = call.inputs[0];
  const Tensor& b = call.inputs[1];
  const int64_t m = size_of(a, op.transpose_a ? 1 : 0);
  const int64_t k = size_of(a, op.transpose_a ? 0 : 1);
  const int64_t n = size_of(b, op.transpose_b ? 0 : 1);
  constexpr int64_t kMost = kLargestInlinePayload / sizeof(float);
  if (size_of(b, op.transpose_b ? 1 : 0) != k || m > kMost || n > kMost || m * n > kMost ||
      k > INT32_MAX)
    return false;
  const float* bias = nullptr;
  if (call.inputs.size() == 3) {
    if (!is_plain(2, 1) || size_of(call.inputs[2], 0) != n || !call.inputs[2].is_contiguous())
      return false;
    bias = elements<float>(call.inputs[2]);
  }
  Header* header = new_header(kFloat32, kCPU, 2, m * n, m * n * sizeof(float), kRowMajor);
  call.results[0] = adopt(header);
  std::ranges::copy(std::array<Dim, 4>{m, n, n, 1}, header->dims());
  log_kernel(MatmulOp::kName, "tiles");
  gemm<float>({m, n, k, matrix_of<float>(a, op.transpose_a), matrix_of<float>(b, op.transpose_b),
               static_cast<float*>(header->data), n, bias});
  return true;
}

[[maybe_unused]] const bool kKernels = [] {
  op_of<MatmulOp>().shortcut = &multiply_small;
  return register_cpu_kernel<MatmulOp>(&matmul_kernel);
}();

}  // namespace
}  // namespace keen::detail
