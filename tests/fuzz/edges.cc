// Part of each library in a build for fuzzing. g++ reports a block of code with a call, and
// libFuzzer wants a table of counters. Bridging the two lets it guide the build that the sanitised
// tests use.

#include <array>
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak]] void __sanitizer_cov_8bit_counters_init(uint8_t* begin, uint8_t* end);

namespace {

constexpr int kBits = 17;
std::array<uint8_t, 1 << kBits> counters;

[[gnu::constructor]] void announce() {
  if (__sanitizer_cov_8bit_counters_init != nullptr)
    __sanitizer_cov_8bit_counters_init(counters.data(), counters.data() + counters.size());
}

}  // namespace

#pragma GCC visibility push(hidden)
extern "C" {

void __sanitizer_cov_trace_pc() {
  // An offset within the library is the same in every run.
  const uint64_t place = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                         reinterpret_cast<uintptr_t>(counters.data());
  ++counters[place * 0x9E3779B97F4A7C15 >> (64 - kBits)];
}

void __sanitizer_cov_trace_cmpf(float /*a*/, float /*b*/) {}
void __sanitizer_cov_trace_cmpd(double /*a*/, double /*b*/) {}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
