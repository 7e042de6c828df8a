// Each op's formula, written out as source, under the map template.

#include <keen/ops/primitives/elementwise.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/formulas.h>
#include <keen/ops/gpu/map.h>
#include <keen/ops/gpu/prelude.h>
#include <keen/ops/gpu/term.h>
#include <map>

namespace keen::detail::gpu {
namespace {

/// What term.h calls, beyond <math.h>.
constexpr char kFunctions[] = R"(
#if T_IS_REAL
DEVICE T keen_abs(T x) { return fabs(x); }
DEVICE T keen_floor(T x) { return floor(x); }
DEVICE T keen_ceil(T x) { return ceil(x); }
DEVICE T keen_round(T x) { return rint(x); }
DEVICE T keen_pow(T x, T y) { return pow(x, y); }
DEVICE bool keen_is_inf(T x) { return isinf(x); }
DEVICE T keen_copysign(T x, T y) { return copysign(x, y); }
DEVICE T keen_quotient(T x, T y) { return x / y; }
DEVICE T keen_fmod(T x, T y) { return fmod(x, y); }
DEVICE T keen_mul_add(T a, T b, T c) { return fma(a, b, c); }
#ifdef HAS_ERFINV
#define keen_erfinv erfinv
#else
// Winitzki's approximation, and then Halley's method, on erfc where erf has few digits left.
DEVICE T keen_erfinv(T x) {
  const T size = fabs(x);
  if (!(size < 1)) return size == 1 ? x * KEEN_INFINITY : KEEN_NAN;
  const T level = log1p(-size) + log1p(size), middle = (T)4.330746750799873 + level / 2;
  T y = size < (T)0.01 ? size * (T)0.886226925452758 : sqrt(sqrt(middle * middle - level / (T)0.147) - middle);
  for (int turn = 0; turn < T_BYTES / 2; ++turn) {
    const T excess = size < (T)0.5 ? erf(y) - size : (1 - size) - erfc(y);
    const T step = excess * (T)0.886226925452758 * exp(y * y);
    y -= step / (1 + y * step);
  }
  return copysign(y, x);
}
#endif
#else
DEVICE T keen_abs(T x) { return x < 0 ? NEGATED(x) : x; }
DEVICE T keen_floor(T x) { return x; }
DEVICE T keen_ceil(T x) { return x; }
DEVICE T keen_round(T x) { return x; }
DEVICE T keen_mul_add(T a, T b, T c) { return PLUS(TIMES(a, b), c); }
DEVICE bool keen_is_inf(T x) { return false; }
DEVICE T keen_copysign(T x, T y) { return y < 0 ? NEGATED(keen_abs(x)) : keen_abs(x); }
DEVICE T keen_quotient(T x, T y) { return y == 0 ? 0 : y == -1 ? NEGATED(x) : x / y; }
DEVICE T keen_fmod(T x, T y) { return y == 0 ? x : y == -1 ? 0 : x % y; }
DEVICE T keen_shift_left(T x, T n) { return n < 0 || n > 63 ? 0 : (T)((u64)x << n); }
DEVICE T keen_shift_right(T x, T n) { return x >> (n < 0 || n > 63 ? 63 : n); }
DEVICE T keen_pow(T x, T y) {
  if (y < 0 && x != 1 && x != -1) return 0;
  u64 result = 1, square = x;
  for (u64 rest = y; rest != 0; rest >>= 1, square *= square) {
    if (rest & 1) result *= square;
  }
  return (T)result;
}
#endif
#define RESULT(a, b, c) formula(ROUNDED(a), ROUNDED(b), c)
)";

constexpr char kDivisionCheck[] = R"(
#define CHECK(a, b) if (b == 0 || (b == -1 && a == KEEN_INT64_MIN)) RAISE(b == 0 ? a : KEEN_INT64_MIN)
)";

constexpr Complaint kBadDivision{
    ErrorKind::kValue, [](int64_t dividend, int64_t, int64_t) {
      return dividend == INT64_MIN
                 ? fmt::format("cannot divide the integer {} by 0, or by -1: the result overflows",
                               dividend)
                 : fmt::format("cannot divide the integer {} by 0", dividend);
    }};

using Formula = Term (*)(const Term*);

std::map<const Op*, Formula>& formulas() {
  static auto* const by_op = new std::map<const Op*, Formula>;
  return *by_op;
}

std::string function_of(Formula formula) {
  Body body;
  const Term operands[] = {{&body, "x0"}, {&body, "x1"}, {&body, "x2"}};
  const Term value = formula(operands);
  return fmt::format("DEVICE T formula(T x0, T x1, T x2) {{\n{}  return {};\n}}\n", body.text(),
                     value.text());
}

void launch_formula(const Launch& launch, const char* formula) {
  const auto& op = static_cast<const ElementwiseOp&>(launch.op);
  const Dtype common = operand_dtype(op, launch.inputs);
  Kernel kernel(map_template());
  kernel
      .type("T", common)
      // A comparison sees each operand as a narrow float would hold it, so that half(0.1) == 0.1.
      .text("ROUNDED(x)", op.rule == DtypeRule::kPredicate ? rounded_to(common) : "x")
      .include(kFunctions)
      .include(formula);
  if (common == kFloat64) kernel.include(kNoSpills);
  if (op.is(kDivides) && !is_floating_point(common) && common != kBool)
    kernel.include(kDivisionCheck).alarm(kBadDivision, op.name);
  std::array<MapOperand, kMaxOperands> operands;
  for (size_t i = 0; i < op.arity; ++i) {
    const Tensor& input = launch.inputs[i];
    operands.at(i) = input.is_cpu() ? MapOperand{.number = host_value(input)} : MapOperand{&input};
  }
  launch_map(kernel, launch.results[0], std::span(operands).first(op.arity), {common});
}

[[maybe_unused]] const bool kKernels = [] {
  for_each_elementwise_op([]<class Def>(Def) {
    formulas()[&op_of<Def>()] = &evaluate<Def, Term>;
    register_gpu_kernel(op_of<Def>(), [](const Launch& launch) {
      // Never destroyed: kernels know it by its address.
      static const auto* const formula = new std::string(function_of(&evaluate<Def, Term>));
      launch_formula(launch, formula->c_str());
    });
  });
  return true;
}();

}  // namespace

const char* formula_functions() { return kFunctions; }

Term write_formula(const ElementwiseOp& op, const Term* operands) {
  return formulas().at(&op)(operands);
}

const char* rounded_to(Dtype dtype) {
  return dtype == kFloat16    ? "keen_from_float16(keen_to_float16(x))"
         : dtype == kBFloat16 ? "keen_from_bfloat16(keen_to_bfloat16(x))"
                              : "x";
}

std::string rounded(const std::string& value, Dtype dtype) {
  std::string expression = rounded_to(dtype);
  return expression.replace(expression.rfind('x'), 1, value);
}

}  // namespace keen::detail::gpu
