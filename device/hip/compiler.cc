#include <keen/device/hip/compiler.h>

#include <absl/cleanup/cleanup.h>
#include <keen/core/fail.h>
#include <keen/device/dialects.h>

#include <filesystem>

#define KEEN_HIPRTC(function, ...) check(hiprtc_.function(__VA_ARGS__), #function)

namespace keen::detail::hip {
namespace {

constexpr char kOwnWords[] = R"(
#define SHUFFLE(word, distance) __shfl_xor(word, distance)

DEVICE float keen_from_float16(u16 bits) { return (float)__builtin_bit_cast(_Float16, bits); }
DEVICE u16 keen_to_float16(float value) { return __builtin_bit_cast(u16, (_Float16)value); }
)";

/// As on the CPU, a product is fused with a sum only where a kernel asks.
constexpr char kNoFusing[] = "-ffp-contract=off";

}  // namespace

std::string prelude(int wavefront) {
  return cuda_like_prelude(fmt::format("#define WARP {}{}", wavefront, kOwnWords));
}

Compiler::Compiler(int major)
    : hiprtc_{Library(kSearch, {fmt::format("libhiprtc.so.{}", major).c_str()})} {}

void Compiler::check(int status, const char* function) const {
  if (status == 0) return;
  fail(ErrorKind::kDevice, "hip", "{} failed with {}", function,
       hiprtc_.hiprtcGetErrorString(status));
}

// hiprtcVersion is the same in every release, but the name of the file behind the link is not.
std::string Compiler::identity(const std::string& architecture) const {
  std::error_code ignored;
  const std::filesystem::path file = std::filesystem::canonical(library().path(), ignored);
  return fmt::format("{}, {} bytes: {} {}", file.filename().string(),
                     std::filesystem::file_size(file, ignored), architecture, kNoFusing);
}

std::string Compiler::compile(const std::string& name, const std::string& source,
                              const std::string& architecture) const {
  void* program = nullptr;
  KEEN_HIPRTC(hiprtcCreateProgram, &program, source.c_str(), (name + ".hip").c_str(), 0, nullptr,
              nullptr);
  const absl::Cleanup destroy = [&] { hiprtc_.hiprtcDestroyProgram(&program); };
  const std::string target = "--offload-arch=" + architecture;
  const char* options[] = {target.c_str(), kNoFusing};
  const int status = hiprtc_.hiprtcCompileProgram(program, std::size(options), options);
  size_t size = 0;
  if (status != 0) {
    KEEN_HIPRTC(hiprtcGetProgramLogSize, program, &size);
    std::string log(size, '\0');
    if (size > 0) KEEN_HIPRTC(hiprtcGetProgramLog, program, log.data());
    fail(ErrorKind::kDevice, "hip", "hipRTC cannot compile the kernel {} for {}: {}\n{}", name,
         architecture, hiprtc_.hiprtcGetErrorString(status), from_first_error(log));
  }
  KEEN_HIPRTC(hiprtcGetCodeSize, program, &size);
  std::string image(size, '\0');
  KEEN_HIPRTC(hiprtcGetCode, program, image.data());
  return image;
}

}  // namespace keen::detail::hip
