#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Optimizer, StepsOnlyWhatHasAGradient) {
  const Tensor used = leaf({1});
  const Tensor unused = leaf({1});
  optim::SGD optimizer({used, unused}, {.lr = 0.5, .weight_decay = 1});
  (used * 3).backward();
  optimizer.step();
  optimizer.set_lr(0.25);
  optimizer.step();
  EXPECT_TRUE(holds(cat({used, unused}), {-1.5, 1}));
  optimizer.zero_grad(/*set_to_none=*/false);
  EXPECT_TRUE(holds(used.grad(), {0}));
  optimizer.zero_grad();
  EXPECT_FALSE(used.grad().defined());
}

TEST(Optimizer, CountsStepsForEachParameter) {
  // Whatever the gradient, Adam's first step has the length of the rate.
  const Tensor early = leaf({0});
  const Tensor late = leaf({0});
  optim::Adam optimizer({early, late}, {.lr = 1});
  early.backward();
  optimizer.step();
  (late * 5).backward();
  optimizer.step();
  EXPECT_TRUE(holds(late, {-1}, 1e-6));
}

TEST(Optimizer, IsAWriteThatTheTapeSees) {
  const Tensor w = leaf({2});
  optim::SGD optimizer({w});
  const Tensor stale = w * w;
  w.backward();
  optimizer.step();
  EXPECT_ERROR(kAutograd, "sgd_update has since overwritten", stale.backward());
}

TEST(Optimizer, FollowsAModuleThatWasConverted) {
  nn::Linear layer(1, 1);
  optim::AdamW optimizer(layer.parameters(), {.lr = 0.5, .weight_decay = 0});
  layer.to(kFloat64);
  const auto before = layer.bias.item<double>();
  layer(ones({1}, kFloat64)).backward();
  optimizer.step();
  EXPECT_NEAR(layer.bias.item<double>(), before - 0.5, 1e-7);
}

TEST(Optimizer, RefusesBadParametersAndSettings) {
  const Tensor w = leaf({1});
  EXPECT_ERROR(kValue, "no parameters", optim::SGD({}));
  EXPECT_ERROR(kValue, "parameter 1 is in the list twice", optim::SGD({w, w}));
  EXPECT_ERROR(kValue, "result of an op", optim::Adam({w * 2}));
  EXPECT_ERROR(kValue, "AdamW: expected lr", optim::AdamW({w}, {.lr = -1}));
  EXPECT_ERROR(kValue, "expected lr", optim::SGD({w}).set_lr(kNaN));
  EXPECT_ERROR(kValue, "in [0, 1)", optim::Adam({w}, {.betas = {0.9, 1}}));
  EXPECT_ERROR(kValue, "nesterov", optim::SGD({w}, {.nesterov = true}));
  w.mutable_grad() = ones({2});
  EXPECT_ERROR(kShape, "SGD: expected a gradient of shape [1]", optim::SGD({w}).step());
}

TEST(Optimizer, SkipsAFrozenParameterAndKeepsNothingForItUntilItThaws) {
  const Tensor w = leaf({1});
  w.backward();
  w.requires_grad_(false);
  optim::Adam optimizer({w}, {.lr = 0.5});
  optimizer.step();
  EXPECT_TRUE(holds(w, {1}));
  EXPECT_FALSE(optimizer.state_dict().contains("groups.0.params.0.exp_avg"));
  w.requires_grad_();
  optimizer.step();
  EXPECT_TRUE(holds(w, {0.5}, 1e-6));
}

