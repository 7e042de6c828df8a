#pragma once

#include <keen/core/dim.h>
#include <keen/core/dtype.h>

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <string>
#include <type_traits>

namespace keen {
namespace detail {

/// static_cast, but defined for every value: NaN and what does not fit in 64 bits become the lowest
/// int64_t, as on x86, and narrower integers wrap.
template <class To, class From>
constexpr To convert_value(From value) {
  if constexpr (IsMinifloat<From>) {
    return convert_value<To>(static_cast<float>(value));
  } else if constexpr (IsMinifloat<To>) {
    return static_cast<float>(value);
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    if constexpr (std::is_unsigned_v<To> && sizeof(To) == 8) {
      if (value >= From(0x1p63) && value < From(0x1p64)) return static_cast<To>(value);
    }
    const bool fits = value >= From(-0x1p63) && value < From(0x1p63);
    return static_cast<To>(static_cast<int64_t>(fits ? value : From(-0x1p63)));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace detail

/// A number of any C++ type, or a size that may be symbolic.
class Scalar {
 public:
  constexpr Scalar() : Scalar(0) {}
  template <std::integral T>
  constexpr Scalar(T value)
      : integer_(static_cast<int64_t>(value)),
        kind_(std::same_as<T, bool>                   ? Kind::kBool
              : std::is_unsigned_v<T> && integer_ < 0 ? Kind::kHuge
                                                      : Kind::kInteger) {}
  template <detail::IsMinifloat T>
  constexpr Scalar(T value) : Scalar(static_cast<float>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)), kind_(Kind::kReal) {}
  constexpr Scalar(Dim size)
      : integer_(detail::word(size)),
        kind_(size.is_symbolic() ? Kind::kSymbolic : Kind::kInteger) {}

  constexpr bool is_floating_point() const { return kind_ == Kind::kReal; }
  constexpr bool is_symbolic() const { return kind_ == Kind::kSymbolic; }
  /// The dtype of a tensor made from it: bool, int64 or float32.
  constexpr Dtype dtype() const {
    return kind_ == Kind::kReal ? kFloat32 : kind_ == Kind::kBool ? kBool : kInt64;
  }

  /// Converts to a number type, or to a Dim. A symbolic size converts only to a Dim.
  template <class T>
  T to() const {
    if constexpr (std::same_as<T, Dim>) {
      return is_symbolic() ? __builtin_bit_cast(Dim, integer_) : Dim(to<int64_t>());
    } else {
      if (is_symbolic()) detail::throw_symbolic(to<Dim>());
      if (kind_ == Kind::kHuge) return detail::convert_value<T>(static_cast<uint64_t>(integer_));
      return kind_ == Kind::kReal ? detail::convert_value<T>(real_)
                                  : detail::convert_value<T>(integer_);
    }
  }

 private:
  /// kHuge is an unsigned integer above the largest int64_t.
  enum class Kind : uint8_t { kBool, kInteger, kHuge, kReal, kSymbolic };

  union {
    int64_t integer_;
    double real_;
  };
  Kind kind_;
};

namespace detail {

[[noreturn]] void throw_out_of_range(const char* op, Scalar value, long double low,
                                     long double high);

/// Converts, dropping any fraction, but throws if an integer type or Half has no room for the
/// value. As in PyTorch, an unsigned type takes a negative number that wraps once.
template <class T>
T checked_number(const char* op, Scalar value) {
  if constexpr (std::integral<T> && !std::same_as<T, bool>) {
    constexpr auto kHigh = static_cast<long double>(std::numeric_limits<T>::max());
    constexpr long double kLow = std::is_signed_v<T> ? -kHigh - 1 : -kHigh;
    const auto exact = value.to<long double>();
    if (!(exact > kLow - 1 && exact < kHigh + 1))
      throw_out_of_range(op, value, std::is_signed_v<T> ? kLow : 0, kHigh);
  }
  if constexpr (std::same_as<T, Half>) {
    const auto size = __builtin_fabs(value.to<double>());
    if (size >= 65520 && __builtin_isfinite(size)) throw_out_of_range(op, value, -65504, 65504);
  }
  return value.to<T>();
}

}  // namespace detail

std::string to_string(Scalar value);
std::ostream& operator<<(std::ostream& out, Scalar value);

}  // namespace keen
