// A team of threads walks along a segment of a line, a tile at a time. Lines are cut into segments
// only if there are too few to fill the device. Then a first launch finds each segment's total, and
// in the second each team starts from the totals before its own. No block waits for another, which
// OpenCL would not allow, and the order of the arithmetic is fixed.

#include <keen/ops/gpu/scans.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/kernel.h>
#include <keen/ops/primitives/scans.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace keen::detail::gpu {
namespace {

// The CPU accumulates in double, which many GPUs lack or run slowly. A number that carries its own
// rounding error is about as accurate.
constexpr char kArithmetic[] = R"(
#if T_IS_REAL
typedef struct { T value, error; } Twofold;

DEVICE Twofold exactly(T value) {
  const Twofold number = {value, 0};
  return number;
}
// The error of an infinity is NaN.
DEVICE T rounded(Twofold a) { return a.error - a.error == 0 ? a.value + a.error : a.value; }
DEVICE Twofold plus(Twofold a, Twofold b) {
  const T value = a.value + b.value, of_b = value - a.value;
  const Twofold sum = {value, (a.value - (value - of_b)) + (b.value - of_b) + (a.error + b.error)};
  return sum;
}
DEVICE Twofold times(Twofold a, Twofold b) {
  const T value = a.value * b.value, lost = fma(a.value, b.value, -value);
  const Twofold product = {value, fma(a.error, b.value + b.error, fma(a.value, b.error, lost))};
  return product;
}

// A stretch of factors may overflow by itself and not after those before it, such as a zero.
typedef struct { Twofold mantissa; int exponent; } Product;

DEVICE Product factor_of(T value) {
  int exponent = 0;
  Product factor;
  factor.mantissa = exactly(frexp(value, &exponent));
  factor.exponent = exponent;
  return factor;
}
DEVICE Product product_of(Product a, Product b) {
  a.mantissa = times(a.mantissa, b.mantissa);
  const int is_low = fabs(a.mantissa.value) < 0.5f;
  a.mantissa.value *= is_low ? 2.0f : 1.0f;
  a.mantissa.error *= is_low ? 2.0f : 1.0f;
  const int exponent = a.exponent + b.exponent - is_low, most = 1 << 29;
  a.exponent = exponent > most ? most : exponent < -most ? -most : exponent;
  return a;
}
#endif
)";

// Each scan defines a State, of at most kStateWords, and its Result; `nothing()`, the state of no
// elements; `state_of(x, a, i)`, that of element i; an associative `join(earlier, later)`; and
// `result_of(state)`.
constexpr int64_t kStateWords = 5;

constexpr char kSum[] = R"(
typedef T Result;
#if T_IS_REAL
typedef Twofold State;
DEVICE State state_of(T x, T a, Index i) { return exactly(x); }
DEVICE State join(State earlier, State later) { return plus(earlier, later); }
DEVICE Result result_of(State state) { return rounded(state); }
#else
typedef u64 State;
DEVICE State state_of(T x, T a, Index i) { return (u64)x; }
DEVICE State join(State earlier, State later) { return earlier + later; }
DEVICE Result result_of(State state) { return (T)state; }
#endif
DEVICE State nothing(void) { return state_of(0, 0, 0); }
)";

constexpr char kProduct[] = R"(
typedef T Result;
#if T_IS_REAL
typedef Product State;
DEVICE State state_of(T x, T a, Index i) { return factor_of(x); }
DEVICE State join(State earlier, State later) { return product_of(earlier, later); }
DEVICE Result result_of(State state) { return ldexp(rounded(state.mantissa), state.exponent); }
#else
typedef u64 State;
DEVICE State state_of(T x, T a, Index i) { return (u64)x; }
DEVICE State join(State earlier, State later) { return earlier * later; }
DEVICE Result result_of(State state) { return (T)state; }
#endif
DEVICE State nothing(void) { return state_of(1, 0, 0); }
)";

