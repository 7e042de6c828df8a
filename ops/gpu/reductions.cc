// WIDTH threads share each result. Where the results are too few to fill the device, or a thread's
// run would be so long that a sum lost digits, each is split into parts, which a further launch
// reduces.

#include <keen/ops/primitives/reductions.h>

#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/kernel.h>

#include <algorithm>

namespace keen::detail::gpu {
namespace {

constexpr Template kReduce{"reduce", R"(
#ifdef WINS
// The first NaN, or else the first of the best.
typedef struct { T value; i64 place; } State;
DEVICE State combine(State a, State b) {
  const bool is_a_nan = a.value != a.value, is_b_nan = b.value != b.value;
  const bool is_tie = a.value == b.value || (is_a_nan && is_b_nan);
  return (is_tie ? b.place < a.place : is_b_nan || WINS(b.value, a.value)) ? b : a;
}
#else
typedef T State;
DEVICE T combine(T a, T b) { return FOLD; }
#endif
)",
                           R"(
  const Index group = BLOCK * (THREADS / WIDTH) + THREAD / WIDTH, part = QUOTIENT(group, results);
  LOCATE(start, outer, group - part * (Index)results.size)
  const Index first = part < parts ? part * chunk : items, last = items - first < chunk ? items : first + chunk;
#ifdef WINS
  State total = {IDENTITY, KEEN_INT64_MAX};
  for (Index i = first + THREAD % WIDTH; i < last; i += WIDTH) {
    LOCATE(at, inner, i)
#if HAS_PLACES
    const State next = {(T)GET(x, start[0] + at[0]), places[start[0] + at[0]]};
#else
    const State next = {(T)GET(x, start[0] + at[0]), at[1]};
#endif
    total = combine(total, next);
  }
#else
  T totals[LANES];
  UNROLL for (int l = 0; l < LANES; ++l) totals[l] = IDENTITY;
  _Pragma("unroll 4") for (Index i = first + THREAD % WIDTH; i < last; i += WIDTH) {
    LOCATE(at, inner, i)
    const VECTOR(x) whole = LOAD(x, start[0] + at[0]);
    UNROLL for (int l = 0; l < LANES; ++l) {
      const T value = (T)DECODE(x, whole.lane[l]);
      totals[l] = combine(totals[l], TERM);
    }
  }
  T total = totals[0];
  UNROLL for (int l = 1; l < LANES; ++l) total = combine(total, totals[l]);
#endif
  REDUCE(State, total, combine, WIDTH)
  if (part < parts && THREAD % WIDTH == 0) {
    const Index at = part * (Index)results.size + start[1];
#ifdef WINS
    y[at] = total.place;
    if (parts > 1) PUT(values, at, total.value);
#else
    PUT(y, at, total);
#endif
  }
)"};

struct Fold {
  const char* identity;
  /// Of a and b.
  const char* formula;
  /// The formula says whether a wins, and the result is a place.
  bool locates = false;
  /// What an element, `value`, gives to a sum, unless that is itself.
  const char* term = nullptr;
};

constexpr Fold kSum{"0", "PLUS(a, b)"};
constexpr Fold kNansum{"0", "PLUS(a, b)", false, "(value != value ? 0 : value)"};
constexpr Fold kSquares{"0", "PLUS(a, b)", false, "TIMES(value, value)"};
constexpr Fold kProduct{"1", "TIMES(a, b)"};
constexpr Fold kMax{"T_LOWEST", "a > b || a != a ? a : b"};
constexpr Fold kMin{"T_HIGHEST", "a < b || a != a ? a : b"};
constexpr Fold kArgmax{"T_LOWEST", "(a > b)", true};
constexpr Fold kArgmin{"T_HIGHEST", "(a < b)", true};

/// The kept or the reduced dimensions of x, with their offsets in x and their row-major places.
Layout layout_of(const Tensor& x, uint32_t mask) {
  Shape sizes;
  std::array<Shape, 2> strides;
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    if ((mask >> dim & 1) == 0) continue;
    sizes.push_back(size_of(x, dim));
    strides[0].push_back(stride_of(x, dim));
  }
  strides[1] = row_major_strides(sizes);
  return Layout::in_memory_order(sizes, strides);
}

