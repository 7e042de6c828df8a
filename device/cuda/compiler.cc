#include <keen/device/cuda/compiler.h>

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <keen/core/fail.h>
#include <keen/device/dialects.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <vector>

#define KEEN_NVRTC(function, ...) check(nvrtc_.function(__VA_ARGS__), #function)

namespace keen::detail::cuda {
namespace {

// As on the CPU, a product is fused with a sum only where a kernel asks.
std::vector<std::string> options_for(const std::string& target) {
  return {"--gpu-architecture=" + target, "--fmad=false", "--std=c++17"};
}

}  // namespace

// A driver loads the machine code of its own major version and of earlier ones.
Compiler::Compiler(int driver_version)
    : nvrtc_(driver_version >= 13000 ? Nvrtc{} : Nvrtc{Library{"libnvrtc.so.12"}}) {
  if (!library().usable()) return;
  // NVRTC asks the loader for its second half by name, and outside the loader's path would not find
  // it.
  const std::filesystem::path folder = std::filesystem::path(library().path()).parent_path();
  dlopen((folder / ("libnvrtc-builtins.so." + version())).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void Compiler::check(nvrtcResult result, const char* function) const {
  if (result == NVRTC_SUCCESS) return;
  fail(ErrorKind::kDevice, "cuda", "{} failed with {}", function,
       nvrtc_.nvrtcGetErrorString(result));
}

std::string Compiler::version() const {
  int major = 0;
  int minor = 0;
  KEEN_NVRTC(nvrtcVersion, &major, &minor);
  return fmt::format("{}.{}", major, minor);
}

std::string Compiler::target_for(int capability) const {
  int count = 0;
  KEEN_NVRTC(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> known(count);
  KEEN_NVRTC(nvrtcGetSupportedArchs, known.data());
  std::erase_if(known, [&](int other) { return other > capability; });
  if (known.empty()) return "";
  const int nearest = std::ranges::max(known);
  return fmt::format("{}_{}", nearest == capability ? "sm" : "compute", nearest);
}

// nvrtcVersion leaves out the patch level, which the size of the file stands in for.
std::string Compiler::identity(const std::string& target) const {
  std::error_code ignored;
  return fmt::format("NVRTC {}, {} bytes: {}", version(),
                     std::filesystem::file_size(library().path(), ignored),
                     fmt::join(options_for(target), " "));
}

std::string Compiler::compile(const std::string& name, const std::string& source,
                              const std::string& target, std::vector<std::string> options) const {
  const std::vector<std::string> own = options_for(target);
  options.insert(options.begin(), own.begin(), own.end());
  nvrtcProgram program = nullptr;
  KEEN_NVRTC(nvrtcCreateProgram, &program, source.c_str(), (name + ".cu").c_str(), 0, nullptr,
             nullptr);
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc_.nvrtcDestroyProgram)> owner(
      &program, nvrtc_.nvrtcDestroyProgram);

  std::vector<const char*> pointers(options.size());
  std::ranges::transform(options, pointers.begin(),
                         [](const std::string& option) { return option.c_str(); });
  const nvrtcResult result =
      nvrtc_.nvrtcCompileProgram(program, static_cast<int>(pointers.size()), pointers.data());
  size_t size = 0;
  if (result != NVRTC_SUCCESS) {
    KEEN_NVRTC(nvrtcGetProgramLogSize, program, &size);
    std::string log(size, '\0');
    KEEN_NVRTC(nvrtcGetProgramLog, program, log.data());
    fail(ErrorKind::kDevice, "cuda", "NVRTC {} cannot compile the kernel {} for {}: {}\n{}",
         version(), name, target, nvrtc_.nvrtcGetErrorString(result), from_first_error(log));
  }
  std::string image;
  if (target.starts_with("sm_")) {
    KEEN_NVRTC(nvrtcGetCUBINSize, program, &size);
    image.resize(size);
    KEEN_NVRTC(nvrtcGetCUBIN, program, image.data());
  } else {
    KEEN_NVRTC(nvrtcGetPTXSize, program, &size);
    image.resize(size);
    KEEN_NVRTC(nvrtcGetPTX, program, image.data());
  }
  return image;
}

}  // namespace keen::detail::cuda
