#include <keen/device/backend.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/core/storage.h>
#include <keen/device/cpu/backend.h>

namespace keen::detail {
namespace {

/// The meta device has no memory and runs nothing.
class MetaBackend final : public Backend, private Queue {
 public:
  Allocator* allocator(Device /*device*/) override { return nullptr; }
  Queue& default_queue(Device /*device*/) override { return *this; }

 private:
  Device device() const override { return kMeta; }
  void submit(Kernel /*kernel*/, const Launch& /*launch*/) override {}
  bool is_idle() override { return true; }
  void wait() override {}
};

constinit MetaBackend meta_backend;

}  // namespace

Backend& backend_for(Device device) {
  if (device.is_cpu()) return cpu_backend();
  if (device.is_meta()) return meta_backend;
  fail(ErrorKind::kDevice, "Device", "{} is not available: Keen has backends for cpu and meta only",
       device);
}

Tensor allocate_tensor(DimSpan sizes, DimSpan strides, Dtype dtype, Device device) {
  return new_tensor(sizes, strides, dtype, device, backend_for(device).allocator(device));
}

Tensor allocate_tensor(DimSpan sizes, Dtype dtype, Device device) {
  return allocate_tensor(sizes, row_major_strides(sizes), dtype, device);
}

void* host_data(const char* op, const Tensor& tensor) {
  const Header& header = header_of(tensor);
  if (header.has(kTraced)) {
    fail(ErrorKind::kTrace, op,
         "a traced tensor has no values, and a branch on one could not be replayed; return it from "
         "the traced function, or choose between tensors with where()");
  }
  if (!header.device.is_cpu()) {
    fail(ErrorKind::kDevice, op, "a tensor on {} has no values to read", header.device);
  }
  backend_for(header.device).default_queue(header.device).wait();
  return header.data;
}

void* checked_data(const Tensor& tensor, Dtype dtype) {
  void* data = host_data("data_ptr", tensor);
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
  return data;
}

void throw_missing_input(size_t index, size_t count) {
  fail(ErrorKind::kValue, "call", "the op reads input {}, but was given {}", index, count);
}

}  // namespace keen::detail
