#pragma once

#include <cuda.h>
#include <keen/device/cuda/library.h>

namespace keen::detail::cuda {

/// The part of the driver API that Keen uses. CUDA 12 and 13 both have all of it.
struct Driver {
  Library library{"libcuda.so.1"};
  KEEN_IMPORT(cuInit);
  KEEN_IMPORT(cuDriverGetVersion);
  KEEN_IMPORT(cuGetErrorName);
  KEEN_IMPORT(cuGetErrorString);
  KEEN_IMPORT(cuDeviceGetCount);
  KEEN_IMPORT(cuDeviceGet);
  KEEN_IMPORT(cuDeviceGetName);
  KEEN_IMPORT(cuDeviceGetAttribute);
  KEEN_IMPORT(cuDeviceTotalMem);
  KEEN_IMPORT(cuDeviceCanAccessPeer);
  KEEN_IMPORT(cuDevicePrimaryCtxRetain);
  KEEN_IMPORT(cuCtxGetCurrent);
  KEEN_IMPORT(cuCtxSetCurrent);
  KEEN_IMPORT(cuCtxEnablePeerAccess);
  KEEN_IMPORT(cuMemGetInfo);
  KEEN_IMPORT(cuMemAlloc);
  KEEN_IMPORT(cuMemFree);
  KEEN_IMPORT(cuMemHostAlloc);
  KEEN_IMPORT(cuMemFreeHost);
  KEEN_IMPORT(cuMemHostGetDevicePointer);
  KEEN_IMPORT(cuMemcpyHtoDAsync);
  KEEN_IMPORT(cuMemcpyDtoHAsync);
  KEEN_IMPORT(cuMemcpyDtoDAsync);
  KEEN_IMPORT(cuMemcpyPeerAsync);
  KEEN_IMPORT(cuStreamCreate);
  KEEN_IMPORT(cuStreamWaitEvent);
  KEEN_IMPORT(cuStreamBeginCapture);
  KEEN_IMPORT(cuStreamEndCapture);
  KEEN_IMPORT(cuGraphInstantiateWithFlags);
  KEEN_IMPORT(cuGraphLaunch);
  KEEN_IMPORT(cuGraphDestroy);
  KEEN_IMPORT(cuGraphExecDestroy);
  KEEN_IMPORT(cuLaunchHostFunc);
  KEEN_IMPORT(cuEventCreate);
  KEEN_IMPORT(cuEventDestroy);
  KEEN_IMPORT(cuEventRecord);
  KEEN_IMPORT(cuEventQuery);
  KEEN_IMPORT(cuEventSynchronize);
  KEEN_IMPORT(cuModuleLoadData);
  KEEN_IMPORT(cuModuleUnload);
  KEEN_IMPORT(cuModuleGetFunction);
  KEEN_IMPORT(cuLaunchKernel);
  /// CUDA 13's header asks for a second version, which drivers before 12.8 lack. Every driver has
  /// the first, of the same type.
  decltype(&::cuEventElapsedTime) elapsed_time =
      reinterpret_cast<decltype(elapsed_time)>(library.require("cuEventElapsedTime"));
};

/// Loads it on first use. Its functions may be called only if its library is usable.
const Driver& driver();

/// "CUDA_ERROR_INVALID_VALUE (invalid argument)".
std::string describe(CUresult result);

[[noreturn]] void throw_failure(CUresult result, const char* function);

inline void check(CUresult result, const char* function) {
  if (result != CUDA_SUCCESS) throw_failure(result, function);
}

}  // namespace keen::detail::cuda

/// Calls the driver, and throws an Error that names the function if that fails.
#define KEEN_CUDA(function, ...) \
  ::keen::detail::cuda::check(::keen::detail::cuda::driver().function(__VA_ARGS__), #function)
