// A loop for every pair of dtypes would take long to compile. So there are loops only to and from
// the types that kernels compute in, and any other pair goes through one of those, a block at a
// time.

#include <keen/ops/cpu/convert.h>

#include <keen/core/scalar.h>
#include <keen/ops/cpu/targets.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/convert.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/pack.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {
namespace {

/// Converts the whole vectors of float16 with the processor's instructions, and returns how many
/// elements that was. Where it has none, Highway's stand-ins lose NaN and infinity.
template <class To, class From>
int64_t convert_in_hardware([[maybe_unused]] To* out, [[maybe_unused]] const From* in,
                            [[maybe_unused]] int64_t count) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  using V = Pack<float>;
  [[maybe_unused]] const hn::Rebind<hwy::float16_t, V::Tag> halves;
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, Half>) {
    for (; i + V::kLanes <= count; i += V::kLanes) {
      const auto* from = reinterpret_cast<const hwy::float16_t*>(in + i);
      V(hn::PromoteTo(V::Tag(), hn::LoadU(halves, from))).store(out + i);
    }
  } else if constexpr (std::is_same_v<To, Half> && std::is_same_v<From, float>) {
    for (; i + V::kLanes <= count; i += V::kLanes) {
      hn::StoreU(hn::DemoteTo(halves, V::load(in + i).raw), halves,
                 reinterpret_cast<hwy::float16_t*>(out + i));
    }
  }
#endif
  return i;
}

/// The same for bfloat16, which is the upper half of a float. The compiler's own vectors for it
/// mix two widths, and spend most of their time on shuffles.
template <class To, class From>
int64_t convert_upper_halves([[maybe_unused]] To* out, [[maybe_unused]] const From* in,
                             [[maybe_unused]] int64_t count) {
  const hn::ScalableTag<uint32_t> words;
  [[maybe_unused]] const hn::Rebind<uint16_t, decltype(words)> halves;
  [[maybe_unused]] constexpr int64_t kLanes = Pack<float>::kLanes;
  int64_t i = 0;
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, BFloat16>) {
    for (; i + kLanes <= count; i += kLanes) {
      const auto bits = hn::PromoteTo(words, hn::LoadU(halves, &in[i].bits));
      Pack<float>(hn::BitCast(Pack<float>::Tag(), hn::ShiftLeft<16>(bits))).store(out + i);
    }
  } else if constexpr (std::is_same_v<To, BFloat16> && std::is_same_v<From, float>) {
    for (; i + kLanes <= count; i += kLanes) {
      const auto value = Pack<float>::load(in + i);
      const auto bits = hn::BitCast(words, value.raw);
      const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
      const auto rounded = hn::IfThenElse(hn::RebindMask(words, is_nan(value).raw),
                                          hn::Or(bits, hn::Set(words, INT32_MAX)),
                                          hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), odd));
      hn::StoreU(hn::TruncateTo(halves, hn::ShiftRight<16>(rounded)), halves, &out[i].bits);
    }
  }
  return i;
}

/// Converts to integers for as long as whole blocks fit in 32 bits, for which every processor has
/// vector instructions, and returns how many elements that was.
template <class To, class From>
int64_t truncate_small_numbers(To* out, const From* in, int64_t count) {
  constexpr int64_t kBlock = 128;
  int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    int fits = 1;
    for (int64_t i = done; i < done + kBlock; ++i) fits &= std::abs(in[i]) < From(0x1p31);
    if (fits == 0) break;
    for (int64_t i = done; i < done + kBlock; ++i)
      out[i] = static_cast<To>(static_cast<int32_t>(in[i]));
  }
  return done;
}

/// The compiler vectorises the dense case.
template <class To, class From>
[[gnu::flatten]] void convert(void* to, int64_t to_step, const void* from, int64_t from_step,
                              int64_t count) {
  auto* out = static_cast<To*>(to);
  const auto* in = static_cast<const From*>(from);
  if (to_step == 1 && from_step == 1) {
    int64_t i = convert_in_hardware(out, in, count) + convert_upper_halves(out, in, count);
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                  !std::is_same_v<To, bool>) {
      i = truncate_small_numbers(out, in, count);
    }
    for (; i < count; ++i) out[i] = convert_value<To>(in[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i * to_step] = convert_value<To>(in[i * from_step]);
  }
}

