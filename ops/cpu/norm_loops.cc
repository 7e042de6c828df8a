#include <keen/ops/cpu/norm_loops.h>

#include <keen/ops/cpu/targets.h>

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/norm_loops.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/pack.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {
namespace {

/// How many terms a lane adds in T, before that sum is added to one in double.
constexpr int64_t kTerms = 64;

template <class T>
[[gnu::flatten]] Sums run_sums(const T* a, T a0, const T* b, T b0, int64_t count) {
  using V = Pack<T>;
  // Independent totals, to hide the latency of an addition.
  constexpr int kChains = 4;
  constexpr int64_t kStep = kChains * V::kLanes;
  Sums sums;
  for (int64_t i = 0; i < count;) {
    const int64_t end = std::min(count, i + kTerms * kStep);
    V plain[kChains];
    V products[kChains];
    for (; i + kStep <= end; i += kStep) {
      for (int c = 0; c < kChains; ++c) {
        const V term = V::load(a + i + c * V::kLanes) - V(a0);
        plain[c] = plain[c] + term;
        products[c] = mul_add(term, V::load(b + i + c * V::kLanes) - V(b0), products[c]);
      }
    }
    for (; i < end; i += V::kLanes) {
      const V term = choose(V::first(end - i), V::load(a + i, end - i) - V(a0), V(0));
      plain[0] = plain[0] + term;
      products[0] = mul_add(term, V::load(b + i, end - i) - V(b0), products[0]);
    }
    sums.plain += sum_of_lanes((plain[0] + plain[1]) + (plain[2] + plain[3]));
    sums.products += sum_of_lanes((products[0] + products[1]) + (products[2] + products[3]));
  }
  return sums;
}

template <class T>
[[gnu::flatten]] void column_sums(const T* a, const T* a0, const T* b, const T* b0, int64_t rows,
                                  int64_t columns, Sums* sums) {
  using V = Pack<T>;
  // More rows than this, far apart, would not stay in the cache until their next columns are read.
  const int64_t band = columns <= 256 ? kTerms : 16;
  for (int64_t first = 0; first < rows; first += band) {
    for_each_vector<T>(columns, [&](int64_t column, int64_t lanes) {
      const V from_a = V::load(a0 + column, lanes);
      const V from_b = V::load(b0 + column, lanes);
      V plain;
      V products;
      for (int64_t row = first; row < std::min(rows, first + band); ++row) {
        const V term = V::load(a + row * columns + column, lanes) - from_a;
        plain = plain + term;
        products = mul_add(term, V::load(b + row * columns + column, lanes) - from_b, products);
      }
      T each[2][V::kLanes];
      plain.store(each[0]);
      products.store(each[1]);
      for (int64_t lane = 0; lane < std::min(lanes, V::kLanes); ++lane) {
        sums[column + lane].plain += each[0][lane];
        sums[column + lane].products += each[1][lane];
      }
    });
  }
}

template <class T>
[[gnu::flatten]] void run_affine(const T* x, const T* g, Affine<T> affine, T* y, int64_t count) {
  using V = Pack<T>;
  for_each_vector<T>(count, [&](int64_t i, int64_t lanes) {
    const V value =
        mul_add(V::load(x + i, lanes) - V(affine.center), V(affine.scale), V(affine.shift));
    (g == nullptr ? value : mul_add(V::load(g + i, lanes), V(affine.gain), value))
        .store(y + i, lanes);
  });
}

template <class T>
[[gnu::flatten]] void column_affine(const T* x, const T* g, Affine<const T*> affine, T* y,
                                    int64_t rows, int64_t columns) {
  using V = Pack<T>;
  for (int64_t at = 0; at < rows * columns; at += columns) {
    for_each_vector<T>(columns, [&](int64_t i, int64_t lanes) {
      const auto of = [&](const T* values) { return V::load(values + i, lanes); };
      const V value = mul_add(of(x + at) - of(affine.center), of(affine.scale), of(affine.shift));
      (g == nullptr ? value : mul_add(of(g + at), of(affine.gain), value)).store(y + at + i, lanes);
    });
  }
}

template <class T>
[[gnu::flatten]] void weigh(const T* x, T mean, T scale, const T* weight, const T* bias, T* y,
                            int64_t count) {
  using V = Pack<T>;
  for_each_vector<T>(count, [&](int64_t i, int64_t lanes) {
    mul_add((V::load(x + i, lanes) - V(mean)) * V(scale), V::load(weight + i, lanes),
            V::load(bias + i, lanes))
        .store(y + i, lanes);
  });
}

template <class T>
[[gnu::flatten]] void weigh_back(const T* x, T mean, T scale, const T* weight, const T* g, T* back,
                                 T* dweight, T* dbias, int64_t count) {
  using V = Pack<T>;
  for_each_vector<T>(count, [&](int64_t i, int64_t lanes) {
    const V gradient = V::load(g + i, lanes);
    (gradient * V::load(weight + i, lanes)).store(back + i, lanes);
    mul_add(gradient, (V::load(x + i, lanes) - V(mean)) * V(scale), V::load(dweight + i, lanes))
        .store(dweight + i, lanes);
    (V::load(dbias + i, lanes) + gradient).store(dbias + i, lanes);
  });
}

template <class T>
NormLoops<T> all_loops() {
  return {&run_sums<T>,      &column_sums<T>, &run_affine<T>,
          &column_affine<T>, &weigh<T>,       &weigh_back<T>};
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {

template <class T>
const NormLoops<T>& NormLoops<T>::get() {
  static const NormLoops loops = KEEN_FOR_ISA(all_loops<T>)();
  return loops;
}

template struct NormLoops<float>;
template struct NormLoops<double>;

}  // namespace keen::detail
#endif
