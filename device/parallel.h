#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

namespace keen::detail {

/// Elements that a thread must have to itself, in a loop bound by memory, to be worth waking.
inline constexpr int64_t kGrain = int64_t{16} << 10;

/// How many threads to give `count` items, of which one thread should have at least `grain`.
int threads_for(int64_t count, int64_t grain);

/// The part of [0, count) that is number `index` of `parts` nearly equal ones.
struct Share {
  Share(int64_t count, int64_t parts, int64_t index)
      : begin(count / parts * index + (index < count % parts ? index : count % parts)),
        end(begin + count / parts + (index < count % parts ? 1 : 0)) {}
  int64_t begin;
  int64_t end;
};

/// Calls `body(index)` for each index below `parts`, on that many threads. The first exception is
/// thrown on the caller once all have finished.
void run_parts(int parts, absl::FunctionRef<void(int)> body);

/// Calls `body(begin, end)` on ranges that cover [0, count). Small work stays on the caller.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  const int parts = count < 2 * grain ? 1 : threads_for(count, grain);
  if (parts == 1) {
    if (count > 0) body(int64_t{0}, count);
    return;
  }
  run_parts(parts, [&](int index) {
    const Share share(count, parts, index);
    body(share.begin, share.end);
  });
}

/// The grain, in items, of a loop whose items each touch `elements` elements.
inline int64_t grain_for(int64_t elements) { return kGrain / (elements < 1 ? 1 : elements) + 1; }

/// Makes OpenMP code of other libraries, called from this thread, use Keen's number of threads.
void share_thread_count();

}  // namespace keen::detail
