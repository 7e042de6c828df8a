#include <latch>
#include <thread>

#include "tests/expect.h"

namespace keen::test {
namespace {

/// The gradient of the summed result.
Tensor gradient(const detail::Literal& at, const std::function<Tensor(const Tensor&)>& function) {
  const Tensor x = leaf(at);
  function(x).sum().backward();
  return x.grad();
}

size_t bytes_in_use() {
  empty_cache();
  return memory_stats().bytes_in_use;
}

TEST(Backward, AccumulatesOverUsesAndOverPasses) {
  const Tensor x = leaf({2, 3});
  EXPECT_FALSE(x.grad().defined());
  const Tensor shared = x * x;
  (shared + shared * x).sum().backward();
  EXPECT_TRUE(holds(x.grad(), {16, 33}));
  x.sum().backward();
  EXPECT_TRUE(holds(x.grad(), {17, 34}));
  EXPECT_FALSE(x.grad().requires_grad());
}

TEST(Backward, GivesEachLeafAGradientOfItsOwn) {
  const Tensor a = leaf({1, 1});
  const Tensor b = leaf({1, 1});
  const Tensor upstream = tensor({1.0, 2.0});
  (a + b).backward(upstream);
  a.grad().zero_();
  EXPECT_TRUE(holds(b.grad(), {1, 2}));
  EXPECT_TRUE(holds(upstream, {1, 2}));
}

TEST(Backward, UndoesBroadcastingAndPromotion) {
  const Tensor column = ones({4, 1}).requires_grad_();
  const Tensor row = tensor({{1, 2, 3, 4}}, kFloat64).requires_grad_();
  (column * row).sum().backward();
  EXPECT_TRUE(matches(column.grad(), full({4, 1}, 10.0)));
  EXPECT_TRUE(matches(row.grad(), full({1, 4}, 4, kFloat64)));
}

TEST(Backward, IsFiniteAtSingularPoints) {
  EXPECT_TRUE(holds(gradient({1, 1, 1}, [](auto& x) { return x.std(); }), {0, 0, 0}));
  EXPECT_TRUE(holds(gradient({-90}, [](auto& x) { return x.sigmoid(); }), {0}, 1e-38));
  EXPECT_TRUE(holds(gradient({0}, [](auto& x) { return x.abs() + x.relu(); }), {0}));
  EXPECT_TRUE(
      holds(gradient({0}, [](auto& x) { return x.pow(0) + x.pow(2) + pow(0, x + 1); }), {0}));
}

TEST(Backward, IsZeroForTheNormOfNothingAndForALogOfNothing) {
  for (const double p : {0.5, 1.0, 2.0, 3.0})
    EXPECT_TRUE(holds(gradient({0}, [=](auto& x) { return x.norm(p); }), {0}));
  EXPECT_TRUE(holds(logsumexp(tensor({{-kInf, -kInf}, {kInf, 1.0}, {1e30, 0.0}}), 1) / 1e30,
                    {-kInf, kInf, 1}));
  EXPECT_TRUE(holds(gradient({-kInf, -kInf}, [](auto& x) { return x.logsumexp(0); }), {0, 0}));
}

TEST(Backward, SkipsAnEmbeddingsPaddingRow) {
  EXPECT_TRUE(holds(
      gradient({{1}, {1}}, [](auto& x) { return embedding(x, tensor({0, 1, 1}), 0); }), {0, 2}));
}

TEST(Backward, SharesAmongTies) {
  EXPECT_TRUE(holds(gradient({2, 2, 1}, [](auto& x) { return x.amax(); }), {0.5, 0.5, 0}));
  EXPECT_TRUE(holds(gradient({2, 2, 1}, [](auto& x) { return x.max(0).values; }), {1, 0, 0}));
  EXPECT_TRUE(holds(gradient({2}, [](auto& x) { return maximum(x, 2); }), {0.5}));
  EXPECT_TRUE(holds(gradient({2}, [](auto& x) { return x.clamp(2, 3); }), {0}));
  EXPECT_TRUE(holds(gradient({2}, [](auto& x) { return x.clamp(tensor(2), tensor(3)); }), {0.5}));
  EXPECT_TRUE(holds(gradient({{{1, 1}}}, [](auto& x) { return max_pool2d(x, {1, 2}); }), {1, 0}));
}

TEST(Backward, AddsOverRepeatedIndices) {
  const auto twice = [](auto& x) { return x.gather(0, tensor({0, 0})) * tensor({0.2, 0.3}); };
  EXPECT_TRUE(holds(gradient({1, 1}, twice), {0.5, 0}, 1e-7));
}

TEST(Backward, GivesNothingToPixelsThatAStrideSkips) {
  const Tensor x = ones({1, 1, 4, 4}).requires_grad_();
  conv2d(x, ones({1, 1, 3, 3}), {}, {.stride = 2}).sum().backward();
  EXPECT_TRUE(holds(x.grad(), {1, 1, 1, 0, 1, 1, 1, 0, 1, 1, 1, 0, 0, 0, 0, 0}));
}

TEST(Backward, StopsAtDetachAndNoGrad) {
  EXPECT_TRUE(holds(gradient({3}, [](auto& x) { return x * x.detach(); }), {3}));
  const Tensor x = leaf({1});
  EXPECT_FALSE(x.to(kInt64).requires_grad());
  const NoGradGuard no_grad;
  EXPECT_FALSE((x * 2).requires_grad());
  EXPECT_ERROR(kAutograd, "requires no gradient", (x * 2).backward());
}

TEST(Backward, SkipsALeafThatWasFrozen) {
  const Tensor x = leaf({1});
  const Tensor y = x * 2;
  x.requires_grad_(false);
  y.backward();
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, FreesWhatWasSavedUnlessRetained) {
  const Tensor x = leaf({3});
  const Tensor y = x * x;
  y.backward({}, /*retain_graph=*/true);
  y.backward();
  EXPECT_ERROR(kAutograd, "freed what mul saved; pass retain_graph", y.backward());
  EXPECT_TRUE(holds(x.grad(), {12}));
}

TEST(Backward, RunsAgainThroughOpsThatSavedOnlyNumbers) {
  const Tensor x = leaf({1, 1});
  const Tensor y = (x * 4).mean();
  y.backward();
  y.backward();
  EXPECT_TRUE(holds(x.grad(), {4, 4}));
}

TEST(Backward, RefusesWhatItCannotStartFrom) {
  const Tensor y = leaf({1, 2}) * 2;
  EXPECT_ERROR(kAutograd, "has the shape [2]", y.backward());
  EXPECT_ERROR(kShape, "gradient of shape [2]", y.backward(ones({3})));
  EXPECT_ERROR(kAutograd, "detach()", y.requires_grad_(false));
  EXPECT_ERROR(kDtype, "not int64", tensor({1}).requires_grad_());
}

TEST(Backward, RunsOnSeveralThreadsIntoOneLeaf) {
  const Tensor x = leaf({1});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 500; ++i) (x * 2 + x).backward();
    });
  }
  threads.clear();
  EXPECT_TRUE(holds(x.grad(), {6000}));
}

