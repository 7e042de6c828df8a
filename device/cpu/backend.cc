#include <keen/device/cpu/backend.h>

#include <keen/core/pool.h>

namespace keen::detail {
namespace {

class HostAllocator final : public Allocator {
 public:
  void* allocate(size_t bytes) override { return allocate_block(bytes); }
  void deallocate(void* memory, size_t bytes) noexcept override { free_block(memory, bytes); }
};

/// The default stream, which runs each kernel on the thread that submits it.
class CallerQueue final : public Queue {
 public:
  Device device() const override { return kCPU; }
  void submit(Kernel kernel, const Launch& launch) override { kernel(launch); }
  bool is_idle() override { return true; }
  void wait() override {}
};

class CpuBackend final : public Backend {
 public:
  Allocator* allocator(Device /*device*/) override { return &allocator_; }
  Queue& default_queue(Device /*device*/) override { return queue_; }

 private:
  HostAllocator allocator_;
  CallerQueue queue_;
};

constinit CpuBackend backend;

}  // namespace

Backend& cpu_backend() { return backend; }

}  // namespace keen::detail
