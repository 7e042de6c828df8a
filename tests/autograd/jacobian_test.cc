#include "tests/expect.h"

namespace keen::test {
namespace {

using Tensors = std::vector<Tensor>;

/// (x0 * x1, x1^2, 7)
Tensor curve(const Tensor& x) { return stack({x[0] * x[1], x[1] * x[1], tensor(7.0)}); }
/// x0^2 * x1
Tensor surface(const Tensor& x) { return x[0] * x[0] * x[1]; }

TEST(Jacobian, HasTheOutputsDimensionsFirst) {
  const Tensor x = tensor({2.0, 3.0});
  const NoGradGuard no_grad;
  EXPECT_TRUE(matches(jacobian(curve, x), tensor({{3.0, 2.0}, {0.0, 6.0}, {0.0, 0.0}})));
  EXPECT_FALSE(x.requires_grad() || is_grad_enabled());
  EXPECT_EQ(jacobian([](const Tensor& a) { return a.t(); }, ones({0, 4})).sizes(),
            Ints({4, 0, 0, 4}));
}

TEST(Jacobian, KeepsInputsApartAndIsZeroForOneThatIsNotUsed) {
  const Tensor x = leaf({2});
  const Tensors parts = jacobian([](const Tensors& a) { return a[0] * a[1] * a[1]; }, {x, x, x});
  EXPECT_TRUE(holds(cat(parts), {4, 8, 0}));
  EXPECT_FALSE(x.grad().defined());
}

TEST(Jacobian, CanBeDifferentiated) {
  const Tensor x = leaf({2, 3});
  jacobian(curve, x, {.create_graph = true}).square().sum().backward();
  EXPECT_TRUE(holds(x.grad(), {4, 30}));
}

TEST(Jacobian, TakesACapturedInputForAConstant) {
  const Tensor x = leaf({3});
  for (const bool records : {false, true}) {
    EXPECT_TRUE(
        holds(jacobian([&](const Tensor& t) { return t * x; }, x, {.create_graph = records}), {3}));
  }
}

TEST(Hessian, HasEverySecondDerivative) {
  EXPECT_TRUE(matches(hessian(surface, tensor({2.0, 3.0})), tensor({{6.0, 4.0}, {4.0, 0.0}})));
  EXPECT_TRUE(holds(hessian([](const Tensor& a) { return a.sum(); }, ones({2})), {0, 0, 0, 0}));
  const auto blocks = hessian([](const Tensors& a) { return (a[0] * a[1].square()).sum(); },
                              {tensor({1.0, 2.0}), tensor(3.0)});
  EXPECT_TRUE(matches(blocks[0][1], tensor({6.0, 6.0})));
  EXPECT_TRUE(matches(blocks[1][1], tensor(6.0)));
  EXPECT_ERROR(kShape, "must return one element", hessian(curve, ones({2})));
}

TEST(Products, WithAVectorAreThoseOfTheMatrices) {
  const Tensor x = tensor({2.0, 3.0});
  const auto [output, pulled] = vjp(curve, x, tensor({1.0, 10.0, 100.0}));
  EXPECT_TRUE(holds(output, {6, 9, 7}));
  EXPECT_FALSE(output.requires_grad());
  EXPECT_TRUE(holds(pulled, {3, 62}));
  EXPECT_TRUE(holds(vjp(surface, x).product, {12, 4}));
  EXPECT_TRUE(holds(jvp(curve, x, tensor({1.0, 10.0})).product, {23, 60, 0}));
  EXPECT_TRUE(holds(hvp(surface, x, tensor({1.0, 10.0})).product, {46, 4}));
  EXPECT_ERROR(kShape, "jvp: expected a vector of shape [2], but got [3]",
               jvp(curve, x, ones({3})));
  EXPECT_ERROR(kDtype, "vjp", vjp(curve, tensor({1, 2})));
}

TEST(Derivatives, OfTheThirdOrderPassThroughConvolutionNormsAndAttention) {
  const auto slope = [](const Tensors& x) {
    const Tensor features = layer_norm(conv1d(x[0], x[1]), {3});
    const Tensor y =
        scaled_dot_product_attention(features, features, features, {.is_causal = true});
    return grad(lgamma(y.cumprod(-1).square() + 1).sum(), {x[0]}, {.create_graph = true})[0];
  };
  manual_seed(0);
  const Tensors inputs{randn({1, 2, 4}, kFloat64).requires_grad_(),
                       randn({3, 2, 2}, kFloat64).requires_grad_()};
  EXPECT_TRUE(gradgradcheck(slope, inputs));
}

}  // namespace
}  // namespace keen::test
