#pragma once

// What the kernels that take indices share.

#include <keen/core/fail.h>

#include <cstring>
#include <type_traits>

namespace keen::detail {

[[noreturn, gnu::cold]] inline void throw_bad_index(const char* op, int64_t index, int64_t dim,
                                                    int64_t size) {
  fail(ErrorKind::kIndex, op, "index {} is out of range for dimension {} of size {}", index, dim,
       size);
}

/// One dimension of a tensor, into which indices point.
struct Axis {
  int64_t checked(int64_t index) const {
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size))
      throw_bad_index(op, index, dim, size);
    return index;
  }

  const char* op;
  int64_t dim;
  int64_t size;
};

/// Moves an element of any dtype of this size.
struct Assign {
  template <class Bits>
  void operator()(Bits* to, const Bits* from) const {
    std::memcpy(to, from, sizeof(Bits));
  }
};

/// Integers wrap, and for bools it is "or".
struct Add {
  template <class T>
  void operator()(T* to, const T* from) const {
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    *to = static_cast<T>(static_cast<Wide>(*to) + static_cast<Wide>(*from));
  }
};

/// Calls `body` with a zero of the type that stores `dtype`, which takes part in arithmetic and is
/// no narrow float.
template <class Body>
void with_plain_type(Dtype dtype, const Body& body) {
  with_type(dtype, [&]<class T>(T zero) {
    if constexpr (!is_narrow_float(kDtypeOf<T>) && !is_storage_only(kDtypeOf<T>)) body(zero);
  });
}

}  // namespace keen::detail