TEST(Optimizer, GroupsTakeFromItWhatTheyLeaveOut) {
  const std::vector<Tensor> p{leaf({1}), leaf({1}), leaf({1}), leaf({1})};
  optim::SGD optimizer({{.params = {p[0]}, .lr = 0.25}, {.params = {p[1]}, .weight_decay = 0}},
                       {.lr = 0.5, .weight_decay = 2});
  optimizer.add_param_group({.params = {p[2]}});
  optimizer.add_param_group({p[3]}, {.lr = 1, .maximize = true});
  cat(p).sum().backward();
  optimizer.step();
  EXPECT_TRUE(holds(cat(p), {0.25, 0.5, -0.5, 2}));
  EXPECT_TRUE(optimizer.parameters(1).at(0).is_same(p[1]));
  optimizer.set_lr(3, 1);
  EXPECT_TRUE(holds(tensor({optimizer.lr(), optimizer.lr(1), optimizer.lr(2)}), {0.25, 3, 0.5}));

  EXPECT_ERROR(kIndex, "no group 4 among 4", optimizer.lr(4));
  EXPECT_ERROR(kValue, "in the optimiser already", optimizer.add_param_group({.params = {p[0]}}));
  EXPECT_ERROR(kValue, "expected lr", optimizer.add_param_group({.params = {leaf({1})}, .lr = -1}));
  EXPECT_EQ(optimizer.num_param_groups(), 4U);
  EXPECT_ERROR(kValue, "no momentum", optim::Adagrad({{.params = p, .momentum = 0.9}}));
}

TEST(Optimizer, KeepsANarrowWeightWhoseGradientIsZero) {
  const Tensor w = ones({1, 1}, kFloat16).requires_grad_();
  w.mutable_grad() = zeros_like(w);
  optim::Adam({w}).step();
  optim::AdamW({w}, {.weight_decay = 0}).step();
  optim::RMSprop({w}, {.momentum = 0.9, .centered = true}).step();
  optim::Adagrad({w}).step();
  optim::Muon({w}, {.weight_decay = 0}).step();
  optim::LBFGS({w}).step([&] { return w.sum(); });
  EXPECT_TRUE(holds(w, {1}));
}

TEST(Optimizer, CanBeDerivedFrom) {
  struct SignDescent : optim::Optimizer {
    explicit SignDescent(const optim::ParamGroups& params)
        : Optimizer("SignDescent", params, {.lr = 0.5, .moments = {"sum"}, .update = update}) {}
    static void update(const optim::GroupStep& step) {
      for (const optim::ParamState* state : step.states)
        state->param.sub_(step.lr * state->moments[0].add_(state->param.grad()).sign());
    }
    StateDict extra_state() const override { return {{"note", note}}; }
    Tensor note = zeros({});
  };
  const Tensor w = leaf({1, 1});
  SignDescent first({w});
  first.note.fill_(7);
  w.mutable_grad() = tensor({3.f, -3.f});
  first.step();
  SignDescent second({w});
  second.load_state_dict(first.state_dict());
  w.mutable_grad() = tensor({-1.f, 4.f});
  second.step();
  EXPECT_TRUE(holds(w, {0, 1}));
  EXPECT_TRUE(holds(second.note, {7}));
}

TEST(RMSprop, NeverTakesTheRootOfANegativeVariance) {
  // The mean square is denormal, and so becomes 0, while the mean's square is not.
  const Tensor w = leaf({1});
  optim::RMSprop optimizer({w}, {.centered = true});
  w.mutable_grad() = full({1}, 5e-19);
  for (int i = 0; i < 50; ++i) optimizer.step();
  EXPECT_TRUE(holds(w, {1}));
}

TEST(Muon, StepsEquallyFarAlongLargeAndSmallDirections) {
  // Newton-Schulz steps with these coefficients converge to the orthogonal factor.
  const Tensor w = zeros({2, 2}).requires_grad_();
  w.mutable_grad() = tensor({{0.f, 8.f}, {-1.f, 0.f}});
  optim::Muon({w}, {.lr = 1, .ns_coefficients = {1.5, -0.5, 0}, .ns_steps = 12}).step();
  EXPECT_TRUE(holds(w, {0, -1, 1, 0}, 0x1p-7));
  EXPECT_ERROR(kShape, "only matrices, but parameter 1 is [1]", optim::Muon({w, leaf({1})}));
  EXPECT_ERROR(kValue, "adjust_lr_fn", optim::Muon({w}, {.adjust_lr_fn = "rms"}));
}

TEST(LBFGS, FindsTheTopOfAnUpturnedRosenbrockValley) {
  const Tensor w = tensor({-1.2, 1.0}, kFloat64).requires_grad_();
  optim::LBFGS optimizer({w},
                         {.max_iter = 100, .line_search_fn = "strong_wolfe", .maximize = true});
  const Tensor first = optimizer.step([&] {
    optimizer.zero_grad();
    const Tensor height = -(100 * square(w[1] - square(w[0])) + square(1 - w[0]));
    height.backward();
    return height;
  });
  EXPECT_TRUE(holds(first, {-24.2}, 1e-12));
  EXPECT_TRUE(holds(w, {1, 1}, 1e-4));
}

