#pragma once

// The kernels that are loaded, on all devices together. Past a bound, the one that has been idle
// longest is dropped, and comes from the disk cache if it is wanted again.

#include <keen/ops/gpu/kernel.h>

namespace keen::detail::gpu {

/// What selects a kernel, beside its parameters.
struct Variant {
  /// It owns a written template, so that no other gets the address while a function has it as key.
  std::shared_ptr<const Template> source;
  const hardware::Properties* device;
  int threads;
  bool is_wide;

  friend bool operator==(const Variant&, const Variant&) = default;
};

/// Compiles or loads it if it must.
GpuFunction function_for(GpuQueue& queue, const Variant& variant,
                         std::span<const Kernel::Parameter> parameters);

/// Sets the bound, which is at least 1, for tests, and returns what it was.
size_t set_most_functions(size_t count);

}  // namespace keen::detail::gpu
