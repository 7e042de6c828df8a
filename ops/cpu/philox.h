#pragma once

#include <cstdint>

namespace keen::detail {

/// Philox4x32-10 (Salmon and others, 2011) of the counters from `first`, four words for each.
void philox(uint64_t seed, uint64_t first, int64_t blocks, uint32_t* words);

}  // namespace keen::detail
