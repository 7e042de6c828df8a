// A first launch tabulates the taps of each resampled position. It repeats the CPU's arithmetic in
// double, if the device has that, since a rounding there decides between two elements. The launch
// over all the elements then only reads the table.

#include <keen/ops/primitives/resampling.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/kernel.h>

#include <algorithm>
#include <cmath>

namespace keen::detail::gpu {
namespace {

constexpr char kWindows[] = R"(
// Tap t reads the element begin + t, held between `lowest` and `highest`. Neither of those falls
// from one window to the next.
typedef struct __attribute__((aligned(16))) { i64 begin, count, lowest, highest; } Window;
// The windows [first, end) are those that read an element.
typedef struct __attribute__((aligned(16))) { i64 first, end; } Readers;

// i * from / to, rounded down or up, in parts so that the product is small.
DEVICE Index edge(Index i, Index from, Index to, int rounds_up) {
  const u64 rest = (u64)i * (u64)(from % to) + (rounds_up ? to - 1 : 0);
  return i * (from / to) + (Index)(rest / (u64)to);
}

#define ADD(a, b) ((a) + (b))
// A TEAM of threads shares each task. Those past the last repeat it, to reach the barriers.
#define TAKE_TASK(task, count)                                      \
  const Index place = BLOCK * (THREADS / TEAM) + THREAD / TEAM;     \
  const Index task = place < (count) ? place : (count) - 1;         \
  const int member = THREAD % TEAM, leads = place < (count) && member == 0;
)";

/// A window this long is shared by a team of threads.
constexpr int64_t kLongWindow = 64;
constexpr int64_t kTeam = 32;

constexpr Template kTabulate{"tabulate_taps", R"(
// In the order of Filter.
enum { NEAREST, NEAREST_EXACT, AREA, LINEAR, CUBIC, WIDE_LINEAR, WIDE_CUBIC };

// Keys's cubic, whose slope at 1 is `slope`.
DEVICE T cubic(T x, T slope) {
  x = fabs(x);
  return x < 1   ? ((slope + 2) * x - (slope + 3)) * x * x + 1
         : x < 2 ? slope * (((x - 5) * x + 8) * x - 4)
                 : 0;
}
DEVICE T wide_weight(Index filter, i64 j, T middle, T stretch) {
  const T distance = ((T)j + 0.5 - middle) / stretch;
  return filter == WIDE_LINEAR ? fmax(1 - fabs(distance), (T)0) : cubic(distance, -0.5);
}
DEVICE i64 clamped(T at, Index from) { return (i64)fmin(fmax(at, (T)0), (T)(from - 1)); }
)",
                             R"(
  TAKE_TASK(i, to)
  const T middle = step * ((T)i + 0.5);
  const T centre = align_corners ? step * (T)i : middle - 0.5;
  const T stretch = fmax(step, (T)1), reach = filter == WIDE_LINEAR ? stretch : 2 * stretch;
  T past = 0, total = 0;
  Window window;
  window.count = 1;
  if (filter == NEAREST) {
    window.begin = clamped((float)i * (float)step, from);
  } else if (filter == NEAREST_EXACT) {
    window.begin = clamped((float)(((T)i + 0.5) * (float)step), from);
  } else if (filter == AREA) {
    window.begin = edge(i, from, to, 0);
    window.count = edge(i + 1, from, to, 1) - window.begin;
  } else if (filter == LINEAR) {
    const T at = from == to ? (T)i : fmax(centre, (T)0);
    window.begin = clamped(at, from);
    window.count = 2;
    past = fmin(at - (T)window.begin, (T)1);
  } else if (filter == CUBIC) {
    window.begin = (i64)floor(centre) - 1;
    window.count = 4;
  } else {
    const i64 end = (i64)fmin(middle + reach + 0.5, (T)from);
    window.begin = (i64)fmax(middle - reach + 0.5, (T)0);
    window.count = end > window.begin ? end - window.begin : 0;
    for (i64 j = window.begin + member; j < end; j += TEAM)
      total += wide_weight(filter, j, middle, stretch);
  }
  REDUCE(T, total, ADD, TEAM)
  if (place >= to) return;

  const i64 last = filter == LINEAR && from == to ? i : window.begin + window.count - 1;
  window.lowest = clamped((T)window.begin, from);
  window.highest = clamped((T)last, from);
  if (leads) ((GLOBAL Window*)windows)[i] = window;
  for (Index t = member; t < window.count; t += TEAM) {
    const i64 j = window.begin + t;
    const T weight = filter <= AREA     ? 1 / (T)window.count
                          : filter == LINEAR ? (t == 0 ? 1 - past : past)
                          : filter == CUBIC  ? cubic((T)j - centre, -0.75)
                          : total != 0       ? wide_weight(filter, j, middle, stretch) / total
                                             : 0;
    PUT(weights, i * width + t, weight);
  }
)"};

