// A few rows of x go by dot products straight from the packed bytes, at the speed of the memory.
// For more, a panel of the weight is unpacked to 16 bits once, and tiles of the result stay in
// registers.

#include <keen/ops/cpu/quantized_loops.h>

#include <keen/core/pool.h>
#include <keen/ops/cpu/targets.h>
#include <keen/ops/cpu/transpose.h>
#include <keen/ops/primitives/quantized.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#ifndef KEEN_OPS_CPU_QUANTIZED_LOOPS_ONCE
#define KEEN_OPS_CPU_QUANTIZED_LOOPS_ONCE
namespace keen::detail {
namespace {

const float* values_of_halves() {
  static const float* const table = [] {
    auto* values = new float[1 << 16];
    for (int bits = 0; bits < 1 << 16; ++bits)
      values[bits] = std::bit_cast<Half>(static_cast<uint16_t>(bits));
    return values;
  }();
  return table;
}

}  // namespace
}  // namespace keen::detail
#endif

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/quantized_loops.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/quantized_groups.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {
namespace {

using V = Pack<float>;
using WordTag = hn::ScalableTag<int32_t>;

constexpr int kTileRows = QuantizedLoops::kTileRows;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kWidth = kTileVectors * V::kLanes;
constexpr int64_t kPairs = kGroup / 2;

[[gnu::flatten]] void round_row(const float* values, const RoundedRows& to, int64_t row) {
  const hn::Rebind<int16_t, WordTag> narrow;
  for (int64_t group = row * to.groups; group < (row + 1) * to.groups; ++group, values += kGroup) {
    V most(0);
    V nan_unless_finite(0);
    for (int i = 0; i < kGroup; i += V::kLanes) {
      most = V(hn::Max(most.raw, abs(V::load(values + i)).raw));
      nan_unless_finite = mul_add(V::load(values + i), V(0), nan_unless_finite);
    }
    // Codes stay below 2^14, so that the sum of 32 products fits in 32 bits. Adding half of the
    // last place of a code to the bits carries into the exponent if rounding would.
    const auto bits = std::bit_cast<uint32_t>(hn::GetLane(hn::MaxOfLanes(V::Tag(), most.raw)));
    const uint32_t exponent = std::clamp<uint32_t>((bits + (1 << 9)) >> 23, 14, 255) - 13;
    const V inverse(std::bit_cast<float>((254 - exponent) << 23));
    V total(0);
    for (int i = 0; i < kGroup; i += V::kLanes) {
      const auto codes = hn::NearestInt((V::load(values + i) * inverse).raw);
      hn::StoreU(hn::DemoteTo(narrow, codes), narrow, to.codes + group * kGroup + i);
      total = total + V(hn::ConvertTo(V::Tag(), codes));
    }
    to.scales[group] = std::bit_cast<float>(exponent << 23) + sum_of_lanes(nan_unless_finite);
    to.sums[group] = to.scales[group] * sum_of_lanes(total);
  }
}

template <Quantization kFormat>
[[gnu::flatten]] void unpack(const uint8_t* row, int64_t first, int64_t count, float* values) {
  const float* halves = values_of_halves();
  const hn::Rebind<int16_t, WordTag> narrow;
  for (int64_t number = first; number < first + count; ++number, values += kGroup) {
    const Group<kFormat> group(row, number, halves);
    int16_t codes[kGroup];
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; i += kCodeLanes) hn::StoreU(group.codes(i), CodeTag(), codes + i);
    for (int i = 0; i < kGroup; i += V::kLanes) {
      const V code(hn::ConvertTo(V::Tag(), hn::PromoteTo(WordTag(), hn::LoadU(narrow, codes + i))));
      (code * V(group.scale) - V(group.depth)).store(values + i);
    }
  }
}

/// Row `row` of x with the packed rows from `column`, of which there are `count`, up to four.
template <Quantization kFormat>
[[gnu::flatten]] void four_dots(const PackedProduct& p, int64_t row, int64_t column, int64_t count,
                                const float* halves) {
  using Block = Group<kFormat>;
  const hn::Rebind<float, SumTag> floats;
  const int16_t* codes = p.x.codes + row * p.x.groups * kGroup;
  const float* scales = p.x.scales + row * p.x.groups;
  const uint8_t* lines[4];
  hn::Vec<decltype(floats)> totals[4];
  float below[4] = {};
#pragma GCC unroll 4
  for (int line = 0; line < 4; ++line) {
    lines[line] = p.rows + (column + std::min<int64_t>(line, count - 1)) * p.row_bytes;
    totals[line] = hn::Zero(floats);
  }
  // The four rows are one stretch of memory, which the prefetches walk in order.
  constexpr int64_t kStep = 4 * Block::kBytes;
  const uint8_t* walked = lines[0];
  constexpr int64_t kAhead = 4 << 10;
  for (int64_t number = 0; number < p.x.groups; ++number, codes += kGroup, walked += kStep) {
#pragma GCC unroll 4
    for (int64_t byte = 0; byte < kStep; byte += 64) prefetch(walked, kAhead + byte);
    const auto x_scale = hn::Set(floats, scales[number]);
#pragma GCC unroll 4
    for (int line = 0; line < 4; ++line) {
      const Block group(lines[line], number, halves);
      auto sums = multiply_codes(group.codes(0), hn::LoadU(CodeTag(), codes));
#pragma GCC unroll 4
      for (int i = kCodeLanes; i < kGroup; i += kCodeLanes)
        sums = hn::Add(sums, multiply_codes(group.codes(i), hn::LoadU(CodeTag(), codes + i)));
      totals[line] = hn::MulAdd(hn::ConvertTo(floats, sums),
                                hn::Mul(x_scale, hn::Set(floats, group.scale)), totals[line]);
      if constexpr (Block::kHasDepth)
        below[line] += group.depth * p.x.sums[row * p.x.groups + number];
    }
  }
#pragma GCC unroll 4
  for (int line = 0; line < 4; ++line) {
    if (line >= count) break;
    p.y[row * p.n + column + line] = hn::GetLane(hn::SumOfLanes(floats, totals[line])) -
                                     below[line] + (p.bias != nullptr ? p.bias[column + line] : 0);
  }
}

template <Quantization kFormat>
void multiply_by_dots(const PackedProduct& p, int64_t begin, int64_t end) {
  const float* halves = values_of_halves();
  for (int64_t column = begin; column < end; column += 4) {
    for (int64_t row = 0; row < p.x.count; ++row)
      four_dots<kFormat>(p, row, column, end - column, halves);
  }
}

/// kWidth packed rows as a tile reads them: for each pair of codes, or each group, one word a row.
struct Panel {
  explicit Panel(int64_t groups)
      : pairs(groups * kPairs * kWidth), scales(groups * kWidth), depths(groups * kWidth) {}

  Scratch<int32_t> pairs;
  Scratch<float> scales;
  Scratch<float> depths;
  bool has_depths = false;
};

template <Quantization kFormat>
[[gnu::flatten]] void fill_panel(const PackedProduct& p, int64_t column, int64_t count,
                                 Panel& panel) {
  const float* halves = values_of_halves();
  panel.has_depths = Group<kFormat>::kHasDepth;
  for (int64_t number = 0; number < p.x.groups; ++number) {
    // The next panel's rows are one stretch of memory, which has the time of this one to arrive.
    constexpr int64_t kStep = kWidth * Group<kFormat>::kBytes;
    for (int64_t byte = 0; byte < kStep; byte += 64)
      prefetch(p.rows, (column + kWidth) * p.row_bytes + number * kStep + byte);
    alignas(64) int16_t codes[kWidth][kGroup];
    for (int64_t line = 0; line < kWidth; ++line) {
      const Group<kFormat> group(p.rows + (column + std::min(line, count - 1)) * p.row_bytes,
                                 number, halves);
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; i += kCodeLanes)
        hn::StoreU(group.codes(i), CodeTag(), codes[line] + i);
      panel.scales[number * kWidth + line] = group.scale;
      panel.depths[number * kWidth + line] = group.depth;
    }
    transpose_block(kPairs, kWidth, reinterpret_cast<const int32_t*>(codes), kPairs,
                    &panel.pairs[number * kPairs * kWidth], kWidth);
  }
}

