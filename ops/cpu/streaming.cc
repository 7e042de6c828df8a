#include <keen/ops/cpu/streaming.h>

#include <keen/device/threads.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace keen::detail {

#ifdef __SSE2__

bool outgrows_cache(int64_t bytes) {
  constexpr int64_t kLeast = int64_t{32} << 20;
  if (bytes < kLeast) return false;
  // A large cache is shared with cores that Keen does not have.
  static const int64_t cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
  return bytes >= std::min(cache, get_num_threads() * kLeast / 2);
}

// A large add gains a sixth on Ice Lake, and loses a quarter on Zen 2.
bool gains_from_prefetching() { return __builtin_cpu_is("intel") != 0; }

Streamer::~Streamer() { _mm_sfence(); }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it needs the destructor.
void Streamer::copy(void* to, const void* from, int64_t bytes) const {
  constexpr int64_t kLine = 64;
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
  int64_t done = std::min(bytes, static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLine));
  if (done > 0) std::memcpy(out, in, done);
  for (; done + kLine <= bytes; done += kLine) {
    for (int64_t at = done; at < done + kLine; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(out + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + at)));
    }
  }
  if (done < bytes) std::memcpy(out + done, in + done, bytes - done);
}

#else

// Arm's cores notice such stores themselves.
bool outgrows_cache(int64_t /*bytes*/) { return false; }
bool gains_from_prefetching() { return false; }
Streamer::~Streamer() = default;
void Streamer::copy(void* to, const void* from, int64_t bytes) const {
  std::memcpy(to, from, bytes);
}

#endif

}  // namespace keen::detail
