// A tile of the result, six rows by a few vectors, stays in registers while a panel of b streams
// from the cache and elements of a are broadcast. Only what the tile cannot read at
// speed is packed, so a small product costs its arithmetic and little else.

#include <keen/ops/cpu/gemm.h>

#include <keen/core/pool.h>
#include <keen/device/chunks.h>
#include <keen/device/parallel.h>
#include <keen/device/threads.h>
#include <keen/ops/cpu/aids.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/targets.h>
#include <keen/ops/cpu/transpose.h>

#include <algorithm>
#include <array>

#ifndef KEEN_OPS_CPU_GEMM_ONCE
#define KEEN_OPS_CPU_GEMM_ONCE
namespace keen::detail {
namespace {

/// A product, or some of one.
template <class T>
struct Part : Product<T> {
  /// Unless it is 0, b is in panels that are this far apart, and its rows are a panel wide.
  int64_t panel_stride = 0;
  const Epilogue* epilogue = nullptr;
  /// The number of c's first element.
  int64_t first = 0;

  Part within(int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    Part part = *this;
    part.m = rows;
    part.n = columns;
    part.a = this->a.from(row, 0);
    part.b.data += panel_stride != 0 ? column / this->b.row_stride * panel_stride
                                     : column * this->b.column_stride;
    part.c += row * this->c_stride + column;
    part.first += row * this->c_stride + column;
    if (part.addend != nullptr) part.addend += row * this->addend_stride + column;
    return part;
  }

  void finish() const {
    if (epilogue == nullptr) return;
    if (this->n == this->c_stride) return epilogue->finish(first, first + this->m * this->n);
    for (int64_t row = 0; row < this->m; ++row)
      epilogue->finish(first + row * this->c_stride, first + row * this->c_stride + this->n);
  }
};

/// Very few rows or columns, and operands that both run along k, as a layer's do on one sample.
/// Packing would cost more than the arithmetic, and a tile would be mostly empty.
template <class T>
bool goes_by_dots(const Product<T>& p) {
  return std::min(p.m, p.n) <= 3 && p.k >= 32 && p.a.column_stride == 1 && p.b.row_stride == 1;
}

}  // namespace
}  // namespace keen::detail
#endif

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/gemm.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/pack.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = 6;
/// With the rows, as many totals as leave a register for each vector of b and one for a.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kNearBytes = (HWY_TARGET == HWY_AVX3 ? 32 : 20) << 10;
/// With AVX-512 the second-level cache keeps up with a tile, and a deeper one is stored less often.
constexpr int64_t kPanelBytes = HWY_TARGET == HWY_AVX3 ? 2 * kNearBytes : kNearBytes;
constexpr int64_t kBlockBytes = 320 << 10;

/// `p.n` columns, at most kVectors vectors' worth, of kRows rows. All of b's vectors are readable.
template <class T, int kRows, int kVectors>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const Product<T>& p) {
  using V = Pack<T>;
  V totals[kRows][kVectors];
  const T* a = p.a.data;
  const T* b = p.b.data;
  const int64_t a_rows = p.a.row_stride;
  const int64_t a_step = p.a.column_stride;
  const int64_t b_step = p.b.row_stride;
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    // The rows of a large result are far apart, where no hardware prefetcher follows.
    for (int64_t i = 0; i < kVectors * V::kLanes; i += 64 / sizeof(T)) {
      __builtin_prefetch(p.c + r * p.c_stride + std::min(i, p.n - 1), 1);
    }
  }
#pragma GCC unroll 2
  for (int64_t left = p.k; left > 0; --left, a += a_step, b += b_step) {
    V row[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) row[v] = V::load(b + v * V::kLanes);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const V factor(a[r * a_rows]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) totals[r][v] = mul_add(factor, row[v], totals[r][v]);
    }
  }
  const int64_t last = p.n - (kVectors - 1) * V::kLanes;
  const T* addend = p.addend;
  const V sign(p.subtracts ? -1 : 1);
  T* c = p.c;
  const int64_t addend_stride = p.addend_stride;
  const int64_t c_stride = p.c_stride;
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t count = v == kVectors - 1 ? last : V::kLanes;
      V total = totals[r][v];
      if (addend != nullptr)
        total = mul_add(sign, total, V::load(addend + r * addend_stride + v * V::kLanes, count));
      total.store(c + r * c_stride + v * V::kLanes, count);
    }
  }
}

