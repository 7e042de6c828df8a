// Compiles only if Keen's declarations of HIP agree with AMD's headers, which are those of ROCm 5:
// later ones give the name hipGetDeviceProperties to another symbol.

#include <keen/device/hip/api.h>

#if __has_include(<hip/hip_runtime_api.h>)

#define __HIP_PLATFORM_AMD__  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
#define __HIP_DISABLE_CPP_FUNCTIONS__  // NOLINT(bugprone-reserved-identifier,
                                       // readability-identifier-naming)
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

namespace keen::detail::hip {
namespace {

/// Ours has an int for each enum, and a void for each struct.
template <class Ours, class Theirs>
constexpr bool stands_for() {
  using Own = std::remove_cv_t<Ours>;
  using Other = std::remove_cv_t<Theirs>;
  if constexpr (std::is_pointer_v<Own> && std::is_pointer_v<Other>) {
    return stands_for<std::remove_pointer_t<Own>, std::remove_pointer_t<Other>>();
  } else if constexpr (std::is_enum_v<Other>) {
    return std::is_same_v<Own, int> && sizeof(Other) == sizeof(int);
  } else {
    return std::is_same_v<Own, Other> || (std::is_void_v<Own> && std::is_class_v<Other>);
  }
}

template <class Result, class... Ours>
struct Signature;

template <class Result, class... Ours>
struct Signature<Result(Ours...)> {
  template <class Other, class... Theirs>
    requires(sizeof...(Ours) == sizeof...(Theirs))
  static constexpr bool fits(Other (* /*function*/)(Theirs...)) {
    return stands_for<Result, Other>() && (stands_for<Ours, Theirs>() && ...);
  }
};

static_assert(!Signature<int(int, void*)>::fits(&hipGetDeviceProperties));
static_assert(!Signature<int(void*, size_t)>::fits(&hipMalloc));

#define KEEN_CHECK_FUNCTION(name, ...) static_assert(Signature<__VA_ARGS__>::fits(&::name));
KEEN_HIP_RUNTIME(KEEN_CHECK_FUNCTION)
KEEN_HIP_COMPILER(KEEN_CHECK_FUNCTION)

#define KEEN_CHECK_CONSTANT(name, theirs, value) static_assert((name) == (theirs));
KEEN_HIP_CONSTANTS(KEEN_CHECK_CONSTANT)

static_assert(sizeof(DeviceProperties) >= sizeof(hipDeviceProp_t));
static_assert(offsetof(DeviceProperties, name) == offsetof(hipDeviceProp_t, name));
static_assert(offsetof(DeviceProperties, memory_bytes) ==
              offsetof(hipDeviceProp_t, totalGlobalMem));
static_assert(offsetof(DeviceProperties, architecture) == offsetof(hipDeviceProp_t, gcnArchName));

}  // namespace
}  // namespace keen::detail::hip

#elif defined(KEEN_NEEDS_HIP_HEADERS)
#error "hip/hip_runtime_api.h was not found"
#endif
