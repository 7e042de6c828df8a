#include <keen/core/device.h>

#include <keen/core/fail.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace keen {
namespace {

constexpr std::array<std::string_view, detail::kDeviceTypeCount> kNames = {"cpu", "meta", "cuda"};

std::string_view name_of(DeviceType type) { return kNames[static_cast<size_t>(type)]; }
bool is_numbered(DeviceType type) { return type != kCPU && type != kMeta; }

}  // namespace

Device::Device(DeviceType type, int64_t index) : type_(type), index_(static_cast<uint8_t>(index)) {
  const int64_t last = is_numbered(type) ? UINT8_MAX : 0;
  if (index < 0 || index > last) {
    detail::fail(ErrorKind::kDevice, "Device", "{} has no index {}: expected 0 to {}",
                 name_of(type), index, last);
  }
}

Device::Device(std::string_view name) {
  const size_t colon = name.find(':');
  const auto* found = std::ranges::find(kNames, name.substr(0, colon));
  bool valid = found != kNames.end();
  int64_t index = 0;
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
    valid = valid && parsed.ec == std::errc() && parsed.ptr == end;
  }
  if (!valid) {
    detail::fail(ErrorKind::kDevice, "Device",
                 "unknown device \"{}\": expected cpu, meta, cuda or cuda:N", name);
  }
  *this = Device(static_cast<DeviceType>(found - kNames.begin()), index);
}

std::string to_string(Device device) {
  std::string name(name_of(device.type()));
  return is_numbered(device.type()) ? fmt::format("{}:{}", name, device.index()) : name;
}

}  // namespace keen
