#pragma once

// The drivers of the process, and the cards that they have found.

#include <keen/device/hardware.h>

namespace keen::detail {

class Gpu;

// Each of Keen's own. Those that a build lacks find no card, and say why.
std::unique_ptr<hardware::Driver> cuda_driver();
std::unique_ptr<hardware::Driver> hip_driver();
std::unique_ptr<hardware::Driver> opencl_driver();

DeviceType add_outside_driver(const std::string& name, std::unique_ptr<hardware::Driver> driver);

/// Lets the tests that name one type of device run on another's driver. It must come before any
/// use.
void replace_driver(DeviceType type, std::unique_ptr<hardware::Driver> driver);

/// Which of the things that the templates take for granted a card lacks, if it lacks any.
std::string shortcoming_of(const hardware::Properties& card);

/// "KEEN_CUDA_CACHE", for a CUDA device and "CACHE".
std::string variable_of(Device device, const char* suffix);

/// Those that have a driver, the likeliest to be fast first.
std::vector<DeviceType> gpu_types();

/// The cards that can be used. Indices have no gaps, so one that cannot hides those after it.
std::span<const hardware::Properties> usable_cards(DeviceType type);

/// Opens it on first use. Throws, with the reason, if it cannot be used.
Gpu& gpu_of(Device device);

/// Lines, each with its line break.
std::string describe_gpus(DeviceType type);

}  // namespace keen::detail