// The state is the map from y to factor * y + term.
constexpr char kRecurrence[] = R"(
#define READS_FACTORS
typedef T Result;
typedef struct { Product factor; Twofold term; } State;
DEVICE State state_of(T x, T a, Index i) {
  State state;
  state.factor = factor_of(i == 0 ? (T)1 : a);
  state.term = exactly(x);
  return state;
}
DEVICE State join(State earlier, State later) {
  Twofold carried = times(earlier.term, later.factor.mantissa);
  carried.value = ldexp(carried.value, later.factor.exponent);
  carried.error = ldexp(carried.error, later.factor.exponent);
  later.term = plus(carried, later.term);
  later.factor = product_of(earlier.factor, later.factor);
  return later;
}
DEVICE Result result_of(State state) { return rounded(state.term); }
DEVICE State nothing(void) { return state_of(0, 1, 0); }
)";

// `rest` is the sum of exp(x - peak) over all elements but the peak.
constexpr char kLogSumExp[] = R"(
typedef T Result;
typedef struct { T peak, rest; } State;
DEVICE State state_of(T x, T a, Index i) {
  const State state = {x, 0};
  return state;
}
DEVICE State join(State earlier, State later) {
  State high = later.peak > earlier.peak ? later : earlier;
  const State low = later.peak > earlier.peak ? earlier : later;
  // The difference of two equal infinities would be NaN.
  const T scale = low.peak == high.peak ? (T)1 : exp(low.peak - high.peak);
  high.rest = fma(scale, low.rest + 1, high.rest);
  return high;
}
DEVICE Result result_of(State state) { return state.peak + log1p(state.rest); }
DEVICE State nothing(void) { return state_of(T_LOWEST, 0, 0); }
)";

constexpr char kExtremum[] = R"(
typedef Index Result;
typedef struct { T value; Index index; } State;
DEVICE State state_of(T x, T a, Index i) {
  const State state = {x, i};
  return state;
}
DEVICE State join(State earlier, State later) {
  const int wins = later.value != later.value ||
                   (LARGEST ? later.value >= earlier.value : later.value <= earlier.value);
  return wins && later.index >= 0 ? later : earlier;
}
DEVICE Result result_of(State state) { return state.index; }
DEVICE State nothing(void) { return state_of(LARGEST ? T_LOWEST : T_HIGHEST, 0, -1); }
)";

// The result is the number of a true element among its kind, from 1, and 0 for a false one.
constexpr char kPlaces[] = R"(
#define WRITE(at, result) if ((result) > 0 && (result) <= room) y[(result) - 1] = (at)
typedef Index Result;
typedef struct { Index count, last; } State;
DEVICE State state_of(T x, T a, Index i) {
  const State state = {x != 0, x != 0};
  return state;
}
DEVICE State join(State earlier, State later) {
  later.count += earlier.count;
  return later;
}
DEVICE Result result_of(State state) { return state.last * state.count; }
DEVICE State nothing(void) { return state_of(0, 0, 0); }
)";

/// Consecutive elements of a tile that one thread scans.
constexpr int64_t kRun = 8;

