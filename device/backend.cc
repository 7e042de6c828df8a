#include <keen/device/backend.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/core/storage.h>
#include <keen/device/card.h>
#include <keen/device/cpu/backend.h>
#include <keen/device/cpu/clock.h>
#include <keen/device/drivers.h>
#include <keen/device/host_reads.h>
#include <keen/device/usage.h>

namespace keen::detail {
namespace {

/// The meta device has no memory and runs nothing.
class MetaBackend final : public Backend, private Queue {
 public:
  constexpr MetaBackend() : Queue(kMeta) {}

  Allocator* allocator() override { return nullptr; }
  Queue& default_queue() override { return *this; }
  Queue& new_queue() override { return *this; }
  MemoryStats memory_stats() override { return {}; }
  void reset_peak_memory() override {}
  void empty_cache() override {}

 private:
  void submit(Kernel /*kernel*/, const Launch& /*launch*/, const Effects& /*effects*/) override {}
  void call(std::function<void()> function) override { function(); }
  std::shared_ptr<Timestamp> stamp() override { return std::make_shared<HostTime>(); }
};

constinit MetaBackend meta_backend;

}  // namespace

Backend& backend_for(Device device) {
  if (device.is_cpu()) return cpu_backend();
  if (device.is_meta()) return meta_backend;
  return gpu_of(device);
}

Dtype widest_float(Device device) {
  return !device.is_gpu() || gpu_of(device).properties().has_float64 ? kFloat64 : kFloat32;
}

Allocator* any_pinned_allocator() {
  for (const DeviceType type : gpu_types()) {
    if (!usable_cards(type).empty()) return gpu_of(type).pinned_allocator();
  }
  fail(ErrorKind::kDevice, "pin_memory", "a GPU is not available; describe_devices() says why");
}

Tensor allocate_tensor(DimSpan sizes, DimSpan strides, Dtype dtype, Device device) {
  return new_tensor(sizes, strides, dtype, device, backend_for(device).allocator());
}

Tensor allocate_tensor(DimSpan sizes, Dtype dtype, Device device) {
  return allocate_tensor(sizes, row_major_strides(sizes), dtype, device);
}

constinit thread_local ReadCheck before_host_read = nullptr;

void check_has_values(const char* op, const Tensor& tensor) {
  const Header& header = header_of(tensor);
  if (header.has(kTraced)) {
    fail(
        ErrorKind::kTrace, op,
        "a traced tensor has no values, and a branch on one could not be replayed; use cond() or "
        "while_loop(), choose between tensors with where(), or return it from the traced function");
  }
  if (header.device.is_meta())
    fail(ErrorKind::kDevice, op, "a tensor on meta has no values to read");
  if (before_host_read != nullptr) before_host_read(op, tensor);
}

void check_has_data(const char* op, const Tensor& tensor) {
  check_has_values(op, tensor);
  if (tensor.is_quantized()) {
    fail(ErrorKind::kDtype, op,
         "a quantised tensor has no elements in memory; use dequantize() or packed_bytes()");
  }
}

const void* host_data(const char* op, const Tensor& tensor) {
  check_has_data(op, tensor);
  if (header_of(tensor).storage->is_on_streams() && !InKernel::is_active()) {
    await(tensor, Access::kRead);
    throw_unheld_failure();
  }
  return header_of(tensor).data;
}

void* checked_data(const Tensor& tensor, Dtype dtype) {
  check_has_data("data_ptr", tensor);
  if (dtype != tensor.dtype()) {
    fail(ErrorKind::kDtype, "data_ptr", "the tensor holds {}, not {}; to_vector() converts",
         tensor.dtype(), dtype);
  }
  if (header_of(tensor).has(kRelaid) && !tensor.is_contiguous()) {
    fail(ErrorKind::kAliasing, "data_ptr",
         "this {} tensor comes from a convolution and has the strides {}, not row-major ones; call "
         "contiguous() first",
         tensor.sizes(), tensor.strides());
  }
  if (tensor.is_cpu()) {
    await(tensor, Access::kUpdate);
  } else {
    Queue& queue = current_queue(tensor.device());
    order(queue, tensor, Access::kUpdate);
    note_use(queue, kOpenEnded, tensor, Access::kUpdate);
  }
  return header_of(tensor).data;
}

void throw_missing_input(size_t index, size_t count) {
  fail(ErrorKind::kValue, "call", "the op reads input {}, but was given {}", index, count);
}

}  // namespace keen::detail
