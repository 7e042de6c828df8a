// Products and linear algebra.

#include "tools/samples/samples.h"

namespace keen::test {
namespace {

const Input kVector{{kM}};
const Input kMatrix{{kN, kM}};
const Input kSquare{{kM, kM}};
const Input kCube{{kN, kM, kM}};

void add_products(const Rows& add) {
  add("matmul", {kMatrix, kSquare}, OF(matmul(a, b)));
  add("matmul", {kCube, kVector}, OF(matmul(a, b)));
  add("matmul", {kVector, kCube}, OF(matmul(a, b)));
  add("matmul", {{{kN, 1, 3, kM}}, {{2, kM, kM}}}, OF(matmul(a, b)));
  add("mm", {kMatrix, kMatrix}, OF(mm(a.t(), b)));
  add("bmm", {kCube, kCube}, OF(bmm(a, b)));
  add("mv", {kMatrix, kVector}, OF(mv(a, b)));
  add("dot", {{{kN}}, {{kN}}}, OF(dot(a, b)));
  add("outer", {{{kN}}, kVector}, OF(outer(a, b)));
  add("addmm", {kVector, kMatrix, kSquare}, OF(addmm(a, b, c, 2, 3)), 0,
      "addmm(a, b, c, beta=2, alpha=3)");
  add("addmm", {kMatrix, kMatrix, kSquare}, OF(a.clone().addmm_(b, c)));
  add("baddbmm", {kSquare, kCube, kCube}, OF(baddbmm(a, b, c)));
  add("baddbmm", {kSquare, kCube, kCube}, OF(baddbmm(a, b, c, 3, 2)), 0,
      "baddbmm(a, b, c, beta=3, alpha=2)");
  add("addmv", {{{kN}}, kMatrix, kVector}, OF(addmv(a, b, c)));
  add("addmv", {{{kN}}, kMatrix, kVector}, OF(addmv(a, b, c, 0, 3)), 0,
      "addmv(a, b, c, beta=0, alpha=3)");
  add("linear", {{{kN, 2, kM}}, kSquare, kVector}, OF(linear(a, b, c)));
  add("kron", {kMatrix, {{2, 3}}}, OF(kron(a, b)));
  add("linalg_cross", {{{kN, 3}}, {{1, 3}}}, OF(linalg_cross(a, b)));
  add("cross", {{{3, kN}}, {{3, kN}}}, OF(cross(a, b, 0)));
  add("trace", {kMatrix}, OF(trace(a)));
  add("tensordot", {kCube, {{kM, 2, kM}}}, OF(tensordot(a, b, {1, -1}, {2, 0})), 0,
      "tensordot(a, b, ([1, -1], [2, 0]))");
}

void add_einsum(const Rows& add) {
  add("einsum", {kCube, kCube}, OF(einsum("bij,bjk->bik", {a, b})));
  add("einsum", {kMatrix, kSquare}, OF(einsum("ij, kj", {a, b})));
  add("einsum", {kCube}, OF(einsum("bii->ib", {a})));
  add("einsum", {kCube}, OF(einsum("...iA->...", {a})));
  add("einsum", {kMatrix, kMatrix}, OF(einsum("ij,ij->i", {a, b})));
  add("einsum", {{{kN}}, kVector}, OF(einsum("i,j->ji", {a, b})));
  add("einsum", {{{kN, 1, 3, kM}}, {{2, kM, 4}}}, OF(einsum("...ij,...jk", {a, b})));
  add("einsum", {kMatrix, kSquare, kSquare, kVector}, OF(einsum("ij,jk,kl,l->i", {a, b, c, d})));
  add("einsum", {kMatrix, {{3, kM, 2}}, {{kN, 2}}}, OF(einsum("bn,anm,bm->ba", {a, b, c})));
}

void add_systems(const Rows& add) {
  const Input one = patterned({kM, kM}, Pattern::kDominant);
  const Input batch = patterned({kN, kM, kM}, Pattern::kDominant);
  const Input small = patterned({kN, 3, 3}, Pattern::kDominant);
  // Flipped, they cannot be factorised without swapping rows.
  add("linalg_solve lu lu_solve", {one, {{kM, kN}}}, OF(linalg_solve(a.flip(0), b)));
  add("linalg_solve", {batch, kVector}, OF(linalg_solve(a.flip(-1), b)));
  add("linalg_solve", {one, {{kN, 2, kM}}}, OF(linalg_solve(a, b, false)), 0,
      "linalg_solve(a, b, left=False)");
  add("solve", {small, {{kN, 3}}}, OF(solve(a, b)), 0, "linalg_solve(a, b)");
  add("inverse", {one}, OF(inverse(a.roll(1, 0))));
  add("linalg_inv", {batch}, OF(linalg_inv(a)));
  add("det", {small}, OF(det(a.flip(-1))));
  add("linalg_det", {patterned({4, 4}, Pattern::kDominant)}, OF(linalg_det(a.roll(1, 0))));
  add("slogdet logabsdet", {one}, OF(slogdet(a.flip(0)).logabsdet));
  add("linalg_slogdet det_sign", {batch}, OF(linalg_slogdet(a.roll(1, -1).neg()).sign), kConstant,
      "linalg_slogdet(a.roll(1, -1).neg()).sign.detach()");
  add("logdet", {batch}, OF(logdet(a)));
  add("linalg_cholesky cholesky", {one}, OF(linalg_cholesky(a + a.mT())));
  add("cholesky", {batch}, OF(cholesky(a + a.mT(), true)), 0,
      "linalg_cholesky(a + a.mT, upper=True)");
  add("cholesky_solve", {{{kM, kN}}, one}, OF(cholesky_solve(a, b.tril())));
  add("cholesky_solve", {{{kM, kN}}, one}, OF(cholesky_solve(a, b.triu(), true)));
  add("linalg_solve_triangular triangular_solve", {one, {{kM, kN}}},
      OF(linalg_solve_triangular(a, b, true)), 0, "linalg_solve_triangular(a, b, upper=True)");
  add("solve_triangular", {{{kN, kM, kM}, -0.1, 0.1}, {{2, kM}}},
      OF(solve_triangular(a, b, false, false, true)), 0,
      "linalg_solve_triangular(a, b, upper=False, left=False, unitriangular=True)");
  add("triangular_solve", {{{kN, kM, 2}}, one}, OF(triangular_solve(a, b, true, true).solution));
  add("triangular_solve", {{{kM, kN}}, {{kM, kM}, -0.1, 0.1, {}, Pattern::kDominant}},
      OF(triangular_solve(a, b, false, false, true).solution));
  add("matrix_power", {{{kN, 3, 3}, -1, 1}}, OF(matrix_power(a, 5)));
  add("matrix_power", {one}, OF(matrix_power(a, -2)));
}

}  // namespace

void add_algebra_samples(Samples& samples) {
  add_products({samples, kIntegers | kSums});
  add_einsum({samples, kIntegers | kSums});
  add_systems({samples, kSums});
}

}  // namespace keen::test