constexpr Template kFindReaders{"find_readers", R"(
// The first window that starts after the element j or, if `by_end`, that ends after it.
DEVICE Index first_after(GLOBAL const Window* windows, Index count, Index j, int by_end) {
  Index first = 0;
  while (first < count) {
    const Index middle = first + (count - first) / 2;
    if ((by_end ? windows[middle].highest + 1 : windows[middle].lowest) > j) count = middle;
    else first = middle + 1;
  }
  return first;
}
)",
                                R"(
  FOR_EACH(j, from) {
    readers[2 * j] = first_after((GLOBAL const Window*)windows, to, j, 1);
    readers[2 * j + 1] = first_after((GLOBAL const Window*)windows, to, j, 0);
  }
)"};

// The transpose gathers from the windows that read each element, so it needs no atomics.
constexpr Template kResample{"resample", R"(
// Long sums go in stages of this many terms, which keeps their error small.
#define STAGE 64
#define ADD_TAP(index, weight)                                              \
  {                                                                         \
    const VECTOR(x) values = LOAD(x, at[1] + (index) * step);               \
    const T factor = (weight);                                              \
    UNROLL for (int l = 0; l < LANES; ++l)                                  \
      parts[l] = fma((T)DECODE(x, values.lane[l]), factor, parts[l]);       \
  }
)",
                             R"(
  TAKE_TASK(task, count)
  LOCATE(at, layout, task)
  const Index own = at[2];
#if TRANSPOSED
  const Readers range = ((GLOBAL const Readers*)readers)[own];
  const Index first = (Index)range.first, end = (Index)range.end;
#else
  const Window window = ((GLOBAL const Window*)windows)[own];
  const Index first = 0, end = (Index)window.count;
  const Index lowest = (Index)window.lowest, highest = (Index)window.highest;
#endif
  // Adding to -0 changes nothing, not even a zero's sign.
  T sums[LANES], parts[LANES];
  UNROLL for (int l = 0; l < LANES; ++l) sums[l] = first < end ? -0.0f : 0.0f;
  for (Index stage = first; stage < end; stage += STAGE * TEAM) {
    UNROLL for (int l = 0; l < LANES; ++l) parts[l] = -0.0f;
    const Index stop = end - stage < STAGE * TEAM ? end : stage + STAGE * TEAM;
    for (Index k = stage + member; k < stop; k += TEAM) {
#if TRANSPOSED
      const Window window = ((GLOBAL const Window*)windows)[k];
      const Index tap = own - (Index)window.begin;
      const Index after = own == (Index)window.highest ? (Index)window.count : tap + 1;
      for (Index t = own == (Index)window.lowest ? 0 : tap; t < after; ++t)
        ADD_TAP(k, weights[k * width + t])
#else
      const Index j = (Index)window.begin + k;
      ADD_TAP(j < lowest ? lowest : j > highest ? highest : j, weights[own * width + k])
#endif
    }
    UNROLL for (int l = 0; l < LANES; ++l) sums[l] += parts[l];
  }
  VECTOR(y) results;
  UNROLL for (int l = 0; l < LANES; ++l) {
    T sum = sums[l];
    REDUCE(T, sum, ADD, TEAM)
    results.lane[l] = ENCODE(y, sum);
  }
  if (leads) STORE(y, at[0], results);
)"};

/// For each element of y, in the order of its memory: its offset, that of its line in x, and its
/// position along `dim`.
Layout positions_of(const Tensor& y, const Tensor& x, int64_t dim) {
  std::array<Shape, 3> strides{strides_of(y), strides_of(x), Shape::filled(y.dim(), 0)};
  strides[1][dim] = 0;
  strides[2][dim] = 1;
  return Layout::in_memory_order(sizes_of(y), strides);
}

/// A thread for each result reads well only if there are many, and neighbours read side by side.
int64_t team_for(int64_t terms, int64_t step, int64_t results) {
  return terms >= kLongWindow && (step == 1 || results * 4 < resident_threads()) ? kTeam : 1;
}

/// Whether groups of `lanes` lines lie side by side in both tensors, and are aligned.
bool has_vectors(const Layout& layout, const Tensor& y, const Tensor& x, int64_t step,
                 int64_t lanes) {
  const Layout::Dimension& inner = layout.dimensions().front();
  const auto keeps_alignment = [&](const Layout::Dimension& outer) {
    return outer.strides[1] % lanes == 0;
  };
  return inner.size % lanes == 0 && inner.strides[1] == 1 && step % lanes == 0 &&
         std::ranges::all_of(layout.dimensions().subspan(1), keeps_alignment) &&
         is_aligned(x, 16) && is_aligned(y, 16);
}

double step_of(const ResampleOp& op) {
  const auto from = static_cast<double>(word(op.from));
  const auto to = static_cast<double>(word(op.to));
  if (op.align_corners) return to > 1 ? (from - 1) / (to - 1) : 0;
  return op.step != 0 ? op.step : from / to;
}