TEST(LBFGS, ComesBackFromANaNAndFromAnException) {
  const Tensor w = leaf({3});
  optim::LBFGS optimizer({w}, {.lr = 10, .max_eval = 200, .line_search_fn = "strong_wolfe"});
  bool is_strict = true;
  const auto closure = [&] {
    if (is_strict && w.item<float>() < 0) throw std::domain_error("negative");
    optimizer.zero_grad();
    const Tensor loss = w - log(w);
    loss.backward();
    return loss;
  };
  EXPECT_THROW(optimizer.step(closure), std::domain_error);
  EXPECT_TRUE(holds(w, {3}));
  is_strict = false;
  optimizer.step(closure);
  EXPECT_TRUE(holds(w, {1}, 1e-3));
}

TEST(LBFGS, NeedsAClosureAndOneGroup) {
  optim::LBFGS optimizer({leaf({1})});
  EXPECT_ERROR(kValue, "needs a closure", optimizer.step());
  EXPECT_ERROR(kValue, "must return the loss", optimizer.step([] { return Tensor(); }));
  EXPECT_ERROR(kValue, "only one group", optimizer.add_param_group({.params = {leaf({1})}}));
  EXPECT_ERROR(kValue, "strong_wolfe", optim::LBFGS({leaf({1})}, {.line_search_fn = "wolfe"}));
}

TEST(ClipGradNorm, ScalesAllGradientsAsOneVector) {
  const std::vector<Tensor> p{leaf({0}), zeros({}, kFloat64).requires_grad_(), leaf({0})};
  EXPECT_TRUE(holds(nn::clip_grad_norm_(p, 1), {0}));
  (3 * p[0] - 4 * p[1]).backward();
  EXPECT_TRUE(holds(nn::clip_grad_norm_(p, 10), {5}));
  EXPECT_TRUE(holds(nn::clip_grad_norm_(p, kInf, -kInf), {3}));
  EXPECT_TRUE(holds(nn::clip_grad_norm_(p, 1), {5}));
  EXPECT_TRUE(holds(p[0].grad(), {0.6}, 1e-6));
  EXPECT_TRUE(holds(p[1].grad(), {-0.8}, 1e-6));
  p[1].grad().fill_(kNaN);
  EXPECT_ERROR(kValue, "norm of order 2 is", nn::clip_grad_norm_(p, 0.1, 2, true));
  EXPECT_TRUE(holds(p[0].grad(), {0.6}, 1e-6));
  EXPECT_ERROR(kValue, "max_norm", nn::clip_grad_norm_(p, -1));
  EXPECT_ERROR(kValue, "clip_value", nn::clip_grad_value_(p, -1));
}

TEST(ClipGradNorm, ClipsAFloat16GradientWhoseNormFloat16CannotHold) {
  const Tensor w = zeros({4}, kFloat16).requires_grad_();
  w.mutable_grad() = full({4}, 0x1p15, kFloat16);
  EXPECT_TRUE(holds(nn::clip_grad_norm_({w}, 0x1p-10), {0x1p16}));
  EXPECT_TRUE(holds(w.grad(), {0x1p-11, 0x1p-11, 0x1p-11, 0x1p-11}));
}

TEST(WeightAverage, MovesByLessThanANarrowWeightCouldAndGoesBackExactly) {
  const Tensor w = ones({1}, kBFloat16);
  optim::WeightAverage average({w}, {.decay = 1 - 0x1p-12});
  average.update();
  w.fill_(2);
  average.update();
  EXPECT_TRUE(matches(average.averages()[0], full({1}, 1 + 0x1p-12)));
  {
    const optim::AverageGuard guard(average);
    EXPECT_TRUE(holds(w, {1}));
    EXPECT_ERROR(kValue, "under an AverageGuard", average.update());
  }
  EXPECT_TRUE(holds(w, {2}));
  EXPECT_EQ(average.n_averaged(), 2);
  average.copy_to_weights();
  EXPECT_TRUE(holds(w, {1}));
  EXPECT_ERROR(kValue, "decay from 0 to 1", optim::WeightAverage({w}, {.decay = 2}));
  EXPECT_ERROR(kValue, "weight 1 is not floating", optim::WeightAverage({w, arange(2)}));
}

