#pragma once

// OpenCL 1.2 has no addresses, and tensors need them. So each buffer gets a made-up one, which no
// host could follow: its number in the high bits, with room for an offset below.

#include <keen/device/opencl/api.h>

namespace keen::detail::opencl {

inline constexpr int kOffsetBits = 40;

struct Place {
  cl_mem buffer;
  /// In bytes.
  cl_long offset;
};

/// Returns the address of its start.
void* adopt(Owned<cl_mem> buffer, size_t bytes);
/// Releases the buffer that starts there, and returns its size.
size_t discard(void* address);
/// A null address has a null buffer.
Place locate(const void* address);

}  // namespace keen::detail::opencl