int64_t lanes_for(const Tensor& x, const Layout& outer, const Layout& inner) {
  const int64_t lanes = std::min<int64_t>(16 / x.element_size(), 8);
  const auto is_whole = [&](const Layout::Dimension& dimension) {
    return dimension.strides[0] % lanes == 0;
  };
  const Layout::Dimension& run = inner.dimensions()[0];
  return run.strides[0] == 1 && run.size % lanes == 0 && is_aligned(x, lanes * x.element_size()) &&
                 std::ranges::all_of(outer.dimensions(), is_whole) &&
                 std::ranges::all_of(inner.dimensions().subspan(1), is_whole)
             ? lanes
             : 1;
}

/// Where x holds the best values of parts, `places` has their places, laid out alike.
void reduce(const Fold& fold, const Tensor& x, const Tensor& places, uint32_t mask,
            const Tensor& y) {
  constexpr int64_t kLeastRun = 16;
  constexpr int64_t kLongestRun = 256;
  const Layout outer = layout_of(x, ~mask);
  Layout inner = layout_of(x, mask);
  const int64_t results = outer.count();
  const int64_t inner_step = inner.dimensions()[0].strides[0];
  // Neighbouring threads take whichever are closer in memory: the terms of one result, or results.
  const bool by_results =
      inner.count() <= 8 || (results > 1 && outer.dimensions()[0].strides[0] < inner_step);
  const int64_t lanes = by_results || fold.locates ? 1 : lanes_for(x, outer, inner);
  inner.group(lanes);
  const int64_t items = inner.count();
  const int64_t width = by_results ? 1 : items <= 32 * kLeastRun ? 32 : kThreads;
  const int64_t to_fill =
      std::min(divide_up(2 * resident_threads(), results * width), items / (width * kLeastRun));
  const int64_t chunk =
      divide_up(divide_up(items, std::max(to_fill, divide_up(items, width * kLongestRun))), width) *
      width;
  const int64_t parts = divide_up(items, chunk);

  const Dtype compute = info(x.dtype()).compute;
  const Shape partial{parts, results};
  const Tensor out = parts == 1 ? y : temporary(partial, fold.locates ? kInt64 : compute);
  Tensor values;
  Kernel kernel(kReduce);
  kernel.type("T", compute)
      .text("IDENTITY", fold.identity)
      .text(fold.locates ? "WINS(a, b)" : "FOLD", fold.formula)
      .constant("WIDTH", width)
      .constant("LANES", lanes)
      .text("TERM", fold.term != nullptr ? fold.term : "value")
      .constant("HAS_PLACES", places.defined());
  if (places.defined()) kernel.in("places", places);
  if (fold.locates)
    kernel.out("values", values = temporary(parts == 1 ? Shape{0} : partial, compute));
  kernel.out("y", out)
      .in("x", x)
      .layout("outer", outer)
      .layout("inner", inner)
      .divisor("results", results)
      .size("parts", parts)
      .size("chunk", chunk)
      .size("items", items);
  kernel.launch(divide_up(parts * results * width, kThreads));
  if (parts == 1) return;
  fold.locates ? reduce(fold, values, out, 1, y)
               : reduce(fold.term != nullptr ? kSum : fold, out, {}, 1, y);
}

template <const Fold& kFold>
void reduction_kernel(const Launch& launch) {
  const Tensor& x = launch.inputs[0];
  if (x.numel() == 0) return fill(launch.results[0], &kFold == &kProduct ? 1 : 0);
  reduce(kFold, x, {}, attributes_of<Reduce>(launch).mask(launch.op.name, x.dim()),
         launch.results[0]);
}

[[maybe_unused]] const bool kKernels =
    register_gpu_kernel<SumOp, reduction_kernel<kSum>>() &&
    register_gpu_kernel<NansumOp, reduction_kernel<kNansum>>() &&
    register_gpu_kernel<SumSquaresOp, reduction_kernel<kSquares>>() &&
    register_gpu_kernel<ProdOp, reduction_kernel<kProduct>>() &&
    register_gpu_kernel<AmaxOp, reduction_kernel<kMax>>() &&
    register_gpu_kernel<AminOp, reduction_kernel<kMin>>() &&
    register_gpu_kernel<ArgmaxOp, reduction_kernel<kArgmax>>() &&
    register_gpu_kernel<ArgminOp, reduction_kernel<kArgmin>>();

}  // namespace
}  // namespace keen::detail::gpu
