#pragma once

#include <keen/core/device.h>

#include <string>

namespace keen {

/// How many devices of this type can be used here. It does not throw where there is no driver.
int device_count(DeviceType type);

/// The fastest device that can be used here: the first GPU, of CUDA, HIP, an added driver or
/// OpenCL in that order, and else the CPU. An OpenCL device that runs on the CPU is no GPU.
Device best_device();

/// What was found and why not, a line each, as `keen devices` prints it.
std::string describe_devices();

}  // namespace keen
