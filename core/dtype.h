#pragma once

#include <keen/core/minifloat.h>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace keen {

/// The type of a tensor's elements. Those from kUInt16 on are for storage: they can be viewed,
/// copied, indexed and converted, but take part in no arithmetic.
enum class Dtype : uint8_t {
  kFloat32,
  kFloat64,
  kInt64,
  kInt32,
  kUInt8,
  kBool,
  kFloat16,
  kBFloat16,
  kInt16,
  kInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat8E4M3,
  kFloat8E5M2,
};

inline constexpr Dtype kFloat16 = Dtype::kFloat16, kHalf = kFloat16;
inline constexpr Dtype kBFloat16 = Dtype::kBFloat16;
inline constexpr Dtype kFloat32 = Dtype::kFloat32, kFloat = kFloat32;
inline constexpr Dtype kFloat64 = Dtype::kFloat64, kDouble = kFloat64;
inline constexpr Dtype kFloat8_e4m3fn = Dtype::kFloat8E4M3;
inline constexpr Dtype kFloat8_e5m2 = Dtype::kFloat8E5M2;
inline constexpr Dtype kInt8 = Dtype::kInt8, kChar = kInt8;
inline constexpr Dtype kInt16 = Dtype::kInt16, kShort = kInt16;
inline constexpr Dtype kInt32 = Dtype::kInt32, kInt = kInt32;
inline constexpr Dtype kInt64 = Dtype::kInt64, kLong = kInt64;
inline constexpr Dtype kUInt8 = Dtype::kUInt8, kByte = kUInt8;
inline constexpr Dtype kUInt16 = Dtype::kUInt16;
inline constexpr Dtype kUInt32 = Dtype::kUInt32;
inline constexpr Dtype kUInt64 = Dtype::kUInt64;
inline constexpr Dtype kBool = Dtype::kBool;

namespace detail {

/// In the order of promotion: an operand of a higher category decides the result.
enum class Category : uint8_t { kBool, kInteger, kFloating };

struct DtypeInfo {
  const char* name;
  uint8_t size;
  Category category;
  Dtype compute;  ///< What kernels calculate in; they convert to and from it in blocks.
};

inline constexpr DtypeInfo kDtypes[] = {
    {"float32", 4, Category::kFloating, kFloat32},
    {"float64", 8, Category::kFloating, kFloat64},
    {"int64", 8, Category::kInteger, kInt64},
    {"int32", 4, Category::kInteger, kInt64},
    {"uint8", 1, Category::kInteger, kInt64},
    {"bool", 1, Category::kBool, kInt64},
    {"float16", 2, Category::kFloating, kFloat32},
    {"bfloat16", 2, Category::kFloating, kFloat32},
    {"int16", 2, Category::kInteger, kInt64},
    {"int8", 1, Category::kInteger, kInt64},
    {"uint16", 2, Category::kInteger, kInt64},
    {"uint32", 4, Category::kInteger, kInt64},
    {"uint64", 8, Category::kInteger, kInt64},
    {"float8_e4m3fn", 1, Category::kFloating, kFloat32},
    {"float8_e5m2", 1, Category::kFloating, kFloat32},
};
inline constexpr size_t kDtypeCount = sizeof(kDtypes) / sizeof(kDtypes[0]);

constexpr const DtypeInfo& info(Dtype dtype) { return kDtypes[static_cast<size_t>(dtype)]; }

constexpr bool is_storage_only(Dtype dtype) { return dtype >= kUInt16; }

/// Whether it is a floating-point type that is computed in a wider one.
constexpr bool is_narrow_float(Dtype dtype) {
  return info(dtype).compute == kFloat32 && dtype != kFloat32;
}

/// Calls `body` with a zero of the C++ type that stores `dtype`.
template <class Body>
constexpr decltype(auto) with_type(Dtype dtype, const Body& body) {
  switch (dtype) {
    case kFloat32: return body(float{});
    case kFloat64: return body(double{});
    case kInt64: return body(int64_t{});
    case kInt32: return body(int32_t{});
    case kUInt8: return body(uint8_t{});
    case kBool: return body(bool{});
    case kFloat16: return body(Half{});
    case kBFloat16: return body(BFloat16{});
    case kInt16: return body(int16_t{});
    case kInt8: return body(int8_t{});
    case kUInt16: return body(uint16_t{});
    case kUInt32: return body(uint32_t{});
    case kUInt64: return body(uint64_t{});
    case kFloat8_e4m3fn: return body(Float8_e4m3fn{});
    case kFloat8_e5m2: return body(Float8_e5m2{});
  }
  __builtin_unreachable();
}

/// Integers go by size and sign, since `long long` and int64_t may be two types.
template <class A, class B>
inline constexpr bool kStoresAlike =
    std::is_same_v<A, B> || (std::is_integral_v<A> && std::is_integral_v<B> &&
                             sizeof(A) == sizeof(B) && std::is_signed_v<A> == std::is_signed_v<B> &&
                             !std::is_same_v<A, bool> && !std::is_same_v<B, bool>);

template <class T, size_t kIndex = 0>
constexpr Dtype find_dtype() {
  static_assert(kIndex < kDtypeCount, "Keen has no dtype for this C++ type");
  constexpr auto kDtype = static_cast<Dtype>(kIndex % kDtypeCount);
  if constexpr (kIndex == kDtypeCount ||
                with_type(kDtype, []<class U>(U) { return kStoresAlike<T, U>; })) {
    return kDtype;
  } else {
    return find_dtype<T, kIndex + 1>();
  }
}

}  // namespace detail

/// The dtype whose elements are the C++ type T.
template <class T>
inline constexpr Dtype kDtypeOf = detail::find_dtype<std::remove_cv_t<T>>();

/// Bytes in one element.
constexpr size_t element_size(Dtype dtype) { return detail::info(dtype).size; }

constexpr bool is_floating_point(Dtype dtype) {
  return detail::info(dtype).category == detail::Category::kFloating;
}

/// The dtype of an op on two tensors that both have dimensions, by PyTorch's rule.
constexpr Dtype promote_types(Dtype a, Dtype b) {
  const detail::DtypeInfo& x = detail::info(a);
  const detail::DtypeInfo& y = detail::info(b);
  if (x.category != y.category) return x.category > y.category ? a : b;
  if (x.size != y.size || a == b) return x.size > y.size ? a : b;
  // Of two types of one size, neither holds the other.
  if (is_floating_point(a)) return kFloat32;
  return x.size == 1 ? kInt16 : x.size == 2 ? kInt32 : kInt64;
}

/// "float32".
std::string to_string(Dtype dtype);
std::ostream& operator<<(std::ostream& out, Dtype dtype);

}  // namespace keen
