#pragma once

#include <keen/core/device.h>

namespace keen::detail {

/// The types from this one on are for drivers from outside.
inline constexpr size_t kOwnDeviceTypes = static_cast<size_t>(kOpenCL) + 1;

std::string_view name_of(DeviceType type);

/// Throws if the name is malformed or taken, or there is no room for another.
DeviceType add_device_type(const std::string& name);

}  // namespace keen::detail
