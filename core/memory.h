#pragma once

#include <keen/core/device.h>

#include <cstddef>
#include <cstdint>

namespace keen {

/// The memory of one device that Keen holds for tensors and workspaces, and on the host for the
/// tape.
struct MemoryStats {
  /// Includes rounding, and the small free blocks that each thread keeps at hand: at most 14 MiB.
  size_t bytes_in_use = 0;
  /// The most in use at once since reset_peak_memory().
  size_t peak_bytes = 0;
  /// Freed, and kept for reuse.
  size_t cached_bytes = 0;
  /// How often Keen has asked the system, or the driver, for memory.
  uint64_t system_allocations = 0;
};

MemoryStats memory_stats(Device device = {});
void reset_peak_memory(Device device = {});

/// Gives cached memory back. On a GPU that includes pinned host memory, and waits for the work that
/// last used it.
void empty_cache(Device device = {});

}  // namespace keen
