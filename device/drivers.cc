#include <keen/device/drivers.h>

#include <absl/strings/ascii.h>
#include <keen/core/device_names.h>
#include <keen/core/fail.h>
#include <keen/device/card.h>

#include <array>
#include <mutex>

namespace keen::detail {
namespace {

/// The cards of one driver.
class Family {
 public:
  explicit Family(std::unique_ptr<hardware::Driver> driver) : driver_(std::move(driver)) {}

  std::span<const hardware::Properties> usable() {
    find();
    return {cards_.begin(),
            std::ranges::find_if(cards_, [](const auto& card) { return !card.problem.empty(); })};
  }

  Gpu& gpu(Device device) {
    const auto index = static_cast<size_t>(device.index());
    if (Gpu* open = gpus_.at(index).load(std::memory_order_acquire)) return *open;
    find();
    const std::string problem = cards_.empty() ? problem_
                                : index >= cards_.size()
                                    ? fmt::format("the driver sees {} card(s)", cards_.size())
                                    : cards_[index].problem;
    if (!problem.empty())
      fail(ErrorKind::kDevice, "Device", "{} is not available: {}", device, problem);
    const std::scoped_lock lock(mutex_);
    if (Gpu* open = gpus_[index].load()) return *open;
    std::unique_ptr<hardware::Card> card = driver_->open(device.index());
    if (card == nullptr)
      fail(ErrorKind::kDevice, "Device", "{} is not available: its driver opened no card", device);
    return *(gpus_[index] = new Gpu(device, cards_[index], std::move(card)));
  }

  std::string describe(DeviceType type) {
    find();
    std::string text = driver_->describe();
    if (cards_.empty()) text += fmt::format("{}: not available: {}\n", name_of(type), problem_);
    for (size_t i = 0; i < cards_.size(); ++i) {
      const hardware::Properties& card = cards_[i];
      text += fmt::format("{}:{}: {}{}\n", name_of(type), i, card.description,
                          card.problem.empty() ? "" : ", not available: " + card.problem);
    }
    return text;
  }

 private:
  void find() {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(has_searched_, true)) return;
    try {
      cards_ = driver_->find_cards();
    } catch (const Error& error) {
      problem_ = error.cause();
    } catch (const std::exception& error) {
      problem_ = error.what();
    }
    cards_.resize(std::min(cards_.size(), gpus_.size()));
    for (hardware::Properties& card : cards_) {
      if (card.problem.empty()) card.problem = shortcoming_of(card);
    }
  }

  const std::unique_ptr<hardware::Driver> driver_;
  std::mutex mutex_;
  bool has_searched_ = false;
  /// Why there are no cards.
  std::string problem_ = "the driver sees no card";
  std::vector<hardware::Properties> cards_;
  std::array<std::atomic<Gpu*>, UINT8_MAX + 1> gpus_{};
};

/// Never destroyed, as tensors in statics need their cards to the end.
struct Families {
  Families() {
    by_type[static_cast<size_t>(kCUDA)] = new Family(cuda_driver());
    by_type[static_cast<size_t>(kHIP)] = new Family(hip_driver());
    by_type[static_cast<size_t>(kOpenCL)] = new Family(opencl_driver());
  }
  std::array<std::atomic<Family*>, kDeviceTypeCount> by_type{};
};

std::atomic<Family*>& slot_of(DeviceType type) {
  static auto* const families = new Families;
  return families->by_type.at(static_cast<size_t>(type));
}

Family& family_of(DeviceType type) {
  Family* family = static_cast<size_t>(type) < kDeviceTypeCount
                       ? slot_of(type).load(std::memory_order_acquire)
                       : nullptr;
  if (family == nullptr)
    fail(ErrorKind::kDevice, "Device", "the type {} has no driver", static_cast<int>(type));
  return *family;
}

}  // namespace

std::string shortcoming_of(const hardware::Properties& card) {
  if (card.most_threads < 256)
    return fmt::format("a block has at most {} threads, and Keen needs 256", card.most_threads);
  if (card.shared_bytes < 32 << 10)
    return fmt::format("a block shares {} bytes, and Keen needs 32 KiB", card.shared_bytes);
  if (card.argument_bytes < 1024)
    return fmt::format("a kernel takes {} bytes, and Keen needs 1024", card.argument_bytes);
  if (card.multiprocessors < 1 || card.resident_threads < 256)
    return "its driver gives it fewer than 256 resident threads, or no multiprocessor";
  return card.has_graphs && !card.has_addresses ? "its driver gives it graphs but no addresses"
                                                : "";
}

std::string variable_of(Device device, const char* suffix) {
  return fmt::format("KEEN_{}_{}", absl::AsciiStrToUpper(std::string(name_of(device.type()))),
                     suffix);
}

DeviceType add_outside_driver(const std::string& name, std::unique_ptr<hardware::Driver> driver) {
  auto family = std::make_unique<Family>(std::move(driver));
  const DeviceType type = add_device_type(name);
  slot_of(type) = family.release();
  return type;
}

void replace_driver(DeviceType type, std::unique_ptr<hardware::Driver> driver) {
  delete slot_of(type).exchange(new Family(std::move(driver)));
}

std::vector<DeviceType> gpu_types() {
  // A maker's own driver is likelier to be fast than the same card's OpenCL.
  std::vector<DeviceType> types{kCUDA, kHIP};
  for (size_t i = kOwnDeviceTypes; i < kDeviceTypeCount; ++i) {
    if (slot_of(static_cast<DeviceType>(i)) != nullptr) types.push_back(static_cast<DeviceType>(i));
  }
  types.push_back(kOpenCL);
  return types;
}

std::span<const hardware::Properties> usable_cards(DeviceType type) {
  return family_of(type).usable();
}

Gpu& gpu_of(Device device) { return family_of(device.type()).gpu(device); }

std::string describe_gpus(DeviceType type) { return family_of(type).describe(type); }

}  // namespace keen::detail
