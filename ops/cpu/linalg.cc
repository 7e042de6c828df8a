#include <keen/ops/primitives/linalg.h>

#include <keen/core/pool.h>
#include <keen/device/parallel.h>
#include <keen/device/threads.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/factorizations.h>
#include <keen/ops/cpu/kernel.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace keen::detail {
namespace {

/// Where item `index` of the leading dimensions starts, given how many others there are.
template <class T>
T* item_of(const Tensor& x, int64_t index, int64_t kept) {
  T* data = elements<T>(x);
  for (int64_t dim = x.dim() - kept - 1; dim >= 0; index /= size_of(x, dim--))
    data += index % size_of(x, dim) * stride_of(x, dim);
  return data;
}

template <class T>
Matrix<T> matrix_of(const Tensor& x, int64_t index) {
  return {item_of<T>(x, index, 2), x.stride(-2), x.stride(-1)};
}

/// Calls `body(index, rows)` for each matrix of the result, which starts as a copy of `initial`.
template <class T, class Body>
void for_each_matrix(const Tensor& result, const Tensor& initial, const Body& body) {
  if (result.numel() == 0) return;
  copy_elements(result, initial);
  const int64_t elements_each = result.size(-2) * result.size(-1);
  const int64_t count = result.numel() / elements_each;
  // A short batch leaves the threads to each matrix.
  parallel_for(count,
               count < get_num_threads() ? count : grain_for(elements_each * result.size(-2)),
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i)
                   body(i, Rows<T>{elements<T>(result) + i * elements_each, result.size(-1)});
               });
}

std::string describe_matrix(const Tensor& batch, int64_t index) {
  return batch.dim() == 2 ? "the matrix" : fmt::format("matrix {} of the batch", index);
}

template <class T>
void lu_kernel(const Launch& launch) {
  const int64_t n = launch.results[0].size(-1);
  for_each_matrix<T>(launch.results[0], launch.inputs[0], [&](int64_t index, Rows<T> a) {
    int64_t* order = elements<int64_t>(launch.results[1]) + index * n;
    std::iota(order, order + n, 0);
    Factorizations<T>::lu(a, n, order);
    for (int64_t i = 0; i < n && attributes_of<LuOp>(launch).refuses_singular; ++i) {
      if (a[i][i] == 0)
        fail(ErrorKind::kValue, launch.op.name, "{} is singular: pivot {} is zero",
             describe_matrix(launch.inputs[0], index), i);
    }
  });
}

/// Makes row i of b what row order[i] was or, if `inverse`, the other way round.
template <class T>
void reorder_rows(Rows<T> b, int64_t n, const int64_t* order, bool inverse) {
  const Scratch<T> old(n * b.stride);
  std::copy_n(b.data, n * b.stride, old.data());
  for (int64_t i = 0; i < n; ++i)
    std::copy_n(&old[(inverse ? i : order[i]) * b.stride], b.stride, b[inverse ? order[i] : i]);
}

template <class T>
void lu_solve_kernel(const Launch& launch) {
  const bool transposed = attributes_of<LuSolveOp>(launch).transposed;
  const int64_t n = launch.results[0].size(-2);
  const Arranged orders(launch.inputs[3]);
  for_each_matrix<T>(launch.results[0], launch.inputs[1], [&](int64_t index, Rows<T> b) {
    const Matrix<T> lu = matrix_of<T>(launch.inputs[2], index);
    const Matrix<T> factors = transposed ? lu.transposed() : lu;
    const int64_t* order = orders.data<int64_t>() + index * n;
    if (!transposed) reorder_rows(b, n, order, false);
    Factorizations<T>::solve({factors, n, false, !transposed}, b, b.stride);
    Factorizations<T>::solve({factors, n, true, transposed}, b, b.stride);
    if (transposed) reorder_rows(b, n, order, true);
  });
}

