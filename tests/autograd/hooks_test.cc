// Hooks, retain_grad() and anomaly detection.

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Hook, SeesTheWholeGradientOnceAndMayReplaceIt) {
  const Tensor x = leaf({1, 2});
  const Tensor y = x * 3;
  std::vector<Tensor> seen;
  y.register_hook([&](const Tensor& gradient) { seen.push_back(gradient); });
  y.register_hook([](Tensor gradient) { return gradient * 10; });
  y.register_hook([](const Tensor& gradient) { return gradient + 1; });
  (y * y + y).sum().backward();
  ASSERT_EQ(seen.size(), 1);
  EXPECT_TRUE(holds(seen[0], {7, 13}));
  EXPECT_TRUE(holds(x.grad(), {213, 393}));
}

TEST(Hook, OnALeafRunsInEachPassUntilItIsRemoved) {
  const Tensor x = leaf({1});
  const unsigned number = x.register_hook([](const Tensor& gradient) { return -gradient; });
  (x * 2).backward();
  EXPECT_TRUE(holds(grad(x * 5, {x})[0], {-5}));
  x.remove_hook(number);
  (x * 7).backward();
  EXPECT_TRUE(holds(x.grad(), {5}));
  EXPECT_ERROR(kValue, "no hook 9", x.remove_hook(9));
}

TEST(Hook, KeepsItsNumberWhileOthersComeAndGo) {
  const Tensor x = leaf({1});
  const unsigned first = x.register_hook([](const Tensor& gradient) { return gradient * 2; });
  const unsigned second = x.register_hook([](const Tensor& gradient) { return gradient * 3; });
  x.remove_hook(first);
  x.register_hook([](const Tensor& gradient) { return gradient * 5; });
  x.remove_hook(first);
  EXPECT_TRUE(holds(grad(x * 1, {x})[0], {15}));
  x.remove_hook(second);
  EXPECT_TRUE(holds(grad(x * 1, {x})[0], {5}));
}

TEST(Hook, MayRemoveItself) {
  const Tensor x = leaf({1});
  int calls = 0;
  x.register_hook([&](const Tensor&) {
    x.remove_hook(0);
    ++calls;
  });
  for (int pass = 0; pass < 2; ++pass) (x * 2).backward();
  EXPECT_EQ(calls, 1);
}

TEST(Hook, OutlivesItsTensorAndBelongsToTheValueBeforeAWrite) {
  const Tensor x = leaf({1});
  Tensor seen;
  Tensor y = x + 0;
  y.register_hook([&](const Tensor& gradient) { seen = gradient; });
  y.mul_(4);
  (std::move(y) * 2).backward();
  EXPECT_TRUE(holds(seen, {8}));
}

TEST(Hook, ThatFailsLeavesEveryLeafAsItWas) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor c = leaf({5, 6});
  b.register_hook([](const Tensor& gradient) { return gradient.sum(); });
  EXPECT_ERROR(kAutograd, "given float32 [2] on cpu, but returned float32 []",
               (a * b * c).sum().backward());
  EXPECT_FALSE(a.grad().defined() || b.grad().defined() || c.grad().defined());
  EXPECT_ERROR(kAutograd, "requires no gradient", ones({1}).register_hook([](const Tensor&) {}));
}

TEST(RetainGrad, AccumulatesOverUsesBeforeAndAfterIt) {
  const Tensor y = leaf({1, 2}) * 3;
  const Tensor early = y * 2;
  EXPECT_FALSE(y.retains_grad());
  y.retain_grad();
  EXPECT_TRUE(y.retains_grad());
  EXPECT_FALSE(y.grad().defined());
  const Tensor loss = (early + y * y).sum();
  loss.backward({}, true);
  EXPECT_TRUE(holds(y.grad(), {8, 14}));
  loss.backward();
  EXPECT_TRUE(holds(y.grad(), {16, 28}));
  y.mutable_grad() = Tensor();
  EXPECT_FALSE(y.grad().defined());
}

TEST(RetainGrad, FollowsTheTensorThroughAWrite) {
  const Tensor y = leaf({1, 2}) + 0;
  const Tensor first = y[0];
  y.retain_grad();
  first.retain_grad();
  y.mul_(5);
  (y * 2 + first).sum().backward();
  EXPECT_TRUE(holds(y.grad(), {4, 2}));
  EXPECT_TRUE(holds(first.grad(), {2}));
}

TEST(RetainGrad, WithARecordedPassLeaksNothing) {
  const auto run = [] {
    const Tensor y = ones({1 << 16}).requires_grad_().exp();
    y.retain_grad();
    (y * y).sum().backward({}, {}, true);
    EXPECT_TRUE(y.grad().requires_grad());
  };
  run();
  const size_t before = memory_stats().bytes_in_use;
  run();
  EXPECT_LT(memory_stats().bytes_in_use, before + (1 << 16));
}

TEST(Backward, StartsFromSeveralOutputs) {
  const Tensor x = leaf({1, 2});
  const Tensor shared = x * x;
  autograd::backward({shared.sum(), shared * 3}, {Tensor(), tensor({1.0, 10.0})});
  EXPECT_TRUE(holds(x.grad(), {8, 124}));
  EXPECT_ERROR(kValue, "2 outputs but 1", autograd::backward({x, x}, {x}));
}

TEST(Anomaly, NamesTheForwardOpAndItsPlace) {
  const Tensor x = leaf({0, 4});
  const DetectAnomalyGuard detect;
  const int line = __LINE__ + 1;
  const Tensor root = sqrt(x);
  const Tensor loss = (root * tensor({0, 1})).sum();
  EXPECT_ERROR(
      kAutograd,
      fmt::format("the derivative of sqrt, called at hooks_test.cc:{}, gave NaN for its input 0",
                  line),
      loss.backward());
  EXPECT_FALSE(x.grad().defined());
  sqrt(x + 1).sum().backward();
  EXPECT_TRUE(holds(x.grad(), {0.5, 0.5 / std::sqrt(5)}, 1e-6));
}

TEST(Anomaly, IsLookedForInGradientsThatAreForStorageOnly) {
  const DetectAnomalyGuard detect;
  const Tensor x = leaf({1});
  x.to(kFloat8_e5m2).to(kFloat32).backward();
  EXPECT_TRUE(holds(x.grad(), {1}));
}

TEST(Anomaly, IsLookedForOnlyUnderTheGuard) {
  const Tensor x = leaf({-1});
  const Tensor y = sqrt(x);
  {
    const DetectAnomalyGuard detect;
    EXPECT_ERROR(kAutograd, "run the forward pass under", y.backward({}, true));
  }
  y.backward();
  EXPECT_TRUE(holds(x.grad(), {kNaN}));
}

}  // namespace
}  // namespace keen::test
