#include <thread>

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Checkpoint, GivesTheSameGradientsToInputsAndToWhatIsCaptured) {
  const Tensor w = randn({3, 3}).requires_grad_();
  const Tensor x = randn({2, 3}).requires_grad_();
  int runs = 0;
  const auto block = [&](Tensor a, const Tensor& b) {
    ++runs;
    return matmul(a, w).mul_(b).tanh().sigmoid();
  };
  const std::vector<Tensor> expected = grad(block(x, x * 2).sum(), {x, w});
  runs = 0;
  const Tensor loss = checkpoint(block, x, x * 2).sum();
  const std::vector<Tensor> actual = grad(loss, {x, w}, {.retain_graph = true});
  EXPECT_EQ(runs, 2);
  loss.backward();
  EXPECT_TRUE(matches(actual[0], expected[0]));
  EXPECT_TRUE(matches(actual[1], expected[1]));
  EXPECT_TRUE(matches(w.grad(), expected[1]));
  EXPECT_ERROR(kAutograd, "has freed", loss.backward());
}

TEST(Checkpoint, MayReuseABufferThatItHasWrittenTo) {
  const Tensor x = leaf({0.25, -1});
  const auto block = [](const Tensor& input) {
    Tensor y = input * 2;
    y.relu_();
    return tanh(std::move(y) + input);
  };
  EXPECT_TRUE(matches(grad(checkpoint(block, x).sum(), {x})[0], grad(block(x).sum(), {x})[0]));
}

TEST(Checkpoint, DoesNotSeedAGeneratorASecondTime) {
  const auto block = [](const Tensor& x) {
    manual_seed(7);
    return x * rand({2});
  };
  const Tensor y = checkpoint(block, leaf({1, 2}));
  const Tensor state = default_generator().get_state();
  y.sum().backward();
  EXPECT_TRUE(matches(default_generator().get_state(), state));
}

TEST(Checkpoint, InAChainOfCapturesIsFreedWithoutRecursion) {
  const Tensor x = leaf({1});
  const auto before = memory_stats().bytes_in_use;
  {
    Tensor h = x;
    for (int i = 0; i < 60'000; ++i) h = checkpoint([h](const Tensor& t) { return t * h; }, x);
    EXPECT_GT(memory_stats().bytes_in_use, before + (8 << 20));
  }
  // The thread keeps some blocks at hand.
  EXPECT_LT(memory_stats().bytes_in_use, before + (2 << 20));
}

TEST(Checkpoint, ReachesAWeightWhenNoInputRequiresAGradient) {
  const Tensor w = leaf({2});
  checkpoint([&](const Tensor& x) { return x * w * w; }, tensor({3.0})).backward();
  EXPECT_TRUE(holds(w.grad(), {12}));
}

TEST(Checkpoint, HasHigherDerivativesNestsAndGivesSeveralResults) {
  const auto function = [](const std::vector<Tensor>& x) {
    const std::vector<Tensor> y = checkpoint(
        [](const Tensor& a) {
          const Tensor inner = checkpoint([](const Tensor& b) { return sin(b) * b; }, exp(a));
          return std::vector{inner * a, tanh(inner)};
        },
        x[0]);
    return y[0] * y[1];
  };
  const std::vector inputs{rand({3}, kFloat64).requires_grad_()};
  EXPECT_TRUE(gradcheck(function, inputs));
  EXPECT_TRUE(gradgradcheck(function, inputs));
}

TEST(Checkpoint, MayTakeAGradientInside) {
  const Tensor x = leaf({2});
  checkpoint([](const Tensor& a) { return grad(a * a * a, {a}, {.create_graph = true})[0] * a; }, x)
      .backward();
  EXPECT_TRUE(holds(x.grad(), {36}));
}

TEST(Checkpoint, KeepsOnlyItsInputs) {
  constexpr int64_t kBytes = 1 << 20;
  const Tensor x = ones({kBytes / 4}).requires_grad_();
  const auto deep = [](Tensor a) {
    for (int i = 0; i < 10; ++i) a = tanh(a);
    return a;
  };
  const auto held_by = [](const auto& make) {
    const size_t before = memory_stats().bytes_in_use;
    const Tensor y = make();
    return memory_stats().bytes_in_use - before;
  };
  EXPECT_GE(held_by([&] { return deep(x); }), 10 * kBytes);
  EXPECT_LT(held_by([&] { return checkpoint(deep, x); }), 2 * kBytes);
}

TEST(Checkpoint, UpdatesRunningStatisticsOnce) {
  const Tensor mean = zeros({1});
  const Tensor variance = ones({1});
  const Tensor x = leaf({{1}, {3}});
  checkpoint([&](const Tensor& a) { return batch_norm(a, {}, {}, mean, variance, true, 0.1); }, x)
      .square()
      .sum()
      .backward();
  EXPECT_TRUE(holds(mean, {0.2}, 1e-7));
  EXPECT_TRUE(holds(variance, {1.1}, 1e-7));
}

TEST(Checkpoint, DrawsTheSameNumbersAgainAndLeavesTheGeneratorsAlone) {
  const auto run = [](bool checkpointed) {
    manual_seed(3);
    const Generator own(4);
    const auto inner = [](const Tensor& a) { return dropout(a, 0.5, true); };
    const auto outer = [&](const Tensor& a) {
      const Tensor scaled = a * rand({100}, own);
      return dropout(checkpointed ? checkpoint(inner, scaled) : inner(scaled), 0.25, true);
    };
    const Tensor x = ones({100}).requires_grad_();
    const Tensor y = checkpointed ? checkpoint(outer, x) : outer(x);
    const Tensor between = rand({100});
    std::thread([&] { y.sum().backward(); }).join();
    EXPECT_TRUE(matches(x.grad(), y, 1e-6));
    return stack({y, between, rand({100}), rand({100}, own)});
  };
  EXPECT_TRUE(matches(run(true), run(false)));
}

TEST(Checkpoint, RefusesWhatHasChangedSince) {
  const Tensor w = leaf({2});
  const Tensor x = leaf({3}) + 0;
  bool squares = true;
  const auto block = [&](const Tensor& a) { return squares ? a * w : exp(a); };
  const Tensor y = checkpoint(block, x);
  squares = false;
  EXPECT_ERROR(kAutograd, "where mul saved float32 [1] at first, exp saved", y.backward({}, true));
  squares = true;
  NoGradGuard(), w.add_(1);
  EXPECT_ERROR(kAutograd, "but add has since overwritten it", y.backward({}, true));
  const Tensor z = checkpoint(block, x);
  x.neg_();
  EXPECT_ERROR(kAutograd, "needs its input 0, but neg", z.backward());
}

}  // namespace
}  // namespace keen::test
