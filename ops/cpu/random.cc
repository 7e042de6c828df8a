#include <keen/ops/primitives/random.h>

#include <keen/device/parallel.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/philox.h>
#include <keen/ops/cpu/targets.h>

#include <algorithm>
#include <atomic>
#include <numbers>
#include <numeric>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/random.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/pack_math.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {
namespace {

/// The counters are independent, so the compiler vectorises across them.
void philox_blocks(uint64_t seed, uint64_t first, int64_t blocks, uint32_t* words) {
  for (int64_t i = 0; i < blocks; ++i) {
    auto a = static_cast<uint32_t>(first + i);
    auto b = static_cast<uint32_t>((first + i) >> 32);
    uint32_t c = 0;
    uint32_t d = 0;
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; ++round) {
      const uint64_t left = uint64_t{0xD2511F53} * a;
      const uint64_t right = uint64_t{0xCD9E8D57} * c;
      a = static_cast<uint32_t>(right >> 32) ^ b ^
          (static_cast<uint32_t>(seed) + round * 0x9E3779B9);
      c = static_cast<uint32_t>(left >> 32) ^ d ^
          (static_cast<uint32_t>(seed >> 32) + round * 0xBB67AE85);
      b = static_cast<uint32_t>(right);
      d = static_cast<uint32_t>(left);
    }
    words[4 * i] = a;
    words[4 * i + 1] = b;
    words[4 * i + 2] = c;
    words[4 * i + 3] = d;
  }
}

