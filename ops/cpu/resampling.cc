#include <keen/ops/primitives/resampling.h>

#include <keen/core/pool.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/lines.h>

#include <cmath>
#include <numeric>

namespace keen::detail {
namespace {

template <class T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

struct Window {
  Window(int64_t i, int64_t from, int64_t to) {
    __extension__ using Wide = __int128;
    begin = static_cast<int64_t>(Wide{i} * from / to);
    end = static_cast<int64_t>((Wide{i + 1} * from + to - 1) / to);
  }
  int64_t begin;
  int64_t end;
};

/// Keys's cubic, whose slope at 1 is `slope`.
double cubic(double x, double slope) {
  x = std::abs(x);
  return x < 1   ? ((slope + 2) * x - (slope + 3)) * x * x + 1
         : x < 2 ? slope * (((x - 5) * x + 8) * x - 4)
                 : 0;
}

/// Calls `tap(index in the input, weight)` for element i of the result.
template <class Tap>
void for_each_tap(const ResampleOp& op, int64_t i, const Tap& tap) {
  const int64_t from = word(op.from);
  const int64_t to = word(op.to);
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const double step = op.align_corners
                          ? real(from - 1) / real(std::max<int64_t>(to - 1, 1)) * (to > 1)
                      : op.step != 0 ? op.step
                                     : real(from) / real(to);
  const double centre = op.align_corners ? step * real(i) : step * (real(i) + 0.5) - 0.5;
  const auto clamped = [&](double place) {
    return static_cast<int64_t>(std::clamp(place, 0.0, real(from - 1)));
  };
  switch (const auto filter = static_cast<Filter>(op.filter)) {
    // In float32, as in PyTorch: a rounding decides between two elements.
    case Filter::kNearest: return tap(clamped(static_cast<float>(i) * static_cast<float>(step)), 1);
    case Filter::kNearestExact:
      return tap(clamped(static_cast<float>((real(i) + 0.5) * static_cast<float>(step))), 1);
    case Filter::kArea: {
      const Window window(i, from, to);
      for (int64_t j = window.begin; j < window.end; ++j)
        tap(j, 1 / real(window.end - window.begin));
      return;
    }
    case Filter::kLinear: {
      const double place = from == to ? real(i) : std::max(centre, 0.0);
      const double past = std::min(place - real(clamped(place)), 1.0);
      tap(clamped(place), 1 - past);
      return tap(from == to ? i : clamped(place + 1), past);
    }
    case Filter::kCubic:
      for (int j = -1; j <= 2; ++j)
        tap(clamped(std::floor(centre) + j), cubic(std::floor(centre) + j - centre, -0.75));
      return;
    case Filter::kWideLinear:
    case Filter::kWideCubic: {
      const double width = std::max(step, 1.0);
      const double reach = filter == Filter::kWideLinear ? width : 2 * width;
      const double middle = step * (real(i) + 0.5);
      const auto weight = [&](int64_t j) {
        const double distance = (real(j) + 0.5 - middle) / width;
        return filter == Filter::kWideLinear ? std::max(1 - std::abs(distance), 0.0)
                                             : cubic(distance, -0.5);
      };
      const auto begin = static_cast<int64_t>(std::max(middle - reach + 0.5, 0.0));
      const auto end = static_cast<int64_t>(std::min(middle + reach + 0.5, real(from)));
      double total = 0;
      for (int64_t j = begin; j < end; ++j) total += weight(j);
      for (int64_t j = begin; j < end; ++j) tap(j, total != 0 ? weight(j) / total : 0);
    }
  }
}

/// The op as a sparse matrix, row by row.
template <class T>
struct Taps {
  struct Tap {
    int64_t index;
    T weight;
  };

