#pragma once

#include <cstdint>
#include <cstring>

namespace keen::detail {

/// to[r * to_stride + c] = from[c * from_stride + r], for a block that fits in the cache.
///
/// Four-byte elements go in tiles of 4 by 4. Wider tiles need shuffles across 128-bit halves, which
/// cost more than they save, so the compiler's portable vectors do for every instruction set.
template <class T>
void transpose_block(int64_t rows, int64_t columns, const T* from, int64_t from_stride, T* to,
                     int64_t to_stride) {
  int64_t c = 0;
  if constexpr (sizeof(T) == 4) {
    using Four [[gnu::vector_size(16)]] = float;
    for (; c + 4 <= columns; c += 4) {
      int64_t r = 0;
      for (; r + 4 <= rows; r += 4) {
        Four in[4];
        for (int i = 0; i < 4; ++i) std::memcpy(&in[i], from + (c + i) * from_stride + r, 16);
        const Four low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
        const Four low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
        const Four high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
        const Four high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
        const Four out[4] = {__builtin_shufflevector(low01, low23, 0, 1, 4, 5),
                             __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
                             __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
                             __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
        for (int i = 0; i < 4; ++i) std::memcpy(to + (r + i) * to_stride + c, &out[i], 16);
      }
      for (; r < rows; ++r) {
        for (int i = 0; i < 4; ++i)
          std::memcpy(to + r * to_stride + c + i, from + (c + i) * from_stride + r, 4);
      }
    }
  }
  for (; c < columns; ++c) {
    for (int64_t r = 0; r < rows; ++r)
      std::memcpy(to + r * to_stride + c, from + c * from_stride + r, sizeof(T));
  }
}

}  // namespace keen::detail
