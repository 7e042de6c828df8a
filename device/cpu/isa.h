#pragma once

#include <cstdint>

namespace keen {

/// The instruction set that CPU kernels use: "avx512", "avx2" or "baseline". It is the best that
/// the processor has, unless the environment variable KEEN_ISA names a lower one.
const char* cpu_instruction_set();

namespace detail {

enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

Isa chosen_isa();

}  // namespace detail
}  // namespace keen
