// libamdhip64: HIP's calls, passed on to the simulated CUDA driver that they mirror, whose checks
// and codes they get. KEEN_SIM_WAVE gives the cards wavefronts of 64, as gfx942, or of 32, as
// gfx1100.

#include <cuda.h>
#include <keen/device/hip/api.h>

#include <bit>
#include <cstdio>

#include "tests/cuda/simulator/calls.h"

using namespace keen::detail::hip;

extern "C" {
#define KEEN_DECLARE(name, ...) std::type_identity_t<__VA_ARGS__> name;
KEEN_HIP_RUNTIME(KEEN_DECLARE)  // NOLINT(readability-identifier-naming): AMD's names.
}

namespace {

constexpr int kInvalidValue = 1;
constexpr int kInvalidConfiguration = 9;

thread_local int current_device = 0;

int context_of(int device, CUcontext* context) {
  const CUresult result = cuInit(0);
  return result != CUDA_SUCCESS ? result : cuDevicePrimaryCtxRetain(context, device);
}

/// Makes the call on the thread's device. A program may use the simulated CUDA too, so the context
/// that it had is put back.
template <class Call>
int pass_on(const char* function, const Call& call) {
  if (const int refusal = keen::sim::answer<int>(function, [] {})) return refusal;
  CUcontext context = nullptr;
  CUcontext outer = nullptr;
  if (const int status = context_of(current_device, &context)) return status;
  cuCtxGetCurrent(&outer);
  cuCtxSetCurrent(context);
  const int status = call();
  cuCtxSetCurrent(outer);
  return status;
}

int wavefront() { return static_cast<int>(keen::sim::setting("KEEN_SIM_WAVE", 64)); }

template <class Handle>
Handle as(void* handle) {
  return static_cast<Handle>(handle);
}
template <class Handle>
Handle* into(void** handle) {
  return reinterpret_cast<Handle*>(handle);
}
CUdeviceptr address(const void* memory) { return std::bit_cast<CUdeviceptr>(memory); }

}  // namespace

#define PASS_ON(...) return pass_on(__func__, [&]() -> int { return __VA_ARGS__; })

const char* hipGetErrorName(int status) {
  switch (status) {
    case kInvalidValue: return "hipErrorInvalidValue";
    case kOutOfMemory: return "hipErrorOutOfMemory";
    case kInvalidConfiguration: return "hipErrorInvalidConfiguration";
    case kNoDevice: return "hipErrorNoDevice";
    default: return "hipErrorUnknown";
  }
}

int hipRuntimeGetVersion(int* version) {
  *version = 60'342'134;
  return kSuccess;
}

int hipGetDeviceCount(int* count) { PASS_ON(cuDeviceGetCount(count)); }

int hipGetDevice(int* device) {
  *device = current_device;
  return kSuccess;
}

int hipSetDevice(int device) {
  CUcontext context = nullptr;
  const int status = context_of(device, &context);
  if (status == kSuccess) current_device = device;
  return status;
}

int hipGetDeviceProperties(void* properties, int device) {
  auto& facts = *static_cast<DeviceProperties*>(properties);
  std::snprintf(facts.name, sizeof(facts.name), "Simulated AMD GPU");
  std::snprintf(facts.architecture, sizeof(facts.architecture), "%s",
                wavefront() == 64 ? "gfx942:sramecc+:xnack-" : "gfx1100");
  PASS_ON(cuDeviceTotalMem(&facts.memory_bytes, device));
}

int hipDeviceGetAttribute(int* value, int attribute, int device) {
  if (attribute == kWavefront) {
    *value = wavefront();
    return kSuccess;
  }
  if (attribute != kMultiprocessors && attribute != kThreadsOfMultiprocessor)
    keen::sim::violation("hipDeviceGetAttribute: attribute %d is not simulated", attribute);
  PASS_ON(cuDeviceGetAttribute(value,
                               attribute == kMultiprocessors
                                   ? CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
                                   : CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                               device));
}

int hipDeviceCanAccessPeer(int* can, int device, int peer) {
  PASS_ON(cuDeviceCanAccessPeer(can, device, peer));
}

int hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  CUcontext context = nullptr;
  if (const int status = context_of(peer, &context)) return status;
  PASS_ON(cuCtxEnablePeerAccess(context, flags));
}

int hipMemGetInfo(size_t* free, size_t* total) { PASS_ON(cuMemGetInfo(free, total)); }
int hipMalloc(void** memory, size_t size) { PASS_ON(cuMemAlloc(into<CUdeviceptr>(memory), size)); }
int hipFree(void* memory) { PASS_ON(cuMemFree(address(memory))); }
int hipHostFree(void* memory) { PASS_ON(cuMemFreeHost(memory)); }