/// Otherwise g++ regroups the additions of integers, keeps each sum twice, and runs out of
/// registers.
HWY_INLINE void keep_in_register([[maybe_unused]] hn::Vec<WordTag>& sum) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("" : "+v"(sum.raw));
#endif
}

/// Writes to `totals` the products of the panel with the rows of x from `row`.
[[gnu::flatten, gnu::noinline]] void multiply_tile(const RoundedRows& x, int64_t row,
                                                   const Panel& panel, float* totals) {
  const int64_t groups = x.groups;
  const int16_t* codes = x.codes + row * groups * kGroup;
  const int32_t* pairs = panel.pairs.data();
  // Filling so few totals with zeros would take a string instruction, and a tenth of the time.
  static constexpr float kZeros[kTileRows * kWidth] = {};
  const float* before = kZeros;
  for (int64_t number = 0; number < groups; ++number, before = totals) {
    hn::Vec<WordTag> sums[kTileRows][kTileVectors];
#pragma GCC unroll 24
    for (int i = 0; i < kTileRows * kTileVectors; ++i)
      sums[i / kTileVectors][i % kTileVectors] = hn::Zero(WordTag());
#pragma GCC unroll 16
    for (int pair = 0; pair < kPairs; ++pair, codes += 2, pairs += kWidth) {
#pragma GCC unroll 6
      for (int r = 0; r < kTileRows; ++r) {
        const auto both = hn::Set(WordTag(), read_unaligned<int32_t>(codes + r * groups * kGroup));
#pragma GCC unroll 4
        for (int v = 0; v < kTileVectors; ++v) {
          sums[r][v] =
              hn::Add(sums[r][v],
                      multiply_pairs(WordTag(), both, hn::LoadU(WordTag(), pairs + v * V::kLanes)));
          keep_in_register(sums[r][v]);
        }
      }
    }
    const float* scales = &panel.scales[number * kWidth];
#pragma GCC unroll 6
    for (int r = 0; r < kTileRows; ++r) {
      const V x_scale(x.scales[(row + r) * groups + number]);
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        const int64_t at = r * kWidth + v * V::kLanes;
        mul_add(V(hn::ConvertTo(V::Tag(), sums[r][v])), x_scale * V::load(scales + v * V::kLanes),
                V::load(before + at))
            .store(totals + at);
      }
    }
  }
}

