#include "tests/graph/anywhere.h"

namespace keen::test {
namespace {

using testing::HasSubstr;
using Function = std::function<Tensors(const Tensor&)>;

Tensor on_device(const std::vector<float>& values) {
  return tensor(values).to(test_device()).requires_grad_();
}

/// A graph that was traced on the first example does as the function on each, draws included.
void expect_as_eager(const Function& function, const Tensors& examples, double tolerance = 1e-6) {
  const TraceOptions options{.dynamic = {{.name = "n"}}, .passes = {.verify = true}};
  const Graph graph = through_files(trace(function, {examples[0]}, options));
  const Graph nested = trace([&](const Tensor& x) { return graph.run({x}); }, {examples[0]},
                             {.dynamic = {{.name = "m"}}});
  const Graph unplanned =
      trace(function, {examples[0]},
            {.dynamic = options.dynamic, .passes = {.simplify = false, .plan_memory = false}});
  for (int seed = 0; seed < 3; ++seed) {
    for (const Tensor& x : examples) {
      const Tensors expected = (manual_seed(seed), function(x));
      const Tensor state = default_generator().get_state();
      for (const Graph* each : {&graph, &nested, &unplanned}) {
        manual_seed(seed);
        EXPECT_TRUE(all_match(each->run({x}), expected, tolerance)) << x;
        EXPECT_TRUE(matches(default_generator().get_state(), state));
      }
    }
  }
}

/// The result, and its gradients with zeros where eager code has none.
Tensors with_gradients(const Tensor& y, const Tensors& inputs) {
  Tensors all = grad(y.sum(), inputs, {.allow_unused = true});
  for (size_t i = 0; i < all.size(); ++i)
    all[i] = all[i].defined() ? all[i] : zeros_like(inputs[i]);
  all.push_back(y);
  return all;
}

TEST(Cond, TakesOneBranchAndGivesTensorsOfItsOwn) {
  const Tensor x = tensor({1.F, 2.F});
  const auto never = []() -> Tensor { throw std::logic_error("the other branch ran"); };
  const Tensor same = cond(tensor({3}), [&] { return x; }, never);
  EXPECT_TRUE(holds(same, {1, 2}));
  EXPECT_FALSE(same.is_alias_of(x));
  EXPECT_TRUE(holds(cond(x.sum() < 0, never, [&] { return -x; }), {-1, -2}));
  cond(x[0] == 1, [&] { x.add_(1); }, [] {});
  EXPECT_TRUE(holds(x, {2, 3}));
  EXPECT_ERROR(kShape, "cond: the predicate must have one element", cond(x > 0, never, never));
}

TEST(WhileLoop, FindsTheLengthOfACollatzSequence) {
  const auto steps = [](const Tensor& start) {
    return while_loop([](const Tensor& n, const Tensor&) { return n != 1; },
                      [](const Tensor& n, const Tensor& count) {
                        return Tensors{cond(
                                           n % 2 == 0, [&] { return floor_divide(n, 2); },
                                           [&] { return 3 * n + 1; }),
                                       count + 1};
                      },
                      {start, zeros({}, kInt64)})[1];
  };
  const Graph graph = through_files(trace(steps, {tensor(6)}));
  for (const auto& [start, count] : {std::pair(27, 111.0), std::pair(6, 8.0), std::pair(1, 0.0)}) {
    EXPECT_TRUE(holds(steps(tensor(start)), {count}));
    EXPECT_TRUE(holds(graph.run({tensor(start)})[0], {count}));
  }
}

TEST(CondAnywhere, HasTheGradientsOfWhatItCaptures) {
  const Tensor w = on_device({2});
  const Tensor v = on_device({-3});
  const Function function = [&](const Tensor& x) {
    // One captured tensor depends on another, and only one branch uses v.
    const Tensor h = sin(x * w);
    const Tensors both = cond(
        x.sum() > 0, [&] { return Tensors{h * x + w, (x > 1).sum()}; },
        [&] { return Tensors{(h * v).flip({0}), zeros({}, {kInt64, x.device()})}; });
    return with_gradients(both[0] * h + both[1], {x, w, v});
  };
  expect_as_eager(function, {on_device({1, 2, 3}), on_device({-1, 0.5F}), on_device({4})});
}

TEST(Cond, GivesAGradientThatWasWorkedOutByHand) {
  const Graph graph = trace(
      [](const Tensor& x) {
        return grad(cond(x > 0, [&] { return x * x * x; }, [&] { return x * -5; }), {x});
      },
      {leaf(1.F)});
  EXPECT_TRUE(holds(graph.run({tensor(2.F)})[0], {12}));
  EXPECT_TRUE(holds(graph.run({tensor(-2.F)})[0], {-5}));
}

TEST(CondAnywhere, RepeatsItsDrawsAndNotItsWritesInTheBackwardPass) {
  const Function function = [&](const Tensor& x) {
    const Tensor count = ones({}, x.device());
    const Tensor scale = full({}, 2.0, x.device());
    const Tensor y = cond(
        x[0] > 0, [&] { return dropout(x, 0.5, true) * (count.mul_(3) + scale); },
        [&] { return x + 1; });
    // The derivative must still see the old value.
    scale.zero_();
    Tensors results = with_gradients(y * rand_like(x), {x});
    results.push_back(count);
    return results;
  };
  expect_as_eager(function, {on_device({1, 2, 3, 4, 5, 6}), on_device({-1, 2})});
}

struct Doubled {
  static Tensor forward(autograd::Context& /*context*/, const Tensor& x) { return x.round(); }
  static Tensor backward(autograd::Context& /*context*/, const Tensor& dy) { return dy * 2; }
};

TEST(Cond, KeepsCustomFunctionsGuardsAndHooks) {
  const Function function = [&](const Tensor& x) {
    const Tensor h = x * 3;
    h.register_hook([](const Tensor& g) { return g * 10; });
    const auto branch = [&] {
      const Tensor constant = (NoGradGuard(), h * h);
      return autograd::apply(Doubled{}, h) * constant;
    };
    return with_gradients(cond(x[0] > 0, branch, [&] { return h; }), {x});
  };
  expect_as_eager(function, {leaf({1.2F, 2.F}), leaf({-1.F})});
}

TEST(WhileLoopAnywhere, HasTheGradientsOfItsStateAndOfWhatItCaptures) {
  const Tensor w = on_device({0.7F});
  const Function function = [&](const Tensor& x) {
    // The last two come to require a gradient only in the first and in the second turn.
    const Tensors state = while_loop(
        [](const Tensors& now) { return now[0].abs().amax() > 0.5; },
        [&](const Tensors& now) {
          const Tensor factor = cond(now[0].sum() > 2, [&] { return w * w; }, [&] { return w; });
          return Tensors{now[0] * factor, now[1] + sin(now[0]) * rand_like(x), now[2] + now[1]};
        },
        Tensors{x, zeros_like(x), ones_like(x)});
    return with_gradients(state[0] + state[2] * x, {x, w});
  };
  expect_as_eager(function, {on_device({1, 3}), on_device({0.1F}), on_device({-2, 1, 0.3F})}, 1e-5);
}

TEST(WhileLoopAnywhere, WritesToItsOwnStateAndToCapturedTensors) {
  const Function function = [&](const Tensor& x) {
    const Tensor turns = zeros({}, x.device());
    const Tensor y = while_loop([&](const Tensor& now) { return now.sum() < 20; },
                                [&](const Tensor& now) {
                                  // This is new in each turn.
                                  const Tensor one = tensor({0.F}).add_(1);
                                  return now.add_(turns.add_(1) * one.to(x.device()));
                                },
                                {x})[0];
    Tensors results = with_gradients(y * y, {x});
    results.insert(results.end(), {turns, x});
    return results;
  };
  expect_as_eager(function, {on_device({1, 2}), on_device({30})});
}

TEST(Cond, SkipsAnOptimisersStepInACompiledFunction) {
  const Tensor w = leaf({1.F, 2.F});
  optim::Adam optimizer({w}, {.lr = 0.5});
  const auto step = compile([&](const Tensor& x) {
    optimizer.zero_grad();
    (w * x).sum().backward();
    cond(w.grad().isfinite().all(), [&] { optimizer.step(); }, [] {});
  });
  for (const double x : {1.0, kInf, 1.0, kNaN, kNaN}) step(full({2}, x));
  EXPECT_TRUE(holds(w, {0, 1}, 1e-5));
  EXPECT_THAT(step.listing(), HasSubstr("\n  adam_update("));
  EXPECT_EQ(step.traces(), 2);
}

TEST(ControlFlowAnywhere, TakesNoDerivativeOfAResultThatIsNotUsed) {
  // The derivative of each sqrt() is infinite where the loop ends, or at 0.
  const auto newton = [](const Tensor& x) {
    const auto turn = [&](const Tensor& root, const Tensor& /*change*/) {
      const Tensor next = (root + x / root) / 2;
      return Tensors{next, square(next - root).sum().sqrt()};
    };
    return while_loop([](const Tensor& /*root*/, const Tensor& change) { return change > 1e-3; },
                      turn, {x, x.sum().detach()});
  };
  const auto branch = [](const Tensor& x) {
    const auto both = [&] { return Tensors{x * 2, (x - 1).sqrt()}; };
    return cond(x.sum() > 0, both, both);
  };
  const auto function = [&](const Tensor& x) {
    const Tensor nested =
        cond(x.sum() < 5, [&] { return branch(x); }, [&] { return Tensors{newton(x)[0], x}; })[0];
    return Tensors{grad(newton(x)[0].sum(), {x})[0], grad(branch(x)[0].sum(), {x})[0],
                   grad(nested.sum(), {x})[0]};
  };
  const Tensor ones = on_device({1, 1});
  EXPECT_TRUE(holds(cat(trace(function, {ones}).run({ones})), {0.5, 0.5, 2, 2, 2, 2}));
  expect_as_eager(function, {ones, on_device({1, 4, 9})});
}

TEST(ControlFlow, RefusesWhatAReplayCouldNotDo) {
  const auto tracing = [](const std::function<Tensor(const Tensor&, const Tensor&)>& function) {
    return trace([&](const Tensor& x) { return function(x, x[0] > 0); }, {leaf({1.F, 2.F})});
  };
  EXPECT_ERROR(kTrace, "use cond()",
               tracing([](auto& x, auto& p) { return p.template item<bool>() ? x : -x; }));
  EXPECT_ERROR(kShape,
               "tensor 0 of the first branch's result is float32 [2] on cpu, but that of the "
               "second's is float32 []",
               tracing([](auto& x, auto& p) {
                 return cond(p, [&] { return x; }, [&] { return x.sum(); });
               }));
  EXPECT_ERROR(
      kDtype, "while_loop: tensor 0 of the state is int64",
      while_loop([](auto& n) { return n < 3; }, [](auto& n) { return n + 0.5; }, {tensor(1)}));
  EXPECT_ERROR(kTrace, "made inside cond()", tracing([](auto& x, auto& p) {
                 Tensor kept;
                 cond(p, [&] { kept = x * 2; }, [] {});
                 return kept + 1;
               }));
  EXPECT_ERROR(kTrace, "cannot give a history to a tensor from outside",
               tracing([](auto& x, auto& p) {
                 const Tensor total = zeros({2});
                 cond(p, [&] { total.add_(x); }, [] {});
                 return total;
               }));
  EXPECT_ERROR(kTrace, "call backward() and zero_grad() outside", tracing([](auto& x, auto& p) {
                 cond(p, [&] { x.sum().backward(); }, [] {});
                 return x;
               }));
  EXPECT_ERROR(kAliasing, "two views of a tensor that they write to", tracing([](auto&, auto& p) {
                 const Tensor whole = zeros({2});
                 const Tensor part = whole[0];
                 return cond(p, [&] { return part.add_(1) + whole; }, [&] { return whole; });
               }));
  EXPECT_ERROR(kTrace, "only first derivatives", tracing([](auto& x, auto& p) {
                 return grad(cond(
                                 p, [&] { return x * x; }, [&] { return x; })
                                 .sum(),
                             {x}, {.create_graph = true})[0];
               }));
}

TEST(SizesFromValuesAnywhere, AreReadInEachReplay) {
  const Function function = [](const Tensor& x) {
    const Tensor positive = x.masked_select(x > 0);
    const Tensor inner =
        cond(x[0] > 0, [&] { return x.index({x < 2}).sum(); }, [&] { return positive.sum(); });
    Tensors results = with_gradients(positive * positive + inner, {x});
    results.push_back(unique(x.to(kInt64)).counts);
    return results;
  };
  expect_as_eager(function, {on_device({1, -2, 3, 3}), on_device({-1, -1}), on_device({5})});
}

/// A square root, whose derivative is worked out in place.
struct Root {
  static Tensor forward(autograd::Context& context, const Tensor& x) {
    context.save({x});
    return x.sqrt();
  }
  static Tensor backward(autograd::Context& context, const Tensor& dy) {
    return (0.5 / context.saved(0).sqrt()).mul_(dy);
  }
};

/// Eight times its input, whose derivative is worked out in a loop.
struct Eightfold {
  static Tensor forward(autograd::Context& /*context*/, const Tensor& x) { return x * 8; }
  static Tensor backward(autograd::Context& /*context*/, const Tensor& dy) {
    return while_loop([](const Tensors& now) { return now[1] < 3; },
                      [](const Tensors& now) { return Tensors{now[0] * 2, now[1] + 1}; },
                      Tensors{dy, zeros({}, dy.device())})[0];
  }
};

TEST(CondAnywhere, TakesNothingFromAWriteOrALoopInTheDerivativeOfAnUnusedResult) {
  const auto function = [](const Tensor& x) {
    const auto all = [&] {
      return Tensors{x * 2, autograd::apply(Root{}, x), autograd::apply(Eightfold{}, x)};
    };
    return Tensors{grad(cond(x.sum() > 0, all, all)[0].sum(), {x})[0],
                   grad(cond(x.sum() > 0, all, all)[2].sum(), {x})[0]};
  };
  const Tensor x = on_device({0, 4});
  EXPECT_TRUE(holds(cat(through_files(trace(function, {x})).run({x})), {2, 2, 8, 8}));
}

}  // namespace
}  // namespace keen::test
