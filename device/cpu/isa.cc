#include <keen/device/cpu/isa.h>

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace keen {
namespace detail {
namespace {

constexpr std::array<const char*, 3> kNames = {"baseline", "avx2", "avx512"};

Isa choose() {
  const auto supported = hwy::SupportedTargets();
  Isa best = Isa::kBaseline;
  if ((supported & HWY_AVX2) != 0) best = Isa::kAvx2;
  if ((supported & HWY_AVX3) != 0) best = Isa::kAvx512;

  const char* limit = std::getenv("KEEN_ISA");  // NOLINT(concurrency-mt-unsafe): read at start-up.
  if (limit == nullptr || *limit == '\0') return best;
  const auto* found = std::ranges::find(kNames, std::string_view(limit));
  if (found == kNames.end()) {
    // This runs before main(), where an exception would end the process.
    std::fprintf(stderr, "keen: ignoring KEEN_ISA=%s: expected baseline, avx2 or avx512\n", limit);
    return best;
  }
  return std::min(best, static_cast<Isa>(found - kNames.begin()));
}

}  // namespace

Isa chosen_isa() {
  static const Isa isa = choose();
  return isa;
}

}  // namespace detail

const char* cpu_instruction_set() {
  return detail::kNames[static_cast<size_t>(detail::chosen_isa())];
}

}  // namespace keen
