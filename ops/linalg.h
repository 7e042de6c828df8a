#pragma once

// Linear algebra on floating-point square matrices, or on batches of them [..., n, n], whose
// leading dimensions broadcast.

#include <keen/core/tensor.h>

namespace keen {

/// The x for which matmul(a, x) is b, by LU with partial pivoting. b is [..., n, k], or a vector,
/// or one vector for each matrix. Without `left`, the x for which matmul(x, a) is b. Throws if a is
/// singular.
Tensor linalg_solve(const Tensor& a, const Tensor& b, bool left = true);
/// linalg_solve().
inline Tensor solve(const Tensor& a, const Tensor& b, bool left = true) {
  return linalg_solve(a, b, left);
}
/// The same for a triangular a, of which the other half is not read, and nor is the diagonal if
/// `unitriangular`. b has two dimensions or more. A zero on the diagonal gives infinities.
Tensor linalg_solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left = true,
                               bool unitriangular = false);
/// linalg_solve_triangular().
inline Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left = true,
                               bool unitriangular = false) {
  return linalg_solve_triangular(a, b, upper, left, unitriangular);
}

/// The result of triangular_solve(): x, and a copy of a that is broadcast to its batch.
struct SolutionAndCoefficient {
  Tensor solution;
  Tensor cloned_coefficient;
};

/// linalg_solve_triangular() with b first, for a or for its transpose.
SolutionAndCoefficient triangular_solve(const Tensor& b, const Tensor& a, bool upper = true,
                                        bool transpose = false, bool unitriangular = false);
/// Throws if a is singular. To multiply by the inverse, linalg_solve() is faster and more accurate.
Tensor inverse(const Tensor& a);
/// inverse().
inline Tensor linalg_inv(const Tensor& a) { return inverse(a); }
/// The determinant. At a singular matrix its first derivative holds, but no higher one.
Tensor det(const Tensor& a);
/// det().
inline Tensor linalg_det(const Tensor& a) { return det(a); }
/// The determinant's sign, and the logarithm of its size.
SignAndLogabsdet slogdet(const Tensor& a);
/// slogdet().
inline SignAndLogabsdet linalg_slogdet(const Tensor& a) { return slogdet(a); }
/// The logarithm of the determinant, or NaN if that is negative.
Tensor logdet(const Tensor& a);
/// The lower triangular l with a = matmul(l, l.mT()), or if `upper` its transpose. Only that half
/// of a is read, and the gradient is symmetric. Throws unless a is positive definite.
Tensor linalg_cholesky(const Tensor& a, bool upper = false);
/// linalg_cholesky().
inline Tensor cholesky(const Tensor& a, bool upper = false) { return linalg_cholesky(a, upper); }
/// linalg_solve() for the matrix of which `factor` is the linalg_cholesky().
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper = false);
/// The product of n copies of a, which may be of integers, or for a negative n of its inverse.
Tensor matrix_power(const Tensor& a, int64_t n);
/// The sum of the diagonal of one matrix, of any sizes and dtype.
Tensor trace(const Tensor& a);

}  // namespace keen
