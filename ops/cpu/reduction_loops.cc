#include <keen/ops/cpu/reduction_loops.h>

#include <keen/ops/cpu/targets.h>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/reduction_loops.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/pack.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {
namespace {

/// Independent totals, to hide the latency of an addition.
constexpr int kChains = 4;

/// What an element gives to the fold.
template <Fold kFold, class T>
Pack<T> term(Pack<T> x) {
  if constexpr (kFold == Fold::kNansum) return choose(is_nan(x), Pack<T>(0), x);
  return kFold == Fold::kSquares ? x * x : x;
}

template <Fold kFold, class T>
Pack<T> join(Pack<T> a, Pack<T> b) {
  if constexpr (kFold == Fold::kSum) {
    return a + b;
  } else if constexpr (kFold == Fold::kProduct) {
    return a * b;
  } else {
    return kFold == Fold::kMax ? larger_or_nan(a, b) : smaller_or_nan(a, b);
  }
}

template <Fold kFold, class T, Fold kTerms = kFold>
[[gnu::flatten]] T fold_run(const T* x, int64_t count) {
  using V = Pack<T>;
  const auto load = [x](int64_t i, int64_t lanes) { return term<kTerms>(V::load(x + i, lanes)); };
  const V neutral = kFold == Fold::kSum ? V(0) : kFold == Fold::kProduct ? V(1) : V(x[0]);
  V chains[kChains] = {neutral, neutral, neutral, neutral};
  int64_t i = 0;
  for (; i + kChains * V::kLanes <= count; i += kChains * V::kLanes) {
    for (int c = 0; c < kChains; ++c) {
      chains[c] = join<kFold>(chains[c], load(i + c * V::kLanes, V::kLanes));
    }
  }
  V total = join<kFold>(join<kFold>(chains[0], chains[1]), join<kFold>(chains[2], chains[3]));
  for (; i < count; i += V::kLanes) {
    total = join<kFold>(total, choose(V::first(count - i), load(i, count - i), neutral));
  }
  if constexpr (kFold == Fold::kSum) {
    return sum_of_lanes(total);
  } else {
    if constexpr (kFold != Fold::kProduct) {
      const typename V::Tag tag;
      if (!any_of(is_nan(total)))
        return hn::GetLane(kFold == Fold::kMax ? hn::MaxOfLanes(tag, total.raw)
                                               : hn::MinOfLanes(tag, total.raw));
    }
    T lanes[V::kLanes];
    total.store(lanes);
    total = neutral;
    for (const T lane : lanes) total = join<kFold>(total, V(lane));
    return hn::GetLane(total.raw);
  }
}

template <Fold kFold, class T>
[[gnu::flatten]] void fold_rows(const T* x, int64_t rows, int64_t stride, int64_t columns, T* out) {
  using V = Pack<T>;
  int64_t column = 0;
  for (; column + kChains * V::kLanes <= columns; column += kChains * V::kLanes) {
    V chains[kChains];
    for (int c = 0; c < kChains; ++c) chains[c] = V::load(x + column + c * V::kLanes);
    for (int64_t r = 1; r < rows; ++r) {
      for (int c = 0; c < kChains; ++c) {
        chains[c] = join<kFold>(chains[c], V::load(x + r * stride + column + c * V::kLanes));
      }
    }
    for (int c = 0; c < kChains; ++c) chains[c].store(out + column + c * V::kLanes);
  }
  for (; column < columns; column += V::kLanes) {
    V total = V::load(x + column, columns - column);
    for (int64_t r = 1; r < rows; ++r) {
      total = join<kFold>(total, V::load(x + r * stride + column, columns - column));
    }
    total.store(out + column, columns - column);
  }
}

template <class T>
[[gnu::flatten]] int64_t find(const T* x, int64_t count, T value) {
  using V = Pack<T>;
  for (int64_t i = 0;; i += V::kLanes) {
    const V lanes = V::load(x + i, count - i);
    const Mask<T> found = (lanes == V(value)) | is_nan(lanes);
    if (any_of(found)) return i + hn::FindFirstTrue(hn::ScalableTag<T>(), found.raw);
  }
}

template <Fold kFold, class T>
[[gnu::flatten]] void copy_terms(void* to, int64_t to_step, const void* from, int64_t from_step,
                                 int64_t count) {
  using V = Pack<T>;
  auto* out = static_cast<T*>(to);
  const auto* in = static_cast<const T*>(from);
  if (to_step == 1 && from_step == 1)
    return for_each_vector<T>(count, [&](int64_t i, int64_t lanes) {
      term<kFold>(V::load(in + i, lanes)).store(out + i, lanes);
    });
  for (int64_t i = 0; i < count; ++i)
    out[i * to_step] = hn::GetLane(term<kFold>(V(in[i * from_step])).raw);
}

template <Fold kFold, class T>
FoldLoops<T> sum_of_terms() {
  return {&fold_run<Fold::kSum, T, kFold>, &fold_rows<Fold::kSum, T>, &find<T>,
          &copy_terms<kFold, T>};
}

template <class T>
FoldLoops<T> loops_of(Fold fold) {
  if (fold == Fold::kNansum) return sum_of_terms<Fold::kNansum, T>();
  if (fold == Fold::kSquares) return sum_of_terms<Fold::kSquares, T>();
  if (fold == Fold::kSum) return {&fold_run<Fold::kSum, T>, &fold_rows<Fold::kSum, T>, &find<T>};
  if (fold == Fold::kProduct)
    return {&fold_run<Fold::kProduct, T>, &fold_rows<Fold::kProduct, T>, &find<T>};
  if (fold == Fold::kMax) return {&fold_run<Fold::kMax, T>, &fold_rows<Fold::kMax, T>, &find<T>};
  return {&fold_run<Fold::kMin, T>, &fold_rows<Fold::kMin, T>, &find<T>};
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {

template <class T>
FoldLoops<T> fold_loops(Fold fold) {
  return KEEN_FOR_ISA(loops_of<T>)(fold);
}

template FoldLoops<float> fold_loops(Fold);
template FoldLoops<double> fold_loops(Fold);
template FoldLoops<int64_t> fold_loops(Fold);

}  // namespace keen::detail
#endif
