#include <keen/ops/gpu/first_use.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/device/drivers.h>
#include <keen/ops/gpu/arrays.h>

#include <bit>
#include <cmath>
#include <deque>
#include <mutex>
#include <set>
#include <shared_mutex>

namespace keen::detail::gpu {
namespace {

// The largest absolute value that each block sees, with NaN counted as infinity.
constexpr Template kPeak{"peak", R"(
#define LARGER(x, y) ((x) > (y) ? (x) : (y))
)",
                         R"(
T peak = 0;
FOR_EACH(i, count) {
  LOCATE(at, layout, i)
  const T value = fabs(GET(x, at[0]));
  peak = value != value ? T_HIGHEST : LARGER(peak, value);
}
REDUCE(T, peak, LARGER, THREADS)
if (THREAD == 0) PUT(peaks, BLOCK, peak);
)"};

// An alarm carries one word: here the element's number, Keen's value and the difference.
constexpr Template kCompare{"compare_with_twin", R"(
#define IS_FINITE(x) (fabs(x) < T_HIGHEST)
)",
                            R"(
const T peak = GET(a_peak, 0) * GET(b_peak, 0);
FOR_EACH(i, count) {
  LOCATE(at, layout, i)
  const T value = GET(given, at[0]), expected = GET(twin, at[1]), size = GET(sizes, at[1]);
  // Whether a sum overflows depends on its order, and a library may multiply a NaN by a zero of its
  // own padding.
  if (!IS_FINITE(size) || (!IS_FINITE(value) && !IS_FINITE(peak))) continue;
  if (size > overflow && !(IS_FINITE(value) && IS_FINITE(expected))) continue;
  if (of_peak > 0 && !IS_FINITE(peak)) continue;
  const T allowed = least + of_result * fabs(expected) + of_terms * size + (of_peak > 0 ? of_peak * peak : 0);
  if (!(fabs(value - expected) <= allowed)) {
    RAISE((u64)i << 32 | (u64)keen_to_bfloat16((float)expected) << 16 | keen_to_bfloat16((float)(value - expected)));
  }
}
)"};

/// What an alarm needs for its message.
struct Compared {
  std::string description;
  Ints sizes;
  Device device;
};

struct Record {
  std::shared_mutex mutex;
  /// With the type and the index of the device.
  std::set<std::tuple<const char*, Dtype, uint32_t, DeviceType, int>> uses;
  /// An alarm may point to any of these.
  std::deque<Compared> compared;
};

Record& record() {
  static auto* const instance = new Record;
  return *instance;
}

auto key_of(const Use& use) {
  const Device device = running_queue().device();
  return std::tuple(use.op, use.dtype, use.variant, device.type(), device.index());
}

std::string describe_difference(int64_t value, int64_t address, int64_t /*unused*/) {
  const auto& compared = *std::bit_cast<const Compared*>(address);
  const auto bits = static_cast<uint64_t>(value);
  const auto number = [&](int shift) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits >> shift) << 16);
  };
  Ints index = compared.sizes;
  auto rest = static_cast<int64_t>(bits >> 32);
  for (size_t dim = index.size(); dim-- > 0; rest /= compared.sizes[dim])
    index[dim] = rest % compared.sizes[dim];
  return fmt::format(
      "on {}, {} differs from Keen's own by more than rounding explains: the element {} is off by "
      "{:.3g} from about {:.3g}. Please report this; {}=0 makes Keen use only its own kernels",
      compared.device, compared.description, index, number(0), number(16),
      variable_of(compared.device, "LIBRARIES"));
}

constexpr Complaint kDifference{ErrorKind::kDevice, &describe_difference};

