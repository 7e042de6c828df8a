// Convolution through cuDNN, or through Keen's own kernels where that is missing or declines.

#include <keen/core/logging.h>
#include <keen/device/modes.h>
#include <keen/ops/cuda/convolution_plan.h>
#include <keen/ops/cuda/plan_cache.h>
#include <keen/ops/cuda/vendor.h>
#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/first_use.h>

namespace keen::detail::cuda {
namespace {

using gpu::ConvolutionPass;

/// The most that an engine asks for.
constexpr uint32_t kFullAlignment = 16;

// A graph with the bias in it would leave out most of the engines.
constexpr gpu::Template kAddBias{"add_channel_bias", "", R"(
FOR_EACH(i, count) {
  const Index first = i * LANES;
  const Index channel = first - QUOTIENT(first, channels) * (Index)channels.size;
  VECTOR(y) values = LOAD(y, first);
  UNROLL for (int l = 0; l < LANES; ++l) {
    const T sum = DECODE(y, values.lane[l]) + GET(bias, (channel + l) * bias_stride);
    values.lane[l] = ENCODE(y, sum);
  }
  STORE(y, first, values);
}
)"};

void add_bias(const Tensor& y, const Tensor& bias) {
  const auto most = static_cast<int64_t>(16 / element_size(y.dtype()));
  const int64_t lanes = size_of(y, 1) % most == 0 && gpu::is_aligned(y, 16) ? most : 1;
  gpu::Kernel(kAddBias)
      .constant("LANES", lanes)
      .type("T", y.dtype())
      .out("y", y)
      .in("bias", bias)
      .size("bias_stride", stride_of(bias, 0))
      .divisor("channels", size_of(y, 1))
      .size("count", y.numel() / lanes)
      .launch_over(y.numel() / lanes);
}

struct Convolver {
  struct Destroy {
    void operator()(cudnnHandle_t handle) const { cudnn().cudnnDestroy(handle); }
  };

  Convolver() {
    // cuDNN wants its first handle made before any other is begun.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    cudnnHandle_t made = nullptr;
    if (!is_accepted(cudnn().cudnnCreate(&made), "cudnnCreate")) return;
    handle.reset(made);
  }

  /// The queue has another stream while it captures.
  bool is_ready() {
    auto* wanted = static_cast<cudaStream_t>(running_queue().native_handle());
    if (handle != nullptr && wanted != stream) {
      if (!is_accepted(cudnn().cudnnSetStream(handle.get(), wanted), "cudnnSetStream"))
        return false;
      stream = wanted;
    }
    return handle != nullptr;
  }

  /// Null if the library does not support the device.
  std::unique_ptr<cudnnContext, Destroy> handle;
  cudaStream_t stream = nullptr;
  PlanCache<ConvolutionKey, ConvolutionPlan> plans;
};

/// cuDNN takes no empty tensor, and counts in 32 bits.
bool is_within_limits(const gpu::ConvolutionWork& work, const Tensor& result) {
  const auto [least, most] = std::minmax({work.a.numel(), work.b.numel(), result.numel()});
  const gpu::ConvolutionShape& shape = work.shape;
  const Size2 padding = shape.settings.padding;
  return least > 0 &&
         std::max({most, shape.x[2] + 2 * padding.h, shape.x[3] + 2 * padding.w}) <= INT32_MAX;
}

/// x, the weight and y.
std::array<const Tensor*, 3> by_role(const gpu::ConvolutionWork& work, const Tensor& result) {
  if (work.shape.pass == ConvolutionPass::kForward) return {&work.a, &work.b, &result};
  if (work.shape.pass == ConvolutionPass::kInputGradient) return {&result, &work.b, &work.a};
  return {&work.a, &result, &work.b};
}

/// Returns how the engine rounds, or nothing if none was enqueued.
std::optional<gpu::Rounding> run(const gpu::ConvolutionWork& work, const Tensor& result,
                                 bool tf32) {
  ConvolutionKey key{work.shape, result.dtype(), {}, tf32, is_deterministic()};
  const std::array<const Tensor*, 3> tensors = by_role(work, result);
  std::array<void*, 3> addresses{};
  for (size_t i = 0; i < tensors.size(); ++i) {
    key.alignments[i] = alignment_of(*tensors[i], kFullAlignment);
    addresses[i] = header_of(*tensors[i]).data;
  }
  const QueueState<Convolver> state;
  if (!state->is_ready()) return std::nullopt;
  const auto* engine = state->plans.find(key, PlanTarget{state->handle.get()}).run(addresses);
  if (engine == nullptr) return std::nullopt;
  // A bias is added to a rounded result.
  return gpu::Rounding{
      (tf32 ? gpu::kTf32Rounding : 0) + (work.bias != nullptr ? gpu::epsilon_of(key.dtype) : 0),
      engine->transforms};
}

std::string describe(const gpu::ConvolutionWork& work, bool tf32) {
  const gpu::ConvolutionShape& shape = work.shape;
  const Convolution& c = shape.settings;
  return fmt::format(
      "cuDNN's {}{} result for the input {}, the weight {}, {} bias, the stride {}, the padding "
      "{}, the dilation {} and {} group(s)",
      work.a.dtype(), tf32 ? " (TF32)" : "", Ints(shape.x), Ints(shape.weight),
      work.bias != nullptr ? "a" : "no", c.stride, c.padding, c.dilation, c.groups);
}

bool convolve_in_library(const char* op, const gpu::ConvolutionWork& work, const Tensor& result) {
  if (!is_within_limits(work, result) || !libraries_enabled() || !cudnn().library.usable())
    return false;
  const bool tf32 = result.dtype() == kFloat32 && allows_tf32();
  // A weight's gradient is row-major, which is channels-last too if it has one channel or one tap.
  const bool needs_relaying = work.shape.pass == ConvolutionPass::kWeightGradient &&
                              size_of(result, 1) > 1 && size_of(result, 2) * size_of(result, 3) > 1;
  const Tensor written =
      needs_relaying ? gpu::temporary(sizes_of(result), result.dtype(), channels_last()) : result;
  const std::optional<gpu::Rounding> rounding = run(work, written, tf32);
  if (!rounding) return false;
  log_kernel(op, "cuDNN");
  if (needs_relaying) gpu::copy(result, written);
  if (work.bias != nullptr) add_bias(result, *work.bias);

  const gpu::Use use{op, result.dtype(),
                     gpu::variant_of({work.bias != nullptr, work.shape.settings.groups > 1, tf32})};
  if (gpu::is_first(use)) {
    gpu::compare_with_twin(
        use, {describe(work, tf32), work.a, work.b, result, work.shape.terms(), *rounding},
        [&](const Tensor& twin, gpu::Terms terms) { gpu::convolve(work, twin, terms); });
  }
  return true;
}

template <ConvolutionPass kPass>
void convolution_kernel(const Launch& launch) {
  const gpu::ConvolutionWork work(kPass, launch);
  const Tensor& result = launch.results[0];
  if (!convolve_in_library(launch.op.name, work, result)) gpu::convolve(work, result);
}

[[maybe_unused]] const bool kKernels =
    register_library_kernel<Conv2dOp, convolution_kernel<ConvolutionPass::kForward>>() &&
    register_library_kernel<Conv2dInputGradOp,
                            convolution_kernel<ConvolutionPass::kInputGradient>>() &&
    register_library_kernel<Conv2dWeightGradOp,
                            convolution_kernel<ConvolutionPass::kWeightGradient>>();

}  // namespace
}  // namespace keen::detail::cuda
