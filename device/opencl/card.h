#pragma once

#include <keen/device/hardware.h>
#include <keen/device/opencl/api.h>

namespace keen::detail::opencl {

struct CardFacts {
  cl_platform_id platform;
  cl_device_id id;
  hardware::Properties properties;
  /// For clBuildProgram.
  std::string options;
  size_t memory_bytes;
  size_t largest_buffer;
  /// In a grid.
  int64_t most_threads;
};

/// It has a context of its own. Its streams are command queues.
std::unique_ptr<hardware::Card> open_card(const CardFacts& facts);

}  // namespace keen::detail::opencl
