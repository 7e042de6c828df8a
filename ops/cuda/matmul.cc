#include <keen/ops/cuda/matmul.h>

#include <keen/core/logging.h>
#include <keen/device/modes.h>
#include <keen/ops/cuda/cublaslt.h>
#include <keen/ops/cuda/plan_cache.h>
#include <keen/ops/cuda/vendor.h>
#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/first_use.h>
#include <keen/ops/primitives/matmul.h>

#include <bit>

namespace keen::detail::cuda {
namespace {

/// What cuBLASLt assumes unless it is told less.
constexpr uint32_t kFullAlignment = 256;
/// Of a size, or a leading dimension.
constexpr int64_t kLargest = INT32_MAX;
/// A grid's third dimension, past which some versions fail.
constexpr int64_t kMostBatches = 65535;

/// Nothing if neither rows nor columns lie as cuBLASLt needs. The stride of a size of 1 is free.
std::optional<StoredMatrix> find_storage(const Tensor& x, bool transposed) {
  const gpu::Matrices m(x, transposed);
  // That of every matrix in the batch.
  const uint64_t between_batches = m.batches > 1 ? m.batch_stride * x.element_size() : 0;
  const uint32_t alignment = uint32_t{1}
                             << std::countr_zero(between_batches | alignment_of(x, kFullAlignment));
  const auto lines = [&](bool are_columns) -> std::optional<StoredMatrix> {
    const auto [count, length] =
        are_columns ? std::pair(m.columns, m.rows) : std::pair(m.rows, m.columns);
    const auto [between, within] = are_columns ? std::pair(m.column_stride, m.row_stride)
                                               : std::pair(m.row_stride, m.column_stride);
    const int64_t leading = count == 1 ? length : between;
    if ((length != 1 && within != 1) || leading < length || leading > kLargest) return std::nullopt;
    return StoredMatrix{are_columns, leading, m.batch_stride, alignment};
  };
  const std::optional<StoredMatrix> rows = lines(false);
  return rows ? rows : lines(true);
}

/// An operand, or a row-major copy of it if it must be.
struct Factor {
  Factor(const Tensor& x, bool transposed) {
    std::optional<StoredMatrix> found = find_storage(x, transposed);
    if (!found) found = find_storage(copy = gpu::dense(x), transposed);
    storage = found.value();  // NOLINT(bugprone-unchecked-optional-access): a dense matrix has one.
    data = header_of(copy.defined() ? copy : x).data;
  }

  Tensor copy;
  StoredMatrix storage;
  const void* data;
};

struct Addresses {
  const void* a;
  const void* b;
  const void* bias;
  void* c;
};

class Plan {
 public:
  /// The heuristic looks at how `bias` is aligned.
  Plan(const ProductKey& key, cublasLtHandle_t handle, const void* bias)
      : descriptors_(key), is_double_(key.dtype == kFloat64) {
    const ProductDescriptors& d = descriptors_;
    if (bias != nullptr) d.set_bias(bias);
    int count = 0;
    const cublasStatus_t status = cublaslt().cublasLtMatmulAlgoGetHeuristic(
        handle, d.operation.get(), d.b.get(), d.a.get(), d.c.get(), d.c.get(), d.preference.get(),
        1, &choice_, &count);
    // Some versions call a bias with a single row or column invalid.
    is_supported_ = status != CUBLAS_STATUS_INVALID_VALUE &&
                    is_accepted(status, "cublasLtMatmulAlgoGetHeuristic") && count > 0 &&
                    choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  /// Whether it has been enqueued.
  bool run(cublasLtHandle_t handle, const Addresses& at) {
    if (!is_supported_) return false;
    const std::optional<Workspace> workspace = Workspace::allocate(choice_.workspaceSize);
    if (!workspace) return false;
    const ProductDescriptors& d = descriptors_;
    if (at.bias != nullptr) d.set_bias(at.bias);
    const cublasStatus_t status = cublaslt().cublasLtMatmul(
        handle, d.operation.get(), scale<1>(), at.b, d.b.get(), at.a, d.a.get(), scale<0>(), at.c,
        d.c.get(), at.c, d.c.get(), &choice_.algo, workspace->data(), choice_.workspaceSize,
        static_cast<cudaStream_t>(running_queue().native_handle()));
    is_supported_ = is_accepted(status, "cublasLtMatmul");
    if (is_supported_) log_kernel("matmul", "cuBLASLt");
    return is_supported_;
  }

 private:
  template <int kValue>
  const void* scale() const {
    static constexpr float kSingle = kValue;
    static constexpr double kDouble = kValue;
    return is_double_ ? static_cast<const void*>(&kDouble) : &kSingle;
  }

  ProductDescriptors descriptors_;
  bool is_double_;
  bool is_supported_ = false;
  cublasLtMatmulHeuristicResult_t choice_{};
};

struct Multiplier {
  Multiplier() {
    if (!is_accepted(cublaslt().cublasLtCreate(&handle), "cublasLtCreate")) handle = nullptr;
  }

