#include <keen/ops/linalg.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/primitives/linalg.h>

#include <cmath>

namespace keen {
namespace {

using detail::as_new;
using detail::as_op;
using detail::autocast_wide;
using detail::call;
using detail::fail;
using detail::sizes_of;

void check_square(const char* op, const Tensor& a) {
  if (a.dim() < 2 || !detail::same(a.sym_size(-1), a.sym_size(-2))) {
    fail(ErrorKind::kShape, op, "expected square matrices, but got {}", a.sym_sizes());
  }
}

/// Runs `body` on floating-point square matrices, in the dtype that they are computed in.
template <class Body>
Tensor on_matrices(const char* op, const Tensor& a, const Body& body) {
  return as_op(op, [&] {
    detail::check_floating(op, a.dtype());
    check_square(op, a);
    return as_new(detail::computing_wide(autocast_wide(a), body));
  });
}

/// x with `batch` before its last `kept` dimensions.
Tensor with_batch(const Tensor& x, Shape batch, size_t kept = 2) {
  for (const Dim size : sizes_of(x).last(kept)) batch.push_back(size);
  return detail::same(batch, sizes_of(x)) ? x : x.expand(batch);
}

/// Calls `solve(a, b, batch)` for a system from the left, to which one from the right is
/// transposed.
template <class Solve>
Tensor solve_system(const char* op, const Tensor& a, const Tensor& b, bool left,
                    const Solve& solve) {
  return on_matrices(op, a, [&](const Tensor& wide) {
    detail::check_same_dtype(op, autocast_wide(a), autocast_wide(b));
    if (b.dim() < 2 || !detail::same(b.sym_size(left ? -2 : -1), a.sym_size(-1))) {
      fail(ErrorKind::kShape, op, "the matrices {} need a right-hand side with {} {}, but got {}",
           a.sym_sizes(), a.sym_size(-1), left ? "rows" : "columns", b.sym_sizes());
    }
    const Shape batch = detail::broadcast_shapes(op, sizes_of(a).first(a.dim() - 2),
                                                 sizes_of(b).first(b.dim() - 2));
    const Tensor sides = with_batch(b.to(wide.dtype()), batch);
    return left ? solve(wide, sides, batch) : solve(wide.mT(), sides.mT(), batch).mT();
  });
}

template <class Def>
Tensor from_factors(const Tensor& a) {
  const auto [lu, order] = call(detail::LuOp{false}, a);
  return call(Def{}, a, lu, order);
}

}  // namespace

Tensor linalg_solve(const Tensor& a, const Tensor& b, bool left) {
  constexpr const char* kOp = "linalg_solve";
  return as_op(kOp, [&] {
    check_square(kOp, a);
    const bool are_vectors =
        b.dim() == 1 || detail::same(sizes_of(b), sizes_of(a).first(a.dim() - 1));
    const int64_t added = left ? -1 : -2;
    const Tensor solution =
        solve_system(kOp, a, are_vectors ? b.unsqueeze(added) : b, left,
                     [](const Tensor& matrices, const Tensor& sides, const Shape& batch) {
                       const auto [lu, order] = call(detail::LuOp{true}, matrices);
                       return call(detail::LuSolveOp{false}, with_batch(matrices, batch), sides,
                                   with_batch(lu, batch), with_batch(order, batch, 1));
                     });
    return are_vectors ? as_new(solution.squeeze(added)) : solution;
  });
}

Tensor linalg_solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left,
                               bool unitriangular) {
  return solve_system("linalg_solve_triangular", a, b, left,
                      [&](const Tensor& matrices, const Tensor& sides, const Shape& batch) {
                        return call(detail::TriangularSolveOp{upper == left, unitriangular},
                                    with_batch(matrices, batch), sides);
                      });
}

SolutionAndCoefficient triangular_solve(const Tensor& b, const Tensor& a, bool upper,
                                        bool transpose, bool unitriangular) {
  return as_op("triangular_solve", [&]() -> SolutionAndCoefficient {
    const Tensor solution =
        linalg_solve_triangular(transpose ? a.mT() : a, b, upper != transpose, true, unitriangular);
    return {solution, with_batch(a, sizes_of(solution).first(solution.dim() - 2)).clone()};
  });
}

Tensor inverse(const Tensor& a) {
  return on_matrices("inverse", a, [](const Tensor& wide) {
    return linalg_solve(wide, detail::identity_like(wide));
  });
}

Tensor det(const Tensor& a) { return on_matrices("det", a, &from_factors<detail::DetOp>); }

SignAndLogabsdet slogdet(const Tensor& a) {
  Tensor sign;
  const Tensor size = on_matrices("slogdet", a, [&](const Tensor& wide) {
    const auto [lu, order] = call(detail::LuOp{false}, wide);
    sign = call(detail::DetSignOp{}, wide, lu, order);
    return call(detail::LogAbsDetOp{}, wide, lu, order);
  });
  return {sign.to(size.dtype()), size};
}

Tensor logdet(const Tensor& a) {
  return as_op("logdet", [&] {
    const auto [sign, size] = slogdet(a);
    return where(sign < 0, NAN, size);
  });
}

Tensor linalg_cholesky(const Tensor& a, bool upper) {
  return on_matrices("linalg_cholesky", a, [&](const Tensor& wide) {
    return upper ? call(detail::CholeskyOp{}, wide) : call(detail::CholeskyOp{}, wide.mT()).mT();
  });
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  return solve_system("cholesky_solve", factor, b, true,
                      [&](const Tensor& matrices, const Tensor& sides, const Shape&) {
                        const Tensor lower = upper ? matrices.mT() : matrices;
                        return linalg_solve_triangular(
                            lower.mT(), linalg_solve_triangular(lower, sides, false), true);
                      });
}

Tensor matrix_power(const Tensor& a, int64_t n) {
  const detail::Uncast uncast;
  return as_op("matrix_power", [&] {
    check_square("matrix_power", a);
    if (n == 0) return detail::row_major_clone(detail::identity_like(a));
    return detail::computing_wide(a, [&](const Tensor& wide) {
      Tensor square = n < 0 ? inverse(wide) : wide;
      Tensor result;
      for (uint64_t rest = n < 0 ? 0 - static_cast<uint64_t>(n) : n; rest != 0; rest >>= 1) {
        if ((rest & 1) != 0) result = result.defined() ? result.matmul(square) : square;
        if (rest > 1) square = square.matmul(square);
      }
      return n == 1 ? result.clone() : result;
    });
  });
}

Tensor trace(const Tensor& a) {
  return as_op("trace", [&] {
    detail::check_rank("trace", "matrix", a, 2);
    return a.diagonal().sum();
  });
}

}  // namespace keen
