// A program as a user of 0.1.0 would write it. It must compile and pass, unchanged, in every later
// release, so it uses nothing of the other tests and nothing in keen::detail.

#include <gtest/gtest.h>
#include <keen/keen.h>

#include <cmath>

using namespace keen;

namespace {

using Numbers = std::vector<double>;

Numbers numbers(const Tensor& x) { return x.to_vector<double>(); }

struct Stretch {
  static constexpr char kName[] = "stretch_v1";
  double factor;
  KEEN_ATTRIBUTES(factor)

  void infer(custom::Inputs inputs, custom::Spec& result) const {
    result.sizes = inputs[0].sym_sizes();
  }
  void derive(custom::Backward& b) const { b.set(0, custom::call(*this, b.grad())); }
};

void stretch_on_cpu(const Stretch& op, custom::Inputs inputs, custom::Results results) {
  for (int64_t i = 0; i < inputs[0].numel(); ++i)
    results[0].data_ptr<double>()[i] = op.factor * inputs[0].data_ptr<double>()[i];
}

struct SignDescent : optim::Optimizer {
  explicit SignDescent(const optim::ParamGroups& params)
      : Optimizer("SignDescent", params, {.lr = 0.5, .moments = {"total"}, .update = update}) {}

  static void update(const optim::GroupStep& step) {
    for (const optim::ParamState* state : step.states) {
      state->moments[0].add_(state->param.grad());
      state->param.sub_(step.lr * state->moments[0].sign());
    }
  }
};

struct Squares {
  int64_t count;
  int64_t size() const { return count; }
  std::array<Tensor, 2> get(int64_t i) const { return {tensor(i), tensor(i * i)}; }
};

TEST(ExtendingProgram, AddsAnOp) {
  ASSERT_TRUE((custom::register_kernel<Stretch, stretch_on_cpu>(kCPU, kFloat64)));
  const auto triple = [](const Tensor& x) { return custom::call(Stretch{3}, x); };
  const Tensor x = tensor({1, 2}, kFloat64).requires_grad_();
  triple(x).sum().backward();
  EXPECT_EQ(numbers(x.grad()), (Numbers{3, 3}));
  EXPECT_EQ(numbers(trace(triple, {x.detach()}).run({x.detach()})[0]), (Numbers{3, 6}));
}

TEST(ExtendingProgram, AddsAnOptimiserAndAveragesItsWeights) {
  const Tensor weight = tensor({1.0, -1.0}).requires_grad_();
  SignDescent optimizer({weight});
  optim::WeightAverage average(std::vector{weight}, {.decay = 0.5});
  for (int step = 0; step < 2; ++step) {
    optimizer.zero_grad();
    weight.square().sum().backward();
    optimizer.step();
    average.update();
  }
  {
    const optim::AverageGuard averaged(average);
    EXPECT_EQ(numbers(weight), (Numbers{0.25, -0.25}));
  }
  EXPECT_EQ(numbers(weight), (Numbers{0, 0}));
}

TEST(ExtendingProgram, SkipsAStepThatOverflows) {
  const Tensor weight = ones({1}).requires_grad_();
  optim::SGD optimizer({weight}, {.lr = 0.25});
  optim::GradScaler scaler({.init_scale = 8});
  for (const double slope : {HUGE_VAL, 2.0}) {
    optimizer.zero_grad();
    scaler.scale((weight * slope).sum()).backward();
    scaler.unscale_(optimizer);
    scaler.step(optimizer);
    scaler.update();
  }
  EXPECT_EQ(scaler.get_scale(), 4);
  EXPECT_EQ(numbers(weight), Numbers{0.5});
}

TEST(ExtendingProgram, AddsSourcesOfData) {
  const InterruptGuard interrupt;
  Numbers sums;
  for (const auto& [root, square] : data::from_dataset(Squares{4}).batch(2))
    sums.push_back((root + square).sum().item<double>());
  const auto countdown = [] {
    return [left = 2]() mutable { return left > 0 ? std::optional(tensor(left--)) : std::nullopt; };
  };
  for (const auto& [left] : data::from_generator(countdown)) sums.push_back(left.item<double>());
  EXPECT_EQ(sums, (Numbers{2, 18, 2, 1}));
  EXPECT_FALSE(interrupt.requested());
}

}  // namespace
