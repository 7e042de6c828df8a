#include "tests/cuda/simulator/dialect.h"

#include "tests/cuda/simulator/kernel.h"

namespace keen::sim {
namespace {

constexpr char kLanguage[] = R"(
typedef decltype(sizeof(0)) size_t;
static keen_sim::Runtime keen_sim_runtime;
#define KEEN_SIM_WARP 32
#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static __attribute__((used, section("keen_sim_shared")))
#define threadIdx keen_sim_runtime.thread
#define blockIdx keen_sim_runtime.block
#define blockDim keen_sim_runtime.threads
#define gridDim keen_sim_runtime.blocks
#define __syncthreads() keen_sim_runtime.barrier(__COUNTER__)
#define __shfl_xor_sync keen_sim_shuffle_xor
#define __threadfence() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define __threadfence_system __threadfence
// A float would be converted to an integer, so it must not compile.
inline unsigned keen_sim_shuffle_xor(unsigned mask, unsigned value, int distance) {
  return keen_sim_runtime.shuffle_xor(mask, value, distance);
}
void keen_sim_shuffle_xor(unsigned, double, int) = delete;

// It stands between a return type and a name, so it ends one declaration and starts another.
constexpr unsigned keen_sim_bound(long) { return 1024; }
#define __launch_bounds__(threads, ...) \
  keen_sim_unused(); constexpr unsigned keen_sim_bound(int) { return threads; } extern "C" void

#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
#define keen_sim_from_half(value, bits) (value = keen_sim_runtime.from_half(bits))
#define keen_sim_to_half(bits, value) (bits = keen_sim_runtime.to_half(value))

// Threads take turns only at barriers and shuffles.
#define KEEN_SIM_ADD(T) inline T atomicAdd(T* at, T value) { T old = *at; *at += value; return old; }
#define KEEN_SIM_SWAP(T) \
  inline T atomicCAS(T* at, T expected, T value) { T old = *at; if (old == expected) *at = value; return old; }
KEEN_SIM_ADD(float) KEEN_SIM_ADD(unsigned) KEEN_SIM_SWAP(unsigned) KEEN_SIM_SWAP(unsigned long long)
)";

// A declaration under the C library's symbol compiles faster than a function that calls it.
constexpr char kMathematics[] = R"(
#define KEEN_SIM_1(f) float f(float) asm(#f "f"); double f(double) asm(#f);
#define KEEN_SIM_2(f) float f(float, float) asm(#f "f"); double f(double, double) asm(#f);
KEEN_SIM_1(exp) KEEN_SIM_1(exp2) KEEN_SIM_1(expm1) KEEN_SIM_1(log) KEEN_SIM_1(log2) KEEN_SIM_1(log10)
KEEN_SIM_1(log1p) KEEN_SIM_1(sin) KEEN_SIM_1(cos) KEEN_SIM_1(tan) KEEN_SIM_1(asin) KEEN_SIM_1(acos)
KEEN_SIM_1(atan) KEEN_SIM_1(sinh) KEEN_SIM_1(cosh) KEEN_SIM_1(tanh) KEEN_SIM_1(asinh) KEEN_SIM_1(acosh)
KEEN_SIM_1(atanh) KEEN_SIM_1(erf) KEEN_SIM_1(erfc) KEEN_SIM_1(cbrt) KEEN_SIM_1(floor) KEEN_SIM_1(ceil)
KEEN_SIM_1(rint) KEEN_SIM_1(trunc) KEEN_SIM_1(round)
KEEN_SIM_2(pow) KEEN_SIM_2(fmod) KEEN_SIM_2(fmin) KEEN_SIM_2(fmax) KEEN_SIM_2(atan2) KEEN_SIM_2(hypot)
KEEN_SIM_2(nextafter)
#define KEEN_SIM_REAL(T, f) \
  T frexp(T, int*) asm("frexp" #f); \
  T ldexp(T, int) asm("ldexp" #f); \
  T keen_sim_lgamma(T, int*) asm("lgamma" #f "_r"); \
  inline T lgamma(T x) { int sign; return keen_sim_lgamma(x, &sign); } \
  inline T erfinv(T x) { return keen_sim_runtime.erfinv(x); } \
  inline T sqrt(T x) { return __builtin_sqrt##f(x); } \
  inline T rsqrt(T x) { return 1 / __builtin_sqrt(x); } \
  inline T fabs(T x) { return __builtin_fabs##f(x); } \
  inline T copysign(T x, T y) { return __builtin_copysign##f(x, y); } \
  inline T fma(T x, T y, T z) { return __builtin_fma##f(x, y, z); } \
  inline bool isnan(T x) { return x != x; } \
  inline bool isinf(T x) { return __builtin_isinf(x); } \
  inline bool isfinite(T x) { return __builtin_isfinite(x); } \
  inline bool signbit(T x) { return __builtin_signbit(x); }
KEEN_SIM_REAL(float, f) KEEN_SIM_REAL(double, )
#define KEEN_SIM_INTEGER(T) \
  inline T min(T a, T b) { return a < b ? a : b; } inline T max(T a, T b) { return a < b ? b : a; }
KEEN_SIM_INTEGER(int) KEEN_SIM_INTEGER(unsigned) KEEN_SIM_INTEGER(long long) KEEN_SIM_INTEGER(unsigned long long)
)";

constexpr char kEntry[] = R"(
namespace keen_sim {
template <class T> constexpr bool kIsPointer = false;
template <class T> constexpr bool kIsPointer<T*> = true;
template <int...> struct Places {};
template <int kLeft, int... kPlaces> struct Count : Count<kLeft - 1, kLeft - 1, kPlaces...> {};
template <int... kPlaces> struct Count<0, kPlaces...> { using Type = Places<kPlaces...>; };

template <auto kKernel, class Signature, class Sequence> struct Call;
template <auto kKernel, class... Types, int... kPlaces>
struct Call<kKernel, void (*)(Types...), Places<kPlaces...>> {
  static_assert((sizeof(Types) + ... + 0) <= 4096, "the parameters take more than 4096 bytes");
  static constexpr Parameter kParameters[] = {{sizeof(Types), kIsPointer<Types>}..., {}};
  __attribute__((no_sanitize("alignment"))) static void run(void* const* arguments) {
    kKernel(*(Types*)arguments[kPlaces]...);
  }
};
template <class... Types> typename Count<sizeof...(Types)>::Type places(void (*)(Types...));
template <auto kKernel> using Entry = Call<kKernel, decltype(kKernel), decltype(places(kKernel))>;
}
// The linker defines the ends of a section only if there is one.
__shared__ char keen_sim_no_shared[0];
extern "C" __attribute__((visibility("hidden"))) char __start_keen_sim_shared[], __stop_keen_sim_shared[];
#define KEEN_SIM_EXPORT(name) \
  extern "C" { __attribute__((visibility("default"))) keen_sim::Kernel keen_sim_kernel = { \
      #name, keen_sim::Entry<name>::run, keen_sim::Entry<name>::kParameters, keen_sim_bound(0), KEEN_SIM_WARP, \
      __start_keen_sim_shared, __stop_keen_sim_shared, &keen_sim_runtime}; }
#pragma GCC poison asm __asm __asm__
)";

/// Rewrites `asm(instruction : output(a) : input(b))` as `macro((a), (b))`.
void translate(std::string& source, std::string_view instruction_and_output, std::string_view input,
               std::string_view macro) {
  const std::string head = "asm(" + std::string(instruction_and_output);
  for (size_t at = 0; (at = source.find(head, at)) != std::string::npos; ++at) {
    const size_t colon = source.find(':', at + head.size());
    if (colon == std::string::npos || source.compare(colon, input.size(), input) != 0) continue;
    source.replace(colon, input.size(), ",");
    source.replace(at, head.size(), std::string(macro) + "(");
  }
}

}  // namespace

std::string kernel_name(std::string_view source) {
  constexpr std::string_view kStart = "\nKERNEL ";
  const size_t line = source.find(kStart);
  if (line == std::string_view::npos || line != source.rfind(kStart)) return {};
  source.remove_prefix(line + kStart.size());
  return std::string(source.substr(0, source.find_first_of("( \n")));
}

std::string to_host_source(std::string source, const std::string& name, const std::string& file) {
  translate(source, R"("cvt.f32.f16 %0, %1;" : "=f")", R"(: "h")", "keen_sim_from_half");
  translate(source, R"("cvt.rn.f16.f32 %0, %1;" : "=h")", R"(: "f")", "keen_sim_to_half");
  return std::string("namespace keen_sim {") + kKernelTypes + "}" + kLanguage + kMathematics +
         kEntry + "#line 1 \"" + file + "\"\n" + source + "\nKEEN_SIM_EXPORT(" + name + ")\n";
}

}  // namespace keen::sim
