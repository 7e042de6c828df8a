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
#include <numbers>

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

/// A function of float64 vectors on float32 ones, whose result is then rounded only once.
template <class Function>
Pack<float> in_double(const Function& function, Pack<float> a, Pack<float> b) {
  using Wide = Pack<double>;
#if HWY_TARGET == HWY_SCALAR
  const Wide result = function(Wide(hn::GetLane(a.raw)), Wide(hn::GetLane(b.raw)));
  return Pack<float>(hn::GetLane(result.raw));
#else
  const hn::Half<Pack<float>::Tag> half;
  const auto wide = [](auto lanes) { return Wide(hn::PromoteTo(Wide::Tag(), lanes)); };
  const Wide low = function(wide(hn::LowerHalf(half, a.raw)), wide(hn::LowerHalf(half, b.raw)));
  const Wide high = function(wide(hn::UpperHalf(half, a.raw)), wide(hn::UpperHalf(half, b.raw)));
  return Pack<float>(
      hn::Combine(Pack<float>::Tag(), hn::DemoteTo(half, high.raw), hn::DemoteTo(half, low.raw)));
#endif
}

/// With the coefficients from the highest power down.
template <class T, size_t kCount>
Pack<T> polynomial(Pack<T> x, const T (&coefficients)[kCount]) {
  // Two at a time, which halves the chain of steps that wait for each other.
  using V = Pack<T>;
  const auto pair = [&](size_t i) {
    return mul_add(V(coefficients[i]), x, V(coefficients[i + 1]));
  };
  V sum = kCount % 2 == 1 ? V(coefficients[0]) : pair(0);
  for (size_t i = 2 - kCount % 2; i < kCount; i += 2) sum = mul_add(sum, x * x, pair(i));
  return sum;
}

