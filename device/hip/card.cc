#include <keen/device/hip/card.h>

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>
#include <keen/device/dialects.h>

#include <bit>
#include <mutex>
#include <set>

namespace keen::detail::hip {
namespace {

class Event final : public hardware::Marker {
 public:
  explicit Event(bool is_timed) {
    KEEN_HIP(hipEventCreateWithFlags, &event_, is_timed ? 0 : kNoTiming);
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() override { runtime().hipEventDestroy(event_); }

  void* handle() const { return event_; }
  void place(void* stream) override { KEEN_HIP(hipEventRecord, event_, stream); }
  void wait() override { KEEN_HIP(hipEventSynchronize, event_); }
  void hold(void* stream) override { KEEN_HIP(hipStreamWaitEvent, stream, event_, 0); }

  bool has_passed() override {
    const int status = runtime().hipEventQuery(event_);
    if (status != kNotReady) check(status, "hipEventQuery");
    return status == kSuccess;
  }

  double milliseconds_since(const Marker& earlier) const override {
    float milliseconds = 0;
    KEEN_HIP(hipEventElapsedTime, &milliseconds, static_cast<const Event&>(earlier).event_, event_);
    return milliseconds;
  }

 private:
  void* event_ = nullptr;
};

/// Unlike CUDA, HIP does not promise to let a graph's launches finish once it is destroyed.
class Graph final : public hardware::Recording {
 public:
  explicit Graph(void* graph) { KEEN_HIP(hipGraphInstantiateWithFlags, &handle_, graph, 0); }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() override {
    if (runtime().hipEventSynchronize(last_launch_.handle()) == kSuccess)
      runtime().hipGraphExecDestroy(handle_);
  }

  void launch(void* stream) const override {
    KEEN_HIP(hipGraphLaunch, handle_, stream);
    last_launch_.place(stream);
  }

 private:
  /// Launches share their memory, so each follows the one before, on whichever stream.
  mutable Event last_launch_{/*is_timed=*/false};
  void* handle_ = nullptr;
};

struct Module {
  explicit Module(std::string bytes) : image(std::move(bytes)) {
    KEEN_HIP(hipModuleLoadData, &handle, image.c_str());
  }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module() { runtime().hipModuleUnload(handle); }

  /// The runtime may go on reading it.
  std::string image;
  void* handle = nullptr;
  void* function = nullptr;
};

class Card final : public hardware::Card {
 public:
  Card(int index, const Compiler& compiler, std::string architecture)
      : index_(index), compiler_(compiler), architecture_(std::move(architecture)) {}

  // The token is the displaced device's index, plus one.
  void* enter() override {
    int current = 0;
    KEEN_HIP(hipGetDevice, &current);
    if (current == index_) return nullptr;
    KEEN_HIP(hipSetDevice, index_);
    return std::bit_cast<void*>(intptr_t{current} + 1);
  }

  void leave(void* displaced) override {
    if (displaced != nullptr)
      runtime().hipSetDevice(static_cast<int>(std::bit_cast<intptr_t>(displaced) - 1));
  }

  void* allocate(size_t bytes) override {
    void* memory = nullptr;
    return has_found(runtime().hipMalloc(&memory, bytes), "hipMalloc") ? memory : nullptr;
  }
  void release(void* memory) override { KEEN_HIP(hipFree, memory); }

  void* allocate_pinned(size_t bytes) override {
    void* memory = nullptr;
    const int status = runtime().hipHostMalloc(&memory, bytes, kPortable | kMapped | kCoherent);
    return has_found(status, "hipHostMalloc") ? memory : nullptr;
  }
  void release_pinned(void* memory) override { KEEN_HIP(hipHostFree, memory); }

  void* map_pinned(void* memory) override {
    void* address = nullptr;
    KEEN_HIP(hipHostGetDevicePointer, &address, memory, 0);
    return address;
  }