/// All the rows of one panel, of at most kVectors vectors. It fetches `next`, a panel that is
/// packed.
template <class T, int kVectors>
void multiply_panel(const Product<T>& whole, const T* next = nullptr) {
  if constexpr (kVectors > 1) {
    if (whole.n <= (kVectors - 1) * Pack<T>::kLanes) return multiply_panel<T, kVectors - 1>(whole);
  }
  // Field by field: the caller has just written them so, and a wider load would wait for that.
  const volatile Product<T>& w = whole;
  Product<T> p{w.m,
               w.n,
               w.k,
               {w.a.data, w.a.row_stride, w.a.column_stride},
               {w.b.data, w.b.row_stride, 1},
               w.c,
               w.c_stride,
               w.addend,
               w.addend_stride,
               w.subtracts};
  constexpr int64_t kLine = 64 / sizeof(T);
  int64_t lines_left = next != nullptr ? p.k * kTileVectors * Pack<T>::kLanes / kLine : 0;
  while (p.m > 0) {
    for (int64_t i = std::min(lines_left, p.k / 2); i > 0; --i, --lines_left, next += kLine)
      __builtin_prefetch(next, 0, 2);
    // Eight rows are two tiles of four: a tile of two could not hide the latency of its additions.
    const int64_t rows = p.m >= kTileRows && p.m != 8 ? kTileRows : p.m >= 4 ? 4 : p.m >= 2 ? 2 : 1;
    if (rows == kTileRows) multiply_tile<T, kTileRows, kVectors>(p);
    if (rows == 4) multiply_tile<T, 4, kVectors>(p);
    if (rows == 2) multiply_tile<T, 2, kVectors>(p);
    if (rows == 1) multiply_tile<T, 1, kVectors>(p);
    p.m -= rows;
    if (p.m == 0) return;
    p.a = p.a.from(rows, 0);
    p.c += rows * p.c_stride;
    if (p.addend != nullptr) p.addend += rows * p.addend_stride;
  }
}

/// Copies a matrix to rows that are `stride` apart, padded with zeros to a whole vector.
template <class T>
[[gnu::flatten]] Matrix<T> pack(int64_t rows, int64_t columns, Matrix<T> from, T* to,
                                int64_t stride) {
  using V = Pack<T>;
  if (from.column_stride == 1) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; c += V::kLanes) {
        V::load(from.data + r * from.row_stride + c, columns - c).store(to + r * stride + c);
      }
    }
    return {to, stride, 1};
  }
  const int64_t ragged = columns % V::kLanes;
  for (int64_t r = 0; ragged != 0 && r < rows; ++r) V(0).store(to + r * stride + columns - ragged);
  if (from.row_stride == 1) {
    transpose_block(rows, columns, from.data, from.column_stride, to, stride);
  } else {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; ++c) to[r * stride + c] = *from.from(r, c).data;
    }
  }
  return {to, stride, 1};
}

/// A product whose a fits in the second-level cache, and whose b is no deeper than a panel.
template <class T>
void multiply_block(Part<T> block) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  constexpr int64_t kWidth = kTileVectors * kLanes;
  // An odd number of cache lines between the rows spreads them over the cache's sets.
  constexpr int64_t kLine = 64 / sizeof(T);
  const int64_t a_stride = (divide_up(block.k, kLine) | 1) * kLine;
  const auto is_far = [&](int64_t stride) {
    return block.k * stride * int64_t{sizeof(T)} > kNearBytes;
  };
  const bool packs_a = is_far(block.a.column_stride) && block.n > 2 * kWidth;
  const Scratch<T> packed_a(packs_a ? block.m * a_stride : 0);
  if (packs_a) block.a = pack(block.m, block.k, block.a, packed_a.data(), a_stride);

  alignas(64) T packed_b[kPanelBytes / sizeof(T)];
  const bool is_packed = block.panel_stride != 0;
  const bool packs_b =
      block.b.column_stride != 1 || (is_far(block.b.row_stride) && block.m > 2 * kTileRows);
  for (int64_t column = 0; column < block.n; column += kWidth) {
    Product<T> panel = block.within(0, block.m, column, std::min(kWidth, block.n - column));
    if (!is_packed && (packs_b || panel.n % kLanes != 0))
      panel.b = pack(panel.k, panel.n, panel.b, packed_b, kWidth);
    // A large weight comes from memory, and the next panel has the time of this one to arrive.
    multiply_panel<T, kTileVectors>(panel, is_packed && column + kWidth < block.n
                                               ? panel.b.data + block.panel_stride
                                               : nullptr);
  }
}

