#pragma once

#include <keen/device/gpu.h>

#include <string>

namespace keen::detail::gpu {

/// What every kernel's source starts with, after the macros THREADS and WIDE.
std::string prelude(const hardware::Properties& card);

/// Source for Kernel::include(), with `Words keen_philox(u64 seed, u64 counter)`: the four
/// `word`s that the CPU's philox() gives.
extern const char* const kPhilox;

/// Source for Kernel::include() that lets a kernel have the registers that it needs. Otherwise
/// ptxas may spill a few, to fit one more block on a multiprocessor.
extern const char* const kNoSpills;

}  // namespace keen::detail::gpu
