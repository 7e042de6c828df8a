#include <keen/ops/gpu/elementwise_source.h>

#include <keen/ops/gpu/term.h>
#include <keen/ops/primitives/elementwise.h>

namespace keen::detail::gpu {
namespace {

constexpr char kFloatingPrelude[] = R"(
__device__ inline T keen_abs(T x) { return fabs(x); }
__device__ inline T keen_floor(T x) { return floor(x); }
__device__ inline T keen_ceil(T x) { return ceil(x); }
__device__ inline T keen_round(T x) { return rint(x); }
__device__ inline T keen_pow(T x, T y) { return pow(x, y); }
__device__ inline bool keen_is_inf(T x) { return isinf(x); }
__device__ inline T keen_copysign(T x, T y) { return copysign(x, y); }
__device__ inline T keen_quotient(T x, T y) { return x / y; }
__device__ inline T keen_fmod(T x, T y) { return fmod(x, y); }
__device__ inline T keen_mul_add(T a, T b, T c) { return fma(a, b, c); }
)";

constexpr char kIntegerPrelude[] = R"(
__device__ inline T keen_abs(T x) { return x < 0 ? -x : x; }
__device__ inline T keen_floor(T x) { return x; }
__device__ inline T keen_ceil(T x) { return x; }
__device__ inline T keen_round(T x) { return x; }
__device__ inline T keen_mul_add(T a, T b, T c) { return a * b + c; }
__device__ inline bool keen_is_inf(T) { return false; }
__device__ inline T keen_copysign(T x, T y) { return y < 0 ? -keen_abs(x) : keen_abs(x); }
__device__ inline T keen_quotient(T x, T y) { return y == 0 ? 0 : x / y; }
__device__ inline T keen_fmod(T x, T y) { return x - keen_quotient(x, y) * y; }
__device__ inline T keen_shift_left(T x, T n) { return n < 0 || n > 63 ? 0 : (T)(1ULL * x << n); }
__device__ inline T keen_shift_right(T x, T n) { return x >> (n < 0 || n > 63 ? 63 : n); }
__device__ inline T keen_pow(T x, T y) {
  if (y < 0 && x != 1 && x != -1) return 0;
  unsigned long long result = 1, square = x;
  for (unsigned long long rest = y; rest != 0; rest >>= 1, square *= square) {
    if (rest & 1) result *= square;
  }
  return (T)result;
}
)";

constexpr char kMap[] = R"(typedef {type} T;
{prelude}
__device__ inline T formula({parameters}) {{
{body}  return {value};
}}

extern "C" __global__ void kernel(long long count, {result}* result{arrays}) {{
  const long long step = (long long)gridDim.x * blockDim.x;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {{
    result[i] = formula({elements});
  }}
}}
)";

KernelSource source_of(const ElementwiseOp& op, Term (*formula)(const Term*), Dtype dtype) {
  Body body;
  std::vector<Term> operands;
  std::string parameters;
  std::string arrays;
  std::string elements;
  for (int i = 0; i < op.arity; ++i) {
    const char* comma = i == 0 ? "" : ", ";
    const bool is_condition = i == 0 && op.rule == DtypeRule::kSelect;
    operands.emplace_back(&body, fmt::format("x{}", i));
    parameters += fmt::format("{}T x{}", comma, i);
    arrays += fmt::format(", const {}* in{}", is_condition ? "bool" : "T", i);
    elements += fmt::format("{}in{}[i]", comma, i);
  }
  const Term value = formula(operands.data());
  const char* type = dtype == kFloat32 ? "float" : dtype == kFloat64 ? "double" : "long long";
  const char* prelude = is_floating_point(dtype) ? kFloatingPrelude : kIntegerPrelude;
  return {op.name, dtype,
          fmt::format(fmt::runtime(kMap), fmt::arg("type", type), fmt::arg("prelude", prelude),
                      fmt::arg("parameters", parameters), fmt::arg("body", body.text()),
                      fmt::arg("value", value.text()),
                      fmt::arg("result", op.rule == DtypeRule::kPredicate ? "bool" : "T"),
                      fmt::arg("arrays", arrays), fmt::arg("elements", elements))};
}

}  // namespace

std::vector<KernelSource> cuda_elementwise_sources() {
  std::vector<KernelSource> sources;
  for_each_elementwise_op([&]<class Def>(Def) {
    for (const Dtype dtype : {kFloat32, kFloat64, kInt64}) {
      if (!computes_in(Def::kRule, dtype)) continue;
      sources.push_back(source_of(op_of<Def>(), &evaluate<Def, Term>, dtype));
    }
  });
  return sources;
}

}  // namespace keen::detail::gpu
