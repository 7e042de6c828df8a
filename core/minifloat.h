#pragma once

// Floating-point types narrower than float. They only store: arithmetic on them is float's.

#include <bit>
#include <cstdint>
#include <type_traits>

namespace keen {
namespace detail {

/// A sign, kExponent bits of exponent and kMantissa bits of mantissa, as in IEEE 754. Without
/// kHasInfinity the highest exponent holds numbers too, only all ones is NaN, and overflow
/// saturates.
///
/// Conversions round to nearest, halves to even. They have no branches, so that loops over them are
/// vectorised.
template <int kExponent, int kMantissa, bool kHasInfinity = true>
struct Minifloat {
  using Bits = std::conditional_t<kExponent + kMantissa == 7, uint8_t, uint16_t>;
  /// Of the significand, with the hidden one.
  static constexpr int kDigits = kMantissa + 1;

  Minifloat() = default;
  constexpr Minifloat(float value) : bits(encode(std::bit_cast<uint32_t>(value))) {}
  constexpr operator float() const { return std::bit_cast<float>(decode(bits)); }

  Bits bits;

 private:
  static constexpr int kDropped = 23 - kMantissa;
  static constexpr int kWidth = kExponent + kMantissa;
  static constexpr uint32_t kNaN = (1U << kWidth) - 1;
  static constexpr uint32_t kOverflow = kHasInfinity ? kNaN >> kMantissa << kMantissa : kNaN - 1;
  /// What turns this type's exponent into float's, in float's bits.
  static constexpr uint32_t kRebias = (128U - (1U << (kExponent - 1))) << 23;
  static constexpr uint32_t kLeastNormal = kRebias + (1U << 23);
  static constexpr uint32_t kFloatInfinity = 0x7F800000;
  /// A float whose last place is this type's least denormal, so that adding it does the rounding.
  static constexpr uint32_t kDenormalBase = kLeastNormal + (static_cast<uint32_t>(kDropped) << 23);

  static constexpr uint32_t pick(bool condition, uint32_t a, uint32_t b) {
    const uint32_t mask = 0U - static_cast<uint32_t>(condition);
    return (a & mask) | (b & ~mask);
  }

  static constexpr Bits encode(uint32_t value) {
    const uint32_t size = value & 0x7FFFFFFF;
    const uint32_t half_less_if_even = (1U << (kDropped - 1)) - 1 + (size >> kDropped & 1);
    uint32_t result = (size - kRebias + half_less_if_even) >> kDropped;
    // With float's own exponent, that rounds to infinity and among the denormals too.
    if constexpr (kRebias != 0) {
      result = pick(result > kOverflow, kOverflow, result);
      const float sum = std::bit_cast<float>(size) + std::bit_cast<float>(kDenormalBase);
      result = pick(size < kLeastNormal, std::bit_cast<uint32_t>(sum) - kDenormalBase, result);
    }
    return static_cast<Bits>(pick(size > kFloatInfinity, kNaN, result) | value >> 31 << kWidth);
  }

  static constexpr uint32_t decode(uint32_t value) {
    if constexpr (kRebias == 0) return value << kDropped;
    const uint32_t size = value & kNaN;
    const float denormal =
        std::bit_cast<float>(kDenormalBase + size) - std::bit_cast<float>(kDenormalBase);
    uint32_t result = (size << kDropped) + kRebias;
    result = pick(size >> kMantissa == 0, std::bit_cast<uint32_t>(denormal), result);
    result = pick(kHasInfinity && size == kOverflow, kFloatInfinity, result);
    return pick(size > kOverflow, 0x7FC00000, result) | value >> kWidth << 31;
  }
};

template <class T>
concept IsMinifloat = requires { T::kDigits; };

}  // namespace detail

/// The element of kFloat16. Each of these converts to and from float, and keeps its code in `bits`.
using Half = detail::Minifloat<5, 10>;
/// The element of kBFloat16: float's range with 8 bits of precision.
using BFloat16 = detail::Minifloat<8, 7>;
/// The element of kFloat8_e5m2.
using Float8_e5m2 = detail::Minifloat<5, 2>;
/// The element of kFloat8_e4m3fn. It has no infinity: whatever is larger than 448 becomes 448.
using Float8_e4m3fn = detail::Minifloat<4, 3, false>;

}  // namespace keen
