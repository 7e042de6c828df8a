// State beside the elements of tensors, which a replay must follow or a trace must refuse.

#include <keen/ops/draws.h>

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(HostState, ZeroGradSeesANewGroupAndANewOptimiser) {
  const Tensor a = leaf({1});
  const Tensor b = leaf({1});
  optim::SGD optimizer({a});
  const auto run = compile([&] { optimizer.zero_grad(), (a + b).sum().backward(); });
  for (int i = 0; i < 3; ++i) run();
  optimizer.add_param_group({{b}});
  run();
  EXPECT_TRUE(holds(b.grad(), {1}));
  optimizer = optim::SGD({b});
  run();
  EXPECT_TRUE(holds(a.grad(), {2}));
}

TEST(HostState, AStepSeesAParameterThawed) {
  const Tensor frozen = leaf({1});
  const Tensor plain = ones({1});
  frozen.sum().backward();
  frozen.requires_grad_(false);
  optim::SGD optimizer({frozen, plain}, {.lr = 0.25});
  const auto step = compile([&] { optimizer.step(); });
  step();
  frozen.requires_grad_();
  step();
  EXPECT_TRUE(holds(frozen, {0.75}));
  plain.requires_grad_().sum().backward();
  step();
  EXPECT_TRUE(holds(plain, {0.75}));
}

TEST(HostState, GradRunsTheHooksOfLeaves) {
  const Tensor w = leaf({2});
  const Tensor x = leaf({3});
  const auto run = compile([&](const Tensor& y) { return cat(grad((w * y).sum(), {w, y})); });
  const auto negate = [](const Tensor& g) { return -g; };
  EXPECT_TRUE(holds(run(x), {3, 2}));
  w.register_hook(negate);
  EXPECT_TRUE(holds(run(x), {-3, 2}));
  x.register_hook(negate);
  EXPECT_TRUE(holds(run(x), {-3, -2}));
}

TEST(HostState, AHookThatWasRemovedLeavesNothingBehind) {
  const Tensor w = leaf({2});
  const auto run = compile([&] { return grad((w * w).sum(), {w})[0]; });
  for (const double gain : {2.0, 3.0}) {
    EXPECT_TRUE(holds(run(), {4}));
    const unsigned number = w.register_hook([gain](const Tensor& g) { return g * gain; });
    EXPECT_TRUE(holds(run(), {4 * gain}));
    w.remove_hook(number);
  }
  // One without a hook, and one for each.
  EXPECT_EQ(run.traces(), 3);
}

TEST(HostState, AReturnedLeafHasItsGradient) {
  const auto run = compile([](const Tensor& x) {
    Tensor own = x.clone().requires_grad_();
    (own * own).sum().backward();
    return own;
  });
  EXPECT_TRUE(holds(run(full({1}, 3.0)).grad(), {6}));
}

TEST(HostState, ADetachedArgumentIsAnotherTensor) {
  const auto run = compile([](const Tensor& x) { return std::vector{x, x.detach()}; });
  const Tensor x = ones({1});
  const std::vector<Tensor> results = run(x);
  results[1].requires_grad_();
  EXPECT_FALSE(x.requires_grad());
  EXPECT_TRUE(results[0].is_same(x));
}

TEST(HostState, AnArgumentKeepsItsHistoryWhereGradientsAreOff) {
  const auto run = compile([](const Tensor& x) { return x.grad().defined() ? x * 2 : x * 3; });
  const Tensor w = leaf({1});
  const Tensor y = w * 5;
  {
    const NoGradGuard no_grad;
    run(w);
    EXPECT_TRUE(holds(run(y), {15}));
  }
  y.sum().backward();
  EXPECT_TRUE(holds(w.grad(), {5}));
}

// As a pipeline makes one for each item.
TEST(HostState, DrawsComeFromTheGeneratorOfTheScope) {
  const auto run = compile([] { return rand({4}); });
  const auto in_scope = [](const auto& draw) {
    const detail::GeneratorScope scope(7);
    return draw();
  };
  run();
  EXPECT_TRUE(matches(in_scope(run), in_scope([] { return rand({4}); })));
}

TEST(HostState, AHistoryLeftOnACapturedTensorIsRefused) {
  const Tensor w = leaf({1});
  const Tensor total = zeros({1});
  EXPECT_ERROR(kTrace, "gives a history", compile([&] { total.add_(w); })());
}

TEST(HostState, ACacheOfKeysIsRefusedAndLeftAsItWas) {
  const Tensor row = ones({1, 1, 1, 2});
  nn::KVCache cache;
  cache.append(row, row);
  EXPECT_ERROR(kTrace, "KVCache", trace([&](Tensor x) { return cache.append(x, x).keys; }, {row}));
  EXPECT_EQ(cache.length(), 1);
}

TEST(HostState, AGraphRefusesAGradientThatItCouldNotDrop) {
  const Tensor w = leaf({1});
  optim::SGD optimizer({w}, {.lr = 0.25});
  const auto step = [&] {
    w.sum().backward();
    optimizer.step();
    optimizer.zero_grad();
    return w.detach();
  };
  w.mutable_grad() = zeros({1});
  EXPECT_ERROR(kTrace, "zero_grad() before", trace(step, {}));
  optimizer.zero_grad();
  const Graph graph = trace(step, {});
  graph.run({});
  EXPECT_TRUE(holds(graph.run({})[0], {0.5}));
}

TEST(HostState, AModuleMayNotChangeAfterItsUse) {
  nn::Dropout drop;
  const auto run = compile([&](const Tensor& x) {
    Tensor y = drop(x);
    drop.eval();
    return y;
  });
  EXPECT_ERROR(kTrace, "leave to its caller: a module has another mode", run(ones({4})));
}

TEST(HostState, AModulesParametersAreLookedUpAgain) {
  nn::Sequential net{nn::Linear(1, 1)};
  const NoGradGuard no_grad;
  const auto clear = compile([&] {
    for (const Tensor& weight : net.parameters()) weight.zero_();
  });
  clear();
  net.push_back(nn::PReLU());
  clear();
  EXPECT_TRUE(holds(net.parameters().back(), {0}));
}

}  // namespace
}  // namespace keen::test
