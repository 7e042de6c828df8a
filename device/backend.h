#pragma once

// What the runtime needs from a kind of device.

#include <keen/core/allocator.h>
#include <keen/core/tensor.h>

#include <span>

namespace keen::detail {

[[noreturn]] void throw_missing_input(size_t index, size_t count);

/// The tensors that an op reads. They are borrowed, so passing them touches no reference count.
class Inputs {
 public:
  explicit Inputs(std::span<const Tensor* const> tensors) : tensors_(tensors) {}
  size_t size() const { return tensors_.size(); }
  const Tensor& operator[](size_t i) const {
    if (i >= size()) throw_missing_input(i, size());
    return *tensors_[i];
  }

 private:
  std::span<const Tensor* const> tensors_;
};

struct Op;

/// What a kernel works on. The results are allocated, with the strides that the op's shape function
/// asked for; an input may have any strides.
struct Launch {
  const Op& op;
  const void* attributes;
  Inputs inputs;
  std::span<const Tensor> results;
};

using Kernel = void (*)(const Launch& launch);

/// The implementation of a Stream.
class Queue {
 public:
  virtual Device device() const = 0;
  /// Runs `kernel` after all earlier work. A queue that runs it later must copy `launch` deeply.
  virtual void submit(Kernel kernel, const Launch& launch) = 0;
  virtual bool is_idle() = 0;
  virtual void wait() = 0;

 protected:
  ~Queue() = default;
};

class Backend {
 public:
  /// Null if the device's tensors have no data.
  virtual Allocator* allocator(Device device) = 0;
  virtual Queue& default_queue(Device device) = 0;

 protected:
  ~Backend() = default;
};

/// Throws if the device cannot be used here.
Backend& backend_for(Device device);

/// A new tensor with uninitialised elements.
Tensor allocate_tensor(DimSpan sizes, DimSpan strides, Dtype dtype, Device device);
Tensor allocate_tensor(DimSpan sizes, Dtype dtype, Device device = {});

/// The one way for the host to get at a tensor's elements: waits for the work that writes them.
/// Throws, in the name of `op`, if there are none.
void* host_data(const char* op, const Tensor& tensor);

}  // namespace keen::detail
