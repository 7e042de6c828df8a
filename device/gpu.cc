#include <keen/device/gpu.h>

#include <keen/core/fail.h>
#include <keen/device/usage.h>

namespace keen::detail {
namespace {

constinit thread_local GpuQueue* running = nullptr;

class Running {
 public:
  explicit Running(GpuQueue* queue) : outer_(std::exchange(running, queue)) {}
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { running = outer_; }

 private:
  GpuQueue* outer_;
};

[[noreturn]] void throw_no_float64(const char* op, Device device) {
  fail(ErrorKind::kDtype, op, "{} has no float64; use float32 there", device);
}

void refuse_float64(const Launch& launch, const Effects& effects, Device device) {
  for_each_access(launch, effects, [&](const Tensor& tensor, Access /*access*/) {
    if (tensor.dtype() == kFloat64 && !tensor.is_cpu()) throw_no_float64(effects.name, device);
  });
}

}  // namespace

void GpuQueue::submit(Kernel kernel, const Launch& launch, const Effects& effects) {
  if (!properties().has_float64) refuse_float64(launch, effects, device());
  // A kernel may touch the host's tensors before it returns, but for a pinned one that a copy
  // fills.
  for_each_access(launch, effects, [&](const Tensor& tensor, Access access) {
    const bool is_drivers =
        tensor.is_pinned() && access == Access::kReplace && tensor.is_contiguous();
    if (is_drivers) failure_in(tensor, access);
    tensor.is_cpu() && !is_drivers ? await(tensor, access) : order(*this, tensor, access);
  });
  const auto note_uses = [&] {
    const Ticket ticket = issue_ticket();
    for_each_access(launch, effects, [&](const Tensor& tensor, Access access) {
      if (!tensor.is_cpu() || tensor.is_pinned()) note_use(*this, ticket, tensor, access);
    });
  };
  try {
    const Running scope(this);
    run(kernel, launch);
  } catch (Error& error) {
    // Some of its work may have been enqueued.
    note_uses();
    rename_op(error, effects.name);
    throw;
  } catch (...) {
    note_uses();
    throw;
  }
  note_uses();
}

std::unique_ptr<GpuGraph> GpuQueue::capture(Kernel kernel, const Launch& launch) {
  const Running scope(this);
  return record(kernel, launch);
}

void check_has_float64(const char* op) {
  if (!running_queue().properties().has_float64) throw_no_float64(op, running_queue().device());
}

GpuQueue& running_queue() {
  if (running == nullptr)
    fail(ErrorKind::kDevice, "launch", "only the kernel of an op on a GPU can launch work");
  return *running;
}

}  // namespace keen::detail
