#pragma once

#include <keen/device/cuda/library.h>
#include <nvrtc.h>

#include <vector>

namespace keen::detail::cuda {

struct Nvrtc {
  Library library{"libnvrtc.so.13", "libnvrtc.so.12"};
  KEEN_IMPORT(nvrtcVersion);
  KEEN_IMPORT(nvrtcGetErrorString);
  KEEN_IMPORT(nvrtcGetNumSupportedArchs);
  KEEN_IMPORT(nvrtcGetSupportedArchs);
  KEEN_IMPORT(nvrtcCreateProgram);
  KEEN_IMPORT(nvrtcDestroyProgram);
  KEEN_IMPORT(nvrtcCompileProgram);
  KEEN_IMPORT(nvrtcGetProgramLogSize);
  KEEN_IMPORT(nvrtcGetProgramLog);
  KEEN_IMPORT(nvrtcGetCUBINSize);
  KEEN_IMPORT(nvrtcGetCUBIN);
  KEEN_IMPORT(nvrtcGetPTXSize);
  KEEN_IMPORT(nvrtcGetPTX);
};

/// Compiles CUDA C++ with NVRTC.
class Compiler {
 public:
  /// Looks for an NVRTC whose code a driver of this version, such as 12080, can load.
  explicit Compiler(int driver_version);

  const Library& library() const { return nvrtc_.library; }
  /// "13.0". The library must be usable, here and below.
  std::string version() const;

  /// What to compile for on a card of this compute capability, such as 90: "sm_90", or for a card
  /// that is newer than the compiler, PTX for the newest that it knows: "compute_120". Empty if the
  /// card is too old.
  std::string target_for(int capability) const;

  /// All that compile() depends on, beside the source and any further options.
  std::string identity(const std::string& target) const;

  /// What cuModuleLoadData takes. `options` come after Keen's own.
  std::string compile(const std::string& name, const std::string& source, const std::string& target,
                      std::vector<std::string> options = {}) const;

 private:
  void check(nvrtcResult result, const char* function) const;

  Nvrtc nvrtc_;
};

}  // namespace keen::detail::cuda
