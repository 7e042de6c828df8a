// Finds the devices of all platforms, and what each can do.

#include <keen/core/fail.h>
#include <keen/device/drivers.h>
#include <keen/device/environment.h>
#include <keen/device/opencl/buffers.h>
#include <keen/device/opencl/card.h>
#include <keen/device/opencl/clblast.h>

#include <algorithm>

namespace keen::detail {
namespace opencl {
namespace {

// It assumes no subgroups, so a warp is one thread. A buffer cannot be addressed from outside, so
// an array comes with an offset in bytes. float16 is only loaded and stored, which needs no
// extension.
constexpr char kPrelude[] = R"(
typedef long i64;
typedef unsigned long u64;
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define DEVICE static inline
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define THREAD ((int)get_local_id(0))
#define BLOCK ((Index)get_group_id(0))
#define BLOCKS ((Index)get_num_groups(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define PUBLISH() mem_fence(CLK_GLOBAL_MEM_FENCE)
#define ARRAY(type, name) __global char* name##_buffer, i64 name##_offset
#define OPEN_ARRAY(type, name) __global type* name = (__global type*)(name##_buffer + name##_offset);

DEVICE u32 keen_float_bits(float x) { return as_uint(x); }
DEVICE float keen_bits_float(u32 x) { return as_float(x); }
DEVICE u32 keen_high32(u32 a, u32 b) { return mul_hi(a, b); }
DEVICE u64 keen_high64(u64 a, u64 b) { return mul_hi(a, b); }
DEVICE u32 keen_swap_if32(GLOBAL u32* at, u32 old, u32 value) { return atomic_cmpxchg(at, old, value); }
#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
DEVICE u64 keen_double_bits(double x) { return as_ulong(x); }
DEVICE double keen_bits_double(u64 x) { return as_double(x); }
#endif
#if HAS_ATOMIC64
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
DEVICE u64 keen_swap_if64(GLOBAL u64* at, u64 old, u64 value) { return atom_cmpxchg(at, old, value); }
#endif

DEVICE float keen_from_float16(u16 bits) { return vload_half(0, (const half*)&bits); }
DEVICE u16 keen_to_float16(float value) {
  u16 bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}

// OpenCL's may stop an ulp short of 1, as PoCL's does, and a gradient that should be 0 is then not.
// This is g / (g + 2), where g = expm1(2|x|) = 2^n (1 + expm1(r)) - 1.
DEVICE float keen_tanh(float x) {
  const float twice = fabs(x) < 10.0f ? 2 * fabs(x) : 20.0f;
  const float shifted = twice * 1.442695041f + 12582912.0f, n = shifted - 12582912.0f;
  const float r = (twice - n * 0.693145751953125f) - n * 1.42860682e-6f;
  const float tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
  const float small = r + r * r * (0.5f + r * (1.0f / 6 + r * tail));
  const float power = as_float((as_uint(shifted) << 23) + 0x3F800000u), g = power * small + (power - 1);
  return x != x ? x : as_float(as_uint(g / (g + 2)) | (as_uint(x) & 0x80000000u));
}
#define TANH(x) (sizeof(x) == 4 ? keen_tanh((float)(x)) : tanh(x))
)";

/// The loader's answer where no driver is installed.
constexpr cl_int kNoPlatform = -1001;

template <class Value>
Value value_of(cl_device_id id, cl_device_info name) {
  Value value{};
  KEEN_OPENCL(clGetDeviceInfo, id, name, sizeof(value), &value, nullptr);
  return value;
}

template <class Query, class Handle>
std::string text_of(Query query, Handle handle, cl_uint name) {
  size_t size = 0;
  check(query(handle, name, 0, nullptr, &size), "a query");
  std::string text(size, '\0');
  check(query(handle, name, size, text.data(), nullptr), "a query");
  text.resize(text.find_last_not_of(std::string_view(" \0", 2)) + 1);
  return text;
}

std::string text_of(cl_device_id id, cl_device_info name) {
  return text_of(api().clGetDeviceInfo, id, name);
}

bool has_extension(cl_device_id id, const std::string& name) {
  return (' ' + text_of(id, CL_DEVICE_EXTENSIONS) + ' ').find(' ' + name + ' ') !=
         std::string::npos;
}

std::string problem_of(cl_device_id id) {
  const std::string language = text_of(id, CL_DEVICE_OPENCL_C_VERSION);
  if (language < "OpenCL C 1.2") return fmt::format("it has {}, and Keen needs 1.2", language);
  if (value_of<cl_bool>(id, CL_DEVICE_AVAILABLE) == CL_FALSE) return "its driver says so";
  if (value_of<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE) return "it has no compiler";
  if (value_of<cl_bool>(id, CL_DEVICE_ENDIAN_LITTLE) == CL_FALSE) return "it is big-endian";
  if (text_of(id, CL_DEVICE_PROFILE) != "FULL_PROFILE" && !has_extension(id, "cles_khr_int64"))
    return "it has no 64-bit integers";
  return "";
}

/// Takes from a card all that Keen can do without.
void reduce_to_least(hardware::Properties& card) {
  card.shared_bytes = std::min<int64_t>(card.shared_bytes, 32 << 10);
  card.argument_bytes = std::min<int64_t>(card.argument_bytes, 1024);
  card.has_float64 = card.has_atomic64 = false;
  card.prelude += "#define double keen_no_float64\n";
}

CardFacts facts_of(cl_platform_id platform, cl_device_id id) {
  size_t sides[16] = {};
  KEEN_OPENCL(clGetDeviceInfo, id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof(sides), sides, nullptr);
  const auto units = static_cast<int>(value_of<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS));
  hardware::Properties card{
      .problem = problem_of(id),
      .is_cpu = (value_of<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0,
      .prelude = kPrelude,
      .multiprocessors = units,
      // OpenCL does not say. A GPU's unit holds from 256 to 2560.
      .resident_threads = int64_t{units} * 1024,
      // A kernel's own limit may be below the device's, and is known only once it is compiled.
      .most_threads = static_cast<int>(
          std::min({value_of<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), sides[0], size_t{256}})),
      .shared_bytes = value_of<cl_long>(id, CL_DEVICE_LOCAL_MEM_SIZE),
      .argument_bytes = static_cast<int64_t>(value_of<size_t>(id, CL_DEVICE_MAX_PARAMETER_SIZE)),
      .has_float64 = has_extension(id, "cl_khr_fp64"),
      .has_atomic64 = has_extension(id, "cl_khr_int64_base_atomics"),
      .has_addresses = false};
  if (environment("KEEN_OPENCL_LEAST") == "1") reduce_to_least(card);