template <class Bits>
void copy(void* to, int64_t to_step, const void* from, int64_t from_step, int64_t count) {
  if (to_step == 1 && from_step == 1) {
    std::memmove(to, from, count * sizeof(Bits));
    return;
  }
  // The elements are of some other type, so they are moved as bytes.
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
  constexpr int64_t kBytes = sizeof(Bits);
  if (to_step == 1 && from_step == 0) {
    Bits value = 0;
    std::memcpy(&value, in, kBytes);
    for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * kBytes, &value, kBytes);
  } else if (to_step == 1 && from_step == 2) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * kBytes, in + 2 * i * kBytes, kBytes);
  } else if (to_step == 1 && from_step == -1) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * kBytes, in - i * kBytes, kBytes);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      std::memmove(out + i * to_step * kBytes, in + i * from_step * kBytes, kBytes);
    }
  }
}

template <class T>
constexpr bool kIsComputed = info(kDtypeOf<T>).compute == kDtypeOf<T>;

template <class To, class From>
constexpr bool kHasLoop = [] {
  // A narrow float is rounded from a float in any case, and is exact in one.
  if (IsMinifloat<To> || IsMinifloat<From>)
    return std::is_same_v<To, float> || std::is_same_v<From, float>;
  return kIsComputed<To> || kIsComputed<From>;
}();

/// Null for a pair that has no loop of its own.
Converter direct_converter(Dtype to, Dtype from) {
  if (to == from) return with_bits(to, []<class Bits>(Bits) -> Converter { return &copy<Bits>; });
  return with_type(to, [from]<class To>(To) {
    return with_type(from, []<class From>(From) -> Converter {
      if constexpr (kHasLoop<To, From> && !std::is_same_v<To, From>) return &convert<To, From>;
      return nullptr;
    });
  });
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {
namespace {

[[gnu::noinline]] void convert_in_two_steps(Dtype to_dtype, Dtype from_dtype, void* to,
                                            int64_t to_step, const void* from, int64_t from_step,
                                            int64_t count) {
  constexpr int64_t kBlock = 512;
  alignas(64) std::byte block[kBlock * sizeof(int64_t)];
  const Dtype between =
      is_narrow_float(to_dtype) || is_narrow_float(from_dtype) ? kFloat32 : kInt64;
  const Converter first = converter(between, from_dtype);
  const Converter second = converter(to_dtype, between);
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t length = std::min(kBlock, count - done);
    first(block, 1, static_cast<const char*>(from) + done * from_step * element_size(from_dtype),
          from_step, length);
    second(static_cast<char*>(to) + done * to_step * element_size(to_dtype), to_step, block, 1,
           length);
  }
}

template <size_t... kPair>
std::array<Converter, sizeof...(kPair)> all_converters(std::index_sequence<kPair...> /*pairs*/) {
  std::array<Converter, sizeof...(kPair)> table{
      [](void* to, int64_t to_step, const void* from, int64_t from_step, int64_t count) {
        convert_in_two_steps(static_cast<Dtype>(kPair / kDtypeCount),
                             static_cast<Dtype>(kPair % kDtypeCount), to, to_step, from, from_step,
                             count);
      }...};
  for (size_t pair = 0; pair < table.size(); ++pair) {
    const Converter direct = KEEN_FOR_ISA(direct_converter)(static_cast<Dtype>(pair / kDtypeCount),
                                                            static_cast<Dtype>(pair % kDtypeCount));
    if (direct != nullptr) table[pair] = direct;
  }
  return table;
}

}  // namespace

Converter converter(Dtype to, Dtype from) {
  static const auto table = all_converters(std::make_index_sequence<kDtypeCount * kDtypeCount>());
  return table[static_cast<size_t>(to) * kDtypeCount + static_cast<size_t>(from)];
}

}  // namespace keen::detail
#endif