template <class T>
int64_t panel_width() {
  return kTileVectors * Pack<T>::kLanes;
}

template <class T>
void multiply_packed(const Product<T>& p) {
  multiply_panel<T, kTileVectors>(p);
}

/// Takes a product that is one panel as it lies, for which the blocking would cost as much as the
/// arithmetic.
template <class T>
bool multiply_if_small(const Product<T>& p) {
  constexpr int64_t kMostSide = 64;
  if (p.b.column_stride != 1 || p.n % Pack<T>::kLanes != 0 || p.n > panel_width<T>() ||
      p.k > kMostSide / 2 || p.m > kMostSide || p.b.row_stride > kMostSide || goes_by_dots(p))
    return false;
  multiply_panel<T, kTileVectors>(p);
  return true;
}

/// The dot products of `x` with kLines lines, `stride` apart, all of `length` consecutive elements.
template <class T, int kLines>
[[gnu::flatten]] std::array<T, kLines> short_dots(const T* x, const T* lines, int64_t stride,
                                                  int64_t length) {
  using V = Pack<T>;
  // Four totals in all hide the latency of an addition.
  constexpr int kChains = 4 / kLines;
  V chains[kChains][kLines];
  const auto add = [&](V* chain, int64_t i, int64_t lanes) {
    const V factor = V::load(x + i, lanes);
#pragma GCC unroll 4
    for (int line = 0; line < kLines; ++line)
      chain[line] = mul_add(factor, V::load(lines + line * stride + i, lanes), chain[line]);
  };
  int64_t i = 0;
  for (; i + kChains * V::kLanes <= length; i += kChains * V::kLanes) {
#pragma GCC unroll 4
    for (int c = 0; c < kChains; ++c) add(chains[c], i + c * V::kLanes, V::kLanes);
  }
  for (; i < length; i += V::kLanes) add(chains[0], i, length - i);
  std::array<T, kLines> sums{};
  for (int line = 0; line < kLines; ++line) {
    for (int c = 1; c < kChains; ++c) chains[0][line] = chains[0][line] + chains[c][line];
    sums[line] = sum_of_lanes(chains[0][line]);
  }
  return sums;
}

/// The same, halved recursively so that the error grows with the logarithm of the length.
template <class T, int kLines>
std::array<T, kLines> dots(const T* x, const T* lines, int64_t stride, int64_t length) {
  constexpr int64_t kBlock = 256 * Pack<T>::kLanes;
  if (length <= kBlock) return short_dots<T, kLines>(x, lines, stride, length);
  const int64_t half = divide_up(length / 2, kBlock) * kBlock;
  std::array<T, kLines> sums = dots<T, kLines>(x, lines, stride, half);
  const std::array<T, kLines> rest = dots<T, kLines>(x + half, lines + half, stride, length - half);
  // In vectors, where integers wrap.
  for (int line = 0; line < kLines; ++line)
    sums[line] = hn::GetLane((Pack<T>(sums[line]) + Pack<T>(rest[line])).raw);
  return sums;
}

template <class T>
void multiply_by_dots(const Product<T>& p) {
  const bool few_rows = p.m <= p.n;
  const Matrix<T> few = few_rows ? p.a : p.b.transposed();
  const Matrix<T> many = few_rows ? p.b.transposed() : p.a;
  const int64_t count = std::max(p.m, p.n);
  for (int64_t j = 0; j < count;) {
    const int64_t lines = count - j >= 4 ? 4 : 1;
    for (int64_t i = 0; i < std::min(p.m, p.n); ++i) {
      const T* x = few.from(i, 0).data;
      const T* first = many.from(j, 0).data;
      const std::array<T, 4> sums = lines == 4 ? dots<T, 4>(x, first, many.row_stride, p.k)
                                               : std::array<T, 4>{dots<T, 1>(x, first, 0, p.k)[0]};
      for (int64_t line = 0; line < lines; ++line) {
        const int64_t row = few_rows ? i : j + line;
        const int64_t column = few_rows ? j + line : i;
        const T addend = p.addend != nullptr ? p.addend[row * p.addend_stride + column] : 0;
        p.c[row * p.c_stride + column] = hn::GetLane(
            mul_add(Pack<T>(p.subtracts ? -1 : 1), Pack<T>(sums[line]), Pack<T>(addend)).raw);
      }
    }
    j += lines;
  }
}