/// Runs `body` on two threads that start together.
void race(const std::function<void()>& body) {
  std::latch start(2);
  const auto run = [&] {
    start.arrive_and_wait();
    body();
  };
  const std::jthread other(run);
  run();
}

TEST(Backward, OnTwoThreadsThroughOneTapeFailsOnlyWithAnError) {
  for (int round = 0; round < 300; ++round) {
    Tensor y = leaf({0.5});
    for (int i = 0; i < 200; ++i) y = tanh(y);
    std::atomic<int> failures = 0;
    race([&] {
      failures += throws(ErrorKind::kAutograd, "has freed", [&] { y.backward(); }) ? 1 : 0;
    });
    ASSERT_EQ(failures, 1);
  }
}

TEST(Backward, RunsOnTwoThreadsFromOneViewThatHasFallenBehind) {
  for (int round = 0; round < 1000; ++round) {
    const Tensor x = leaf({1, -2});
    const Tensor view = (x * 1).view({2, 1});
    view.relu_();
    race([&] { view.sum().backward({}, true); });
    ASSERT_TRUE(holds(x.grad(), {2, 0}));
  }
}

TEST(Backward, ThatFailsHasChangedNoGradient) {
  const Tensor x = leaf({1});
  const Tensor y = leaf({2});
  const Tensor z = leaf({3});
  y.mutable_grad() = ones({7});
  const Tensor sum = x + y + z;
  sum.retain_grad();
  EXPECT_ERROR(kAutograd, "was given a grad() of float32 [7]", sum.backward());
  EXPECT_FALSE(x.grad().defined() || z.grad().defined() || sum.grad().defined());
}

TEST(Backward, FollowsATapeFromThreadToThread) {
  const Tensor x = leaf({1});
  Tensor y = x;
  for (int i = 0; i < 10; ++i) y = y * 1;
  Tensor z;
  std::thread([&] { z = y * y + y; }).join();
  z.backward();
  EXPECT_TRUE(holds(x.grad(), {3}));
}

TEST(Tape, OfAMillionNodesIsWalkedAndFreedWithoutRecursion) {
  const size_t before = bytes_in_use();
  for (const bool walks : {true, false}) {
    const Tensor x = leaf({0});
    Tensor y = x;
    for (int i = 0; i < 1'000'000; ++i) y = y + 1;
    if (!walks) continue;
    y.backward();
    EXPECT_TRUE(holds(x.grad(), {1}));
  }
  EXPECT_EQ(bytes_in_use(), before);
}