constexpr Template kScan{"scan", R"(
// PoCL's compiler may crash on a barrier that the block can skip, and lets the first thread decide
// for all a branch with which a loop of barriers ends.
#define KEEPS_BARRIERS (IN_TEAMS && WARP == 1)
#ifndef WRITE
#define WRITE(at, result) PUT(y, at, result)
#endif

typedef union { T value; Result result; } Cell;

#if IN_TEAMS
// The gaps put the runs of neighbouring threads in different banks.
#define CELL(i) tile[(i) + (i) / 32]
// A team reads and writes side by side, and trades so that each thread has a run.
#define SIDE_BY_SIDE(j) ((THREAD - member) * RUN + (j) * team + member)
#define IN_RUNS(j) (THREAD * RUN + (j))
#define TRADE(values, field, from, to)                                     \
  UNROLL for (int j = 0; j < RUN; ++j) CELL(from(j)).field = values[j];    \
  BARRIER();                                                               \
  UNROLL for (int j = 0; j < RUN; ++j) values[j] = CELL(to(j)).field;      \
  BARRIER();
#else
#define TRADE(values, field, from, to)
#endif

// Returns the join of `*state` over the team's threads before this one, and leaves that over all.
DEVICE State scan_team(State* state, int team, LOCAL State* of_warps) {
  State before = nothing(), all = *state;
  for (int distance = 1; distance < team && distance < WARP; distance *= 2) {
    const State other = keen_exchange(all, distance);
    const int is_later = (THREAD & distance) != 0;
    if (is_later) before = join(other, before);
    all = join(is_later ? other : all, is_later ? all : other);
  }
  if (KEEPS_BARRIERS || team > WARP) {
    if (THREAD % WARP == 0) of_warps[THREAD / WARP] = all;
    BARRIER();
    const int first = (THREAD & -team) / WARP;
    all = of_warps[first];
    for (int warp = first + 1; warp < first + team / WARP; ++warp) {
      if (warp == THREAD / WARP) before = join(all, before);
      all = join(all, of_warps[warp]);
    }
    BARRIER();
  }
  *state = all;
  return before;
}
)",
                         R"(
  SHARED Cell tile[IN_TEAMS ? THREADS * RUN + THREADS * RUN / 32 : 1];
  SHARED State of_warps[IN_TEAMS ? THREADS / WARP : 1];
  GLOBAL State* totals = (GLOBAL State*)words;
  const int shift = IN_TEAMS ? (int)team_bits : 0, team = 1 << shift, member = THREAD & (team - 1);
  const Index task = BLOCK * (THREADS >> shift) + (THREAD >> shift);
  // A team with no task still has to reach the barriers.
  const int is_idle = task >= tasks;
  const Index segment = is_idle ? 0 : QUOTIENT(task, lines);
  const Index line = is_idle ? 0 : task - segment * (Index)lines.size;
  const Index begin = segment * span, end = is_idle ? 0 : length;
  const Index step = reverse ? -(Index)inner.size : (Index)inner.size;
  const Index origin =
      line + (QUOTIENT(line, inner) + reverse) * (length - 1) * (Index)inner.size;

  State carry = nothing();
  if (KEEPS_BARRIERS || (!finds_totals && span < length)) {
    const Index share = finds_totals ? 0 : (segment + team - 1) >> shift;
    for (Index s = member * share; s < (member + 1) * share && s < segment; ++s)
      carry = join(carry, totals[s * (Index)lines.size + line]);
    scan_team(&carry, team, of_warps);
  }

  for (Index first = begin; first < begin + span; first += team * RUN) {
    T xs[RUN], factors[RUN];
    UNROLL for (int j = 0; j < RUN; ++j) {
      const Index i = first + j * team + member;
      xs[j] = i < end ? (T)GET(x, origin + i * step) : (T)0;
      factors[j] = 1;
#ifdef READS_FACTORS
      if (i < end) factors[j] = GET(a, origin + i * step);
#endif
    }
    TRADE(xs, value, SIDE_BY_SIDE, IN_RUNS)
#ifdef READS_FACTORS
    TRADE(factors, value, SIDE_BY_SIDE, IN_RUNS)
#endif
    // What lies past the end is scanned too, since it comes after every result.
    const Index own = first + member * RUN;
    State all = state_of(xs[0], factors[0], own);
    UNROLL for (int j = 1; j < RUN; ++j) all = join(all, state_of(xs[j], factors[j], own + j));
    State state = IN_TEAMS ? join(carry, scan_team(&all, team, of_warps)) : carry;
    carry = join(carry, all);
    if (finds_totals && !KEEPS_BARRIERS) continue;

    Result results[RUN];
    UNROLL for (int j = 0; j < RUN; ++j) {
      state = join(state, state_of(xs[j], factors[j], own + j));
      results[j] = result_of(state);
    }
    TRADE(results, result, IN_RUNS, SIDE_BY_SIDE)
    UNROLL for (int j = 0; j < RUN; ++j) {
      const Index i = first + j * team + member;
      if (i < end && !finds_totals) WRITE(origin + i * step, results[j]);
    }
    if (KEEPS_BARRIERS) BARRIER();
  }
  if (finds_totals && !is_idle && member == 0) totals[task] = carry;
)"};

struct Scan {
  const char* definition;
  Tensor x;
  Tensor factors = {};
  bool reverse = false;
  bool largest = false;
};

