// The machine's own limits, as workloads: multiply-adds in registers, and reading from memory.

#include <keen/ops/cpu/targets.h>
#include <omp.h>

#include "worker.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/limits.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace bench::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;

/// Enough independent sums to hide the latency of two units.
constexpr int kChains = 12;

float total(const hn::Vec<Tag> (&chains)[kChains]) {
  auto sum = hn::Zero(Tag());
  for (const auto& chain : chains) sum = hn::Add(sum, chain);
  return hn::GetLane(hn::SumOfLanes(Tag(), sum));
}

float multiply_and_add(int64_t flops, float factor) {
  hn::Vec<Tag> chains[kChains];
  for (int c = 0; c < kChains; ++c) chains[c] = hn::Set(Tag(), static_cast<float>(c));
  const auto by = hn::Set(Tag(), factor);
  for (int64_t done = 0; done < flops; done += hn::Lanes(Tag()) * 2 * kChains) {
    for (auto& chain : chains) chain = hn::MulAdd(chain, by, by);
  }
  return total(chains);
}

/// Several runs at once keep more lines in flight than one does.
float read(const float* values, int64_t count) {
  constexpr int kRuns = 4;
  hn::Vec<Tag> chains[kChains];
  for (auto& chain : chains) chain = hn::Zero(Tag());
  const int64_t length = count / kRuns;
  const auto lanes = static_cast<int64_t>(hn::Lanes(Tag()));
  for (int64_t i = 0; i + lanes <= length; i += lanes) {
    for (int r = 0; r < kRuns; ++r)
      chains[r] = hn::Add(chains[r], hn::LoadU(Tag(), values + r * length + i));
  }
  return total(chains);
}

}  // namespace
}  // namespace bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench {
namespace {

/// Runs `part(thread, threads)` on every thread.
template <class Part>
Instance on_all_threads(Work work, Part part) {
  const auto once = [part] {
    float sum = 0;
#pragma omp parallel reduction(+ : sum)
    sum += part(omp_get_thread_num(), omp_get_num_threads());
    return std::vector{sum};
  };
  const auto run = [once](int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      [[maybe_unused]] const volatile float kept = once()[0];
    }
  };
  return {run, once, work};
}

Instance arithmetic() {
  constexpr int64_t kFlops = 100'000'000;
  return on_all_threads({.flops = kFlops}, [](int /*thread*/, int threads) {
    return KEEN_FOR_ISA(multiply_and_add)(kFlops / threads, 1 / static_cast<float>(threads + 1));
  });
}

Instance memory() {
  constexpr int64_t kCount = int64_t{32} << 20;
  const auto values = std::make_shared<std::vector<float>>(kCount, 1);
  return on_all_threads({.bytes = kCount * sizeof(float)}, [values](int thread, int threads) {
    return KEEN_FOR_ISA(read)(values->data() + kCount / threads * thread, kCount / threads);
  });
}

}  // namespace
}  // namespace bench

int main() {
  return bench::serve(
      {{{"arithmetic", "plain", bench::arithmetic}, {"memory", "plain", bench::memory}}, {}, {}});
}
#endif
