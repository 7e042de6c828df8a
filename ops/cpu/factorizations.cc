// Each problem is halved recursively, so that nearly all of its arithmetic is in matrix products.

#include <keen/ops/cpu/factorizations.h>

#include <keen/core/pool.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/kernel.h>
#include <keen/ops/cpu/targets.h>

#include <algorithm>
#include <cmath>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/factorizations.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/pack.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {
namespace {

/// y = (y - the sum of factors[j * step] times row j of x, for j below `rows`) / divisor.
template <class T>
[[gnu::flatten]] void eliminate(T* y, int64_t count, const T* factors, int64_t step, const T* x,
                                int64_t stride, int64_t rows, T divisor) {
  using V = Pack<T>;
  for_each_vector<T>(count, [&](int64_t i, int64_t lanes) {
    V rest = V::load(y + i, lanes);
    for (int64_t j = 0; j < rows; ++j)
      rest = mul_add(V(-factors[j * step]), V::load(x + j * stride + i, lanes), rest);
    (divisor == 1 ? rest : rest / V(divisor)).store(y + i, lanes);
  });
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {
namespace {

constexpr int64_t kSmall = 16;

int64_t first_half(int64_t n) { return divide_up(n / 2, kSmall) * kSmall; }

/// c [m, n] -= a [m, k] * b [k, n].
template <class T>
void subtract_product(Rows<T> c, int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b) {
  gemm<T>({.m = m,
           .n = n,
           .k = k,
           .a = a,
           .b = b,
           .c = c.data,
           .c_stride = c.stride,
           .addend = c.data,
           .addend_stride = c.stride,
           .subtracts = true});
}

template <class T>
void solve_on_this_thread(const Triangle<T>& t, Rows<T> b, int64_t columns) {
  if (t.n <= kSmall) {
    const auto eliminate = KEEN_FOR_ISA(eliminate<T>);
    for (int64_t done = 0; done < t.n; ++done) {
      const int64_t row = t.upper ? t.n - 1 - done : done;
      const int64_t first = t.upper && done > 0 ? row + 1 : 0;
      eliminate(b[row], columns, t.a.from(row, first).data, t.a.column_stride, b[first], b.stride,
                done, t.unit ? 1 : *t.a.from(row, row).data);
    }
    return;
  }
  const int64_t half = first_half(t.n);
  const int64_t early = t.upper ? half : 0;
  const int64_t late = t.upper ? 0 : half;
  const int64_t count = t.upper ? t.n - half : half;
  solve_on_this_thread<T>({t.a.from(early, early), count, t.upper, t.unit}, b.from(early, 0),
                          columns);
  subtract_product(b.from(late, 0), t.n - count, columns, count, t.a.from(late, early),
                   b.from(early, 0).matrix());
  solve_on_this_thread<T>({t.a.from(late, late), t.n - count, t.upper, t.unit}, b.from(late, 0),
                          columns);
}

/// Factorises a few columns from `first`, below that row, in a copy in which each is consecutive.
template <class T>
void factorize_panel(Rows<T> a, int64_t n, int64_t first, int64_t width, int64_t* order) {
  const auto eliminate = KEEN_FOR_ISA(eliminate<T>);
  const int64_t height = n - first;
  const Scratch<T> room(width * height);
  const Rows<T> panel{room.data(), height};
  for (int64_t i = 0; i < height; ++i) {
    for (int64_t j = 0; j < width; ++j) panel[j][i] = a[first + i][first + j];
  }
  for (int64_t j = 0; j < width; ++j) {
    T* column = panel[j];
    for (int64_t i = 1; i < j; ++i) {
      for (int64_t k = 0; k < i; ++k) column[i] -= panel[k][i] * column[k];
    }
    eliminate(column + j, height - j, column, 1, panel[0] + j, height, j, 1);
    int64_t pivot = j;
    T largest = std::abs(column[j]);
    for (int64_t i = j + 1; i < height; ++i) {
      if (std::abs(column[i]) > largest) [[unlikely]]
        largest = std::abs(column[pivot = i]);
    }
    if (pivot != j) {
      for (int64_t k = 0; k < width; ++k) std::swap(panel[k][j], panel[k][pivot]);
      std::swap_ranges(a[first + j], a[first + j] + n, a[first + pivot]);
      std::swap(order[first + j], order[first + pivot]);
    }
    if (column[j] != 0)
      eliminate(column + j + 1, height - j - 1, column, 0, column, 0, 0, column[j]);
  }
  for (int64_t i = 0; i < height; ++i) {
    for (int64_t j = 0; j < width; ++j) a[first + i][first + j] = panel[j][i];
  }
}

/// The plain algorithm, for a matrix whose rows would not fill a vector.
template <class T>
void factorize_tiny(Rows<T> a, int64_t n, int64_t* order) {
  for (int64_t j = 0; j < n - 1; ++j) {
    int64_t pivot = j;
    for (int64_t i = j + 1; i < n; ++i)
      pivot = std::abs(a[i][j]) > std::abs(a[pivot][j]) ? i : pivot;
    for (int64_t k = 0; k < n; ++k) std::swap(a[j][k], a[pivot][k]);
    std::swap(order[j], order[pivot]);
    if (a[j][j] == 0) continue;
    for (int64_t i = j + 1; i < n; ++i) {
      const T factor = a[i][j] /= a[j][j];
      for (int64_t k = j + 1; k < n; ++k) a[i][k] -= factor * a[j][k];
    }
  }
}

template <class T>
void factorize_columns(Rows<T> a, int64_t n, int64_t first, int64_t width, int64_t* order) {
  if (width <= kSmall) return factorize_panel(a, n, first, width, order);
  const int64_t half = first_half(width);
  const int64_t middle = first + half;
  factorize_columns(a, n, first, half, order);
  Factorizations<T>::solve({a.from(first, first).matrix(), half, false, true},
                           a.from(first, middle), width - half);
  subtract_product(a.from(middle, middle), n - middle, width - half, half,
                   a.from(middle, first).matrix(), a.from(first, middle).matrix());
  factorize_columns(a, n, middle, width - half, order);
}

/// The upper half of c [n, n] -= the transpose of u [k, n] times u.
template <class T>
void subtract_square(Rows<T> c, int64_t n, int64_t k, Matrix<T> u) {
  if (n <= 8 * kSmall) return subtract_product(c, n, n, k, u.transposed(), u);
  const int64_t half = first_half(n);
  subtract_square(c, half, k, u);
  subtract_product(c.from(0, half), half, n - half, k, u.transposed(), u.from(0, half));
  subtract_square(c.from(half, half), n - half, k, u.from(0, half));
}

}  // namespace

template <class T>
void Factorizations<T>::solve(const Triangle<T>& triangle, Rows<T> b, int64_t columns) {
  constexpr int64_t kBand = 32;
  parallel_for(divide_up(columns, kBand), grain_for(triangle.n * triangle.n * kBand / 8),
               [&](int64_t begin, int64_t end) {
                 solve_on_this_thread(triangle, b.from(0, begin * kBand),
                                      std::min(end * kBand, columns) - begin * kBand);
               });
}

template <class T>
void Factorizations<T>::lu(Rows<T> a, int64_t n, int64_t* order) {
  n <= 8 ? factorize_tiny(a, n, order) : factorize_columns(a, n, 0, n, order);
}

template <class T>
int64_t Factorizations<T>::cholesky(Rows<T> a, int64_t n) {
  if (n <= kSmall) {
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t k = 0; k < i; ++k) {
        for (int64_t j = i; j < n; ++j) a[i][j] -= a[k][i] * a[k][j];
      }
      if (!(a[i][i] > 0)) return i + 1;
      const T root = a[i][i] = std::sqrt(a[i][i]);
      for (int64_t j = i + 1; j < n; ++j) a[i][j] /= root;
    }
    return 0;
  }
  const int64_t half = first_half(n);
  if (const int64_t failed = cholesky(a, half)) return failed;
  solve({a.matrix().transposed(), half, false, false}, a.from(0, half), n - half);
  subtract_square(a.from(half, half), n - half, half, a.from(0, half).matrix());
  const int64_t failed = cholesky(a.from(half, half), n - half);
  return failed == 0 ? 0 : half + failed;
}

template struct Factorizations<float>;
template struct Factorizations<double>;

}  // namespace keen::detail
#endif
