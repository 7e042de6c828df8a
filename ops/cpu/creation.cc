#include <keen/ops/primitives/creation.h>

#include <keen/device/parallel.h>
#include <keen/ops/cpu/convert.h>
#include <keen/ops/cpu/kernel.h>

#include <algorithm>

namespace keen::detail {
namespace {

void full_kernel(const Launch& launch) {
  const Tensor& result = launch.results[0];
  with_type(result.dtype(), [&]<class T>(T) {
    const T value = attributes_of<FullOp>(launch).value.to<T>();
    T* out = elements<T>(result);
    const Converter repeat = converter(result.dtype(), result.dtype());
    parallel_for(result.numel(), 4 * kGrain, [&](int64_t begin, int64_t end) {
      repeat(out + begin, 1, &value, 0, end - begin);
    });
  });
}

template <class Number>
void count_up(const ArangeOp& op, const Tensor& result) {
  // Unsigned arithmetic wraps, so a step times an index may pass through any value.
  using Wide = std::conditional_t<std::is_integral_v<Number>, uint64_t, double>;
  const auto start = static_cast<Wide>(op.start.to<Number>());
  const auto step = static_cast<Wide>(op.step.to<Number>());
  with_type(result.dtype(), [&]<class T>(T) {
    T* out = elements<T>(result);
    parallel_for(result.numel(), kGrain, [&](int64_t begin, int64_t end) {
      // Every processor turns 32-bit indices into doubles a vector at a time.
      for (int64_t first = begin; first < end; first += kGrain) {
        const auto count = static_cast<int>(std::min(kGrain, end - first));
        for (int i = 0; i < count; ++i) {
          out[first + i] =
              convert_value<T>(static_cast<Number>(start + step * (static_cast<Wide>(first) + i)));
        }
      }
    });
  });
}

void arange_kernel(const Launch& launch) {
  const auto& op = attributes_of<ArangeOp>(launch);
  const bool real = op.start.is_floating_point() || op.step.is_floating_point();
  (real ? count_up<double> : count_up<int64_t>)(op, launch.results[0]);
}

[[maybe_unused]] const bool kKernels = register_cpu_kernel<EmptyOp>([](const Launch&) {}) &&
                                       register_cpu_kernel<FullOp>(&full_kernel) &&
                                       register_cpu_kernel<ArangeOp>(&arange_kernel);

}  // namespace
}  // namespace keen::detail