int hipHostMalloc(void** memory, size_t size, unsigned flags) {
  PASS_ON(cuMemHostAlloc(memory, size, flags & ~unsigned{kCoherent}));
}

int hipHostGetDevicePointer(void** mapped, void* memory, unsigned flags) {
  PASS_ON(cuMemHostGetDevicePointer(into<CUdeviceptr>(mapped), memory, flags));
}

int hipMemcpyAsync(void* to, const void* from, size_t size, int kind, void* handle) {
  auto* stream = as<CUstream>(handle);
  PASS_ON(kind == kHostToDevice     ? cuMemcpyHtoDAsync(address(to), from, size, stream)
          : kind == kDeviceToHost   ? cuMemcpyDtoHAsync(to, address(from), size, stream)
          : kind == kDeviceToDevice ? cuMemcpyDtoDAsync(address(to), address(from), size, stream)
                                    : CUDA_ERROR_INVALID_VALUE);
}

int hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t size,
                       void* stream) {
  CUcontext target = nullptr;
  CUcontext source = nullptr;
  if (context_of(to_device, &target) != kSuccess || context_of(from_device, &source) != kSuccess)
    return kInvalidValue;
  PASS_ON(
      cuMemcpyPeerAsync(address(to), target, address(from), source, size, as<CUstream>(stream)));
}

int hipStreamCreateWithFlags(void** stream, unsigned flags) {
  PASS_ON(cuStreamCreate(into<CUstream>(stream), flags));
}

int hipStreamWaitEvent(void* stream, void* event, unsigned flags) {
  PASS_ON(cuStreamWaitEvent(as<CUstream>(stream), as<CUevent>(event), flags));
}

int hipStreamBeginCapture(void* stream, int mode) {
  PASS_ON(cuStreamBeginCapture(as<CUstream>(stream), static_cast<CUstreamCaptureMode>(mode)));
}

int hipStreamEndCapture(void* stream, void** graph) {
  PASS_ON(cuStreamEndCapture(as<CUstream>(stream), into<CUgraph>(graph)));
}

int hipGraphInstantiateWithFlags(void** instance, void* graph, unsigned long long flags) {
  PASS_ON(cuGraphInstantiateWithFlags(into<CUgraphExec>(instance), as<CUgraph>(graph), flags));
}

int hipGraphLaunch(void* instance, void* stream) {
  PASS_ON(cuGraphLaunch(as<CUgraphExec>(instance), as<CUstream>(stream)));
}

int hipGraphDestroy(void* graph) { PASS_ON(cuGraphDestroy(as<CUgraph>(graph))); }
int hipGraphExecDestroy(void* instance) { PASS_ON(cuGraphExecDestroy(as<CUgraphExec>(instance))); }

int hipLaunchHostFunc(void* stream, void (*function)(void*), void* data) {
  PASS_ON(cuLaunchHostFunc(as<CUstream>(stream), function, data));
}

int hipEventCreateWithFlags(void** event, unsigned flags) {
  PASS_ON(cuEventCreate(into<CUevent>(event), flags));
}

int hipEventDestroy(void* event) { PASS_ON(cuEventDestroy(as<CUevent>(event))); }
int hipEventQuery(void* event) { PASS_ON(cuEventQuery(as<CUevent>(event))); }
int hipEventSynchronize(void* event) { PASS_ON(cuEventSynchronize(as<CUevent>(event))); }

int hipEventRecord(void* event, void* stream) {
  PASS_ON(cuEventRecord(as<CUevent>(event), as<CUstream>(stream)));
}

int hipEventElapsedTime(float* milliseconds, void* from, void* to) {
  PASS_ON(cuEventElapsedTime(milliseconds, as<CUevent>(from), as<CUevent>(to)));
}

int hipModuleLoadData(void** module, const void* image) {
  PASS_ON(cuModuleLoadData(into<CUmodule>(module), image));
}

int hipModuleUnload(void* module) { PASS_ON(cuModuleUnload(as<CUmodule>(module))); }

int hipModuleGetFunction(void** function, void* module, const char* name) {
  PASS_ON(cuModuleGetFunction(into<CUfunction>(function), as<CUmodule>(module), name));
}

int hipModuleLaunchKernel(void* function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                          unsigned threads_x, unsigned threads_y, unsigned threads_z,
                          unsigned shared_bytes, void* stream, void** values, void** extra) {
  if (uint64_t{blocks_x} * threads_x > UINT32_MAX) return kInvalidConfiguration;
  PASS_ON(cuLaunchKernel(as<CUfunction>(function), blocks_x, blocks_y, blocks_z, threads_x,
                         threads_y, threads_z, shared_bytes, as<CUstream>(stream), values, extra));
}
