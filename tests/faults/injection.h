#pragma once

// Makes calls to the system fail, by standing in front of the C and C++ libraries.

#include <cstdint>
#include <functional>

namespace keen::test {

enum class Resource : uint8_t {
  kMemory,  ///< operator new, and the posix_memalign() behind tensors.
  kDisk,    ///< Writing to a file, truncating, flushing and renaming it.
};

struct Fault {
  Resource resource;
  /// Whether all later calls fail too, those that the error itself needs among them.
  bool lasts;
};

struct Outcome {
  bool was_reached;
  bool threw;
};

/// Runs `work`, in which the call of this number fails. Only an Error or std::bad_alloc is caught.
Outcome with_fault(Fault fault, int64_t number, const std::function<void()>& work);

/// What the process holds.
struct Holdings {
  int64_t blocks;
  size_t tensor_bytes;
  int64_t descriptors;
};

Holdings holdings();

}  // namespace keen::test
