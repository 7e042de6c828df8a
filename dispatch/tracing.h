#pragma once

// What a trace must be told of beside ops: the state outside tensors that its function depends on.

#include <keen/core/tensor.h>
#include <keen/dispatch/thread_state.h>

#include <memory>

namespace keen::detail {

struct Leaf;

/// Something on the host that a compiled function has looked at.
class Guard {
 public:
  virtual ~Guard() = default;
  /// Called when the trace ends. False if the thing is gone by then.
  virtual bool seal() = 0;
  /// Null if it is still so, and else what has changed.
  virtual const char* change() const = 0;
};

class TraceListener {
 public:
  /// Before the leaf's gradient is read or replaced.
  virtual void use_gradient(Leaf& leaf) = 0;
  virtual void note_backward() = 0;
  /// Whether the object needs a guard: true at most once, and only if the trace is to stay live.
  virtual bool wants_guard(const void* object) = 0;
  virtual void add_guard(std::unique_ptr<Guard> guard) = 0;
  /// For a tensor that the function uses, but that no recorded call will be given.
  virtual void watch(const Tensor& tensor) = 0;
  /// A new dynamic size, from 0 to `most`, that each replay reads from the 0-d int64 tensor.
  virtual Dim read_size(const char* op, const Tensor& count, int64_t most) = 0;

 protected:
  ~TraceListener() = default;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local TraceListener* current_trace;

/// What this thread's ops are recorded by, or null.
inline TraceListener* trace_listener() {
  return (thread_state.forced & kTracerKey) != 0 ? current_trace : nullptr;
}

/// While it lives, ops run even inside a trace.
class Untraced {
  ScopedValue<uint8_t> forced_{thread_state.forced,
                               static_cast<uint8_t>(thread_state.forced & ~kTracerKey)};
};

}  // namespace keen::detail
