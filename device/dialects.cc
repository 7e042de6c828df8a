#include <keen/device/dialects.h>

#include <keen/core/fail.h>

namespace keen::detail {
namespace {

constexpr char kCudaLike[] = R"(
typedef long long i64;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define DEVICE static __device__ __forceinline__
#define SHARED __shared__
#define THREAD ((int)threadIdx.x)
#define BLOCK ((Index)blockIdx.x)
#define BLOCKS ((Index)gridDim.x)
#define BARRIER() __syncthreads()
#define PUBLISH() __threadfence_system()
#define ADD_FLOAT(address, value) atomicAdd(address, value)
#define HAS_ERFINV

DEVICE u32 keen_float_bits(float x) { return __float_as_uint(x); }
DEVICE float keen_bits_float(u32 x) { return __uint_as_float(x); }
DEVICE u64 keen_double_bits(double x) { return (u64)__double_as_longlong(x); }
DEVICE double keen_bits_double(u64 x) { return __longlong_as_double((i64)x); }
DEVICE u32 keen_high32(u32 a, u32 b) { return __umulhi(a, b); }
DEVICE u64 keen_high64(u64 a, u64 b) { return __umul64hi(a, b); }
DEVICE u32 keen_swap_if32(u32* at, u32 old, u32 value) { return atomicCAS(at, old, value); }
DEVICE u64 keen_swap_if64(u64* at, u64 old, u64 value) { return atomicCAS(at, old, value); }
)";

constexpr char kExchange[] = R"(
template <class Value>
DEVICE Value keen_exchange(Value value, int distance) {
  union {
    Value whole;
    u32 words[sizeof(Value) / 4];
  } parts;
  parts.whole = value;
  _Pragma("unroll") for (int i = 0; i < (int)sizeof(Value) / 4; ++i)
    parts.words[i] = SHUFFLE(parts.words[i], distance);
  return parts.whole;
}
)";

}  // namespace

std::string cuda_like_prelude(std::string_view own_words) {
  return fmt::format("{}{}{}", kCudaLike, own_words, kExchange);
}

absl::InlinedVector<void*, 64> pointers_to(std::span<const hardware::Argument> arguments) {
  absl::InlinedVector<void*, 64> pointers;
  for (const hardware::Argument& argument : arguments)
    pointers.push_back(const_cast<void*>(argument.bytes));
  return pointers;
}

void check_grid(int64_t blocks, int64_t most) {
  if (blocks > most) {
    fail(ErrorKind::kShape, "launch", "the work needs {} blocks, and a grid has at most {}", blocks,
         most);
  }
}

std::string from_first_error(const std::string& log) {
  const std::string_view text = log.c_str();
  const size_t first = text.find("error");
  return std::string(first == std::string::npos ? text : text.substr(text.rfind('\n', first) + 1));
}

}  // namespace keen::detail
