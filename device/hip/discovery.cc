// Finds the runtime, the compiler and the cards, or the reason why not.

#include <keen/core/fail.h>
#include <keen/device/drivers.h>
#include <keen/device/hip/card.h>

namespace keen::detail {
namespace hip {
namespace {

DeviceProperties facts_of(int index) {
  DeviceProperties facts{};
  KEEN_HIP(hipGetDeviceProperties, &facts, index);
  return facts;
}

int attribute_of(int index, int attribute) {
  int value = 0;
  KEEN_HIP(hipDeviceGetAttribute, &value, attribute, index);
  return value;
}

class Hip final : public hardware::Driver {
 public:
  std::vector<hardware::Properties> find_cards() override {
    if (!runtime().library.usable()) {
      fail(ErrorKind::kDevice, "hip", "ROCm 6 or 7 is missing or unsuitable: {}",
           runtime().library.problem());
    }
    int count = 0;
    const int status = runtime().hipGetDeviceCount(&count);
    if (status == kNoDevice) return {};
    check(status, "hipGetDeviceCount");
    KEEN_HIP(hipRuntimeGetVersion, &version_);
    compiler_ = std::make_unique<Compiler>(major());
    std::vector<hardware::Properties> cards(count);
    for (int i = 0; i < count; ++i) cards[i] = properties_of(i);
    return cards;
  }

  std::unique_ptr<hardware::Card> open(int index) override {
    return open_card(index, *compiler_, facts_of(index).architecture);
  }

  std::string describe() override {
    if (compiler_ == nullptr) return "";
    std::string text = fmt::format("hip runtime: {}.{}, {}\n", major(), version_ / 100'000 % 100,
                                   runtime().library.path());
    if (compiler_->library().usable()) text += "hiprtc: " + compiler_->library().path() + '\n';
    return text;
  }

 private:
  int major() const { return version_ / 10'000'000; }

  hardware::Properties properties_of(int index) const {
    const DeviceProperties facts = facts_of(index);
    const int multiprocessors = attribute_of(index, kMultiprocessors);
    const int wavefront = attribute_of(index, kWavefront);
    hardware::Properties card{
        .description =
            fmt::format("{}, {}, {} multiprocessors, wavefronts of {}, {} MiB", facts.name,
                        facts.architecture, multiprocessors, wavefront, facts.memory_bytes >> 20),
        .prelude = prelude(wavefront),
        .multiprocessors = multiprocessors,
        .resident_threads =
            int64_t{multiprocessors} * attribute_of(index, kThreadsOfMultiprocessor),
        .has_graphs = true};
    if (!compiler_->library().usable()) {
      card.problem = "Keen compiles its kernels with hipRTC, but " + compiler_->library().problem();
    } else if (!std::string_view(facts.architecture).starts_with("gfx") ||
               (wavefront != 32 && wavefront != 64)) {
      card.problem = "expected an architecture such as gfx942, with wavefronts of 32 or 64";
    } else {
      card.compiler = compiler_->identity(facts.architecture);
    }
    return card;
  }

  int version_ = 0;
  std::unique_ptr<Compiler> compiler_;
};

}  // namespace
}  // namespace hip

std::unique_ptr<hardware::Driver> hip_driver() { return std::make_unique<hip::Hip>(); }

}  // namespace keen::detail