/// Scans lines of `length` elements, which in row-major order are `inner` apart.
void run(const Scan& scan, int64_t length, int64_t inner, const Tensor& y) {
  if (y.numel() == 0) return;
  const Tensor x = dense(scan.x);
  const Tensor factors = scan.factors.defined() ? dense(scan.factors) : x;
  const int64_t lines = x.numel() / length;

  // Eight lines side by side fill a sector of memory, so then a thread can walk alone.
  const bool in_teams = length > kRun && inner < 8;
  const uint64_t team =
      in_teams ? std::bit_ceil(std::clamp<uint64_t>(divide_up(length, kRun), 4, kThreads)) : 1;
  const auto tile = static_cast<int64_t>(team * kRun);
  // By the root, the totals before a segment are no more work than the segment itself.
  const int64_t wanted = std::min(resident_threads() / static_cast<int64_t>(lines * team),
                                  static_cast<int64_t>(std::sqrt(length)));
  // A few tiles are done sooner than a second launch.
  const int64_t tiles = divide_up(length, tile);
  const int64_t span = tile * (tiles <= 4 || wanted < 2 ? tiles : divide_up(tiles, wanted));
  const int64_t segments = divide_up(length, span);
  const Tensor words = temporary(Shape{segments > 1 ? lines * segments * kStateWords : 1}, kInt64);

  const auto launch = [&](int64_t tasks, bool finds_totals) {
    Kernel(kScan)
        .type("T", x.dtype())
        .constant("RUN", kRun)
        .constant("IN_TEAMS", in_teams)
        .constant("LARGEST", scan.largest)
        .include(kArithmetic)
        .include(scan.definition)
        .out("y", y)
        .out("words", words)
        .in("x", x)
        .in("a", factors)
        .divisor("lines", lines)
        .divisor("inner", inner)
        .size("length", length)
        .size("span", span)
        .size("tasks", tasks)
        .size("room", y.numel())
        .size("team_bits", std::countr_zero(team))
        .size("reverse", scan.reverse)
        .size("finds_totals", finds_totals)
        .launch(divide_up(tasks * team, kThreads));
  };
  if (segments > 1) launch(lines * (segments - 1), true);
  launch(lines * segments, false);
}

void run_along(int64_t dim, const Scan& scan, const Tensor& y) {
  run(scan, size_of(y, dim), word(product(sizes_of(y).subspan(dim + 1))), y);
}

void cumsum_kernel(const Launch& launch) {
  const auto& op = attributes_of<CumsumOp>(launch);
  run_along(op.dim, {.definition = kSum, .x = launch.inputs[0], .reverse = op.reverse},
            launch.results[0]);
}

void cumprod_kernel(const Launch& launch) {
  run_along(attributes_of<CumprodOp>(launch).dim, {kProduct, launch.inputs[0]}, launch.results[0]);
}

void recurrence_kernel(const Launch& launch) {
  const auto& op = attributes_of<RecurrenceOp>(launch);
  run_along(op.dim, {kRecurrence, launch.inputs[1], launch.inputs[0], op.reverse},
            launch.results[0]);
}

void logcumsumexp_kernel(const Launch& launch) {
  run_along(attributes_of<LogcumsumexpOp>(launch).dim, {kLogSumExp, launch.inputs[0]},
            launch.results[0]);
}

void running_extremum_kernel(const Launch& launch) {
  const auto& op = attributes_of<RunningExtremumOp>(launch);
  run_along(op.dim, {.definition = kExtremum, .x = launch.inputs[0], .largest = op.largest},
            launch.results[0]);
}

[[maybe_unused]] const bool kKernels =
    register_gpu_kernel<CumsumOp, cumsum_kernel>() &&
    register_gpu_kernel<CumprodOp, cumprod_kernel>() &&
    register_gpu_kernel<RecurrenceOp, recurrence_kernel>() &&
    register_gpu_kernel<LogcumsumexpOp, logcumsumexp_kernel>() &&
    register_gpu_kernel<RunningExtremumOp, running_extremum_kernel>();

}  // namespace

void find_places(const Tensor& mask, const Tensor& places) {
  run({kPlaces, mask}, mask.numel(), 1, places);
}

}  // namespace keen::detail::gpu