TEST(Tape, HasNoCycleToLeak) {
  const size_t before = bytes_in_use();
  {
    const Tensor x = leaf({1, 2});
    const Tensor y = x.exp().tanh();
    const Tensor z = x * 2;
    z.add_(z * z);
    z[0].mul_(z[1]);
    x.pow(3).sum().backward({}, {}, /*create_graph=*/true);
  }
  EXPECT_EQ(bytes_in_use(), before);
}

TEST(Grad, GivesHigherDerivatives) {
  const Tensor x = leaf({2});
  const Tensor first = grad(x.pow(4), {x}, {.create_graph = true})[0];
  const Tensor second = grad(first, {x}, {.create_graph = true})[0];
  EXPECT_TRUE(holds(cat({first, second, grad(second, {x})[0]}), {32, 48, 48}));
  EXPECT_FALSE(x.grad().defined());
}

TEST(Grad, TakesSeveralOutputsAndInputsThatAreNotLeaves) {
  const Tensor x = leaf({2});
  const Tensor y = x * x;
  const std::vector<Tensor> all = grad({y * 3, y, y}, {y, x, y});
  EXPECT_TRUE(holds(cat(all), {5, 20, 5}));
}

TEST(Grad, RunsOnlyThePartOfTheTapeThatItNeeds) {
  const Tensor x = leaf({0});
  const Tensor y = x.exp();
  EXPECT_TRUE(holds(grad(y * 2, {y})[0], {2}));
  y.backward();
  EXPECT_TRUE(holds(x.grad(), {1}));
}

TEST(Backward, GathersThePiecesOfATensorInOneGradient) {
  const Tensor x = ones({64, 1024}).requires_grad_();
  const Tensor loss = stack(x.unbind(0)).sum() + x[3].sum();
  Profile profile;
  loss.backward();
  double new_bytes = 0;
  for (const ProfileRow& row : profile.by_op()) new_bytes += row.new_bytes;
  EXPECT_LT(new_bytes, 3.0 * 64 * 1024 * sizeof(float));
  EXPECT_TRUE(holds(x.grad().sum(1).slice(0, 2, 5), {1024, 2048, 1024}));
}

TEST(Backward, AddsAPieceToNoGradientThatTheCallerHolds) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor y = x * 1;
  const Tensor piece = y[1];
  const Tensor given = ones({3});
  (y + piece).backward(given);
  EXPECT_TRUE(holds(given, {1, 1, 1}));
  EXPECT_TRUE(holds(x.grad(), {1, 4, 1}));
}

TEST(Grad, NamesAnInputThatHasNone) {
  const Tensor x = leaf({1});
  const Tensor other = leaf({1});
  EXPECT_ERROR(kAutograd, "no output depends on input 1", grad(x * 2, {x, other}));
  EXPECT_FALSE(grad(x * 2, {other}, {.allow_unused = true})[0].defined());
  EXPECT_ERROR(kAutograd, "input 0 requires no gradient", grad(x * 2, {ones({1})}));
}

TEST(Gradcheck, CatchesAWrongDerivative) {
  const Tensor x = tensor({1, 2}, kFloat64).requires_grad_();
  const auto wrong = [](const std::vector<Tensor>& in) { return in[0] * in[0].detach(); };
  EXPECT_ERROR(kAutograd, "element 0 of input 0 is 1 on the tape", gradcheck(wrong, {x}));
  const auto wrong_again = [](const std::vector<Tensor>& in) {
    return (2 * in[0] - in[0].detach()) * in[0].detach();
  };
  EXPECT_TRUE(gradcheck(wrong_again, {x}));
  EXPECT_ERROR(kAutograd, "gradgradcheck", gradgradcheck(wrong_again, {x}));
  EXPECT_ERROR(kDtype, "need float64", gradcheck(wrong, {leaf({1})}));
}

TEST(Backward, WithAGraphAddsToAGradientWithoutOverwritingIt) {
  const Tensor x = leaf({2});
  (x * x).backward({}, {}, /*create_graph=*/true);
  const Tensor first = x.grad();
  (x * x * x).backward({}, {}, /*create_graph=*/true);
  EXPECT_TRUE(holds(first, {4}));
  EXPECT_TRUE(holds(x.grad(), {4 + 12}));
  EXPECT_TRUE(holds(grad(x.grad(), {x})[0], {2 + 12}));
}

TEST(Backward, SharesTheGradientOfAnEarlierViewAmongElementsThatOverlap) {
  const Tensor windows = arange(4.0).unfold(0, 2, 1).detach();
  const Tensor middle = windows[1];
  windows.requires_grad_();
  (middle * tensor({2.0, 6.0})).sum().backward();
  EXPECT_TRUE(holds(windows.grad(), {0, 1, 1, 3, 3, 0}));
}

}  // namespace
}  // namespace keen::test
