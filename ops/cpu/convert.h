#pragma once

#include <keen/core/dtype.h>

namespace keen::detail {

/// Converts `count` elements. Steps are in elements, and that of the source may be 0.
using Converter = void (*)(void* to, int64_t to_step, const void* from, int64_t from_step,
                           int64_t count);

Converter converter(Dtype to, Dtype from);

/// Calls `body` with a zero of an unsigned integer as wide as `dtype`, for code that only moves
/// elements.
template <class Body>
decltype(auto) with_bits(Dtype dtype, const Body& body) {
  switch (element_size(dtype)) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

}  // namespace keen::detail
