// Training under an Autocast, and the loss scaler.

#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

nn::Sequential small_net() {
  manual_seed(0);
  return nn::Sequential{nn::Conv1d(2, 4, 3), nn::BatchNorm1d(4), nn::ReLU(),       nn::Flatten(),
                        nn::Dropout(0.2),    nn::LayerNorm(24),  nn::Linear(24, 3)};
}

TEST(Autocast, GivesAWeightItsGradientAfterAUseWithGradientsOff) {
  const nn::Linear layer(3, 2);
  const Autocast mixed(kBFloat16);
  (NoGradGuard(), layer(ones({1, 3})));
  layer(ones({1, 3})).sum().backward();
  EXPECT_TRUE(matches(layer.weight.grad(), ones({2, 3})));
}

TEST(Autocast, LeavesABackwardPassAlone) {
  const Tensor a = leaf({{1.001}});
  const Tensor y = mm(mm(a, a), a);
  const Autocast mixed(kBFloat16);
  y.sum().backward();
  EXPECT_TRUE(holds(a.grad(), {3 * 1.001 * 1.001}, 1e-6));
}

TEST(Autocast, IsTheSameWhenCheckpointedOrCompiled) {
  const Tensor x = randn({5, 2, 8});
  const Tensor labels = tensor({0, 1, 2, 0, 1});
  const auto train = [&](bool recomputes, bool compiles) {
    nn::Sequential net = small_net();
    optim::AdamW optimizer(net.parameters(), {.lr = 0.01});
    optim::GradScaler scaler({.init_scale = 1e6, .growth_interval = 3});
    const auto step = [&](const Tensor& input) {
      optimizer.zero_grad();
      Tensor loss;
      {
        const Autocast mixed(kFloat16);
        loss = cross_entropy(
            recomputes ? checkpoint([&](const Tensor& y) { return net(y); }, input) : net(input),
            labels);
      }
      scaler.scale(loss).backward();
      scaler.step(optimizer);
      scaler.update();
      return loss;
    };
    const auto replay = compile(step);
    for (int i = 0; i < 12; ++i) compiles ? replay(x) : step(x);
    // Some steps were skipped, and some were not.
    EXPECT_THAT(optimizer.state_dict()["groups.0.params.0.step"].item<int64_t>(),
                testing::AllOf(testing::Gt(2), testing::Lt(12)));
    if (compiles) {
      EXPECT_THAT(replay.reason(), testing::Not(testing::HasSubstr("eagerly")));
    }
    return net.at<nn::Conv1d>(0).weight.detach();
  };
  const Tensor eager = train(false, false);
  EXPECT_EQ(eager.dtype(), kFloat32);
  EXPECT_TRUE(matches(train(true, false), eager));
  EXPECT_TRUE(matches(train(false, true), eager));
}

TEST(Autocast, MakesACompiledFunctionTraceAgain) {
  const Tensor x = ones({2, 2});
  const auto square = compile([](const Tensor& a) { return mm(a, a); });
  for (const Dtype dtype : {kFloat32, kBFloat16, kFloat16, kFloat32, kBFloat16})
    EXPECT_EQ((Autocast(dtype), square(x)).dtype(), dtype);
  EXPECT_EQ(square.traces(), 3);
}

TEST(GradScaler, SavesAGradientThatFloat16WouldLose) {
  for (const bool enabled : {false, true}) {
    const Tensor w = leaf({{0.0}});
    optim::SGD optimizer({w}, {.lr = 1e9});
    optim::GradScaler scaler({.enabled = enabled});
    const Autocast mixed(kFloat16);
    scaler.scale(mm(w, ones({1, 1})).sum() * 1e-9).backward();
    scaler.step(optimizer);
    scaler.update();
    EXPECT_TRUE(holds(w, {enabled ? -1.0 : 0.0}, 1e-3));
  }
}

