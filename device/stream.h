#pragma once

#include <keen/core/device.h>

namespace keen {

namespace detail {
class Queue;
}

/// An order in which ops run on one device. A stream promises order, not a thread: the CPU's
/// default stream runs each op on its caller, before the call returns.
class Stream {
 public:
  Device device() const;
  /// Whether all work on the stream has finished.
  bool query() const;
  /// Waits until it has.
  void synchronize() const;

  friend bool operator==(Stream, Stream) = default;

 private:
  friend Stream default_stream(Device device);
  explicit Stream(detail::Queue& queue) : queue_(&queue) {}

  detail::Queue* queue_;
};

Stream default_stream(Device device = {});

/// The stream that this thread's ops on `device` go to.
Stream current_stream(Device device = {});

/// Waits for all work on `device`.
void synchronize(Device device = {});

/// The fastest device that can be used here.
Device best_device();

}  // namespace keen