template <class T>
void multiply(const Part<T>& p) {
  constexpr int64_t kMostDepth =
      std::min<int64_t>(kPanelBytes / (kTileVectors * Pack<T>::kLanes * sizeof(T)), 320);
  if (p.k <= kMostDepth &&
      p.m * std::max(p.k, p.epilogue != nullptr ? p.n : 0) * int64_t{sizeof(T)} <= kBlockBytes) {
    multiply_block(p);
    return p.finish();
  }
  const int64_t depth = divide_up(p.k, divide_up(p.k, kMostDepth));
  // For an epilogue, the block of c must stay in the cache too.
  const int64_t row_bytes =
      std::clamp<int64_t>(p.epilogue != nullptr ? p.n : 0, depth, 8 * depth) * sizeof(T);
  const int64_t rows =
      divide_up(divide_up(p.m, divide_up(p.m, kBlockBytes / row_bytes)), kTileRows) * kTileRows;
  for (int64_t row = 0; row < p.m; row += rows) {
    const Part<T> band = p.within(row, std::min(rows, p.m - row), 0, p.n);
    for (int64_t done = 0; done < p.k; done += depth) {
      Part<T> block = band;
      block.k = std::min(depth, p.k - done);
      block.a = band.a.from(0, done);
      block.b = band.b.from(done, 0);
      if (done > 0) {
        block.addend = block.c;
        block.addend_stride = p.c_stride;
      }
      multiply_block(block);
    }
    band.finish();
  }
}

template <class T>
void multiply_in_dots(const Part<T>& p) {
  multiply_by_dots(p);
  p.finish();
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {

namespace {

constexpr int64_t kMultipliesPerThread = 128 << 10;
/// What stays in a second-level cache, beside the other operands.
constexpr size_t kCachedBytes = 512 << 10;

template <class T>
using Multiply = void (*)(const Part<T>&);

/// Each thread sums over a part of k: for a result too small to share out, and for a weight's
/// gradient, where each then reads only the samples that are in its own cache.
template <class T>
void multiply_in_layers(const Part<T>& p, int parts, Multiply<T> multiply) {
  const Scratch<T> layers(parts * p.m * p.n);
  run_parts(parts, [&](int index) {
    const Share share(p.k, parts, index);
    multiply({{.m = p.m,
               .n = p.n,
               .k = share.end - share.begin,
               .a = p.a.from(0, share.begin),
               .b = p.b.from(share.begin, 0),
               .c = &layers[index * p.m * p.n],
               .c_stride = p.n}});
  });
  // Their sum is one more product, with a row of ones.
  static constexpr T kOne = 1;
  parallel_for(p.m, grain_for(p.n), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      Part<T> sum = p.within(row, 1, 0, p.n);
      sum.k = parts;
      sum.a = {&kOne, 0, 0};
      sum.b = {&layers[row * p.n], p.m * p.n, 1};
      KEEN_FOR_ISA(multiply<T>)(sum);
    }
  });
}

template <class T>
void pack_panels(int64_t k, int64_t n, Matrix<T> b, int64_t width, T* panels) {
  const auto pack = KEEN_FOR_ISA(pack<T>);
  parallel_for(divide_up(n, width), grain_for(k * width), [&](int64_t begin, int64_t end) {
    for (int64_t column = begin * width; column < end * width; column += width)
      pack(k, std::min(width, n - column), b.from(0, column), panels + column * k, width);
  });
}

template <class T>
void share_out(const Part<T>& p, Multiply<T> multiply) {
  const int64_t multiplies = p.m * p.n * p.k;
  if (multiplies < 2 * kMultipliesPerThread) return multiply(p);
  // Threads take columns where they can, since those that share rows each pack or read all of b.
  const bool is_packed = p.panel_stride != 0;
  const bool by_columns = is_packed ? p.n >= p.m && p.n >= 4 * p.b.row_stride : 2 * p.n >= p.m;
  const int64_t unit = !by_columns ? 6 : is_packed ? p.b.row_stride : 64 / sizeof(T);
  const int64_t length = by_columns ? p.n : p.m;
  const int64_t grain = divide_up(kMultipliesPerThread, multiplies / length * unit);
  if (is_packed && !by_columns) {
    // A chunk reads all of b, so it must have enough rows.
    const int64_t rows = std::max<int64_t>(8 * grain, 8) * unit;
    const int parts = threads_for(divide_up(p.m, unit), grain);
    if (parts > 1 && p.m >= 4 * parts * rows) {
      return for_each_chunk(
          p.m, std::max(rows, p.m / (12 * parts * unit) * unit), parts,
          [&](int64_t begin, int64_t end) { multiply(p.within(begin, end - begin, 0, p.n)); });
    }
  }
  parallel_for(divide_up(length, unit), grain, [&](int64_t begin, int64_t end) {
    const int64_t count = std::min(end * unit, length) - begin * unit;
    multiply(by_columns ? p.within(0, p.m, begin * unit, count)
                        : p.within(begin * unit, count, 0, p.n));
  });
}

}  // namespace

