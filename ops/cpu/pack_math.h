// Elementary functions of a Pack, right for every argument. Highway's hold only within a range, and
// give finite nonsense outside it. Compiled once for each instruction set.

#if defined(KEEN_OPS_CPU_PACK_MATH_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEN_OPS_CPU_PACK_MATH_H
#undef KEEN_OPS_CPU_PACK_MATH_H
#else
#define KEEN_OPS_CPU_PACK_MATH_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <keen/ops/cpu/pack.h>

#include <cmath>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {

/// The slow way, for rare arguments.
template <class T>
[[gnu::noinline]] Pack<T> lane_by_lane(T (*function)(T, T), Pack<T> a, Pack<T> b) {
  T x[Pack<T>::kLanes];
  T y[Pack<T>::kLanes];
  a.store(x);
  b.store(y);
  for (int64_t i = 0; i < Pack<T>::kLanes; ++i) x[i] = function(x[i], y[i]);
  return Pack<T>::load(x);
}

template <std::floating_point T>
Pack<T> round(Pack<T> x) {
  if constexpr (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) {
    return lane_by_lane<T>([](T value, T) { return std::nearbyint(value); }, x, x);
  } else {
    return Pack<T>(hn::CopySign(hn::Round(x.raw), x.raw));
  }
}

template <std::floating_point T>
Pack<T> floor(Pack<T> x) {
  const Pack<T> nearest = round(x);
  return choose(nearest > x, nearest - Pack<T>(1), nearest);
}

template <std::floating_point T>
Pack<T> ceil(Pack<T> x) {
  return -floor(-x);
}

// clang-format off
template <std::integral T> Pack<T> round(Pack<T> x) { return x; }
template <std::integral T> Pack<T> floor(Pack<T> x) { return x; }
template <std::integral T> Pack<T> ceil(Pack<T> x) { return x; }
// clang-format on

template <class T>
Pack<T> exp(Pack<T> x) {
  // Just past where the result overflows, and past where it rounds to zero.
  const Pack<T> high(sizeof(T) == 4 ? 89 : 710);
  const Pack<T> low(sizeof(T) == 4 ? -105 : -746);
  const Mask<T> nan = is_nan(x);
  const auto within = hn::Min(hn::Max(hn::IfThenZeroElse(nan.raw, x.raw), low.raw), high.raw);
  return choose(nan, x, Pack<T>(hn::Exp(hn::ScalableTag<T>(), within)));
}

template <class T>
Pack<T> log(Pack<T> x) {
  const Pack<T> zero(0);
  const Pack<T> infinity(std::numeric_limits<T>::infinity());
  const Mask<T> regular = (x > zero) & (x < infinity);
  const Pack<T> result(hn::Log(hn::ScalableTag<T>(), choose(regular, x, Pack<T>(1)).raw));
  if (all_of(regular)) return result;
  const Pack<T> nan(std::numeric_limits<T>::quiet_NaN());
  return choose(regular, result, choose(x == zero, -infinity, choose(x < zero, nan, x)));
}

/// Where Highway's reduction of the argument still loses nothing.
template <class T>
bool is_small_angle(Pack<T> x) {
  return all_of(abs(x) <= Pack<T>(HWY_TARGET <= HWY_AVX2 ? 39000 : 100));
}

template <class T>
Pack<T> sin(Pack<T> x) {
  if (is_small_angle(x)) return Pack<T>(hn::Sin(hn::ScalableTag<T>(), x.raw));
  return lane_by_lane<T>([](T value, T) { return std::sin(value); }, x, x);
}

template <class T>
Pack<T> cos(Pack<T> x) {
  if (is_small_angle(x)) return Pack<T>(hn::Cos(hn::ScalableTag<T>(), x.raw));
  return lane_by_lane<T>([](T value, T) { return std::cos(value); }, x, x);
}

template <class T>
Pack<T> tanh(Pack<T> x) {
  const Mask<T> nan = is_nan(x);
  return choose(nan, x, Pack<T>(hn::Tanh(hn::ScalableTag<T>(), choose(nan, Pack<T>(0), x).raw)));
}

/// Wraps on overflow. A negative exponent gives the true result, rounded towards zero.
inline int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

template <class T>
Pack<T> pow(Pack<T> x, Pack<T> y) {
  using V = Pack<T>;
  if (all_of(y == V(2))) return x * x;
  if (all_of(y == V(1))) return x;
  if (all_of(y == V(3))) return x * x * x;
  if constexpr (std::integral<T>) {
    return lane_by_lane<T>(&integer_power, x, y);
  } else {
    if (all_of(y == V(-1))) return V(1) / x;
    if (all_of((y == V(0.5)) & (x > V(0)))) return sqrt(x);
    if (all_of((y == V(-0.5)) & (x > V(0)))) return V(1) / sqrt(x);
    return lane_by_lane<T>([](T base, T exponent) { return std::pow(base, exponent); }, x, y);
  }
}

}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