  /// Null if the library does not support the device.
  cublasLtHandle_t handle = nullptr;
  PlanCache<ProductKey, Plan> plans;
};

bool run(const ProductKey& key, const Addresses& at) {
  const QueueState<Multiplier> state;
  return state->handle != nullptr &&
         state->plans.find(key, state->handle, at.bias).run(state->handle, at);
}

std::string describe(const gpu::MatrixProduct& product, const ProductKey& key) {
  const auto operand = [](const Tensor& x, bool transposed) {
    return fmt::format("{} with the strides {}{}", x.sizes(), Shape(strides_of(x)),
                       transposed ? ", transposed," : "");
  };
  constexpr std::array kEpilogues{"", " and a ReLU", " and a GELU"};
  return fmt::format(
      "cuBLASLt's {}{} product of {} and {} {} a bias{}", key.dtype, key.tf32 ? " (TF32)" : "",
      operand(product.a, product.transpose_a), operand(product.b, product.transpose_b),
      product.bias != nullptr ? "with" : "without", kEpilogues[static_cast<size_t>(key.epilogue)]);
}

void check_first_use(const gpu::MatrixProduct& product, const Tensor& result,
                     const ProductKey& key) {
  const bool has_bias = product.bias != nullptr;
  const gpu::Use use{MatmulOp::kName, key.dtype,
                     gpu::variant_of({key.a.transposed, key.b.transposed, key.batches > 1, has_bias,
                                      key.tf32, key.epilogue == gpu::Epilogue::kRelu,
                                      key.epilogue == gpu::Epilogue::kGelu})};
  if (!gpu::is_first(use)) return;
  gpu::Rounding rounding;
  if (key.tf32) rounding.of_terms += gpu::kTf32Rounding;
  // An epilogue may be a kernel of its own, after a rounded result, and may take a coarse tanh.
  if (has_bias || key.epilogue != gpu::Epilogue::kNone)
    rounding.of_terms += gpu::epsilon_of(key.dtype);
  if (key.epilogue == gpu::Epilogue::kGelu) rounding.of_terms += 0x1p-10;
  gpu::compare_with_twin(
      use, {describe(product, key), product.a, product.b, result, key.k, rounding},
      [&](const Tensor& twin, gpu::Terms terms) { gpu::multiply(product, twin, terms); });
}

bool multiply_in_library(const gpu::MatrixProduct& product, const Tensor& result) {
  const Dtype dtype = product.a.dtype();
  const gpu::Matrices c(result);
  const int64_t k = gpu::Matrices(product.a, product.transpose_a).columns;
  const auto [least, most] = std::minmax({c.batches, c.rows, c.columns, k});
  if (!is_floating_point(dtype) || result.dtype() != dtype || least == 0 || most > kLargest ||
      c.batches > kMostBatches)
    return false;
  if (!libraries_enabled() || !cublaslt().library.usable()) return false;
  const std::optional<StoredMatrix> stored = find_storage(result, /*transposed=*/false);
  if (!stored || stored->transposed) return false;

  const Factor a(product.a, product.transpose_a);
  const Factor b(product.b, product.transpose_b);
  const Tensor bias = product.bias != nullptr ? gpu::dense(*product.bias) : Tensor();
  const ProductKey key{.dtype = dtype,
                       .batches = c.batches,
                       .m = c.rows,
                       .n = c.columns,
                       .k = k,
                       .a = a.storage,
                       .b = b.storage,
                       .c = *stored,
                       .bias_alignment = bias.defined() ? alignment_of(bias, kFullAlignment) : 0,
                       .epilogue = product.epilogue,
                       .tf32 = dtype == kFloat32 && allows_tf32()};
  if (!run(key, {a.data, b.data, bias.defined() ? header_of(bias).data : nullptr,
                 header_of(result).data}))
    return false;
  check_first_use(product, result, key);
  return true;
}

void matmul_kernel(const Launch& launch) {
  cuda::multiply(gpu::product_of(launch), launch.results[0]);
}

[[maybe_unused]] const bool kKernels = register_library_kernel<MatmulOp, matmul_kernel>();

}  // namespace

void multiply(const gpu::MatrixProduct& product, const Tensor& result) {
  if (!multiply_in_library(product, result)) gpu::multiply(product, result);
}

}  // namespace keen::detail::cuda
