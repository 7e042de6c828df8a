// Finds the driver, the compiler and the cards, or the reason why not.

#include <keen/core/fail.h>
#include <keen/device/cuda/card.h>
#include <keen/device/dialects.h>
#include <keen/device/drivers.h>

namespace keen::detail {
namespace cuda {
namespace {

constexpr int kOldestDriver = 12000;

constexpr char kOwnWords[] = R"(
#define WARP 32
#define SHUFFLE(word, distance) __shfl_xor_sync(0xFFFFFFFFu, word, distance)
#define ROOMY_KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 1)

DEVICE float keen_from_float16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
DEVICE u16 keen_to_float16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
)";

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

CUdevice handle_of(int index) {
  CUdevice handle = 0;
  KEEN_CUDA(cuDeviceGet, &handle, index);
  return handle;
}

int attribute_of(int index, CUdevice_attribute attribute) {
  int value = 0;
  KEEN_CUDA(cuDeviceGetAttribute, &value, attribute, handle_of(index));
  return value;
}

/// 90 for 9.0.
int capability_of(int index) {
  return 10 * attribute_of(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute_of(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

class Cuda final : public hardware::Driver {
 public:
  std::vector<hardware::Properties> find_cards() override {
    if (!driver().library.usable()) {
      fail(ErrorKind::kDevice, "cuda", "NVIDIA's driver is missing or unsuitable: {}",
           driver().library.problem());
    }
    KEEN_CUDA(cuDriverGetVersion, &driver_version_);
    if (driver_version_ < kOldestDriver) {
      fail(ErrorKind::kDevice, "cuda", "the driver is for CUDA {}, and Keen needs {} or later",
           version_text(driver_version_), version_text(kOldestDriver));
    }
    KEEN_CUDA(cuInit, 0);
    int count = 0;
    KEEN_CUDA(cuDeviceGetCount, &count);
    if (count == 0) return {};
    compiler_ = std::make_unique<Compiler>(driver_version_);
    // NVRTC 13 has dropped cards that 12 still compiles for.
    if (compiler_->library().usable() && compiler_->target_for(capability_of(0)).empty()) {
      if (auto older = std::make_unique<Compiler>(kOldestDriver); older->library().usable())
        compiler_ = std::move(older);
    }
    std::vector<hardware::Properties> cards(count);
    for (int i = 0; i < count; ++i) cards[i] = properties_of(i);
    return cards;
  }

  std::unique_ptr<hardware::Card> open(int index) override {
    return open_card(handle_of(index), *compiler_, compiler_->target_for(capability_of(index)));
  }

  std::string describe() override {
    std::string text;
    if (driver_version_ != 0)
      text += fmt::format("cuda driver: {}, {}\n", version_text(driver_version_),
                          driver().library.path());
    if (compiler_ && compiler_->library().usable())
      text += fmt::format("nvrtc: {}, {}\n", compiler_->version(), compiler_->library().path());
    return text;
  }

 private:
  hardware::Properties properties_of(int index) const {
    char name[256] = {};
    KEEN_CUDA(cuDeviceGetName, name, sizeof(name) - 1, handle_of(index));
    size_t bytes = 0;
    KEEN_CUDA(cuDeviceTotalMem, &bytes, handle_of(index));
    const int capability = capability_of(index);
    const int multiprocessors = attribute_of(index, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    hardware::Properties card{
        .description = fmt::format("{}, compute capability {}.{}, {} multiprocessors, {} MiB", name,
                                   capability / 10, capability % 10, multiprocessors, bytes >> 20),
        .prelude = cuda_like_prelude(kOwnWords),
        .multiprocessors = multiprocessors,
        .resident_threads = int64_t{multiprocessors} *
                            attribute_of(index, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
        .has_graphs = true};
    if (!compiler_->library().usable()) {
      card.problem = "Keen compiles its kernels with NVRTC, but " + compiler_->library().problem();
    } else if (const std::string target = compiler_->target_for(capability); target.empty()) {
      card.problem = "the card is too old for this NVRTC; an earlier NVRTC may do";
    } else {
      card.description += ", kernels for " + target;
      card.compiler = compiler_->identity(target);
    }
    return card;
  }

  int driver_version_ = 0;
  std::unique_ptr<Compiler> compiler_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<hardware::Driver> cuda_driver() { return std::make_unique<cuda::Cuda>(); }

}  // namespace keen::detail
