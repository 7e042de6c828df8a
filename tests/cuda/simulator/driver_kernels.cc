// libcuda: modules and launches.

#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "tests/cuda/simulator/driver.h"
#include "tests/cuda/simulator/files.h"
#include "tests/cuda/simulator/grid.h"
#include "tests/cuda/simulator/handles.h"
#include "tests/cuda/simulator/image.h"

namespace keen::sim {
namespace {

struct Function {
  int device;
  const Kernel* kernel;
};

Handles<CUfunction, Function>& functions() { return immortal<Handles<CUfunction, Function>>(); }
/// A module has one function.
Handles<CUmodule, CUfunction>& modules() { return immortal<Handles<CUmodule, CUfunction>>(); }

std::shared_ptr<Function> find_function(CUfunction handle) {
  auto function = functions().find(handle, "function", CUDA_ERROR_INVALID_HANDLE);
  require(function->device == current_device(), CUDA_ERROR_INVALID_HANDLE);
  return function;
}

void require_runnable(const Image& image) {
  const bool is_old_enough = image.architecture <= architecture();
  if (image.is_ptx) {
    require(is_old_enough && shared_bytes(image.object) <= kMostSharedBytes,
            CUDA_ERROR_INVALID_PTX);
  } else {
    require(is_old_enough && image.architecture / 10 == architecture() / 10,
            CUDA_ERROR_NO_BINARY_FOR_GPU);
  }
}

const Kernel* load(const std::string& object) {
  // A kernel is linked with nothing, and finds its mathematics in the global scope.
  [[maybe_unused]] static const void* mathematics = dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
  const TemporaryFile file;
  write_file(file.path(), object);
  void* library = dlopen(file.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread
  if (library == nullptr) violation("the simulator cannot load a kernel: %s", dlerror());
  return static_cast<const Kernel*>(dlsym(library, "keen_sim_kernel"));
}

bool fits(const Kernel& kernel, Triple blocks, Triple threads, unsigned dynamic_shared_bytes) {
  const auto within = [](unsigned size, unsigned most) { return size >= 1 && size <= most; };
  return within(blocks.x, kMostBlocksInX) && within(blocks.y, kMostBlocksInYOrZ) &&
         within(blocks.z, kMostBlocksInYOrZ) && within(threads.x, kMostThreads) &&
         within(threads.y, kMostThreads) && within(threads.z, kMostThreadsInZ) &&
         threads.x * threads.y * threads.z <= std::min(kernel.most_threads, kMostThreads) &&
         kernel.shared_end - kernel.shared_start + dynamic_shared_bytes <= kMostSharedBytes;
}

/// A launch's own copy of its arguments.
class Arguments {
 public:
  Arguments(const Kernel& kernel, void* const* values) {
    for (size_t i = 0; kernel.parameters[i].size != 0; ++i) {
      require_value(values != nullptr && values[i] != nullptr);
      const size_t size = kernel.parameters[i].size, start = slots_.size();
      starts_.push_back(start);
      slots_.resize(start + (size + sizeof(Slot) - 1) / sizeof(Slot));
      std::memcpy(&slots_[start], values[i], size);
    }
  }

  std::vector<void*> addresses() {
    std::vector<void*> addresses;
    addresses.reserve(starts_.size());
    for (const size_t start : starts_) addresses.push_back(&slots_[start]);
    return addresses;
  }

 private:
  struct alignas(32) Slot {
    char bytes[32];
  };
  std::vector<Slot> slots_;
  std::vector<size_t> starts_;
};

/// What the arguments point into. In a struct, a word counts if it looks like a pointer that the
/// device can follow; any other may be a number, or unused.
Allocations memory_of(const Function& function, const std::string& name, void* const* values) {
  Allocations memory;
  for (size_t i = 0; function.kernel->parameters[i].size != 0; ++i) {
    const Parameter& parameter = function.kernel->parameters[i];
    for (size_t at = 0; at + sizeof(void*) <= parameter.size; at += sizeof(void*)) {
      uint64_t word = 0;
      std::memcpy(&word, static_cast<const char*>(values[i]) + at, sizeof(word));
      if (word == 0) continue;
      const auto allocation = parameter.is_pointer
                                  ? reachable(function.device, to_pointer(word), 0, name.c_str(),
                                              ("argument " + std::to_string(i)).c_str())
                                  : allocation_near(to_pointer(word));
      if (allocation && !allocation->is_freed &&
          (allocation->owner == function.device || allocation->owner == kHost) &&
          std::ranges::count(memory, allocation) == 0) {
        memory.push_back(allocation);
      }
    }
  }
  return memory;
}

}  // namespace
}  // namespace keen::sim

using namespace keen::sim;

CUresult cuModuleLoadData(CUmodule* handle, const void* bytes) {
  return drive(__func__, [&] {
    const int device = current_device();
    require_value(handle != nullptr && bytes != nullptr);
    const std::optional<Image> image = decode(static_cast<const char*>(bytes));
    if (!image) throw Refusal{CUDA_ERROR_INVALID_IMAGE, {}};
    require_runnable(*image);
    *handle = modules().add(functions().add({device, load(image->object)}));
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return drive(__func__, [&] {
    CUfunction function = *modules().find(module, "module", CUDA_ERROR_INVALID_HANDLE);
    find_function(function);
    functions().remove(function);
    modules().remove(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* handle, CUmodule module, const char* name) {
  return drive(__func__, [&] {
    require_value(handle != nullptr && name != nullptr);
    CUfunction function = *modules().find(module, "module", CUDA_ERROR_INVALID_HANDLE);
    require(std::strcmp(find_function(function)->kernel->name, name) == 0, CUDA_ERROR_NOT_FOUND);
    *handle = function;
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z,
                        unsigned dynamic_shared_bytes, CUstream stream_handle, void** values,
                        void** extra) {
  return drive(__func__, [&] {
    Stream& stream = find_stream(stream_handle);
    const Function function = *find_function(handle);
    require(stream.device == function.device, CUDA_ERROR_INVALID_HANDLE);
    const Triple blocks{blocks_x, blocks_y, blocks_z}, threads{threads_x, threads_y, threads_z};
    require_value(fits(*function.kernel, blocks, threads, dynamic_shared_bytes));
    require_value(values == nullptr || extra == nullptr);
    if (extra != nullptr) violation("cuLaunchKernel: arguments in one buffer are not simulated");
    auto run = [=, arguments = Arguments(*function.kernel, values), turn = next_turn()]() mutable {
      functions().find(handle, "function of a queued or captured launch",
                       CUDA_ERROR_INVALID_HANDLE);
      run_grid(*function.kernel, blocks, threads, arguments.addresses().data(), turn);
    };
    const std::string name = std::string("kernel ") + function.kernel->name;
    enqueue(stream, {name, memory_of(function, name, values), std::move(run)});
  });
}
