#include <keen/device/cuda/card.h>

#include <absl/cleanup/cleanup.h>
#include <keen/core/fail.h>
#include <keen/device/dialects.h>

#include <mutex>
#include <set>

namespace keen::detail::cuda {
namespace {

CUdeviceptr address_of(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }
// NOLINTNEXTLINE(performance-no-int-to-ptr): the host never follows it.
void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }
CUstream as_stream(void* stream) { return static_cast<CUstream>(stream); }

class Event final : public hardware::Marker {
 public:
  explicit Event(bool is_timed) {
    KEEN_CUDA(cuEventCreate, &event_, is_timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() override { driver().cuEventDestroy(event_); }

  void place(void* stream) override { KEEN_CUDA(cuEventRecord, event_, as_stream(stream)); }
  void wait() override { KEEN_CUDA(cuEventSynchronize, event_); }
  void hold(void* stream) override {
    KEEN_CUDA(cuStreamWaitEvent, as_stream(stream), event_, CU_EVENT_WAIT_DEFAULT);
  }

  bool has_passed() override {
    const CUresult result = driver().cuEventQuery(event_);
    if (result != CUDA_ERROR_NOT_READY) check(result, "cuEventQuery");
    return result == CUDA_SUCCESS;
  }

  double milliseconds_since(const Marker& earlier) const override {
    float milliseconds = 0;
    check(driver().elapsed_time(&milliseconds, static_cast<const Event&>(earlier).event_, event_),
          "cuEventElapsedTime");
    return milliseconds;
  }

 private:
  CUevent event_ = nullptr;
};

class Graph final : public hardware::Recording {
 public:
  explicit Graph(CUgraph graph) { KEEN_CUDA(cuGraphInstantiateWithFlags, &handle_, graph, 0); }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  /// The driver lets launches that are under way finish.
  ~Graph() override { driver().cuGraphExecDestroy(handle_); }

  void launch(void* stream) const override { KEEN_CUDA(cuGraphLaunch, handle_, as_stream(stream)); }

 private:
  CUgraphExec handle_ = nullptr;
};

struct Module {
  explicit Module(const std::string& image) { KEEN_CUDA(cuModuleLoadData, &handle, image.c_str()); }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module() { driver().cuModuleUnload(handle); }

  CUmodule handle = nullptr;
  CUfunction function = nullptr;
};

class Card final : public hardware::Card {
 public:
  Card(CUdevice handle, const Compiler& compiler, std::string target)
      : handle_(handle), compiler_(compiler), target_(std::move(target)) {
    KEEN_CUDA(cuDevicePrimaryCtxRetain, &context_, handle);
  }

  void* enter() override {
    CUcontext current = nullptr;
    KEEN_CUDA(cuCtxGetCurrent, &current);
    if (current == context_) return nullptr;
    KEEN_CUDA(cuCtxSetCurrent, context_);
    return current;
  }

  void leave(void* displaced) override {
    if (displaced != nullptr) driver().cuCtxSetCurrent(static_cast<CUcontext>(displaced));
  }

  void* allocate(size_t bytes) override {
    CUdeviceptr address = 0;
    return has_found(driver().cuMemAlloc(&address, bytes), "cuMemAlloc") ? pointer_to(address)
                                                                         : nullptr;
  }
  void release(void* memory) override { KEEN_CUDA(cuMemFree, address_of(memory)); }

  void* allocate_pinned(size_t bytes) override {
    constexpr unsigned kFlags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    void* memory = nullptr;
    return has_found(driver().cuMemHostAlloc(&memory, bytes, kFlags), "cuMemHostAlloc") ? memory
                                                                                        : nullptr;
  }
  void release_pinned(void* memory) override { KEEN_CUDA(cuMemFreeHost, memory); }

  void* map_pinned(void* memory) override {
    CUdeviceptr address = 0;
    KEEN_CUDA(cuMemHostGetDevicePointer, &address, memory, 0);
    return pointer_to(address);
  }

  std::string describe_memory() override {
    size_t free = 0;
    size_t total = 0;
    KEEN_CUDA(cuMemGetInfo, &free, &total);
    return fmt::format("the driver has {} of {} MiB free", free >> 20, total >> 20);
  }

  void upload(void* stream, void* to, const void* from, size_t bytes) override {
    KEEN_CUDA(cuMemcpyHtoDAsync, address_of(to), from, bytes, as_stream(stream));
  }
  void download(void* stream, void* to, const void* from, size_t bytes) override {
    KEEN_CUDA(cuMemcpyDtoHAsync, to, address_of(from), bytes, as_stream(stream));
  }

  bool reaches(const hardware::Card& other) const override {
    return dynamic_cast<const Card*>(&other) != nullptr;
  }

  void copy(void* stream, void* to, hardware::Card& source, const void* from,
            size_t bytes) override {
    if (&source == this)
      return KEEN_CUDA(cuMemcpyDtoDAsync, address_of(to), address_of(from), bytes,
                       as_stream(stream));
    const auto& peer = static_cast<const Card&>(source);
    connect(peer);
    KEEN_CUDA(cuMemcpyPeerAsync, address_of(to), context_, address_of(from), peer.context_, bytes,
              as_stream(stream));
  }

  std::string compile(const std::string& name, const std::string& source) override {
    return compiler_.compile(name, source, target_);
  }

  void* load(const std::string& name, const std::string& image) override {
    auto module = std::make_unique<Module>(image);
    KEEN_CUDA(cuModuleGetFunction, &module->function, module->handle, name.c_str());
    return module.release();
  }
  void unload(void* kernel) noexcept override { delete static_cast<Module*>(kernel); }

  void launch(void* stream, void* kernel, int64_t blocks, int threads,
              std::span<const hardware::Argument> arguments) override {
    check_grid(blocks, INT32_MAX);
    KEEN_CUDA(cuLaunchKernel, static_cast<Module*>(kernel)->function, blocks, 1, 1, threads, 1, 1,
              0, as_stream(stream), pointers_to(arguments).data(), nullptr);
  }

  void* new_stream() override {
    CUstream stream = nullptr;
    KEEN_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return stream;
  }

  std::unique_ptr<hardware::Marker> new_marker(bool is_timed) override {
    return std::make_unique<Event>(is_timed);
  }

  void call(void* stream, void (*function)(void*), void* data) override {
    KEEN_CUDA(cuLaunchHostFunc, as_stream(stream), function, data);
  }

  void record(void* stream) override {
    KEEN_CUDA(cuStreamBeginCapture, as_stream(stream), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  }

  std::unique_ptr<hardware::Recording> end_recording(void* stream) override {
    CUgraph graph = nullptr;
    KEEN_CUDA(cuStreamEndCapture, as_stream(stream), &graph);
    const absl::Cleanup destroy = [&] { driver().cuGraphDestroy(graph); };
    return std::make_unique<Graph>(graph);
  }

 private:
  static bool has_found(CUresult result, const char* function) {
    if (result != CUDA_ERROR_OUT_OF_MEMORY) check(result, function);
    return result == CUDA_SUCCESS;
  }

  /// Lets copies from `peer` go directly, if the two are wired for it. Else the driver takes them
  /// through the host.
  void connect(const Card& peer) {
    const std::scoped_lock lock(mutex_);
    if (!peers_.insert(&peer).second) return;
    int is_wired = 0;
    KEEN_CUDA(cuDeviceCanAccessPeer, &is_wired, handle_, peer.handle_);
    if (is_wired == 0) return;
    const CUresult result = driver().cuCtxEnablePeerAccess(peer.context_, 0);
    if (result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED && result != CUDA_ERROR_TOO_MANY_PEERS)
      check(result, "cuCtxEnablePeerAccess");
  }

  CUdevice handle_;
  const Compiler& compiler_;
  std::string target_;
  CUcontext context_ = nullptr;
  std::mutex mutex_;
  std::set<const Card*> peers_;
};

}  // namespace

std::unique_ptr<hardware::Card> open_card(CUdevice handle, const Compiler& compiler,
                                          std::string target) {
  return std::make_unique<Card>(handle, compiler, std::move(target));
}

}  // namespace keen::detail::cuda
