#pragma once

// What the runtime needs from a kind of device.

#include <keen/core/allocator.h>
#include <keen/core/memory.h>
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
  Inputs without_last() const { return Inputs(tensors_.first(size() - 1)); }

 private:
  std::span<const Tensor* const> tensors_;
};

struct Aids;
struct Op;

/// What a kernel works on. The results are allocated, with the strides that the op's shape function
/// asked for; an input may have any strides.
struct Launch {
  const Op& op;
  const void* attributes;
  Inputs inputs;
  std::span<const Tensor> results;
  /// If the first result is an input too, that is because the caller has given the input up.
  bool is_donated = false;
  /// What a graph's executor offers to a CPU kernel, which may ignore it.
  Aids* aids = nullptr;
};

using Kernel = void (*)(const Launch& launch);

/// What a queue must know of an op, to order its calls and to keep one for later.
struct Effects {
  const char* name = nullptr;
  uint32_t attribute_bytes = 0;
  /// It replaces every element of its first input, and reads none.
  bool overwrites = false;
  /// Whether the kernel updates an input. Null if it updates none but as its result.
  bool (*writes)(const void* attributes, size_t input) = nullptr;

  bool updates(const void* attributes, size_t input) const {
    return writes != nullptr && writes(attributes, input);
  }
};

/// A kernel's sizes and strides, which are never symbolic.
inline int64_t size_of(const Tensor& tensor, size_t dim) { return word(sizes_of(tensor)[dim]); }
inline int64_t stride_of(const Tensor& tensor, size_t dim) { return word(strides_of(tensor)[dim]); }

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

class Queue;

/// One device.
class Backend {
 public:
  /// Null if the device's tensors have no data.
  virtual Allocator* allocator() = 0;
  /// For host memory that the device reaches directly, or null if there is no such thing.
  virtual Allocator* pinned_allocator() { return nullptr; }
  virtual Queue& default_queue() = 0;
  virtual Queue& new_queue() = 0;

  virtual MemoryStats memory_stats() = 0;
  virtual void reset_peak_memory() = 0;
  virtual void empty_cache() = 0;

 protected:
  ~Backend() = default;
};

/// Throws if the device cannot be used here.
Backend& backend_for(Device device);

/// For work that wants more precision than its operands have: float64, or float32 on a device that
/// lacks it.
Dtype widest_float(Device device);

/// That of the first GPU. Throws if there is none.
Allocator* any_pinned_allocator();

/// A new tensor with uninitialised elements.
Tensor allocate_tensor(DimSpan sizes, DimSpan strides, Dtype dtype, Device device);
Tensor allocate_tensor(DimSpan sizes, Dtype dtype, Device device = {});

/// Throws, in the name of `op`, if the tensor is on meta or in a trace.
void check_has_values(const char* op, const Tensor& tensor);

/// The same, and throws if it is quantised: for a caller that wants the address of the elements.
void check_has_data(const char* op, const Tensor& tensor);

/// The one way for the host to read a CPU tensor: waits for the work that writes it, and throws if
/// that has failed.
const void* host_data(const char* op, const Tensor& tensor);

}  // namespace keen::detail
