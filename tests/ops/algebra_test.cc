#include <keen/ops/contraction_order.h>

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Linalg, SolvesByHand) {
  const Tensor a = tensor({{0.0, 2.0}, {4.0, 1.0}});
  EXPECT_TRUE(holds(solve(a, tensor({6.0, 11.0})), {2, 3}));
  EXPECT_TRUE(holds(inverse(a), {-0.125, 0.25, 0.5, 0}));
  EXPECT_TRUE(holds(det(a), {-8}));
  EXPECT_TRUE(holds(logdet(a), {kNaN}));
  EXPECT_TRUE(holds(cholesky(tensor({{4.0, kNaN}, {2.0, 10.0}})), {2, 0, 1, 3}));
}

TEST(Linalg, LeavesASmallResidualAtEveryEdgeOfABlock) {
  manual_seed(0);
  for (const int64_t n : {1, 15, 16, 17, 33, 130, 300}) {
    const Tensor a = randn({n, n}, kFloat64);
    const Tensor b = randn({n, 70}, kFloat64);
    EXPECT_TRUE(matches(matmul(a, solve(a, b)), b, 1e-9)) << n;
    const Tensor definite = matmul(a, a.t()) + eye(n);
    const Tensor factor = cholesky(definite);
    EXPECT_TRUE(matches(matmul(factor, factor.t()), definite, 1e-11)) << n;
    EXPECT_TRUE(matches(logdet(definite), 2 * factor.diagonal().log().sum(), 1e-11)) << n;
  }
}

TEST(Linalg, NamesTheMatrixThatFails) {
  const Tensor batch = stack({eye(2), ones({2, 2})});
  EXPECT_ERROR(kValue, "inverse: matrix 1 of the batch is singular: pivot 1 is zero",
               inverse(batch));
  EXPECT_ERROR(kValue, "linalg_solve: the matrix is singular", solve(batch[1], ones({2})));
  EXPECT_ERROR(kValue,
               "matrix 1 of the batch is not positive definite: its leading block of size 2",
               cholesky(batch));
  EXPECT_ERROR(kShape, "square matrices, but got [2, 3]", det(ones({2, 3})));
  EXPECT_ERROR(kDtype, "int64", det(ones({2, 2}, kInt64)));
}

TEST(Det, OfASingularMatrixIsZeroWithTheCofactorsAsItsGradient) {
  const Tensor a = leaf({{1, 2}, {2, 4}});
  const Tensor determinant = det(a);
  determinant.backward();
  EXPECT_TRUE(holds(determinant, {0}));
  EXPECT_TRUE(holds(a.grad(), {4, -2, -2, 1}, 1e-6));
  EXPECT_TRUE(holds(stack({slogdet(a).sign, slogdet(a).logabsdet}), {0, -kInf}));
}

TEST(Det, OverflowsOnlyIfItsResultDoes) {
  EXPECT_TRUE(holds(det(tensor({1e30, 1e30, 1e-30, 1e-30}).diag()), {1}, 1e-6));
  EXPECT_TRUE(holds(slogdet(eye(400, kFloat64) * 10).logabsdet, {400 * std::log(10)}, 1e-14));
}

TEST(Products, HaveTheirGradientAtZeros) {
  const Tensor x = leaf({2, 0, 3});
  EXPECT_TRUE(holds(grad(x.prod(), {x})[0], {0, 6, 0}));
  EXPECT_TRUE(holds(grad(x.cumprod(0).sum(), {x})[0], {1, 8, 0}));
  EXPECT_TRUE(holds(hessian([](const Tensor& a) { return a.prod(); }, tensor({0.0, 0.0, 3.0})),
                    {0, 3, 0, 3, 0, 0, 0, 0, 0}));
  const Tensor far = leaf({-kInf, -kInf, 0});
  EXPECT_TRUE(holds(grad(far.logcumsumexp(0), {far}, {.grad_outputs = {ones({3})}})[0], {0, 0, 1}));
}

TEST(Einsum, FindsTheCheapestOrder) {
  // Matrices ij, jk and kl, where only j and l are long: (ij * jk) * kl. With i and k long, the
  // other way.
  const std::vector<detail::LabelSet> chain{0b0011, 0b0110, 0b1100};
  std::vector<double> sizes(detail::kLabelCount, 2);
  sizes[1] = sizes[3] = 100;
  using Steps = std::vector<std::pair<size_t, size_t>>;
  EXPECT_EQ(detail::contraction_order(chain, 0b1001, sizes), (Steps{{0, 1}, {3, 2}}));
  std::swap(sizes[0], sizes[1]);
  std::swap(sizes[2], sizes[3]);
  EXPECT_EQ(detail::contraction_order(chain, 0b1001, sizes), (Steps{{1, 2}, {0, 3}}));
}

TEST(Einsum, FormsNoProductThatItNeedNot) {
  // From left to right, the first step alone would take 40 GB.
  const Tensor v = ones({100'000});
  EXPECT_TRUE(holds(einsum("i,j,i,j", {v, v, v, v}), {1e10}, 1e-6));
  EXPECT_TRUE(holds(einsum("a,b,c,d,e,f,a,b,c,d,e,f", std::vector(12, v)), {1e30}, 1e-6));
}

TEST(Einsum, RefusesMoreOperandsThanItCanOrder) {
  EXPECT_TRUE(holds(einsum(std::string(19, ','), std::vector(20, full({}, 2.0))), {1 << 20}));
  EXPECT_ERROR(kValue, "257 operands are too many",
               einsum(std::string(256, ','), std::vector(257, ones({}))));
}

TEST(Einsum, SaysWhatIsWrongWithAnEquation) {
  const Tensor a = ones({2, 3});
  EXPECT_ERROR(kValue, "is for 2 operands, but there are 1", einsum("ij,jk", {a}));
  EXPECT_ERROR(kValue, "there are 0", einsum("", {}));
  EXPECT_ERROR(kShape, "j has the sizes 3 and 2", einsum("ij,jk", {a, a}));
  EXPECT_ERROR(kShape, "i is repeated in one operand, with the sizes 2 and 3", einsum("ii", {a}));
  EXPECT_ERROR(kShape, "does not name the dimensions of operand 0", einsum("ijk", {a}));
  EXPECT_ERROR(kValue, "the result has k, which no operand has", einsum("ij->k", {a}));
  EXPECT_ERROR(kValue, "the result has i twice", einsum("ij->ii", {a}));
  for (const char* equation : {"i1", "i..j", "......", "ij->i->j", "ij-i", "ij->i,j"}) {
    EXPECT_ERROR(kValue, "may have only letters", einsum(equation, {a})) << equation;
  }
}

}  // namespace
}  // namespace keen::test
