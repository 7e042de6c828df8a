#include <keen/core/device.h>

#include <fmt/ranges.h>
#include <keen/core/device_names.h>
#include <keen/core/fail.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <mutex>
#include <span>

namespace keen {
namespace {

/// A name is written once, before the count covers it.
constinit std::array<std::string_view, detail::kDeviceTypeCount> all_names = {"cpu", "meta", "cuda",
                                                                              "hip", "opencl"};
constinit std::atomic<size_t> name_count{detail::kOwnDeviceTypes};

std::span<const std::string_view> names() { return std::span(all_names).first(name_count); }

bool is_numbered(DeviceType type) { return type != kCPU && type != kMeta; }

}  // namespace

std::string_view detail::name_of(DeviceType type) {
  const auto index = static_cast<size_t>(type);
  return index < name_count ? all_names[index] : "unknown";
}

DeviceType detail::add_device_type(const std::string& name) {
  constexpr char kOp[] = "add_driver";
  if (name.empty() || name[0] < 'a' ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    fail(ErrorKind::kValue, kOp,
         "expected a lower-case letter and then letters, digits or underscores, but got \"{}\"",
         name);
  }
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (std::ranges::count(names(), name) != 0)
    fail(ErrorKind::kValue, kOp, "the name \"{}\" is taken", name);
  if (name_count == kDeviceTypeCount) {
    fail(ErrorKind::kValue, kOp, "there is no room for \"{}\": a process may add {} drivers", name,
         kDeviceTypeCount - kOwnDeviceTypes);
  }
  // Never destroyed, since errors that are printed at exit name devices.
  static auto* const kept = new std::array<std::string, kDeviceTypeCount>;
  all_names[name_count] = (*kept)[name_count] = name;
  return static_cast<DeviceType>(name_count++);
}

Device::Device(DeviceType type, int64_t index) : type_(type), index_(static_cast<uint8_t>(index)) {
  const int64_t last = is_numbered(type) ? UINT8_MAX : 0;
  if (index < 0 || index > last) {
    detail::fail(ErrorKind::kDevice, "Device", "{} has no index {}: expected 0 to {}",
                 detail::name_of(type), index, last);
  }
}

Device::Device(std::string_view name) {
  const size_t colon = name.find(':');
  const std::span known = names();
  const auto found = std::ranges::find(known, name.substr(0, colon));
  bool valid = found != known.end();
  int64_t index = 0;
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
    valid = valid && parsed.ec == std::errc() && parsed.ptr == end;
  }
  if (!valid) {
    detail::fail(
        ErrorKind::kDevice, "Device",
        "unknown device \"{}\": expected {}, or one of the GPUs with a number, as in cuda:1", name,
        fmt::format("{}", fmt::join(known, ", ")));
  }
  *this = Device(static_cast<DeviceType>(found - known.begin()), index);
}

std::string to_string(Device device) {
  std::string name(detail::name_of(device.type()));
  return is_numbered(device.type()) ? fmt::format("{}:{}", name, device.index()) : name;
}

}  // namespace keen
