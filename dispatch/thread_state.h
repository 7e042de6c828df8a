#pragma once

// This header names a thread_local, which cling cannot link: no public header may include it.

#include <keen/core/header.h>

#include <utility>

namespace keen::detail {

class Recomputation;
struct Node;

struct ThreadState {
  /// The interceptors that a tensor may ask for. Without kTapeKey, gradients are off.
  uint8_t enabled = kQuantizedKey | kTapeKey | kTracerKey;
  /// The interceptors that see every call.
  uint8_t forced = 0;
  /// Whether a temporary may give its buffer to a result.
  bool donation = true;
  /// Whether the tape notes where each op was called, and a backward pass looks for NaN.
  bool detects_anomalies = false;
  /// The dtype of an Autocast, or float32 if there is none.
  Dtype autocast = kFloat32;
  /// What takes the values that the tape would save, inside checkpoint().
  Recomputation* recomputation = nullptr;
  /// While a node's hooks or closures are destroyed, the list of nodes that are still to be freed.
  Node** orphans = nullptr;
  /// The number of the last tape node made on this thread.
  uint64_t sequence = 0;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadState thread_state;

/// Gives a variable another value until the end of the scope.
template <class T>
class ScopedValue {
 public:
  ScopedValue(T& variable, std::type_identity_t<T> value)
      : variable_(variable), saved_(std::exchange(variable, value)) {}
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;
  ~ScopedValue() { variable_ = saved_; }

 private:
  T& variable_;
  T saved_;
};

inline bool autocasts() { return thread_state.autocast != kFloat32; }

/// While it lives, ops take their operands as they are.
class Uncast {
  ScopedValue<Dtype> off_{thread_state.autocast, kFloat32};
};

}  // namespace keen::detail
