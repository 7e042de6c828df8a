#pragma once

#include <keen/device/hardware.h>
#include <keen/device/opencl/api.h>

#include <deque>
#include <mutex>

namespace keen::detail::opencl {

/// An event cannot be recorded twice, so each place has a new one.
class Marker final : public hardware::Marker {
 public:
  void place(void* stream) override;
  bool has_passed() override;
  void wait() override;
  void hold(void* stream) override;
  double milliseconds_since(const hardware::Marker& earlier) const override;

 private:
  using Event = std::shared_ptr<std::remove_pointer_t<cl_event>>;
  Event event() const;

  mutable std::mutex mutex_;
  Event event_;
};

/// Runs host functions in their turn in one queue. They may block, which a driver's own callbacks
/// must not, so they have a thread for as long as any is waiting.
class HostCalls {
 public:
  void add(cl_context context, cl_command_queue queue, void (*function)(void*), void* data);

 private:
  struct Call {
    Owned<cl_event> turn;
    /// The queue's later work waits for it.
    Owned<cl_event> done;
    void (*function)(void*);
    void* data;
  };

  void serve();

  std::mutex mutex_;
  std::deque<Call> calls_;
  bool is_served_ = false;
};

}  // namespace keen::detail::opencl