TEST(GradScaler, ShrinksAtAnOverflowAndGrowsAfterFiniteSteps) {
  const Tensor w = leaf({{1.0, 1.0}});
  const Tensor v = leaf({{1.0, 1.0}});
  const Tensor twin = leaf({{1.0, 1.0}});
  optim::SGD plain({w}, {.lr = 1});
  // It has no kernel that can skip.
  optim::Muon other({v}), reference({twin});
  optim::GradScaler scaler({.init_scale = 8, .growth_interval = 2});
  std::vector<double> scales;
  for (const double gain : {1.0, kInf, 1.0, 1.0, kNaN, 1.0}) {
    for (optim::Optimizer* optimizer : std::initializer_list<optim::Optimizer*>{&plain, &other})
      optimizer->zero_grad();
    scaler.scale(w.sum() + (v * gain).sum()).backward();
    scaler.unscale_(plain);
    EXPECT_TRUE(holds(w.grad(), {1, 1}));
    scaler.step(plain);
    scaler.step(other);
    scaler.update();
    scales.push_back(scaler.get_scale());
    twin.mutable_grad() = ones({1, 2});
    if (gain == 1) reference.step();
  }
  EXPECT_THAT(scales, testing::ElementsAre(8, 4, 4, 8, 4, 4));
  EXPECT_TRUE(holds(w, {-5, -5}));
  EXPECT_TRUE(matches(v, twin));
  EXPECT_TRUE(holds(other.state_dict()["groups.0.params.0.step"], {4}));

  const Folder folder;
  optim::GradScaler resumed;
  Checkpoint(folder.path() + "/run", {{"scaler", scaler}}).save();
  Checkpoint(folder.path() + "/run", {{"scaler", resumed}}).resume();
  EXPECT_EQ(resumed.get_scale(), 4);
  EXPECT_TRUE(holds(resumed.state_dict()["finite_steps"], {1}));
}

TEST(GradScaler, NamesAMistakeInTheOrderOfCalls) {
  const Tensor w = leaf({1.0});
  optim::SGD optimizer({w});
  optim::GradScaler scaler;
  EXPECT_ERROR(kValue, "needs a step()", scaler.update());
  EXPECT_ERROR(kValue, "has no gradients", scaler.step(optimizer));
  scaler.scale(w.sum()).backward();
  scaler.step(optimizer);
  EXPECT_ERROR(kValue, "stepped already", scaler.step(optimizer));
  EXPECT_ERROR(kValue, "unscaled already", scaler.unscale_(optimizer));
  EXPECT_ERROR(kValue, "a positive scale", optim::GradScaler({.init_scale = 0}));

  const Tensor narrow = ones({1}, kFloat16).requires_grad_();
  optim::SGD of_narrow({narrow});
  narrow.sum().backward();
  EXPECT_ERROR(kDtype, "keep the weights in float32", scaler.step(of_narrow));
}

TEST(GradScaler, UnscalesNewGradientsAfterAStepThatThrew) {
  struct FailsOnce : optim::SGD {
    using SGD::SGD;
    using SGD::step;
    void step() override {
      if (!std::exchange(has_failed, true)) throw std::bad_alloc();
      SGD::step();
    }
    bool has_failed = false;
  };
  const Tensor w = leaf({1.0});
  const Tensor v = leaf({1.0});
  optim::SGD earlier({v}, {.lr = 0.25});
  FailsOnce optimizer({w}, {.lr = 0.25});
  optim::GradScaler scaler({.init_scale = 8});
  const auto step = [&] {
    earlier.zero_grad();
    optimizer.zero_grad();
    scaler.scale((w + v).sum()).backward();
    scaler.step(earlier);
    scaler.step(optimizer);
    scaler.update();
  };
  EXPECT_THROW(step(), std::bad_alloc);
  EXPECT_TRUE(holds(w, {1}));
  step();
  EXPECT_TRUE(holds(w, {0.75}));
  EXPECT_TRUE(holds(v, {0.5}));
  EXPECT_EQ(scaler.get_scale(), 8);
}

TEST(GradScaler, ForgetsTheStepOfATraceThatThrew) {
  const Tensor w = leaf({1.0});
  optim::SGD optimizer({w}, {.lr = 0.25});
  optim::GradScaler scaler({.init_scale = 8});
  bool fails = true;
  const auto step = compile([&] {
    optimizer.zero_grad();
    scaler.scale(w.sum()).backward();
    scaler.step(optimizer);
    if (fails) throw std::bad_alloc();
    scaler.update();
  });
  EXPECT_THROW(step(), std::bad_alloc);
  EXPECT_TRUE(holds(w, {1}));
  EXPECT_ERROR(kValue, "needs a step()", scaler.update());
  EXPECT_THROW(step(), std::bad_alloc);
  fails = false;
  step();
  EXPECT_TRUE(holds(w, {0.75}));
}

}  // namespace
}  // namespace keen::test