/// No window has more taps.
int64_t width_of(const ResampleOp& op) {
  const auto filter = static_cast<Filter>(op.filter);
  if (filter == Filter::kArea) return divide_up(word(op.from), word(op.to)) + 1;
  if (filter < Filter::kArea) return 1;
  const int64_t taps = filter == Filter::kLinear || filter == Filter::kWideLinear ? 2 : 4;
  if (filter < Filter::kWideLinear) return taps;
  const double stretched = std::ceil(static_cast<double>(taps) * std::max(step_of(op), 1.0)) + 1;
  return static_cast<int64_t>(std::min(stretched, static_cast<double>(word(op.from))));
}

void resample_kernel(const Launch& launch) {
  const auto& op = attributes_of<ResampleOp>(launch);
  const Tensor& x = launch.inputs[0];
  const Tensor& y = launch.results[0];
  if (y.numel() == 0) return;
  if (x.numel() == 0) return fill(y, 0);
  const int64_t from = word(op.from);
  const int64_t to = word(op.to);
  const int64_t width = width_of(op);

  const Tensor windows = temporary(Shape{to, 4}, kInt64);
  const Tensor weights = temporary(Shape{to, width}, info(x.dtype()).compute);
  const int64_t tabulators = team_for(width, 1, to);
  const Dtype exact = widest_float(y.device());
  Kernel(kTabulate)
      .type("T", exact)
      .constant("TEAM", tabulators)
      .include(kWindows)
      .out("windows", windows)
      .out("weights", weights)
      .size("from", from)
      .size("to", to)
      .size("width", width)
      .size("filter", op.filter)
      .size("align_corners", op.align_corners)
      .number("step", step_of(op), exact)
      .launch(divide_up(to * tabulators, kThreads));

  const Tensor readers = op.transposed ? temporary(Shape{from, 2}, kInt64) : windows;
  if (op.transposed) {
    Kernel(kFindReaders)
        .include(kWindows)
        .out("readers", readers)
        .in("windows", windows)
        .size("from", from)
        .size("to", to)
        .launch_over(from);
  }

  const int64_t step = stride_of(x, op.dim);
  const int64_t team = team_for(op.transposed ? to * width / from : width, step, y.numel());
  Layout layout = positions_of(y, x, op.dim);
  const int64_t most_lanes = 16 / x.element_size();
  const int64_t lanes = team == 1 && has_vectors(layout, y, x, step, most_lanes) ? most_lanes : 1;
  layout.group(lanes);
  Kernel(kResample)
      .type("T", x.dtype())
      .constant("TRANSPOSED", op.transposed)
      .constant("TEAM", team)
      .constant("LANES", lanes)
      .include(kWindows)
      .out("y", y)
      .in("x", x)
      .in("windows", windows)
      .in("readers", readers)
      .in("weights", weights)
      .layout("layout", layout)
      .size("count", layout.count())
      .size("step", step)
      .size("width", width)
      .launch(divide_up(layout.count() * team, kThreads));
}

constexpr Template kAdaptiveArgmax{"adaptive_argmax", R"(
typedef struct { T value; Index index; } Best;
// The first of the largest, or the last NaN.
DEVICE Best better(Best a, Best b) {
  if (b.value != b.value) return a.value == a.value || b.index > a.index ? b : a;
  return b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a;
}
)",
                                   R"(
  TAKE_TASK(task, count)
  LOCATE(at, layout, task)
  const Index begin = edge(at[2], from, to, 0), end = edge(at[2] + 1, from, to, 1);
  Best best = {T_LOWEST, begin};
  for (Index j = begin + member; j < end; j += TEAM) {
    const Best other = {GET(x, at[1] + j * step), j};
    best = better(best, other);
  }
  REDUCE(Best, best, better, TEAM)
  if (leads) indices[at[0]] = best.index;
)"};

void adaptive_argmax_kernel(const Launch& launch) {
  const int64_t dim = attributes_of<AdaptiveArgmaxOp>(launch).dim;
  const Tensor& x = launch.inputs[0];
  const Tensor& indices = launch.results[0];
  const int64_t count = indices.numel();
  if (count == 0) return;
  const int64_t team = team_for(size_of(x, dim) / size_of(indices, dim), stride_of(x, dim), count);
  Kernel(kAdaptiveArgmax)
      .type("T", x.dtype())
      .constant("TEAM", team)
      .include(kWindows)
      .out("indices", indices)
      .in("x", x)
      .layout("layout", positions_of(indices, x, dim))
      .size("count", count)
      .size("from", size_of(x, dim))
      .size("to", size_of(indices, dim))
      .size("step", stride_of(x, dim))
      .launch(divide_up(count * team, kThreads));
}

[[maybe_unused]] const bool kKernels =
    register_gpu_kernel<ResampleOp, resample_kernel>() &&
    register_gpu_kernel<AdaptiveArgmaxOp, adaptive_argmax_kernel>();

}  // namespace
}  // namespace keen::detail::gpu