struct Net : nn::Module {
  nn::Parameter weight{ones({1})};
  nn::Buffer mean{tensor({1.0, -kInf})}, count{tensor(1)}, cache{ones({1}), {.persistent = false}};
  KEEN_MODULE(weight, mean, count, cache)
};

TEST(WeightAverage, FollowsAModulesBuffersAndItsConversion) {
  Net net;
  optim::WeightAverage average(net, {.use_buffers = true});
  average.update();
  net.to(kFloat64);
  net.weight.detach().fill_(3);
  net.mean = net.mean + 4;
  net.cache = ones({5});
  average.update();
  ASSERT_EQ(average.averages().size(), 2U);
  EXPECT_EQ(average.averages()[0].dtype(), kFloat64);
  {
    const optim::AverageGuard guard(average);
    EXPECT_TRUE(holds(cat({net.weight, net.mean}), {2, 3, -kInf}));
  }
  EXPECT_TRUE(holds(cat({net.weight, net.mean}), {3, 5, -kInf}));
  net.mean = ones({3});
  EXPECT_ERROR(kShape, "buffers have changed", average.update());
}

TEST(Schedule, BringsALaterGroupToWhereItIs) {
  optim::SGD optimizer({leaf({1})}, {.lr = 1});
  optim::LinearLR schedule(optimizer, {.start_factor = 0.25, .total_iters = 3});
  schedule.step();
  optimizer.add_param_group({.params = {leaf({1})}, .lr = 4});
  schedule.step();
  EXPECT_DOUBLE_EQ(optimizer.lr(0), 0.75);
  EXPECT_DOUBLE_EQ(optimizer.lr(1), 3);
}

TEST(Schedule, StartsFromTheRateThatTheProgramLastGave) {
  optim::SGD optimizer({leaf({1})}, {.lr = 1});
  optim::ExponentialLR(optimizer, {.gamma = 0.5}).step();
  optimizer.set_lr(8);
  optim::LambdaLR schedule(optimizer, [](int64_t step) { return step < 2 ? 0.5 : -1; });
  schedule.step();
  EXPECT_ERROR(kValue, "LambdaLR: expected lr", schedule.step());
  EXPECT_EQ(optimizer.lr(), 4);
  EXPECT_EQ(schedule.last_epoch(), 1);
}

TEST(Schedule, RefusesBadSettings) {
  optim::Adagrad o({leaf({1})});
  optim::SGD other({leaf({1})});
  EXPECT_ERROR(kValue, "positive step_size", optim::StepLR(o, {}));
  EXPECT_ERROR(kValue, "positive gamma", optim::ExponentialLR(o, {}));
  EXPECT_ERROR(kValue, "positive T_max", optim::CosineAnnealingLR(o, {}));
  EXPECT_ERROR(kValue, "positive T_0", optim::CosineAnnealingWarmRestarts(o, {}));
  EXPECT_ERROR(kValue, "start_factor", optim::LinearLR(o, {.start_factor = 0}));
  EXPECT_ERROR(kValue, "no momentum", optim::OneCycleLR(o, {.max_lr = 1, .total_steps = 9}));
  EXPECT_ERROR(kValue, "one max_lr or", optim::OneCycleLR(o, {.max_lr = {1, 2}, .total_steps = 9}));
  EXPECT_ERROR(kValue, R"("min" or "max")", optim::ReduceLROnPlateau(o, {.mode = "low"}));
  EXPECT_EQ(o.lr(), 0.01);
  const optim::LinearLR part(o);
  EXPECT_ERROR(kValue, "one more schedule", optim::SequentialLR(o, {part, part}, {}));
  EXPECT_ERROR(kValue, "rise", optim::SequentialLR(o, {part, part, part}, {.milestones = {5, 2}}));
  EXPECT_ERROR(kValue, "another optimiser", optim::SequentialLR(other, {part}, {}));
  EXPECT_ERROR(kValue, "no metric", optim::SequentialLR(o, {optim::ReduceLROnPlateau(o)}, {}));
}