template <class T>
void gemm(const Product<T>& product, const ProductAids& aids) {
  static const Multiply<T> in_tiles = KEEN_FOR_ISA(multiply<T>);
  static const Multiply<T> in_dots = KEEN_FOR_ISA(multiply_in_dots<T>);
  const Multiply<T> multiply = goes_by_dots(product) ? in_dots : in_tiles;
  Part<T> p{product, 0, aids.epilogue, aids.first};
  const bool is_deep = p.a.row_stride == 1 && p.k >= 2 * std::max(p.m, p.n) &&
                       p.k >= 128 * get_num_threads() && p.m * p.n * sizeof(T) <= kCachedBytes;
  if ((p.m <= 16 && p.n <= 16) || is_deep) {
    const int64_t multiplies = p.m * p.n * p.k;
    const int parts =
        multiplies < 2 * kMultipliesPerThread ? 1 : threads_for(multiplies, kMultipliesPerThread);
    return parts == 1 ? multiply(p) : multiply_in_layers(p, parts, multiply);
  }
  // Threads that share out many rows also share one packing of b.
  const bool is_tall =
      p.m >= 384 && p.m > p.n && p.n >= 32 && p.k * p.n * sizeof(T) <= kCachedBytes;
  if ((aids.weight == nullptr && !is_tall) || multiply == in_dots) return share_out(p, multiply);
  static const int64_t width = KEEN_FOR_ISA(panel_width<T>)();
  const Packing panels(
      aids.weight, PackedWeight::kPanels, p.k * divide_up(p.n, width) * width * sizeof(T),
      [&](void* memory) { pack_panels(p.k, p.n, p.b, width, static_cast<T*>(memory)); });
  p.b = {panels.data<T>(), width, 1};
  p.panel_stride = p.k * width;
  share_out(p, multiply);
}

template <class T>
void gemm(const Product<T>& product) {
  static const auto in_one_panel = KEEN_FOR_ISA(multiply_if_small<T>);
  if (!in_one_panel(product)) gemm(product, {});
}

template <class T>
Panels<T>::Panels(int64_t k, int64_t n, Matrix<T> b)
    : k_(k),
      n_(n),
      width_(KEEN_FOR_ISA(panel_width<T>)()),
      panels_(k * divide_up(n, width_) * width_) {
  pack_panels(k, n, b, width_, panels_.data());
}

template <class T>
void Panels<T>::multiply(int64_t m, Matrix<T> a, T* c, int64_t c_stride, const T* addend,
                         int64_t addend_stride) const {
  static const auto multiply = KEEN_FOR_ISA(multiply_packed<T>);
  const int64_t grain = divide_up(kMultipliesPerThread, std::max<int64_t>(m, 4) * k_ * width_);
  parallel_for(divide_up(n_, width_), grain, [&](int64_t begin, int64_t end) {
    for (int64_t column = begin * width_; column < end * width_; column += width_) {
      multiply({m,
                std::min(width_, n_ - column),
                k_,
                a,
                {&panels_[column * k_], width_, 1},
                c + column,
                c_stride,
                addend != nullptr ? addend + column : nullptr,
                addend_stride});
    }
  });
}

template class Panels<float>;
template class Panels<double>;
template void gemm(const Product<float>&);
template void gemm(const Product<double>&);
template void gemm(const Product<int64_t>&);
template void gemm(const Product<float>&, const ProductAids&);
template void gemm(const Product<double>&, const ProductAids&);
template void gemm(const Product<int64_t>&, const ProductAids&);

}  // namespace keen::detail
#endif
