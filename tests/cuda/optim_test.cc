#include "tests/cuda/simulator/control.h"
#include "tests/expect.h"

namespace keen::test {
namespace {

/// Two steps on the CPU, and two on `device` by an optimiser that loads the first one's state.
template <class Optimizer, class Options>
Tensor trained(Device device, const Options& options) {
  manual_seed(0);
  nn::Linear layer(3, 4);
  layer.to(kFloat64);
  const Tensor x = randn({5, 3}, kFloat64);
  Optimizer first({layer.weight}, options), second({layer.weight}, options);
  optim::WeightAverage average(layer, {.decay = 0.5});
  for (int step = 0; step < 4; ++step) {
    if (step == 2) {
      second.load_state_dict(first.state_dict());
      layer.to(device);
    }
    (step < 2 ? first : second).step([&] {
      layer.zero_grad();
      const Tensor loss = layer(x.to(layer.weight.device())).square().sum();
      loss.backward();
      return loss;
    });
    average.update();
  }
  const optim::AverageGuard guard(average);
  return layer.weight.detach().clone();
}

template <class Optimizer, class Options>
void expect_like_the_cpu(const Options& options) {
  const Tensor there = trained<Optimizer>(kCUDA, options);
  EXPECT_TRUE(there.is_cuda());
  EXPECT_TRUE(matches(there, trained<Optimizer>(kCPU, options), 1e-10));
}

TEST(CudaOptimizer, TakesItsStateAlongToTheGpu) {
  expect_like_the_cpu<optim::RMSprop>(optim::RMSpropOptions{.centered = true});
  expect_like_the_cpu<optim::Adagrad>(optim::AdagradOptions{});
  expect_like_the_cpu<optim::Muon>(optim::MuonOptions{});
  expect_like_the_cpu<optim::LBFGS>(
      optim::LBFGSOptions{.max_iter = 1, .max_eval = 5, .line_search_fn = "strong_wolfe"});
}

TEST(CudaOptimizer, ClipsStepsAndAveragesWithNoWait) {
  const Tensor w = zeros({1, 2}, kCUDA).requires_grad_();
  const Tensor gradient = tensor({{3.f, 4.f}}, kCUDA);
  optim::Muon optimizer({w});
  optim::WeightAverage average({w});
  Tensor norm;
  long waits = 0;
  // The first round loads the kernels.
  for (int round = 0; round < 2; ++round) {
    waits = keen_sim_waits();
    w.mutable_grad() = gradient.clone();
    norm = nn::clip_grad_norm_({w}, 1);
    optimizer.step();
    average.update();
  }
  EXPECT_EQ(keen_sim_waits(), waits);
  EXPECT_TRUE(holds(norm, {5}));
  EXPECT_TRUE(holds(w.grad(), {0.6, 0.8}, 1e-6));
}

/// Three steps of more parameters than one launch takes. With a scaler, each comes after a step
/// that overflows in the last parameter.
template <class Optimizer, class Options>
Tensor stepped(Device device, bool scales, const Options& options) {
  std::vector<Tensor> params(50);
  for (int64_t i = 0; i < std::ssize(params); ++i)
    params[i] = (arange(i % 3 + 1) / 4 + i).to(device).requires_grad_();
  Optimizer optimizer(params, options);
  optim::GradScaler scaler({.init_scale = 8, .enabled = scales});
  for (int step = 0; step < 6; ++step) {
    const bool overflows = step % 2 == 0;
    if (overflows && !scales) continue;
    const Tensor factor = scaler.scale(ones({}, device));
    for (const Tensor& param : params) param.mutable_grad() = (param.detach() + step) * factor;
    if (overflows) params.back().grad().fill_(kInf);
    scaler.step(optimizer);
    scaler.update();
  }
  return cat(params).detach();
}

template <class Optimizer, class Options>
void expect_as_unscaled(const Options& options) {
  EXPECT_TRUE(matches(stepped<Optimizer>(kCUDA, true, options),
                      stepped<Optimizer>(kCPU, false, options), 1e-5));
}

TEST(CudaKernels, LeaveNoMarkOfASkippedStepInAnyOfManyParameters) {
  expect_as_unscaled<optim::SGD>(optim::SGDOptions{.lr = 0.1, .momentum = 0.9, .dampening = 0.5});
  expect_as_unscaled<optim::Adam>(optim::AdamOptions{.lr = 0.1, .amsgrad = true});
  expect_as_unscaled<optim::RMSprop>(optim::RMSpropOptions{.momentum = 0.5, .centered = true});
  expect_as_unscaled<optim::Adagrad>(optim::AdagradOptions{.lr = 0.5, .lr_decay = 0.5});
}

}  // namespace
}  // namespace keen::test
