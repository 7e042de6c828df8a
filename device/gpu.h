#pragma once

// What generated kernels need from a GPU, whatever its driver.

#include <keen/core/error.h>
#include <keen/device/hardware.h>
#include <keen/device/queue.h>

#include <span>
#include <string>

namespace keen::detail {

/// An error that only a kernel can find, such as a bad index.
struct Complaint {
  ErrorKind kind;
  /// `value` is the kernel's, and the other two are what the host gave with the launch.
  std::string (*cause)(int64_t value, int64_t first, int64_t second);
};

/// Where the kernels of a queue leave their first complaint. The device treats the two pointers as
/// numbers.
struct Alarm {
  /// Null until the rest has been written.
  const Complaint* complaint;
  const char* op;
  int64_t value;
  int64_t first;
  int64_t second;
};

/// A loaded kernel, which serves every queue of its device. It is unloaded some time after the last
/// copy of this has gone and its launches have finished.
using GpuFunction = std::shared_ptr<void>;

/// Launches that a driver has recorded, with their arguments. It keeps their functions.
class GpuGraph {
 public:
  virtual ~GpuGraph() = default;
  /// Enqueues them all on running_queue(), which is any of the device that recorded them.
  virtual void launch() const = 0;
};

/// A GPU's stream. Its methods only enqueue, and are for the kernel that submit() is running.
class GpuQueue : public Queue {
 public:
  void submit(Kernel kernel, const Launch& launch, const Effects& effects) final;
  /// Records what `kernel` enqueues, which does not run. The kernel must not allocate, wait or copy
  /// to or from the host. The card must have graphs.
  std::unique_ptr<GpuGraph> capture(Kernel kernel, const Launch& launch);
  /// With what the running kernel, or the user, has enqueued with no ticket yet.
  void finish() final { wait(issue_ticket()); }

  virtual const hardware::Properties& properties() const = 0;
  /// Compiles `source`, or takes it from the disk cache, and returns its kernel `name`.
  virtual GpuFunction compile(const std::string& name, const std::string& source) = 0;
  virtual void launch(const GpuFunction& function, int64_t blocks, int threads,
                      std::span<const hardware::Argument> arguments) = 0;
  /// Returns false, having enqueued nothing, unless the driver has a library that takes it.
  virtual bool multiply(const hardware::Product& product) = 0;
  /// Copies between this device and the host, itself or any other GPU. Host memory must be
  /// left alone until the queue has passed the copy.
  virtual void copy(void* to, Device to_device, const void* from, Device from_device,
                    size_t bytes) = 0;
  /// The device's address of this queue's Alarm.
  virtual void* alarm() const = 0;

  /// Gives a ticket to what has been enqueued so far.
  using Queue::issue_ticket;

 protected:
  using Queue::Queue;
  ~GpuQueue() = default;

  /// Calls `kernel` with the device ready for this thread.
  virtual void run(Kernel kernel, const Launch& launch) = 0;
  virtual std::unique_ptr<GpuGraph> record(Kernel kernel, const Launch& launch) = 0;
};

/// The queue whose kernel this thread is running.
GpuQueue& running_queue();

/// Throws if that queue's device has none.
void check_has_float64(const char* op);

}  // namespace keen::detail
