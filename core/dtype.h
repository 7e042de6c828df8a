#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace keen {

/// The type of a tensor's elements.
enum class Dtype : uint8_t { kFloat32, kFloat64, kInt64, kInt32, kUInt8, kBool };

inline constexpr Dtype kFloat32 = Dtype::kFloat32, kFloat = kFloat32;
inline constexpr Dtype kFloat64 = Dtype::kFloat64, kDouble = kFloat64;
inline constexpr Dtype kInt64 = Dtype::kInt64, kLong = kInt64;
inline constexpr Dtype kInt32 = Dtype::kInt32, kInt = kInt32;
inline constexpr Dtype kUInt8 = Dtype::kUInt8, kByte = kUInt8;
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
    {"float32", 4, Category::kFloating, kFloat32}, {"float64", 8, Category::kFloating, kFloat64},
    {"int64", 8, Category::kInteger, kInt64},      {"int32", 4, Category::kInteger, kInt64},
    {"uint8", 1, Category::kInteger, kInt64},      {"bool", 1, Category::kBool, kInt64},
};
inline constexpr size_t kDtypeCount = sizeof(kDtypes) / sizeof(kDtypes[0]);

constexpr const DtypeInfo& info(Dtype dtype) { return kDtypes[static_cast<size_t>(dtype)]; }

/// Calls `body` with a zero of the C++ type that stores `dtype`.
template <class Body>
decltype(auto) with_type(Dtype dtype, const Body& body) {
  switch (dtype) {
    case kFloat32: return body(float{});
    case kFloat64: return body(double{});
    case kInt64: return body(int64_t{});
    case kInt32: return body(int32_t{});
    case kUInt8: return body(uint8_t{});
    case kBool: return body(bool{});
  }
  __builtin_unreachable();
}

template <class T>
constexpr Dtype find_dtype() {
  constexpr bool kSigned = std::is_integral_v<T> && std::is_signed_v<T>;
  if constexpr (std::is_same_v<T, float>) {
    return kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return kFloat64;
  } else if constexpr (kSigned && sizeof(T) == 8) {
    return kInt64;
  } else if constexpr (kSigned && sizeof(T) == 4) {
    return kInt32;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return kUInt8;
  } else {
    static_assert(std::is_same_v<T, bool>, "Keen has no dtype for this C++ type");
    return kBool;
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
  return x.size >= y.size ? a : b;
}

/// "float32".
std::string to_string(Dtype dtype);
std::ostream& operator<<(std::ostream& out, Dtype dtype);

}  // namespace keen