Tensor peak_of(const Tensor& x) {
  const Layout layout(sizes_of(x), {strides_of(x)});
  const int64_t blocks = std::min<int64_t>(divide_up(layout.count(), 64 * kThreads), 1024);
  const Tensor peaks = temporary(Shape{blocks}, info(x.dtype()).compute);
  Kernel(kPeak)
      .type("T", x.dtype())
      .in("x", x)
      .out("peaks", peaks)
      .layout("layout", layout)
      .size("count", layout.count())
      .launch(blocks);
  return blocks == 1 ? peaks : peak_of(peaks);
}

/// Two results may be `least + of_result * |result| + of_terms * sum|a * b| + of_peak * max|a| *
/// max|b|` apart.
void add_tolerance(Kernel& kernel, const LibraryResult& given) {
  const Dtype dtype = given.result.dtype();
  const double summing = epsilon_of(info(dtype).compute);
  const auto terms = static_cast<double>(given.terms);
  // The strict bound, terms * epsilon * sum|a * b|, would hide any error in a long sum of mixed
  // signs. Rounding errors grow that fast only where they share a sign, as the terms then do.
  const double mixed = std::min(2 * terms + 8, 64 * std::sqrt(terms));
  const double operands = std::max(epsilon_of(dtype), given.rounding.of_terms);
  const bool is_half = dtype == kFloat16;
  // A term may be flushed to zero, and a small float16 has few bits.
  const double least = is_half ? 0x1p-23 : terms * (dtype == kFloat64 ? 0x1p-1022 : 0x1p-126);
  const double largest = is_half ? 0x1p16 : dtype == kFloat64 ? 0x1p1023 : 0x1p127;
  kernel.number("least", least, dtype)
      .number("of_result", 2 * epsilon_of(dtype) + terms * summing, dtype)
      .number("of_terms", mixed * summing + given.rounding.of_terms, dtype)
      .number("of_peak", given.rounding.transforms ? std::sqrt(operands * terms) : 0.0, dtype)
      .number("overflow", largest / 2, dtype);
}

}  // namespace

double epsilon_of(Dtype dtype) {
  return dtype == kFloat64   ? 0x1p-52
         : dtype == kFloat32 ? 0x1p-23
         : dtype == kFloat16 ? 0x1p-10
                             : 0x1p-7;
}

bool is_first(const Use& use) {
  const std::shared_lock lock(record().mutex);
  return !record().uses.contains(key_of(use));
}

void compare_with_twin(const Use& use, const LibraryResult& given,
                       absl::FunctionRef<void(const Tensor& result, Terms terms)> twin) {
  const Tensor& result = given.result;
  const Ints order = memory_order(strides_of(result));
  Tensor expected;
  Tensor sizes;
  Tensor a_peak;
  Tensor b_peak;
  try {
    expected = temporary(sizes_of(result), result.dtype(), order);
    sizes = temporary(sizes_of(result), info(result.dtype()).compute, order);
    twin(expected, Terms::kSigned);
    twin(sizes, Terms::kAbsolute);
    a_peak = peak_of(given.a);
    b_peak = peak_of(given.b);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kMemory) throw;
    return;
  }

  const Compared* compared = nullptr;
  {
    const std::scoped_lock lock(record().mutex);
    compared = &record().compared.emplace_back(
        Compared{given.description, result.sizes(), result.device()});
    record().uses.insert(key_of(use));
  }
  // The alarm has 32 bits for an element's number.
  const int64_t count = std::min(result.numel(), int64_t{1} << 32);
  Kernel kernel(kCompare);
  add_tolerance(kernel, given);
  kernel.type("T", result.dtype())
      .in("given", result)
      .in("twin", expected)
      .in("sizes", sizes)
      .in("a_peak", a_peak)
      .in("b_peak", b_peak)
      .layout("layout", Layout(sizes_of(result), {strides_of(result), strides_of(expected)}))
      .size("count", count)
      .alarm(kDifference, use.op, std::bit_cast<int64_t>(compared))
      .launch_over(count);
}

void forget_uses() {
  const std::scoped_lock lock(record().mutex);
  record().uses.clear();
}

}  // namespace keen::detail::gpu
