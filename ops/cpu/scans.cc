#include <keen/ops/primitives/scans.h>

#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/lines.h>

#include <cmath>

namespace keen::detail {
namespace {

/// Calls `step(state, offset, position)` along every line, in order, with a state that starts as
/// `initial`.
template <class State, class Step>
void scan(const Lines& lines, bool reverse, State initial, const Step step) {
  constexpr int64_t kBundle = 256;
  const int64_t length = lines.length;
  const int64_t stride = reverse ? -lines.inner : lines.inner;
  if (lines.inner == 1) {
    return parallel_for(lines.outer, grain_for(length), [=](int64_t begin, int64_t end) {
      for (int64_t at = begin * length; at < end * length; at += length) {
        State state = initial;
        if (reverse) {
          for (int64_t i = 0; i < length; ++i) step(state, at + length - 1 - i, i);
        } else {
          for (int64_t i = 0; i < length; ++i) step(state, at + i, i);
        }
      }
    });
  }
  lines.for_each_bundle(kBundle, [=](int64_t at, int64_t columns) {
    if (reverse) at -= (length - 1) * stride;
    State states[kBundle];
    std::fill_n(states, columns, initial);
    for (int64_t i = 0; i < length; ++i, at += stride) {
      for (int64_t column = 0; column < columns; ++column) step(states[column], at + column, i);
    }
  });
}

/// Unsigned integers wrap.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class Def, class T>
void accumulate(const Launch& launch) {
  const auto& op = attributes_of<Def>(launch);
  const Arranged input(launch.inputs[0]);
  const T* x = input.data<T>();
  T* y = elements<T>(launch.results[0]);
  const Lines lines(sizes_of(launch.results[0]), op.dim);
  if constexpr (std::is_same_v<Def, CumsumOp>) {
    scan(lines, op.reverse, Total<T>{0},
         [=](Total<T>& sum, int64_t at, int64_t) { y[at] = static_cast<T>(sum += x[at]); });
  } else {
    scan(lines, false, Total<T>{1},
         [=](Total<T>& product, int64_t at, int64_t) { y[at] = static_cast<T>(product *= x[at]); });
  }
}

template <class Def>
void accumulate_kernel(const Launch& launch) {
  if (launch.results[0].dtype() == kInt64) return accumulate<Def, int64_t>(launch);
  by_floating_dtype<accumulate<Def, float>, accumulate<Def, double>>(launch);
}

template <class T>
void recurrence_kernel(const Launch& launch) {
  const auto& op = attributes_of<RecurrenceOp>(launch);
  const Arranged factors(launch.inputs[0]);
  const Arranged terms(launch.inputs[1]);
  const T* a = factors.data<T>();
  const T* b = terms.data<T>();
  T* y = elements<T>(launch.results[0]);
  scan(Lines(sizes_of(launch.results[0]), op.dim), op.reverse, 0.0,
       [=](double& state, int64_t at, int64_t i) {
         state = i == 0 ? b[at] : a[at] * state + b[at];
         y[at] = static_cast<T>(state);
       });
}

template <class T>
void logcumsumexp_kernel(const Launch& launch) {
  const Arranged input(launch.inputs[0]);
  const T* x = input.data<T>();
  T* y = elements<T>(launch.results[0]);
  const Lines lines(sizes_of(launch.results[0]), attributes_of<LogcumsumexpOp>(launch).dim);
  scan(lines, false, -HUGE_VAL, [=](double& state, int64_t at, int64_t) {
    const double value = x[at];
    // The difference of two equal infinities would be NaN.
    const double distance = value == state ? 0 : std::abs(value - state);
    state = std::max(state, value) + std::log1p(std::exp(-distance));
    y[at] = static_cast<T>(state);
  });
}

void running_extremum_kernel(const Launch& launch) {
  const auto& op = attributes_of<RunningExtremumOp>(launch);
  const Arranged input = Arranged::computed(launch.inputs[0]);
  auto* out = elements<int64_t>(launch.results[0]);
  with_computed_type(launch.inputs[0].dtype(), [&]<class T>(T) {
    struct Best {
      T value;
      int64_t index;
    };
    const T* x = input.data<T>();
    scan(Lines(sizes_of(launch.results[0]), op.dim), false, Best{},
         [=, largest = op.largest](Best& best, int64_t at, int64_t i) {
           const T value = x[at];
           if (i == 0 || std::isnan(value) || (largest ? value >= best.value : value <= best.value))
             best = {value, i};
           out[at] = best.index;
         });
  });
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<CumsumOp>(&accumulate_kernel<CumsumOp>) &&
    register_cpu_kernel<CumprodOp>(&accumulate_kernel<CumprodOp>) &&
    register_cpu_kernel<RecurrenceOp>(
        &by_floating_dtype<recurrence_kernel<float>, recurrence_kernel<double>>) &&
    register_cpu_kernel<LogcumsumexpOp>(
        &by_floating_dtype<logcumsumexp_kernel<float>, logcumsumexp_kernel<double>>) &&
    register_cpu_kernel<RunningExtremumOp>(&running_extremum_kernel);

}  // namespace
}  // namespace keen::detail
