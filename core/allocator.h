#pragma once

#include <cstddef>

namespace keen::detail {

/// Where one device's tensors get their memory.
class Allocator {
 public:
  /// Memory aligned to at least 64 bytes. Throws an Error of kind kMemory if there is none.
  virtual void* allocate(size_t bytes) = 0;
  /// May be called on any thread, with the size that allocate() was given.
  virtual void deallocate(void* memory, size_t bytes) noexcept = 0;

 protected:
  ~Allocator() = default;
};

}  // namespace keen::detail
