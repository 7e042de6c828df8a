#include <keen/ops/primitives/creation.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/kernel.h>

namespace keen::detail::gpu {
namespace {

// Unsigned arithmetic wraps, so a step times an index may pass through any value.
constexpr Template kArange{"arange", "", R"(
  FOR_EACH(i, count) {
#if T_IS_REAL
    const T value = start + spacing * (T)i;
#else
    const T value = (T)((u64)start + (u64)spacing * (u64)i);
#endif
    PUT(y, i, value);
  }
)"};

void full_kernel(const Launch& launch) {
  fill(launch.results[0], attributes_of<FullOp>(launch).value);
}

void arange_kernel(const Launch& launch) {
  const auto& op = attributes_of<ArangeOp>(launch);
  const Tensor& y = launch.results[0];
  const Dtype dtype = op.start.is_floating_point() || op.step.is_floating_point()
                          ? widest_float(y.device())
                          : kInt64;
  Kernel(kArange)
      .type("T", dtype)
      .out("y", y)
      .size("count", y.numel())
      .number("start", op.start, dtype)
      .number("spacing", op.step, dtype)
      .launch_over(y.numel());
}

[[maybe_unused]] const bool kKernels =
    register_gpu_kernel(op_of<EmptyOp>(), [](const Launch&) {}) &&
    register_gpu_kernel(op_of<FullOp>(), &full_kernel) &&
    register_gpu_kernel(op_of<ArangeOp>(), &arange_kernel);

}  // namespace
}  // namespace keen::detail::gpu
