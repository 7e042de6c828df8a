#pragma once

// The part of HIP's runtime and of hipRTC that Keen uses, in plain types. AMD's headers are hard to
// come by without all of ROCm, so the build needs none: tests/hip/header_check.cc holds every line
// of this against them.

#include <keen/device/library.h>

#include <cstddef>
#include <type_traits>

// clang-format off
#define KEEN_HIP_RUNTIME(F)                                                                        \
  F(hipRuntimeGetVersion, int(int*))                                                               \
  F(hipGetErrorName, const char*(int))                                                             \
  F(hipGetDeviceCount, int(int*))                                                                  \
  F(hipGetDevice, int(int*))                                                                       \
  F(hipSetDevice, int(int))                                                                        \
  F(hipGetDeviceProperties, int(void*, int))                                                       \
  F(hipDeviceGetAttribute, int(int*, int, int))                                                    \
  F(hipDeviceCanAccessPeer, int(int*, int, int))                                                   \
  F(hipDeviceEnablePeerAccess, int(int, unsigned))                                                 \
  F(hipMemGetInfo, int(size_t*, size_t*))                                                          \
  F(hipMalloc, int(void**, size_t))                                                                \
  F(hipFree, int(void*))                                                                           \
  F(hipHostMalloc, int(void**, size_t, unsigned))                                                  \
  F(hipHostFree, int(void*))                                                                       \
  F(hipHostGetDevicePointer, int(void**, void*, unsigned))                                         \
  F(hipMemcpyAsync, int(void*, const void*, size_t, int, void*))                                   \
  F(hipMemcpyPeerAsync, int(void*, int, const void*, int, size_t, void*))                          \
  F(hipStreamCreateWithFlags, int(void**, unsigned))                                               \
  F(hipStreamWaitEvent, int(void*, void*, unsigned))                                               \
  F(hipStreamBeginCapture, int(void*, int))                                                        \
  F(hipStreamEndCapture, int(void*, void**))                                                       \
  F(hipGraphInstantiateWithFlags, int(void**, void*, unsigned long long))                          \
  F(hipGraphLaunch, int(void*, void*))                                                             \
  F(hipGraphDestroy, int(void*))                                                                   \
  F(hipGraphExecDestroy, int(void*))                                                               \
  F(hipLaunchHostFunc, int(void*, void (*)(void*), void*))                                         \
  F(hipEventCreateWithFlags, int(void**, unsigned))                                                \
  F(hipEventDestroy, int(void*))                                                                   \
  F(hipEventRecord, int(void*, void*))                                                             \
  F(hipEventQuery, int(void*))                                                                     \
  F(hipEventSynchronize, int(void*))                                                               \
  F(hipEventElapsedTime, int(float*, void*, void*))                                                \
  F(hipModuleLoadData, int(void**, const void*))                                                   \
  F(hipModuleUnload, int(void*)) \
  F(hipModuleGetFunction, int(void**, void*, const char*))                                         \
  F(hipModuleLaunchKernel, int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,  \
                               unsigned, void*, void**, void**))

#define KEEN_HIP_COMPILER(F)                                                                       \
  F(hiprtcGetErrorString, const char*(int))                                                        \
  F(hiprtcCreateProgram, int(void**, const char*, const char*, int, const char**, const char**))   \
  F(hiprtcDestroyProgram, int(void**))                                                             \
  F(hiprtcCompileProgram, int(void*, int, const char**))                                           \
  F(hiprtcGetProgramLogSize, int(void*, size_t*))                                                  \
  F(hiprtcGetProgramLog, int(void*, char*))                                                        \
  F(hiprtcGetCodeSize, int(void*, size_t*))                                                        \
  F(hiprtcGetCode, int(void*, char*))

#define KEEN_HIP_CONSTANTS(F)                                                                      \
  F(kSuccess, hipSuccess, 0)                                                                       \
  F(kOutOfMemory, hipErrorOutOfMemory, 2)                                                          \
  F(kNoDevice, hipErrorNoDevice, 100)                                                              \
  F(kNotReady, hipErrorNotReady, 600)                                                              \
  F(kPeerAccessIsOn, hipErrorPeerAccessAlreadyEnabled, 704)                                        \
  F(kThreadsOfMultiprocessor, hipDeviceAttributeMaxThreadsPerMultiProcessor, 57)                   \
  F(kMultiprocessors, hipDeviceAttributeMultiprocessorCount, 63)                                   \
  F(kWavefront, hipDeviceAttributeWarpSize, 87)                                                    \
  F(kHostToDevice, hipMemcpyHostToDevice, 1)                                                       \
  F(kDeviceToHost, hipMemcpyDeviceToHost, 2)                                                       \
  F(kDeviceToDevice, hipMemcpyDeviceToDevice, 3)                                                   \
  F(kNonBlocking, hipStreamNonBlocking, 1)                                                         \
  F(kCaptureThreadLocal, hipStreamCaptureModeThreadLocal, 1)                                       \
  F(kNoTiming, hipEventDisableTiming, 2)                                                           \
  F(kPortable, hipHostMallocPortable, 1)                                                           \
  F(kMapped, hipHostMallocMapped, 2)                                                               \
  F(kCoherent, hipHostMallocCoherent, 0x40000000)
// clang-format on

namespace keen::detail::hip {

#define KEEN_CONSTANT(name, theirs, value) inline constexpr int name = value;
KEEN_HIP_CONSTANTS(KEEN_CONSTANT)
#undef KEEN_CONSTANT

/// What the symbol hipGetDeviceProperties fills. Since ROCm 6 the header gives that name to a new
/// symbol with another layout, and the library keeps this one.
struct DeviceProperties {
  char name[256];
  size_t memory_bytes;
  char unread[132];
  /// Such as "gfx90a:sramecc+:xnack-".
  char architecture[256];
  char rest[372];
};

/// KEEN_HIP_PATH, or else ROCM_PATH, the loader's path, /opt/rocm and CONDA_PREFIX.
extern const Search kSearch;

#define KEEN_MEMBER(name, ...)           \
  std::add_pointer_t<__VA_ARGS__> name = \
      reinterpret_cast<std::add_pointer_t<__VA_ARGS__>>(library.require(#name));

struct Runtime {
  Library library{kSearch, {"libamdhip64.so.7", "libamdhip64.so.6"}};
  KEEN_HIP_RUNTIME(KEEN_MEMBER)
};

struct Hiprtc {
  Library library;
  KEEN_HIP_COMPILER(KEEN_MEMBER)
};

#undef KEEN_MEMBER

/// Loads it on first use. Its functions may be called only if its library is usable.
const Runtime& runtime();

[[noreturn]] void throw_failure(int status, const char* function);

inline void check(int status, const char* function) {
  if (status != kSuccess) throw_failure(status, function);
}

}  // namespace keen::detail::hip

/// Calls the runtime, and throws an Error that names the function if that fails.
#define KEEN_HIP(function, ...) \
  ::keen::detail::hip::check(::keen::detail::hip::runtime().function(__VA_ARGS__), #function)
