#include <keen/device/devices.h>

#include <keen/core/format.h>
#include <keen/core/memory.h>
#include <keen/device/backend.h>
#include <keen/device/cpu/isa.h>
#include <keen/device/drivers.h>
#include <keen/device/threads.h>

#include <algorithm>

namespace keen {

int device_count(DeviceType type) {
  return Device(type).is_gpu() ? static_cast<int>(detail::usable_cards(type).size()) : 1;
}

Device best_device() {
  for (const DeviceType type : detail::gpu_types()) {
    const std::span cards = detail::usable_cards(type);
    const auto found = std::ranges::find(cards, false, &hardware::Properties::is_cpu);
    if (found != cards.end()) return {type, found - cards.begin()};
  }
  return kCPU;
}

std::string describe_devices() {
  std::string text =
      fmt::format("cpu: {}, {} thread(s)\n", cpu_instruction_set(), get_num_threads());
  for (const DeviceType type : detail::gpu_types()) text += detail::describe_gpus(type);
  return text;
}

MemoryStats memory_stats(Device device) { return detail::backend_for(device).memory_stats(); }
void reset_peak_memory(Device device) { detail::backend_for(device).reset_peak_memory(); }
void empty_cache(Device device) { detail::backend_for(device).empty_cache(); }

}  // namespace keen