/// Box and Muller's transform: turns two uniform numbers from [0, 1) into two normal ones.
template <class T>
[[gnu::flatten]] void make_normal(T* first, T* second, int64_t count) {
  using V = Pack<T>;
  for (int64_t i = 0; i < count; i += V::kLanes) {
    const V radius = sqrt(V(-2) * log(V(1) - V::load(first + i, count - i)));
    const V angle = V(2 * std::numbers::pi) * V::load(second + i, count - i);
    (radius * sin(angle)).store(first + i, count - i);
    (radius * cos(angle)).store(second + i, count - i);
  }
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {
namespace {

constexpr int64_t kChunk = 512;

/// A part of the stream, which the generator has moved past, as one value of Bits for each element.
template <class Bits>
class Draw {
 public:
  Draw(const Tensor& state, int64_t count)
      : count_(count),
        seed_(elements<int64_t>(state)[0]),
        position_(
            std::atomic_ref(elements<int64_t>(state)[1]).fetch_add(divide_up(count, kPerBlock))) {}

  /// Calls `use(bits, begin, count)` for a chunk of the elements. `bits` is rounded up to a block.
  template <class Use>
  void use_chunk(int64_t chunk, const Use& use) const {
    uint32_t words[kChunk * sizeof(Bits) / 4];
    Bits bits[kChunk];
    const int64_t begin = chunk * kChunk;
    const int64_t count = std::min(kChunk, count_ - begin);
    const int64_t blocks = divide_up(count, kPerBlock);
    philox(seed_, position_ + begin / kPerBlock, blocks, words);
    std::memcpy(bits, words, blocks * 16);
    use(bits, begin, count);
  }

  int64_t chunks() const { return divide_up(count_, kChunk); }

  template <class Use>
  void use_in_parallel(const Use& use) const {
    parallel_for(chunks(), 8, [&](int64_t begin, int64_t end) {
      for (int64_t chunk = begin; chunk < end; ++chunk) use_chunk(chunk, use);
    });
  }

 private:
  static constexpr int64_t kPerBlock = 16 / sizeof(Bits);

  int64_t count_;
  uint64_t seed_;
  uint64_t position_;
};

template <class T>
using BitsFor = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

/// As many of the top bits as T holds exactly, so the result is below 1.
float to_unit(uint32_t bits) {
  return static_cast<float>(static_cast<int32_t>(bits >> 8)) * 0x1p-24F;
}
double to_unit(uint64_t bits) {
  return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53;
}

uint64_t below(uint64_t limit, uint64_t bits) {
  __extension__ using Wide = unsigned __int128;
  return static_cast<uint64_t>(Wide{limit} * bits >> 64);
}

template <class T>
void uniform_kernel(const Launch& launch) {
  const auto& op = attributes_of<UniformOp>(launch);
  const auto from = static_cast<T>(op.from);
  const auto to = static_cast<T>(op.to);
  T* out = elements<T>(launch.results[0]);
  const Draw<BitsFor<T>> draw(launch.inputs[0], launch.results[0].numel());
  draw.use_in_parallel([=](const BitsFor<T>* bits, int64_t begin, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      // Rounding can reach the upper bound, which is not in the range.
      const T value = from + to_unit(bits[i]) * (to - from);
      out[begin + i] = value < to ? value : from;
    }
  });
}

template <class T>
void normal_kernel(const Launch& launch) {
  const auto& op = attributes_of<NormalOp>(launch);
  const auto mean = static_cast<T>(op.mean);
  const auto deviation = static_cast<T>(op.deviation);
  T* out = elements<T>(launch.results[0]);
  const Draw<BitsFor<T>> draw(launch.inputs[0], launch.results[0].numel());
  draw.use_in_parallel([=](const BitsFor<T>* bits, int64_t begin, int64_t count) {
    T halves[2][kChunk / 2];
    const int64_t pairs = divide_up(count, 2);
    for (int64_t i = 0; i < pairs; ++i) {
      halves[0][i] = to_unit(bits[2 * i]);
      halves[1][i] = to_unit(bits[2 * i + 1]);
    }
    KEEN_FOR_ISA(make_normal<T>)(halves[0], halves[1], pairs);
    for (int64_t i = 0; i < count; ++i) out[begin + i] = mean + deviation * halves[i % 2][i / 2];
  });
}

void randint_kernel(const Launch& launch) {
  const auto& op = attributes_of<RandintOp>(launch);
  const auto low = static_cast<uint64_t>(op.low);
  const uint64_t range = static_cast<uint64_t>(op.high) - low;
  auto* out = elements<int64_t>(launch.results[0]);
  const Draw<uint64_t> draw(launch.inputs[0], launch.results[0].numel());
  draw.use_in_parallel([=](const uint64_t* bits, int64_t begin, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      out[begin + i] = static_cast<int64_t>(low + below(range, bits[i]));
    }
  });
}

/// Fisher and Yates's shuffle.
void randperm_kernel(const Launch& launch) {
  const int64_t total = launch.results[0].numel();
  auto* out = elements<int64_t>(launch.results[0]);
  std::iota(out, out + total, int64_t{0});
  const Draw<uint64_t> draw(launch.inputs[0], total);
  for (int64_t chunk = 0; chunk < draw.chunks(); ++chunk) {
    draw.use_chunk(chunk, [=](const uint64_t* bits, int64_t begin, int64_t count) {
      for (int64_t i = begin; i < begin + count; ++i) {
        std::swap(out[i], out[i + below(total - i, bits[i - begin])]);
      }
    });
  }
}

/// Rounding to a narrow float can reach the upper bound once more.
void bounded_uniform_kernel(const Launch& launch) {
  by_floating_dtype<uniform_kernel<float>, uniform_kernel<double>>(launch);
  const auto& op = attributes_of<UniformOp>(launch);
  with_type(op.dtype, [&]<class T>(T) {
    if constexpr (IsMinifloat<T>) {
      const T from = static_cast<float>(op.from);
      const T to = static_cast<float>(op.to);
      for (T& value : std::span(elements<T>(launch.results[0]), launch.results[0].numel())) {
        if (value >= to) value = from;
      }
    }
  });
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<UniformOp>(&bounded_uniform_kernel) &&
    register_cpu_kernel<NormalOp>(
        &by_floating_dtype<normal_kernel<float>, normal_kernel<double>>) &&
    register_cpu_kernel<RandintOp>(&randint_kernel) &&
    register_cpu_kernel<RandpermOp>(&randperm_kernel);

}  // namespace

void philox(uint64_t seed, uint64_t first, int64_t blocks, uint32_t* words) {
  KEEN_FOR_ISA(philox_blocks)(seed, first, blocks, words);
}

}  // namespace keen::detail
#endif