/// The same in the fewest steps, for a loop whose other vectors fill the waits.
template <class T, size_t kCount>
Pack<T> horner(Pack<T> x, const T (&coefficients)[kCount]) {
  Pack<T> sum(coefficients[0]);
#pragma GCC unroll 16
  for (size_t i = 1; i < kCount; ++i) sum = mul_add(sum, x, Pack<T>(coefficients[i]));
  return sum;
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
  if constexpr (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) {
    return Pack<T>(hn::Floor(x.raw));
  } else {
    const Pack<T> nearest = round(x);
    return choose(nearest > x, nearest - Pack<T>(1), nearest);
  }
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

/// 2^whole, which must be a normal number.
template <class T>
Pack<T> power_of_two(Pack<T> whole) {
  using Limits = std::numeric_limits<T>;
  // The sum has the biased exponent in its lowest bits, from where a shift puts it in place.
  const Pack<T> sum = whole + Pack<T>(1 / Limits::epsilon() + Limits::max_exponent - 1);
  const auto bits = hn::BitCast(hn::RebindToUnsigned<hn::ScalableTag<T>>(), sum.raw);
  return Pack<T>(hn::BitCast(hn::ScalableTag<T>(), hn::ShiftLeft<Limits::digits - 1>(bits)));
}

/// A nearest whole number, for an x that is small. Unlike round(), it may lose the sign of a zero.
template <class T>
Pack<T> near_whole(Pack<T> x) {
  if constexpr (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) {
    return round(x);
  } else {
    return Pack<T>(hn::Round(x.raw));
  }
}

/// x * 2^whole, for an x near 1 and |whole| <= 250. It may overflow, or be denormal.
inline Pack<float> scaled(Pack<float> x, Pack<float> whole) {
#if HWY_TARGET == HWY_AVX3
  return Pack<float>(
      hn::Vec<Pack<float>::Tag>{_mm512_maskz_scalef_ps(0xFFFF, x.raw.raw, whole.raw.raw)});
#else
  const Pack<float> half = near_whole(whole * Pack<float>(0.5));
  return x * power_of_two(half) * power_of_two(whole - half);
#endif
}

/// The multiples of this first part of ln 2 are exact.
inline constexpr double kLn2High = 0.693359375;

template <class T>
Pack<T> exp(Pack<T> x) {
  using V = Pack<T>;
  // Just past where the result overflows, and past where it rounds to zero.
  const V within =
      at_least(at_most(x, V(sizeof(T) == 4 ? 89 : 710)), V(sizeof(T) == 4 ? -105 : -746));
  if constexpr (sizeof(T) == 4) {
    const V whole = near_whole(within * V(std::numbers::log2e));
    const V rest =
        mul_add(whole, V(kLn2High - std::numbers::ln2), mul_add(whole, V(-kLn2High), within));
    // A minimax fit for |rest| <= 0.35, to 4e-9.
    static constexpr T kFit[] = {
        0.00138131758F, 0.00836941498F, 0.0416684561F, 0.166665148F, 0.499999931F, 1, 1};
    return scaled(horner(rest, kFit), whole);
  } else {
    const Mask<T> nan = is_nan(x);
    return choose(nan, x, V(hn::Exp(hn::ScalableTag<T>(), choose(nan, V(0), within).raw)));
  }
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
  if (is_small_angle(x))
    return choose(x == Pack<T>(0), x, Pack<T>(hn::Sin(hn::ScalableTag<T>(), x.raw)));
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

template <class T>
Mask<T> is_inf(Pack<T> x) {
  if constexpr (std::integral<T>) {
    return Pack<T>::first(0);
  } else {
    return abs(x) == Pack<T>(std::numeric_limits<T>::infinity());
  }
}

template <class T>
Pack<T> copysign(Pack<T> size, Pack<T> sign) {
  if constexpr (std::integral<T>) {
    return choose(sign < Pack<T>(0), -abs(size), abs(size));
  } else {
    return Pack<T>(hn::CopySign(size.raw, sign.raw));
  }
}

template <class T>
Pack<T> expm1(Pack<T> x) {
  // Further out, the subtraction loses nothing.
  const Mask<T> near = abs(x) < Pack<T>(40);
  const Pack<T> result(hn::Expm1(hn::ScalableTag<T>(), choose(near, x, Pack<T>(0)).raw));
  return copysign(all_of(near) ? result : choose(near, result, exp(x) - Pack<T>(1)), x);
}

template <class T>
Pack<T> log1p(Pack<T> x) {
  // Kahan's way: the quotient undoes the rounding of the sum.
  const Pack<T> one(1);
  const Pack<T> sum = x + one;
  return choose(sum == one, x, log(sum) * choose(is_inf(x), one, x / (sum - one)));
}

/// `result`, unless a lane is almost whole: programs count on log2(8) being 3, as it is in libm.
template <class T>
Pack<T> exact_if_whole(Pack<T> result, T (*function)(T, T), Pack<T> x) {
  const Pack<T> miss = abs(result - round(result));
  const bool doubtful = any_of(miss < abs(result) * Pack<T>(8 * std::numeric_limits<T>::epsilon()));
  return doubtful ? lane_by_lane<T>(function, x, x) : result;
}

template <class T>
Pack<T> log2(Pack<T> x) {
  return exact_if_whole<T>(
      log(x) * Pack<T>(std::numbers::log2e), [](T value, T) { return std::log2(value); }, x);
}

template <class T>
Pack<T> log10(Pack<T> x) {
  return exact_if_whole<T>(
      log(x) * Pack<T>(std::numbers::log10e), [](T value, T) { return std::log10(value); }, x);
}

/// 2^x for |x| <= 1/2.
template <class T>
Pack<T> exp2_near_zero(Pack<T> x) {
  if constexpr (sizeof(T) == 4) {
    // A Chebyshev fit of (2^x - 1) / x, to 2e-8, and then the 1.
    static constexpr T kFit[] = {0.000153952528F,
                                 0.00133907002F,
                                 0.00961826322F,
                                 0.0555035752F,
                                 0.240226496F,
                                 0.693147188F,
                                 1};
    return horner(x, kFit);
  } else {
    return exp(x * Pack<T>(std::numbers::ln2));
  }
}

template <class T>
Pack<T> exp2(Pack<T> x) {
  if (!all_of(abs(x) < Pack<T>(std::numeric_limits<T>::max_exponent - 3))) {
    return lane_by_lane<T>([](T value, T) { return std::exp2(value); }, x, x);
  }
  const Pack<T> whole = round(x);
  return power_of_two(whole) * exp2_near_zero(x - whole);
}

template <class T>
Pack<T> atan(Pack<T> x) {
  const Pack<T> far(1e30);
  const Pack<T> size = choose(abs(x) < far, abs(x), far);
  return choose(is_nan(x), x, copysign(Pack<T>(hn::Atan(hn::ScalableTag<T>(), size.raw)), x));
}

// Integer division traps on 0, and on -1 with the lowest integer. The kernel has refused those, but
// the unused lanes of a last vector hold zeros.

/// x / y, which for integers rounds towards zero.
template <class T>
Pack<T> quotient(Pack<T> x, Pack<T> y) {
  if constexpr (std::integral<T>) {
    return lane_by_lane<T>([](T a, T b) { return b == 0 ? 0 : a / b; }, x, y);
  } else {
    return x / y;
  }
}

template <class T>
Pack<T> fmod(Pack<T> x, Pack<T> y) {
  if constexpr (std::integral<T>) {
    return x - quotient(x, y) * y;
  } else {
    if constexpr (sizeof(T) == 4) {
      // With a quotient this small, float64 holds every step exactly.
      const auto exact = [](Pack<double> a, Pack<double> b) { return a - floor(a / b) * b; };
      if (all_of((abs(x) < abs(y) * Pack<T>(0x1p28)) & !is_inf(y)))
        return copysign(in_double(exact, abs(x), abs(y)), x);
    }
    return lane_by_lane<T>([](T a, T b) { return std::fmod(a, b); }, x, y);
  }
}

// clang-format off
template <class T> Pack<T> bit_and(Pack<T> a, Pack<T> b) { return Pack<T>(hn::And(a.raw, b.raw)); }
template <class T> Pack<T> bit_or(Pack<T> a, Pack<T> b) { return Pack<T>(hn::Or(a.raw, b.raw)); }
template <class T> Pack<T> bit_xor(Pack<T> a, Pack<T> b) { return Pack<T>(hn::Xor(a.raw, b.raw)); }
// clang-format on

template <class T>
Pack<T> shift_left(Pack<T> x, Pack<T> places) {
  const Mask<T> within = (places >= Pack<T>(0)) & (places < Pack<T>(64));
  return choose(within, Pack<T>(hn::Shl(x.raw, bit_and(places, Pack<T>(63)).raw)), Pack<T>(0));
}

template <class T>
Pack<T> shift_right(Pack<T> x, Pack<T> places) {
  const Mask<T> within = (places >= Pack<T>(0)) & (places < Pack<T>(64));
  return Pack<T>(hn::Shr(x.raw, choose(within, places, Pack<T>(63)).raw));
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

/// log2(x), rounded, of a positive normal number.
inline Pack<double> nearest_exponent(Pack<double> x) {
  using V = Pack<double>;
  // The biased exponent, shifted into the last bits of 2^52, is a double again.
  const auto bits = hn::BitCast(hn::RebindToUnsigned<V::Tag>(), (x * V(std::numbers::sqrt2)).raw);
  return V(hn::Or(hn::BitCast(V::Tag(), hn::ShiftRight<52>(bits)), V(0x1p52).raw)) -
         V(0x1p52 + 1023);
}

/// x^y for a positive x and a finite y that floats hold, to about 1e-10 within their range. That is
/// half the work of exp(y * log(x)), and rounds to the same float but for one in a thousand.
inline Pack<double> power_of_floats(Pack<double> x, Pack<double> y) {
  using V = Pack<double>;
  // Minimax fits: of log2((1 + s) / (1 - s)) / s in s * s, to 3e-14, and of 2^r, to 1e-12.
  static constexpr double kLog[] = {0.2828883573951089, 0.3199064093636021, 0.4122092365521847,
                                    0.5770779425267668, 0.9617966941127467, 2.8853900817778517};
  static constexpr double kExp[] = {
      1.3178971104100953e-06, 1.5309159402271353e-05, 0.00015403825327624238,
      0.001333345484865453,   0.009618128616266557,   0.0555041093527805,
      0.24022650698110048,    0.6931471805482097,     1};
  const V exponent = nearest_exponent(x);
  const V unit = power_of_two(exponent);
  const V s = (x - unit) / (x + unit);
  const V depth = at_least(at_most(y * mul_add(s, horner(s * s, kLog), exponent), V(200)), V(-200));
  const V whole = near_whole(depth);
  return horner(depth - whole, kExp) * power_of_two(whole);
}

/// x^y to about two units in the last place, for an x from 2^-60 to 2^60 and |y| up to 16. The
/// logarithm is carried in two parts, which takes a fused multiply-add.
inline Pack<double> power_of_doubles(Pack<double> x, Pack<double> y) {
  using V = Pack<double>;
  constexpr double kHigh = 2 * std::numbers::log2e;
  constexpr double kLow = 4.0710547481862066e-17;
  // The series of atanh(s) / s, after its first term.
  static constexpr double kSeries[] = {1.0 / 23, 1.0 / 21, 1.0 / 19, 1.0 / 17, 1.0 / 15, 1.0 / 13,
                                       1.0 / 11, 1.0 / 9,  1.0 / 7,  1.0 / 5,  1.0 / 3};
  const V exponent = nearest_exponent(x);
  const V above = x * power_of_two(-exponent) - V(1);
  const V inverse = V(1) / (above + V(2));
  const V s = above * inverse;
  const V rest = mul_add(s * s * s, horner(s * s, kSeries),
                         mul_add(-s, above, mul_add(s, V(-2), above)) * inverse);
  const V high = s * V(kHigh);
  const V low = mul_add(rest, V(kHigh), mul_add(s, V(kLow), mul_add(s, V(kHigh), -high)));
  const V first = y * exponent;
  const V second = y * high;
  const V lost = mul_add(y, low, mul_add(y, exponent, -first) + mul_add(y, high, -second));
  const V whole = near_whole(first + second);
  return exp2(first - whole + second + lost) * power_of_two(whole);
}

/// It takes registers: a Pack is passed in memory, which would slow the caller's other cases too.
template <class T>
[[gnu::noinline, gnu::flatten]] Pack<T> general_power(hn::Vec<hn::ScalableTag<T>> bases,
                                                      hn::Vec<hn::ScalableTag<T>> exponents) {
  using V = Pack<T>;
  const V x(bases);
  const V y(exponents);
  if constexpr (sizeof(T) == 4) {
    const auto exact = [](Pack<double> a, Pack<double> b) { return power_of_floats(a, b); };
    const V infinity(std::numeric_limits<T>::infinity());
    if (all_of((abs(x) > V(0)) & (abs(x) < infinity) & (abs(y) < infinity) &
               ((x > V(0)) | (round(y) == y)))) {
      const V size = in_double(exact, abs(x), y);
      return choose((x < V(0)) & (round(y * V(0.5)) * V(2) != y), -size, size);
    }
  } else if constexpr (HWY_NATIVE_FMA) {
    // Whole powers are left to the C library, where they are exact if they can be. Each lane
    // chooses for itself, so that a result does not depend on its neighbours.
    const Mask<T> suits = (x >= V(0x1p-60)) & (x <= V(0x1p60)) & (abs(y) < V(16)) & (round(y) != y);
    if (all_of(suits)) return power_of_doubles(x, y);
    const V others =
        lane_by_lane<T>([](T base, T exponent) { return std::pow(base, exponent); }, x, y);
    return any_of(suits)
               ? choose(suits, power_of_doubles(choose(suits, x, V(1)), choose(suits, y, V(1))),
                        others)
               : others;
  }
  return lane_by_lane<T>([](T base, T exponent) { return std::pow(base, exponent); }, x, y);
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
    if (all_of(y == V(-2))) return V(1) / (x * x);
    return general_power<T>(x.raw, y.raw);
  }
}

}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
