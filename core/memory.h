#pragma once

#include <cstddef>
#include <cstdint>

namespace keen {

/// Host memory that Keen holds for tensors, workspaces and the tape.
struct MemoryStats {
  /// Includes rounding, and the few small blocks that each thread keeps at hand.
  size_t bytes_in_use = 0;
  /// The most in use at once since reset_peak_memory().
  size_t peak_bytes = 0;
  /// Freed, and kept for reuse.
  size_t cached_bytes = 0;
  /// How often Keen has asked the system for memory.
  uint64_t system_allocations = 0;
};

MemoryStats memory_stats();
void reset_peak_memory();

/// Gives cached memory back to the system.
void empty_cache();

}  // namespace keen
