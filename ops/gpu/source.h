#pragma once

#include <keen/ops/gpu/kernel.h>

namespace keen::detail::gpu {

/// What a kernel is called in its source: "keen_map_kernel" for the template "map".
std::string kernel_name(const Template& source);

/// The whole text of one kernel, which includes no header.
std::string write_source(const Template& source, std::span<const Kernel::Parameter> parameters,
                         const hardware::Properties& card, int threads, bool is_wide);

}  // namespace keen::detail::gpu