[[gnu::flatten, gnu::noinline]] void multiply_panel(const PackedProduct& p, const Panel& panel,
                                                    int64_t column, int64_t count) {
  for (int64_t row = 0; row < p.x.count; row += kTileRows) {
    alignas(64) float totals[kTileRows * kWidth];
    multiply_tile(p.x, row, panel, totals);
    for (int64_t r = row; r < std::min(row + kTileRows, p.x.count); ++r) {
      for (int64_t i = 0; i < count; i += V::kLanes) {
        V total = V::load(totals + (r - row) * kWidth + i);
        for (int64_t number = 0; number < p.x.groups && panel.has_depths; ++number)
          total = mul_add(V(-p.x.sums[r * p.x.groups + number]),
                          V::load(&panel.depths[number * kWidth + i]), total);
        if (p.bias != nullptr) total = total + V::load(p.bias + column + i, count - i);
        total.store(p.y + r * p.n + column + i, count - i);
      }
    }
  }
}

template <Quantization kFormat>
void multiply_in_tiles(const PackedProduct& p, int64_t begin, int64_t end) {
  Panel panel(p.x.groups);
  for (int64_t column = begin; column < end; column += kWidth) {
    const int64_t count = std::min(kWidth, end - column);
    fill_panel<kFormat>(p, column, count, panel);
    multiply_panel(p, panel, column, count);
  }
}

// NOLINTBEGIN(google-readability-casting): it takes a template's argument for a cast.
template <Quantization kFormat>
constexpr QuantizedLoops kLoops{&round_row, &unpack<kFormat>, &multiply_by_dots<kFormat>,
                                &multiply_in_tiles<kFormat>, kWidth};
// NOLINTEND(google-readability-casting)

const QuantizedLoops& loops_of(Quantization format) {
  switch (format) {
    case Quantization::kQ8_0: return kLoops<Quantization::kQ8_0>;
    case Quantization::kQ4_0: return kLoops<Quantization::kQ4_0>;
    case Quantization::kQ5_0: return kLoops<Quantization::kQ5_0>;
    case Quantization::kQ4_K: return kLoops<Quantization::kQ4_K>;
    case Quantization::kQ5_K: return kLoops<Quantization::kQ5_K>;
    case Quantization::kQ6_K: return kLoops<Quantization::kQ6_K>;
    default: return kLoops<Quantization::kInt8>;
  }
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {

const QuantizedLoops& QuantizedLoops::of(Quantization format) {
  static const auto loops_of_format = KEEN_FOR_ISA(loops_of);
  return loops_of_format(format);
}

}  // namespace keen::detail
#endif
