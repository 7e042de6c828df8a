#include "tests/expect.h"

namespace keen::test {
namespace {

using testing::HasSubstr;

const CompileOptions kVerified{.passes = {.verify = true}};

constexpr int kLineOfLoss = __LINE__ + 11;

/// A model, its optimiser and a step, of which a test makes two that start alike.
template <class Optimizer = optim::AdamW>
struct Trainer {
  Trainer() = default;
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  Tensor operator()(const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(net(x), y);
    loss.backward();
    nn::clip_grad_norm_(net.parameters(), 1.5);
    optimizer.step();
    return loss;
  }

  nn::Sequential net = (manual_seed(3), nn::Sequential{nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4),
                                                       nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(),
                                                       nn::Dropout(0.25), nn::Linear(16, 3)});
  Optimizer optimizer{net.parameters(), {.lr = 0.05}};
};

template <class Optimizer = optim::AdamW>
struct Pair {
  explicit Pair(const CompileOptions& options = kVerified) : step(std::ref(replayed), options) {}

  /// Takes a step on both sides, and expects the same bits everywhere.
  void expect_same_step(int64_t batch = 5, Dtype dtype = kFloat32) {
    const Tensor x = randn({batch, 2, 6, 6}, dtype);
    const Tensor y = randint(3, {batch});
    const Tensor seed = default_generator().get_state();
    const Tensor loss = eager(x, y);
    const Tensor after = default_generator().get_state();
    default_generator().set_state(seed);
    EXPECT_TRUE(matches(step(x, y), loss));
    EXPECT_TRUE(default_generator().get_state().equal(after));
    const auto expect_equal = [](const StateDict& a, const StateDict& b) {
      for (const auto& [name, value] : b) EXPECT_TRUE(matches(a[name], value)) << name;
    };
    expect_equal(replayed.net.state_dict(), eager.net.state_dict());
    expect_equal(replayed.optimizer.state_dict(), eager.optimizer.state_dict());
    for (size_t i = 0; i < eager.net.parameters().size(); ++i) {
      const Tensor expected = eager.net.parameters()[i].grad();
      const Tensor got = replayed.net.parameters()[i].grad();
      EXPECT_TRUE(expected.defined() ? matches(got, expected)
                                     : testing::AssertionResult(!got.defined()));
    }
  }

  /// Does the same to both sides, and expects the next step to be traced anew for `reason`.
  void expect_retrace(const char* reason, const std::function<void(Trainer<Optimizer>&)>& change,
                      Dtype dtype = kFloat32) {
    SCOPED_TRACE(reason);
    for (int i = 0; i < 2; ++i) expect_same_step();
    const int64_t traces = step.traces();
    for (Trainer<Optimizer>* side : {&eager, &replayed}) {
      manual_seed(9);
      change(*side);
    }
    expect_same_step(5, dtype);
    EXPECT_EQ(step.traces(), traces + 1);
    EXPECT_THAT(step.reason(), HasSubstr(reason));
    expect_same_step(5, dtype);
  }

