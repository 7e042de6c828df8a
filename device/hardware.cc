#include <keen/device/hardware.h>

#include <dlfcn.h>
#include <keen/core/fail.h>
#include <keen/device/drivers.h>

#include <chrono>
#include <filesystem>
#include <map>
#include <mutex>
#include <new>

namespace keen::hardware {
namespace {

constexpr std::align_val_t kAlignment{64};

/// While this thread loads a library, where add_driver() leaves its error, which could not pass
/// through the loader.
constinit thread_local std::exception_ptr* error_of_loading = nullptr;

}  // namespace

void Marker::place(void* /*stream*/) {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  nanoseconds_ = now.count();
}

double Marker::milliseconds_since(const Marker& earlier) const {
  return static_cast<double>(nanoseconds_ - earlier.nanoseconds_) / 1e6;
}

void* Card::allocate_pinned(size_t bytes) { return operator new(bytes, kAlignment, std::nothrow); }
void Card::release_pinned(void* memory) { operator delete(memory, kAlignment); }

DeviceType add_driver(const std::string& name, std::unique_ptr<Driver> driver) {
  try {
    if (driver == nullptr) detail::fail(ErrorKind::kValue, "add_driver", "the driver is null");
    return detail::add_outside_driver(name, std::move(driver));
  } catch (const Error&) {
    if (error_of_loading == nullptr) throw;
    *error_of_loading = std::current_exception();
    return static_cast<DeviceType>(detail::kDeviceTypeCount);
  }
}

void load_driver(const std::string& path) {
  // With no slash, dlopen would search the loader's path.
  const std::string file = std::filesystem::absolute(path.empty() ? "." : path);
  static std::mutex mutex;
  /// A library starts only once, so a second call gives the first one's answer.
  static auto* const errors = new std::map<void*, std::exception_ptr>;
  const std::scoped_lock lock(mutex);
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) {
    const size_t before = detail::gpu_types().size();
    std::exception_ptr error;
    error_of_loading = &error;
    library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    error_of_loading = nullptr;
    if (library == nullptr) {
      // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
      detail::fail(ErrorKind::kDevice, "load_driver", "cannot load {}", dlerror());
    }
    if (!error && detail::gpu_types().size() == before) {
      error = std::make_exception_ptr(Error(
          ErrorKind::kDevice, "load_driver",
          path + " added no driver: it must call add_driver(), in this program's own libkeen.so"));
    }
    (*errors)[library] = error;
  }
  if (const std::exception_ptr error = (*errors)[library]) std::rethrow_exception(error);
}

}  // namespace keen::hardware