  explicit Taps(const ResampleOp& op) : starts(word(op.transposed ? op.from : op.to) + 2) {
    const auto for_each = [&](const auto& visit) {
      for (int64_t i = 0; i < word(op.to); ++i) {
        for_each_tap(op, i, [&](int64_t j, double weight) {
          op.transposed ? visit(j, i, weight) : visit(i, j, weight);
        });
      }
    };
    for_each([&](int64_t row, int64_t, double) { ++starts[row + 2]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    taps.resize(starts.back());
    for_each([&](int64_t row, int64_t column, double weight) {
      taps[starts[row + 1]++] = {column, static_cast<T>(weight)};
    });
    starts.pop_back();
    width = starts.size() > 1 ? starts[1] : 0;
    for (size_t row = 0; row < starts.size(); ++row) {
      if (starts[row] != width * static_cast<int64_t>(row)) width = 0;
    }
  }

  PooledVector<int64_t> starts;
  PooledVector<Tap> taps;
  /// The taps in each row, if all have as many, and else 0.
  int64_t width;
};

/// One line of consecutive elements. With a kWidth, the compiler unrolls the sum.
template <class T, int64_t kWidth>
void resample_line(const Taps<T>& taps, const T* x, T* y, int64_t count) {
  const auto* tap = taps.taps.data();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t width = kWidth != 0 ? kWidth : taps.starts[i + 1] - taps.starts[i];
    // A window of any width may be long.
    std::conditional_t<kWidth == 0, double, T> sum =
        width > 0 ? x[tap[0].index] * tap[0].weight : 0;
    for (int64_t j = 1; j < width; ++j) sum += x[tap[j].index] * tap[j].weight;
    y[i] = static_cast<T>(sum);
    tap += width;
  }
}

/// A row of the result by the taps [first, last), from rows of `count` consecutive elements.
template <class T>
void resample_row(const Taps<T>& taps, int64_t first, int64_t last, const T* x, T* __restrict y,
                  int64_t count) {
  if (last - first > 256) {
    // Halved, so that the error grows only with the logarithm of the length.
    const Scratch<T> rest(count);
    resample_row(taps, first, std::midpoint(first, last), x, y, count);
    resample_row(taps, std::midpoint(first, last), last, x, rest.data(), count);
    for (int64_t k = 0; k < count; ++k) y[k] += rest[k];
    return;
  }
  if (first == last) std::fill_n(y, count, T{0});
  for (int64_t j = first; j < last; ++j) {
    const T* row = x + taps.taps[j].index * count;
    const T weight = taps.taps[j].weight;
    if (j == first) {
      for (int64_t k = 0; k < count; ++k) y[k] = row[k] * weight;
    } else {
      for (int64_t k = 0; k < count; ++k) y[k] += row[k] * weight;
    }
  }
}

template <class T>
void resample_kernel(const Launch& launch) {
  const auto& op = attributes_of<ResampleOp>(launch);
  const Tensor& result = launch.results[0];
  if (result.numel() == 0 || launch.inputs[0].numel() == 0) return fill_zeros(result);
  const Ints order = memory_order(strides_of(result));
  const Arranged input(launch.inputs[0], order);
  const Lines from(sizes_of(launch.inputs[0]), op.dim, order);
  const int64_t length = size_of(result, op.dim);
  const Taps<T> taps(op);
  const T* x = input.data<T>();
  T* y = elements<T>(result);
  if (from.inner == 1) {
    const auto line = taps.width == 1   ? &resample_line<T, 1>
                      : taps.width == 2 ? &resample_line<T, 2>
                      : taps.width == 4 ? &resample_line<T, 4>
                                        : &resample_line<T, 0>;
    return parallel_for(from.outer, grain_for(std::ssize(taps.taps)),
                        [&](int64_t begin, int64_t end) {
                          for (int64_t i = begin; i < end; ++i)
                            line(taps, x + i * from.length, y + i * length, length);
                        });
  }
  parallel_for(from.outer * length, grain_for(from.inner * std::ssize(taps.taps) / length),
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i)
                   resample_row(taps, taps.starts[i % length], taps.starts[i % length + 1],
                                x + i / length * from.length * from.inner, y + i * from.inner,
                                from.inner);
               });
}

/// The first of the largest elements, or the last NaN.
template <class T>
int64_t place_of_maximum(const T* x, int64_t step, Window window) {
  int64_t index = window.begin;
  T best = x[index * step];
  T sum = best;
  for (int64_t j = index + 1; j < window.end; ++j) {
    const T value = x[j * step];
    // The hint keeps the compiler from a branch, which could not be predicted.
    index = __builtin_expect_with_probability(value > best, 1, 0.5) != 0 ? j : index;
    best = std::max(best, value);
    sum += value;
  }
  for (int64_t j = window.end - 1; std::isnan(sum) && j >= window.begin; --j) {
    if (std::isnan(x[j * step])) return j;
  }
  return index;
}

template <class T>
void adaptive_argmax(const Launch& launch) {
  const int64_t dim = attributes_of<AdaptiveArgmaxOp>(launch).dim;
  const Arranged input = Arranged::computed(launch.inputs[0]);
  const Lines from(sizes_of(launch.inputs[0]), dim);
  const Lines to(sizes_of(launch.results[0]), dim);
  PooledVector<Window> windows;
  windows.reserve(to.length);
  for (int64_t i = 0; i < to.length; ++i) windows.emplace_back(i, from.length, to.length);
  parallel_for(from.count(), grain_for(from.length),
               [&, step = from.inner](int64_t begin, int64_t end) {
                 for (int64_t line = begin; line < end; ++line) {
                   const T* x = input.data<T>() + from.start(line);
                   int64_t* out = elements<int64_t>(launch.results[0]) + to.start(line);
                   for (const Window window : windows) {
                     *out = place_of_maximum(x, step, window);
                     out += step;
                   }
                 }
               });
}

void adaptive_argmax_kernel(const Launch& launch) {
  if (launch.results[0].numel() == 0) return;
  (launch.inputs[0].dtype() == kFloat64 ? adaptive_argmax<double> : adaptive_argmax<float>)(launch);
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<ResampleOp>(
        &by_floating_dtype<resample_kernel<float>, resample_kernel<double>>) &&
    register_cpu_kernel<AdaptiveArgmaxOp>(&adaptive_argmax_kernel);

}  // namespace
}  // namespace keen::detail
