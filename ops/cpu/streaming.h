#pragma once

// A plain store first reads its line into the cache. For a result that could not stay there, that
// is a third or a half of the traffic, which stores that go round the cache save.

#include <cstdint>

namespace keen::detail {

/// Whether a result of this size should be written through a Streamer.
bool outgrows_cache(int64_t bytes);

/// Whether a loop that writes through one should also prefetch its inputs.
bool gains_from_prefetching();

/// What it has written is visible to other threads once it is destroyed.
class Streamer {
 public:
  Streamer() = default;
  Streamer(const Streamer&) = delete;
  Streamer& operator=(const Streamer&) = delete;
  ~Streamer();

  void copy(void* to, const void* from, int64_t bytes) const;
};

}  // namespace keen::detail
