// libhiprtc: gives the simulated NVRTC a source with HIP's own words, and the wavefront of the
// architecture that was asked for.

#include <keen/device/hip/api.h>
#include <nvrtc.h>

#include <memory>
#include <span>

extern "C" {
#define KEEN_DECLARE(name, ...) std::type_identity_t<__VA_ARGS__> name;
KEEN_HIP_COMPILER(KEEN_DECLARE)  // NOLINT(readability-identifier-naming): AMD's names.
}

namespace {

struct Program {
  std::string source;
  std::string file;
  nvrtcProgram compiled = nullptr;
};

Program& program_of(void* handle) { return *static_cast<Program*>(handle); }

/// 0 if the options are not those that Keen should give.
int wavefront_for(std::span<const char*> options) {
  if (options.size() != 2 || options[1] != std::string_view("-ffp-contract=off")) return 0;
  const std::string_view target = options[0];
  return target.starts_with("--offload-arch=gfx9") ? 64
         : target == "--offload-arch=gfx1100"      ? 32
                                                   : 0;
}

}  // namespace

const char* hiprtcGetErrorString(int status) {
  return status == NVRTC_ERROR_COMPILATION ? "HIPRTC_ERROR_COMPILATION" : "HIPRTC_ERROR";
}

int hiprtcCreateProgram(void** handle, const char* source, const char* file, int headers,
                        const char** /*texts*/, const char** /*names*/) {
  if (headers != 0) return NVRTC_ERROR_INVALID_INPUT;
  *handle = new Program{source, file};
  return NVRTC_SUCCESS;
}

int hiprtcDestroyProgram(void** handle) {
  const std::unique_ptr<Program> program(&program_of(*handle));
  return program->compiled != nullptr ? nvrtcDestroyProgram(&program->compiled) : NVRTC_SUCCESS;
}

int hiprtcCompileProgram(void* handle, int count, const char** options) {
  Program& program = program_of(handle);
  const int wavefront = wavefront_for({options, static_cast<size_t>(count)});
  if (wavefront == 0) return NVRTC_ERROR_INVALID_OPTION;
  const std::string source =
      "#undef KEEN_SIM_WARP\n#define KEEN_SIM_WARP " + std::to_string(wavefront) +
      "\n#undef __shfl_xor_sync\n"
      "#define __shfl_xor(value, distance) keen_sim_shuffle_xor(0, value, distance)\n#line 1\n" +
      program.source;
  if (const nvrtcResult result = nvrtcCreateProgram(&program.compiled, source.c_str(),
                                                    program.file.c_str(), 0, nullptr, nullptr))
    return result;
  const char* target = "--gpu-architecture=sm_90";
  return nvrtcCompileProgram(program.compiled, 1, &target);
}

int hiprtcGetProgramLogSize(void* handle, size_t* size) {
  return nvrtcGetProgramLogSize(program_of(handle).compiled, size);
}
int hiprtcGetProgramLog(void* handle, char* log) {
  return nvrtcGetProgramLog(program_of(handle).compiled, log);
}
int hiprtcGetCodeSize(void* handle, size_t* size) {
  return nvrtcGetCUBINSize(program_of(handle).compiled, size);
}
int hiprtcGetCode(void* handle, char* code) {
  return nvrtcGetCUBIN(program_of(handle).compiled, code);
}
