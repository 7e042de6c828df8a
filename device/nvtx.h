#pragma once

namespace keen::detail {

/// For NVIDIA's profilers. A thread's ranges must nest. Without NVTX these do nothing.
void begin_nvtx_range(const char* name);
void end_nvtx_range();

}  // namespace keen::detail
