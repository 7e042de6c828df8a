#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace keen {

/// A kind of device. hardware::add_driver() makes more.
enum class DeviceType : uint8_t { kCPU, kMeta, kCUDA, kHIP, kOpenCL };

inline constexpr DeviceType kCPU = DeviceType::kCPU;
/// Tensors on this device have no data: ops only compute their shapes and dtypes.
inline constexpr DeviceType kMeta = DeviceType::kMeta;
inline constexpr DeviceType kCUDA = DeviceType::kCUDA;
/// AMD's GPUs, through ROCm.
inline constexpr DeviceType kHIP = DeviceType::kHIP;
inline constexpr DeviceType kOpenCL = DeviceType::kOpenCL;

namespace detail {
inline constexpr size_t kDeviceTypeCount = 8;
}

/// Where a tensor lives. This is only a name: using a device that is not there is the error.
class Device {
 public:
  /// The CPU.
  constexpr Device() = default;
  constexpr Device(DeviceType type) : type_(type) {}
  /// The device with this number among those of its type.
  Device(DeviceType type, int64_t index);
  /// Parses "cpu", "meta", or a GPU: "cuda", "hip", "opencl", or with a number, "cuda:1".
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  /// A 0, which in Python is the first GPU, would be a null string.
  Device(std::nullptr_t) = delete;
  Device(const std::string& name) : Device(std::string_view(name)) {}

  constexpr DeviceType type() const { return type_; }
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return type_ == kCPU; }
  constexpr bool is_meta() const { return type_ == kMeta; }
  constexpr bool is_cuda() const { return type_ == kCUDA; }
  /// Whether it is anything but the CPU and `meta`.
  constexpr bool is_gpu() const { return !is_cpu() && !is_meta(); }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  DeviceType type_ = kCPU;
  uint8_t index_ = 0;
};

/// "cpu" or "cuda:0".
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace keen