  Trainer<Optimizer> eager;
  Trainer<Optimizer> replayed;
  Compiled<std::reference_wrapper<Trainer<Optimizer>>> step;
};

TEST(Compile, TakesTheVeryStepsThatEagerCodeTakes) {
  for (const bool plans : {true, false}) {
    Pair pair({.passes = {.plan_memory = plans, .verify = true}});
    for (int i = 0; i < 6; ++i) {
      pair.expect_same_step();
      pair.eager.optimizer.set_lr(0.01 * i);
      pair.replayed.optimizer.set_lr(0.01 * i);
    }
    // The first step finds no gradients, and the others do.
    EXPECT_EQ(pair.step.traces(), 2);
    EXPECT_EQ(pair.step.reason(), "traced again: a leaf has a gradient now");
  }
}

TEST(Compile, TracesOnceForADynamicBatchAndKeepsFewTracesOtherwise) {
  Pair dynamic({.dynamic = {{.input = 0, .name = "batch", .min = 2},
                            {.input = 1, .name = "batch", .min = 2}}});
  Pair small({.cache_size = 2});
  for (const int64_t batch : {4, 4, 2, 9, 2, 4}) {
    dynamic.expect_same_step(batch);
    small.expect_same_step(batch);
  }
  EXPECT_EQ(dynamic.step.traces(), 2);
  EXPECT_EQ(small.step.traces(), 5);
  EXPECT_THAT(small.step.reason(),
              HasSubstr("must be float32 [2, 2, 6, 6] on cpu, but is float32 [4,"));
}

TEST(Compile, SeesWhatChangesInTheModel) {
  using Side = Trainer<optim::SGD>;
  const auto twice = [](nn::ForwardCall& call) { call.outputs[0] = call.outputs[0] * 2; };
  Pair<optim::SGD> pair;
  pair.expect_retrace("another mode", [](Side& side) { side.net[5].eval(); });
  pair.expect_retrace("other hooks", [&](Side& side) { side.net[2].register_forward_hook(twice); });
  pair.expect_retrace("frozen", [](Side& side) { side.net[0].requires_grad_(false); });
  pair.expect_retrace("thawed", [](Side& side) {
    side.net[1].requires_grad_(false), side.net[0].requires_grad_();
  });
  pair.expect_retrace("other members",
                      [](Side& side) { side.net.at<nn::Linear>(6) = nn::Linear(16, 3); });
  pair.expect_retrace("other groups", [](Side& side) {
    side.optimizer.add_param_group({side.net[6].parameters()});
  });
  pair.expect_retrace("or moments", [](Side& side) { side.optimizer.set_momentum(0.9); });
  pair.expect_retrace("a leaf has other hooks", [](Side& side) {
    side.net.at<nn::Linear>(6).bias.register_hook([](const Tensor& g) { return -g; });
  });
  pair.expect_retrace("replaced",
                      [](Side& side) { side.optimizer = optim::SGD(side.net.parameters()); });
  pair.expect_retrace("moved", [](Side& side) { side.net.to(kFloat64); }, kFloat64);
}

TEST(Compile, UsesItsEarlierTracesAgain) {
  Trainer<> trainer;
  const NoGradGuard no_grad;
  const auto run = compile(trainer.net);
  for (int i = 0; i < 6; ++i) {
    trainer.net.train(i % 2 == 0);
    run(ones({2, 2, 6, 6}));
  }
  EXPECT_EQ(run.traces(), 2);
}

TEST(Compile, SeesACapturedVariableGetAnotherTensor) {
  Tensor scale = full({1}, 2.0);
  const auto run = compile([&](const Tensor& x) { return x * exp2(scale); });
  EXPECT_TRUE(holds(run(ones({1})), {4}));
  scale.fill_(3);
  EXPECT_TRUE(holds(run(ones({1})), {8}));
  EXPECT_EQ(run.traces(), 1);
  EXPECT_TRUE(holds(run(ones({2})), {8, 8}));
  scale = full({1}, 4.0);
  EXPECT_TRUE(holds(run(ones({1})), {16}));
}

TEST(Compile, GathersGradientsOverCallsInCapturesAndInArguments) {
  const Tensor w = leaf({1, 2});
  const auto add = compile([&](const Tensor& x) { (w * x).sum().backward(); }, kVerified);
  for (int round = 0; round < 3; ++round) {
    w.mutable_grad() = Tensor();
    const Tensor x = leaf({3, 4});
    for (int i = 0; i < 3; ++i) add(x);
    EXPECT_TRUE(holds(w.grad(), {9, 12}));
    EXPECT_TRUE(holds(x.grad(), {3, 6}));
  }
  EXPECT_EQ(add.traces(), 2);
  w.mutable_grad() = Tensor();
  add(w);
  EXPECT_TRUE(holds(w.grad(), {2, 4}));
}

TEST(Compile, MakesWhatTheFunctionMakesAnewInEachCall) {
  const auto run = compile(
      [](const Tensor& x) {
        const Tensor own = leaf({1, 2});
        (own * x).sum().backward();
        return std::vector{tensor({1.0, 1.0}).add_(x), tensor({5.0, 5.0}), own.grad(),
                           nn::ReLU()(x)};
      },
      kVerified);
  for (int i = 0; i < 3; ++i) {
    const std::vector<Tensor> results = run(full({2}, 3.0));
    EXPECT_TRUE(holds(cat(results), {4, 4, 5, 5, 3, 3, 3, 3}));
    for (const Tensor& result : results) result.zero_();
  }
  EXPECT_EQ(run.traces(), 1);
}

TEST(Compile, GivesResultsThatLastAndAliasAsEagerOnesDo) {
  const auto run = compile([](const std::vector<Tensor>& x) {
    const Tensor y = x[0] * 2;
    return std::vector{y, y[1], x[0][1], Tensor()};
  });
  const Tensor x = tensor({1.0, 2.0});
  const std::vector<Tensor> first = run({x});
  run({x + 1});
  first[1].add_(1);
  first[2].add_(5);
  EXPECT_TRUE(holds(first[0], {2, 5}));
  EXPECT_TRUE(holds(x, {1, 7}));
  EXPECT_FALSE(first[3].defined());
}

TEST(Compile, RunsEagerlyWhereAGraphWouldDiffer) {
  const Tensor total = zeros({2});
  const auto add = compile([&](const Tensor& a, const Tensor& b) {
    const Tensor before = b * 1;
    total.add_(a.add_(1));
    return before + b * 1;
  });
  const Tensor x = ones({2});
  EXPECT_TRUE(holds(add(x, x), {3, 3}));
  EXPECT_THAT(add.reason(), HasSubstr("ran eagerly: an input"));
  EXPECT_TRUE(holds(add(x, total), {7, 7}));

  const Tensor w = leaf({3});
  const auto square = compile([&](const Tensor& y) { return w * y * y; });
  square(full({1}, 2.0)).backward();
  EXPECT_THAT(square.reason(), HasSubstr("a result requires a gradient"));
  square(w * 1).backward();
  EXPECT_THAT(square.reason(), HasSubstr("an input has a history"));
  EXPECT_TRUE(holds(w.grad(), {4 + 27}));
}

TEST(Compile, WritesToAStridedArgumentOnlyWhereEagerCodeDoes) {
  const auto function =
      compile([](const Tensor& x) { return x.contiguous().add_(1).sum(); }, {.dynamic = {{}}});
  const Tensor x = zeros({2, 3});
  EXPECT_TRUE(holds(function(x.t()), {6}));
  EXPECT_TRUE(matches(x, zeros({2, 3})));
  function(x);
  EXPECT_TRUE(matches(x, ones({2, 3})));
}

TEST(Compile, FollowsStridesAndStreams) {
  const auto run = compile([](const Tensor& x) { return x.mul_(2).t().exp(); });
  const Tensor x = arange(6.0).view({2, 3});
  const Tensor turned = x.t().contiguous().t();
  const Tensor expected = run(x);
  EXPECT_TRUE(matches(run(turned), expected));
  EXPECT_THAT(run.reason(), HasSubstr("has the strides [1, 2], and had [3, 1]"));
  const Tensor later = (StreamGuard(Stream{}), run(x));
  EXPECT_TRUE(matches(run(x), square(later), 1e-5));
}

TEST(Compile, RefusesWhatWouldSilentlyDiffer) {
  Trainer<> trainer;
  const Tensor x = ones({2, 2, 6, 6});
  optim::StepLR schedule(trainer.optimizer, {.step_size = 1});
  EXPECT_ERROR(kTrace, "step the schedule outside", compile([&] { schedule.step(); })());
  EXPECT_ERROR(kTrace, "read it outside", compile([&] { return x * trainer.optimizer.lr(); })());
  Tensor total = zeros({});
  EXPECT_ERROR(kTrace, "copy_()", compile([&] { total = total + 1; })());
  EXPECT_ERROR(kValue, "input 0 is undefined",
               compile([](const Tensor& y) { return y; })(Tensor()));

  const auto step = compile(std::ref(trainer));
  const Tensor loss = step(x, tensor({0, 1}));
  EXPECT_ERROR(kAutograd, "has run its own backward pass", (loss + leaf(1)).backward());
  // The place is where the function called the op, and not where it was replayed.
  EXPECT_ERROR(kIndex, fmt::format("compile_test.cc:{})", kLineOfLoss), step(x, tensor({0, 3})));
  EXPECT_TRUE(isfinite(step(x, tensor({0, 2}))).item<bool>());
}

TEST(Compile, LetsATapeSeeItsWrites) {
  const Tensor w = ones({2});
  const auto bump = compile([&] { w.add_(1); });
  bump();
  const Tensor y = (leaf({1, 1}) * w).sum();
  bump();
  EXPECT_ERROR(kAutograd, "add", y.backward());
}

TEST(Compile, RunsEagerlyToLeaveAGradientWithAHistory) {
  const Tensor w = leaf({3});
  const auto add =
      compile([&](const Tensor& x) { (w * w * x).sum().backward({}, {}, /*create_graph=*/true); });
  for (int i = 0; i < 2; ++i) add(full({1}, 2.0));
  EXPECT_THAT(add.reason(), HasSubstr("ran eagerly: a gradient has a history"));
  EXPECT_TRUE(holds(w.grad(), {24}));
  EXPECT_TRUE(holds(grad(w.grad(), {w})[0], {8}));
}

TEST(Compile, RunsEagerlyToMakeAnArgumentRequireAGradient) {
  const auto slope = compile([](const Tensor& x) {
    x.requires_grad_();
    return grad(square(x).sum(), {x})[0];
  });
  const Tensor x = tensor({1.0, 2.0});
  EXPECT_TRUE(holds(slope(x), {2, 4}));
  EXPECT_THAT(slope.reason(), HasSubstr("changes whether an argument requires a gradient"));
  EXPECT_TRUE(x.requires_grad());
  EXPECT_TRUE(holds(slope(x), {2, 4}));
  EXPECT_THAT(slope.reason(), HasSubstr("whether input 0 requires a gradient has changed"));
}

TEST(Compile, SeesAGradientGetAnotherLayout) {
  const Tensor w = zeros({2, 2}).requires_grad_();
  const auto add = compile([&](const Tensor& x) { (w * x).sum().backward(); }, kVerified);
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  w.mutable_grad() = zeros({2, 2});
  add(x);
  w.mutable_grad() = w.grad().t();
  add(x);
  EXPECT_THAT(add.reason(), HasSubstr("a gradient has another layout"));
  EXPECT_TRUE(holds(w.grad(), {2, 5, 5, 8}));
}

}  // namespace
}  // namespace keen::test