  std::string describe_memory() override {
    size_t free = 0;
    size_t total = 0;
    KEEN_HIP(hipMemGetInfo, &free, &total);
    return fmt::format("the driver has {} of {} MiB free", free >> 20, total >> 20);
  }

  void upload(void* stream, void* to, const void* from, size_t bytes) override {
    KEEN_HIP(hipMemcpyAsync, to, from, bytes, kHostToDevice, stream);
  }
  void download(void* stream, void* to, const void* from, size_t bytes) override {
    KEEN_HIP(hipMemcpyAsync, to, from, bytes, kDeviceToHost, stream);
  }

  bool reaches(const hardware::Card& other) const override {
    return dynamic_cast<const Card*>(&other) != nullptr;
  }

  void copy(void* stream, void* to, hardware::Card& source, const void* from,
            size_t bytes) override {
    if (&source == this) return KEEN_HIP(hipMemcpyAsync, to, from, bytes, kDeviceToDevice, stream);
    const int peer = static_cast<const Card&>(source).index_;
    connect(peer);
    KEEN_HIP(hipMemcpyPeerAsync, to, index_, from, peer, bytes, stream);
  }

  std::string compile(const std::string& name, const std::string& source) override {
    return compiler_.compile(name, source, architecture_);
  }

  void* load(const std::string& name, const std::string& image) override {
    auto module = std::make_unique<Module>(image);
    KEEN_HIP(hipModuleGetFunction, &module->function, module->handle, name.c_str());
    return module.release();
  }
  void unload(void* kernel) noexcept override { delete static_cast<Module*>(kernel); }

  void launch(void* stream, void* kernel, int64_t blocks, int threads,
              std::span<const hardware::Argument> arguments) override {
    // AMD's grids count threads, in 32 bits.
    check_grid(blocks, UINT32_MAX / threads);
    KEEN_HIP(hipModuleLaunchKernel, static_cast<Module*>(kernel)->function, blocks, 1, 1, threads,
             1, 1, 0, stream, pointers_to(arguments).data(), nullptr);
  }

  void* new_stream() override {
    void* stream = nullptr;
    KEEN_HIP(hipStreamCreateWithFlags, &stream, kNonBlocking);
    return stream;
  }

  std::unique_ptr<hardware::Marker> new_marker(bool is_timed) override {
    return std::make_unique<Event>(is_timed);
  }

  void call(void* stream, void (*function)(void*), void* data) override {
    KEEN_HIP(hipLaunchHostFunc, stream, function, data);
  }

  void record(void* stream) override {
    KEEN_HIP(hipStreamBeginCapture, stream, kCaptureThreadLocal);
  }

  std::unique_ptr<hardware::Recording> end_recording(void* stream) override {
    void* graph = nullptr;
    KEEN_HIP(hipStreamEndCapture, stream, &graph);
    const absl::Cleanup destroy = [&] { runtime().hipGraphDestroy(graph); };
    return std::make_unique<Graph>(graph);
  }

 private:
  static bool has_found(int status, const char* function) {
    if (status != kOutOfMemory) check(status, function);
    return status == kSuccess;
  }

  /// Lets copies from `peer` go directly, if the two are wired for it.
  void connect(int peer) {
    const std::scoped_lock lock(mutex_);
    if (!peers_.insert(peer).second) return;
    int is_wired = 0;
    KEEN_HIP(hipDeviceCanAccessPeer, &is_wired, index_, peer);
    const int status = is_wired != 0 ? runtime().hipDeviceEnablePeerAccess(peer, 0) : kSuccess;
    if (status != kPeerAccessIsOn) check(status, "hipDeviceEnablePeerAccess");
  }

  int index_;
  const Compiler& compiler_;
  std::string architecture_;
  std::mutex mutex_;
  std::set<int> peers_;
};

}  // namespace

std::unique_ptr<hardware::Card> open_card(int index, const Compiler& compiler,
                                          std::string architecture) {
  return std::make_unique<Card>(index, compiler, std::move(architecture));
}

}  // namespace keen::detail::hip
