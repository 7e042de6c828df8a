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

}  // namespace
}  // namespace keen::test