  std::string options = "-cl-std=CL1.2 -w";
  if (!card.has_float64) options += " -cl-single-precision-constant";
  if ((value_of<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) &
       CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0)
    options += " -cl-fp32-correctly-rounded-divide-sqrt";
  const std::string name = fmt::format("{}, {} {}", text_of(id, CL_DEVICE_NAME),
                                       text_of(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME),
                                       text_of(id, CL_DRIVER_VERSION));
  const auto memory = value_of<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  card.description =
      fmt::format("{}, {} compute units{}, {} MiB{}", name, units, card.is_cpu ? " of the CPU" : "",
                  memory >> 20, card.has_float64 ? "" : ", no float64");
  card.compiler = fmt::format("{}, {}: {}", name, text_of(id, CL_DEVICE_VERSION), options);
  return {platform,
          id,
          card,
          options,
          memory,
          std::min(value_of<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                   cl_ulong{1} << (kOffsetBits - 1)),
          value_of<cl_uint>(id, CL_DEVICE_ADDRESS_BITS) < 64 ? int64_t{UINT32_MAX} : INT64_MAX};
}

class OpenCl final : public hardware::Driver {
 public:
  std::vector<hardware::Properties> find_cards() override {
    if (!api().library.usable()) fail(ErrorKind::kDevice, "opencl", "{}", api().library.problem());
    cl_uint count = 0;
    const cl_int status = api().clGetPlatformIDs(0, nullptr, &count);
    if (status == kNoPlatform || (status == CL_SUCCESS && count == 0))
      fail(ErrorKind::kDevice, "opencl", "{} finds no platform", api().library.path());
    check(status, "clGetPlatformIDs");
    std::vector<cl_platform_id> platforms(count);
    KEEN_OPENCL(clGetPlatformIDs, count, platforms.data(), nullptr);
    for (cl_platform_id platform : platforms) add_cards_of(platform);
    // So that "opencl" is the best that there is.
    std::ranges::stable_sort(cards_, {}, [](const CardFacts& facts) {
      const hardware::Properties& card = facts.properties;
      return std::pair(!card.problem.empty() || !shortcoming_of(card).empty(), card.is_cpu);
    });
    std::vector<hardware::Properties> found(cards_.size());
    std::ranges::transform(cards_, found.begin(), &CardFacts::properties);
    return found;
  }

  std::unique_ptr<hardware::Card> open(int index) override { return open_card(cards_.at(index)); }

  std::string describe() override {
    if (cards_.empty()) return "";
    return fmt::format("opencl loader: {}\nclblast: {}\n", api().library.path(),
                       describe_clblast());
  }

 private:
  /// One broken driver must not hide the others.
  void add_cards_of(cl_platform_id platform) {
    cl_uint count = 0;
    if (api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS)
      return;
    std::vector<cl_device_id> ids(count);
    if (api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr) !=
        CL_SUCCESS)
      return;
    for (cl_device_id id : ids) {
      try {
        cards_.push_back(facts_of(platform, id));
      } catch (const Error& error) {
        cards_.push_back(
            {platform, id, {.description = "a device", .problem = error.cause()}, "", 0, 0, 0});
      }
    }
  }

  std::vector<CardFacts> cards_;
};

}  // namespace
}  // namespace opencl

std::unique_ptr<hardware::Driver> opencl_driver() { return std::make_unique<opencl::OpenCl>(); }

}  // namespace keen::detail