TEST(OneCycleLR, RisesAndFallsAlongCosines) {
  // The peak is at step 2, and the end at step 6.
  optim::Adam optimizer({leaf({1})});
  optim::OneCycleLR schedule(optimizer, {.max_lr = 1,
                                         .total_steps = 7,
                                         .pct_start = 3.0 / 7,
                                         .div_factor = 5,
                                         .final_div_factor = 2});
  const double eighth = (1 + std::sqrt(0.5)) / 2;
  const std::vector<double> heights{0, 0.5, 1, eighth, 0.5, 1 - eighth, 0};
  for (size_t step = 0; step < heights.size(); ++step) {
    const double low = step < 2 ? 0.2 : 0.1;
    EXPECT_NEAR(optimizer.lr(), low + (1 - low) * heights[step], 1e-12) << step;
    EXPECT_NEAR(optimizer.momentum(), 0.95 - 0.1 * heights[step], 1e-12) << step;
    schedule.step();
  }
  EXPECT_ERROR(kValue, "more often than total_steps", schedule.step());
}

TEST(OneCycleLR, TakesAnyNumberOfSteps) {
  optim::SGD optimizer({leaf({1})});
  for (int64_t steps = 1; steps <= 5; ++steps) {
    for (const double rising : {0.0, 0.5, 1.0}) {
      optim::OneCycleLR schedule(optimizer,
                                 {.max_lr = 1, .total_steps = steps, .pct_start = rising});
      for (int64_t i = 0; i < steps; ++i, schedule.step())
        EXPECT_TRUE(optimizer.lr() > 0 && optimizer.lr() <= 1);
    }
  }
  EXPECT_ERROR(kValue, "positive total_steps", optim::OneCycleLR(optimizer, {.max_lr = 1}));
}

TEST(WeightAverage, TakesEachBufferOfTheSubmodulesOnce) {
  nn::Sequential net{nn::BatchNorm1d(1), nn::Sequential{nn::BatchNorm1d(1)}};
  const auto& outer = net.at<nn::BatchNorm1d>(0);
  auto& inner = net.at<nn::Sequential>(1).at<nn::BatchNorm1d>(0);
  inner.running_var = outer.running_var;
  optim::WeightAverage average(net, {.use_buffers = true});
  average.update();
  outer.running_var.fill_(5);
  inner.running_mean.fill_(8);
  average.update();
  EXPECT_TRUE(holds(cat(average.averages()), {1, 0, 1, 0, 0, 3, 4}));
}

/// A weight of 1 after a step with the gradient 2, in a group that was added with `options`.
template <class Optimizer, class Options>
Tensor stepped_in_a_new_group(const Options& options) {
  Optimizer optimizer({leaf({{1}})});
  const Tensor w = leaf({{1}});
  optimizer.add_param_group({w}, options);
  (w * 2).sum().backward();
  optimizer.step();
  return w;
}

TEST(Optimizer, OfEachKindStepsANewGroupByItsOwnOptions) {
  EXPECT_TRUE(holds(
      stepped_in_a_new_group<optim::AdamW>(optim::AdamWOptions{.lr = 0.5, .weight_decay = 0.5}),
      {0.25}, 1e-6));
  EXPECT_TRUE(
      holds(stepped_in_a_new_group<optim::RMSprop>(optim::RMSpropOptions{.lr = 2, .alpha = 0.75}),
            {-3}, 1e-6));
  EXPECT_TRUE(holds(stepped_in_a_new_group<optim::Adagrad>(
                        optim::AdagradOptions{.lr = 3, .initial_accumulator_value = 12}),
                    {-0.5}, 1e-6));
  // With these coefficients, the direction is the gradient over its norm.
  EXPECT_TRUE(holds(stepped_in_a_new_group<optim::Muon>(optim::MuonOptions{
                        .lr = 0.5, .weight_decay = 0.5, .ns_coefficients = {1, 0, 0}}),
                    {0.25}, 1e-2));
}

}  // namespace
}  // namespace keen::test
