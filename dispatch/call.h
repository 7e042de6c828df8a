#pragma once

// The way of one call: past the interceptors that are active, then to a kernel.

#include <keen/dispatch/op.h>
#include <keen/dispatch/thread_state.h>

#include <atomic>
#include <bit>

namespace keen::detail {

struct Call {
  const Op& op;
  const void* attributes;
  Inputs inputs;
  /// Room for the op's results.
  Tensor* results;
  /// The result is written to the first input.
  bool in_place = false;
  /// One bit for each input that is a temporary. One that gives its buffer becomes undefined.
  uint8_t donors = 0;
  /// The interceptors that the call has still to pass.
  uint8_t pending = 0;
};

/// Sees a call on its way. It must either fill in the results or call proceed().
using Interceptor = void (*)(Call& call);

extern constinit Interceptor interceptors[6];

/// The interceptors that see every call of every thread.
extern constinit std::atomic<uint8_t> process_keys;

inline bool install_interceptor(Key key, Interceptor interceptor) {
  interceptors[std::countr_zero<uint8_t>(key)] = interceptor;
  return true;
}

/// Runs the shape function, with the checks of devices and of a result that is written in place.
void infer_results(const Call& call, Spec* specs);

/// The result of a view op.
Tensor make_view(const Op& op, const Tensor& source, const Spec& spec);

/// Infers and allocates the results, and gives the kernel to the device's stream.
void execute(Call& call);

/// Hands the call to the next interceptor, or runs it.
inline void proceed(Call& call) {
  if (call.pending != 0) {
    const int next = std::countr_zero(call.pending);
    call.pending &= call.pending - 1;
    interceptors[next](call);
  } else if (call.op.shortcut == nullptr || !call.op.shortcut(call)) {
    execute(call);
  }
}

[[noreturn]] void throw_undefined_input(const Op& op, size_t index);

/// The keys of the interceptors that must see a call whose inputs ask for these.
[[gnu::always_inline]] inline uint8_t interceptors_for(uint8_t keys) {
  return (keys & thread_state.enabled) | thread_state.forced |
         process_keys.load(std::memory_order_relaxed);
}

/// The same from the call. Throws if an input is undefined.
[[gnu::always_inline]] inline uint8_t interceptors_for(const Call& call) {
  uint8_t keys = 0;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Header* header = header_or_null(call.inputs[i]);
    if (header == nullptr) throw_undefined_input(call.op, i);
    keys |= header->all_keys();
  }
  return interceptors_for(keys);
}

/// Inline, for the ops whose whole cost is a few nanoseconds.
[[gnu::always_inline]] inline void dispatch(Call& call) {
  call.pending = interceptors_for(call);
  proceed(call);
}

}  // namespace keen::detail