template <class T>
void triangular_solve_kernel(const Launch& launch) {
  const auto& op = attributes_of<TriangularSolveOp>(launch);
  const int64_t n = launch.results[0].size(-2);
  for_each_matrix<T>(launch.results[0], launch.inputs[1], [&](int64_t index, Rows<T> b) {
    Factorizations<T>::solve({matrix_of<T>(launch.inputs[0], index), n, op.upper, op.unit}, b,
                             b.stride);
  });
}

template <class T>
void cholesky_kernel(const Launch& launch) {
  const int64_t n = launch.results[0].size(-1);
  for_each_matrix<T>(launch.results[0], launch.inputs[0], [&](int64_t index, Rows<T> a) {
    if (const int64_t failed = Factorizations<T>::cholesky(a, n)) {
      fail(ErrorKind::kValue, launch.op.name,
           "{} is not positive definite: its leading block of size {} is not",
           describe_matrix(launch.inputs[0], index), failed);
    }
    for (int64_t i = 0; i < n; ++i) std::fill_n(a[i], i, T{0});
  });
}

/// 1 for an even number of swaps, and -1 for an odd one. It spoils `order`.
double parity_of(int64_t* order, int64_t n) {
  double parity = 1;
  for (int64_t i = 0; i < n; ++i) {
    for (; order[i] != i; parity = -parity) std::swap(order[i], order[order[i]]);
  }
  return parity;
}

template <class Def, class T>
void pivots_kernel(const Launch& launch) {
  const int64_t n = launch.inputs[1].size(-1);
  const Arranged orders(launch.inputs[2]);
  parallel_for(launch.results[0].numel(), grain_for(16 * n), [&](int64_t begin, int64_t end) {
    const Scratch<int64_t> order(n);
    for (int64_t index = begin; index < end; ++index) {
      std::copy_n(orders.data<int64_t>() + index * n, n, order.data());
      // A mantissa and an exponent, so that only the result can overflow.
      double mantissa = parity_of(order.data(), n);
      int64_t exponent = 0;
      const Matrix<T> lu = matrix_of<T>(launch.inputs[1], index);
      // A few floats cannot overflow a double.
      const bool is_safe = std::is_same_v<Def, DetOp> && sizeof(T) == 4 && n <= 6;
      for (int64_t i = 0; i < n; ++i) {
        int more = 0;
        mantissa *= *lu.from(i, i).data;
        if (!is_safe) mantissa = std::frexp(mantissa, &more);
        exponent += more;
      }
      T& result = elements<T>(launch.results[0])[index];
      if constexpr (std::is_same_v<Def, DetOp>) {
        result = static_cast<T>(is_safe ? mantissa : std::scalbln(mantissa, exponent));
      } else if constexpr (std::is_same_v<Def, LogAbsDetOp>) {
        result = static_cast<T>(std::log(std::abs(2 * mantissa)) +
                                static_cast<double>(exponent - 1) * std::numbers::ln2);
      } else {
        result = static_cast<T>((mantissa > 0) - (mantissa < 0));
      }
    }
  });
}

template <class Def>
bool register_pivots_kernel() {
  return register_cpu_kernel<Def>(
      &by_floating_dtype<pivots_kernel<Def, float>, pivots_kernel<Def, double>>);
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<LuOp>(&by_floating_dtype<lu_kernel<float>, lu_kernel<double>>) &&
    register_cpu_kernel<LuSolveOp>(
        &by_floating_dtype<lu_solve_kernel<float>, lu_solve_kernel<double>>) &&
    register_cpu_kernel<TriangularSolveOp>(
        &by_floating_dtype<triangular_solve_kernel<float>, triangular_solve_kernel<double>>) &&
    register_cpu_kernel<CholeskyOp>(
        &by_floating_dtype<cholesky_kernel<float>, cholesky_kernel<double>>) &&
    register_pivots_kernel<DetOp>() && register_pivots_kernel<LogAbsDetOp>() &&
    register_pivots_kernel<DetSignOp>();

}  // namespace
}  // namespace keen::detail
