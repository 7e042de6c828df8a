#include <keen/ops/cpu/converting_gemm.h>

#include <keen/device/backend.h>
#include <keen/device/chunks.h>
#include <keen/device/threads.h>
#include <keen/ops/cpu/convert.h>

#include <algorithm>

namespace keen::detail {
namespace {

/// The length of nearly equal parts of `size`, at most `most` long, that start on multiples of 32.
int64_t part_length(int64_t size, int64_t most) {
  return std::min(size, divide_up(divide_up(size, divide_up(size, most)), 32) * 32);
}

}  // namespace

Matrix<float> StoredMatrix::operator()(const MatrixTile& tile, float* room) const {
  const auto bytes = static_cast<int64_t>(element_size(dtype));
  const char* first = static_cast<const char*>(data) +
                      (tile.row * row_stride + tile.column * column_stride) * bytes;
  if (dtype == kFloat32) return {reinterpret_cast<const float*>(first), row_stride, column_stride};
  if (row_stride == 1 && column_stride != 1) {
    const StoredMatrix lines{data, dtype, column_stride, row_stride};
    return lines({tile.column, tile.columns, tile.row, tile.rows}, room).transposed();
  }
  const Converter convert = converter(kFloat32, dtype);
  for (int64_t row = 0; row < tile.rows; ++row)
    convert(room + row * tile.columns, 1, first + row * row_stride * bytes, column_stride,
            tile.columns);
  return {room, tile.columns, 1};
}

void converting_gemm(const ConvertingProduct& p, ReadTile a, ReadTile b) {
  const int threads = threads_for(p.m * p.n * p.k, 128 << 10);
  // A few rows use each element of b once, so its tile had better be in the nearest cache.
  const bool is_thin = p.m <= 3;
  const int64_t depth = part_length(p.k, is_thin ? 2048 : 256);
  const int64_t height = part_length(p.m, 192);
  const int64_t bands = divide_up(p.m, height);
  const int64_t width = part_length(
      p.n, std::min<int64_t>(is_thin ? 32 : 256, divide_up(p.n, divide_up(threads, bands))));
  const int64_t columns = divide_up(p.n, width);
  const Converter store = converter(p.dtype, kFloat32);
  const auto bytes = static_cast<int64_t>(element_size(p.dtype));

  const auto multiply = [&](int64_t begin, int64_t end) {
    const Scratch<float> room((height + width) * depth + height * width);
    float* const sums = room.data() + (height + width) * depth;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task / columns * height;
      const int64_t column = task % columns * width;
      const int64_t m = std::min(height, p.m - row);
      const int64_t n = std::min(width, p.n - column);
      for (int64_t done = 0; done < p.k; done += depth) {
        const int64_t k = std::min(depth, p.k - done);
        const float* bias = p.bias != nullptr ? p.bias + column : nullptr;
        gemm<float>({m, n, k, a({row, m, done, k}, room.data()),
                     b({done, k, column, n}, room.data() + height * depth), sums, n,
                     done > 0 ? sums : bias, done > 0 ? n : 0});
      }
      for (int64_t i = 0; i < m; ++i)
        store(static_cast<char*>(p.c) + ((row + i) * p.n + column) * bytes, 1, sums + i * n, 1, n);
    }
  };
  const int64_t tasks = bands * columns;
  for_each_chunk(tasks, divide_up(tasks, int64_t{8} * threads), threads, multiply);
}

}  // namespace keen::detail
