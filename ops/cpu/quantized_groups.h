// Group<format>: reads 32 values of a packed row. Like pack.h, this header is compiled once for
// each instruction set.

#if defined(KEEN_OPS_CPU_QUANTIZED_GROUPS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEN_OPS_CPU_QUANTIZED_GROUPS_H
#undef KEEN_OPS_CPU_QUANTIZED_GROUPS_H
#else
#define KEEN_OPS_CPU_QUANTIZED_GROUPS_H
#endif

#include <keen/ops/cpu/pack.h>
#include <keen/ops/cpu/quantized_loops.h>
#include <keen/ops/primitives/quantized.h>

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {

/// At most half a group, since the halves of some formats are stored differently.
using CodeTag = hn::CappedTag<int16_t, 16>;
using Codes = hn::Vec<CodeTag>;
inline constexpr int kCodeLanes = hn::MaxLanes(CodeTag());

template <class T>
HWY_INLINE T read_unaligned(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class Byte>
HWY_INLINE Codes load_bytes(const uint8_t* from) {
  return hn::PromoteTo(CodeTag(),
                       hn::LoadU(hn::Rebind<Byte, CodeTag>(), reinterpret_cast<const Byte*>(from)));
}

HWY_INLINE Codes each(int value) { return hn::Set(CodeTag(), static_cast<int16_t>(value)); }

/// The `kCount` bits of each byte from bit number `first`.
template <int kCount>
HWY_INLINE Codes bits_of(const uint8_t* from, int first) {
  return hn::And(hn::ShiftRightSame(load_bytes<uint8_t>(from), first), each((1 << kCount) - 1));
}

template <Quantization kFormat>
class Group {
 public:
  static constexpr bool kHasDepth =
      kFormat == Quantization::kQ4_K || kFormat == Quantization::kQ5_K;
  static constexpr BlockLayout kLayout = layout_of(kFormat);
  static constexpr int64_t kInBlock = kLayout.values > kGroup ? kLayout.values / kGroup : 1;

  /// The bytes of a row for each group, near enough for prefetching.
  static constexpr int64_t kBytes = kLayout.scales_rows() ? kGroup : kLayout.bytes / kInBlock;

  /// `halves` has the value of each float16, which a load broadcasts with no arithmetic.
  HWY_INLINE Group(const uint8_t* row, int64_t number, const float* halves)
      : block_(kLayout.scales_rows()
                   ? row + sizeof(float) + number * kGroup
                   : row + static_cast<size_t>(number) / kInBlock * kLayout.bytes),
        index_(static_cast<int>(static_cast<size_t>(number) % kInBlock)) {
    const auto half_at = [&](int byte) { return halves[read_unaligned<uint16_t>(block_ + byte)]; };
    if constexpr (kLayout.scales_rows()) {
      scale = read_unaligned<float>(row);
    } else if constexpr (kHasDepth) {
      const uint8_t* six = block_ + 4 + index_ % 4;
      const bool is_late = index_ >= 4;
      scale =
          half_at(0) * static_cast<float>(is_late ? (six[8] & 15) | six[0] >> 6 << 4 : six[0] & 63);
      depth =
          half_at(2) * static_cast<float>(is_late ? six[8] >> 4 | six[4] >> 6 << 4 : six[4] & 63);
    } else {
      scale = half_at(kFormat == Quantization::kQ6_K ? 208 : 0);
    }
  }

  /// The codes from number i, which is a multiple of kCodeLanes.
  HWY_INLINE Codes codes(int i) const {
    if constexpr (kFormat == Quantization::kInt8) {
      return load_bytes<int8_t>(block_ + i);
    } else if constexpr (kFormat == Quantization::kQ8_0) {
      return load_bytes<int8_t>(block_ + 2 + i);
    } else if constexpr (kFormat == Quantization::kQ4_0) {
      return hn::Sub(nibbles(block_ + 2, i), each(8));
    } else if constexpr (kFormat == Quantization::kQ5_0) {
      static constexpr int16_t kBits[] = {1,   2,   4,    8,    16,   32,   64,    128,
                                          256, 512, 1024, 2048, 4096, 8192, 16384, INT16_MIN};
      const Codes fifth = each(read_unaligned<int16_t>(block_ + (i < 16 ? 2 : 4)));
      const auto is_set = hn::TestBit(fifth, hn::LoadU(CodeTag(), kBits + i % 16));
      return hn::Sub(nibbles(block_ + 6, i), hn::IfThenZeroElse(is_set, each(16)));
    } else if constexpr (kFormat == Quantization::kQ4_K) {
      return bits_of<4>(block_ + 16 + index_ / 2 * 32 + i, index_ % 2 * 4);
    } else if constexpr (kFormat == Quantization::kQ5_K) {
      return hn::Or(bits_of<4>(block_ + 48 + index_ / 2 * 32 + i, index_ % 2 * 4),
                    hn::ShiftLeft<4>(bits_of<1>(block_ + 16 + i, index_)));
    } else {
      const int half = index_ / 4;
      const int quarter = index_ % 4;
      const Codes low = bits_of<4>(block_ + half * 64 + quarter % 2 * 32 + i, quarter / 2 * 4);
      const Codes high = bits_of<2>(block_ + 128 + half * 32 + i, quarter * 2);
      return hn::Mul(hn::Sub(hn::Or(low, hn::ShiftLeft<4>(high)), each(32)),
                     each(static_cast<int8_t>(block_[192 + 2 * index_ + i / 16])));
    }
  }

  float scale;
  float depth = 0;

 private:
  static HWY_INLINE Codes nibbles(const uint8_t* from, int i) {
    const Codes both = load_bytes<uint8_t>(from + i % 16);
    return i < 16 ? hn::And(both, each(15)) : hn::ShiftRight<4>(both);
  }

  const uint8_t* block_;
  int index_;
};

/// In each lane, the sum of the products of the two 16-bit halves of `a` and `b`.
template <class Tag>
HWY_INLINE hn::Vec<Tag> multiply_pairs([[maybe_unused]] Tag words, hn::Vec<Tag> a, hn::Vec<Tag> b) {
#if HWY_TARGET != HWY_SCALAR && (HWY_MAJOR > 1 || HWY_MINOR > 0)
  const hn::Repartition<int16_t, Tag> halves;
  return hn::WidenMulPairwiseAdd(words, hn::BitCast(halves, a), hn::BitCast(halves, b));
#elif HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // On x86 this is one instruction, which leaves the second sum alone.
  const hn::Repartition<int16_t, Tag> halves;
  auto unused = hn::Zero(words);
  return hn::ReorderWidenMulAccumulate(words, hn::BitCast(halves, a), hn::BitCast(halves, b),
                                       hn::Zero(words), unused);
#else
  return hn::Add(
      hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b)),
      hn::Mul(hn::ShiftRight<16>(hn::ShiftLeft<16>(a)), hn::ShiftRight<16>(hn::ShiftLeft<16>(b))));
#endif
}

using SumTag = hn::CappedTag<int32_t, 8>;

/// Lanes whose sum is that of the products.
HWY_INLINE hn::Vec<SumTag> multiply_codes(Codes a, Codes b) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Mul(hn::PromoteTo(SumTag(), a), hn::PromoteTo(SumTag(), b));
#else
  return multiply_pairs(SumTag(), hn::BitCast(SumTag(), a), hn::BitCast(SumTag(), b));
#endif
}

}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
