// Small graphs as one kernel, on the device of KEEN_TEST_DEVICE, against eager code there.

#include "tests/gpu/on_gpu.h"

namespace keen::test {
namespace {

using WholeKernels = OnGpu;
using Function = std::function<Tensors(const Tensors&)>;

constexpr double kRounding = 2e-5;

/// Checks a graph of the function against the function, and returns how many launches it takes.
int64_t launches_as_a_graph(const Function& function, const Tensors& inputs,
                            double tolerance = kRounding) {
  const Graph graph = trace(function, inputs, {.passes = {.capture = false}});
  // Only sizes that come again get a plan.
  for (int run = 0; run < 3; ++run)
    EXPECT_TRUE(all_match(graph.run(inputs), function(inputs), tolerance));
  return std::ssize(launches_in([&] { graph.run(inputs); }));
}

nn::Sequential tiny_mlp(Device device) {
  manual_seed(1);
  nn::Sequential net{nn::Linear(2, 32), nn::Tanh(), nn::Linear(32, 32), nn::Tanh(),
                     nn::Linear(32, 1)};
  net.to(device);
  return net;
}

TEST_F(WholeKernels, MakeAChainAndItsGradientsOneLaunch) {
  const auto chain = [](const Tensors& inputs) {
    Tensor x = inputs[0];
    for (int i = 0; i < 100; ++i) x = tanh(x * inputs[1]);
    const Tensor total = x.sum();
    Tensors results = grad(total, inputs);
    results.push_back(total);
    return results;
  };
  const Tensors inputs{tensor({0.1, -0.4, 0.7, 1.0}, device).requires_grad_(),
                       tensor({0.99, 1.0, 1.02, 1.5}, device).requires_grad_()};
  EXPECT_EQ(launches_as_a_graph(chain, inputs, 1e-6), 1);
}

TEST_F(WholeKernels, MakeATinyNetworksInferenceOneLaunchWithOneKernelForManyBatches) {
  nn::Sequential net = tiny_mlp(device);
  const NoGradGuard no_grad;
  const auto infer = [&](const Tensors& inputs) { return Tensors{net(inputs[0])}; };
  for (const int64_t batch : {1, 32})
    EXPECT_EQ(launches_as_a_graph(infer, {randn({batch, 2}, device)}), 1);

  const Tensor x = randn({33, 2}, device);
  infer({x});
  const auto kernels = [] { return metrics().kernel_compilations + metrics().kernel_cache_hits; };
  const int64_t before = kernels();
  EXPECT_EQ(launches_as_a_graph(infer, {x}), 1);
  EXPECT_EQ(kernels(), before);
}

template <class Optimizer, class Options>
void expect_a_step_in_one_launch(Device device, const Options& options) {
  struct Learner {
    Tensor operator()(const Tensor& x, const Tensor& y) {
      optimizer.zero_grad();
      const Tensor loss = mse_loss(net(x), y);
      loss.backward();
      optimizer.step();
      return loss;
    }
    nn::Sequential net;
    Options options;
    Optimizer optimizer{net.parameters(), options};
  };
  Learner eager{tiny_mlp(device), options}, replayed{tiny_mlp(device), options};
  const auto step = compile(std::ref(replayed));
  for (int i = 0; i < 6; ++i) {
    const Tensor x = randn({32, 2}, device), y = randn({32, 1}, device);
    // Neither the rate nor the count of steps may be frozen in the kernel.
    for (Learner* each : {&eager, &replayed}) each->optimizer.set_lr(0.01 / (i + 1));
    Tensor loss;
    const size_t launches = launches_in([&] { loss = step(x, y); }).size();
    EXPECT_TRUE(matches(loss, eager(x, y), kRounding));
    EXPECT_TRUE(i < 4 || launches == 1) << launches;
  }
  EXPECT_TRUE(all_match(replayed.net.parameters(), eager.net.parameters(), 1e-4));
  for (const auto& [name, state] : eager.optimizer.state_dict())
    EXPECT_TRUE(matches(replayed.optimizer.state_dict().at(name), state, 1e-4)) << name;
}

TEST_F(WholeKernels, MakeATinyNetworksTrainingStepOneLaunch) {
  expect_a_step_in_one_launch<optim::Adam>(device, optim::AdamOptions{});
  expect_a_step_in_one_launch<optim::SGD>(device, optim::SGDOptions{.lr = 0.1, .momentum = 0.9});
}

TEST_F(WholeKernels, MakeARecurrentCellOneLaunch) {
  const NoGradGuard no_grad;
  nn::LSTMCell lstm(6, 8);
  nn::GRUCell gru(6, 8);
  lstm.to(device);
  gru.to(device);
  const Tensors inputs{randn({5, 6}, device), randn({5, 8}, device), randn({5, 8}, device)};
  const auto of_lstm = [&](const Tensors& x) {
    const auto [h, c] = lstm(x[0], {x[1], x[2]});
    return Tensors{h, c};
  };
  EXPECT_EQ(launches_as_a_graph(of_lstm, inputs), 1);
  EXPECT_EQ(launches_as_a_graph([&](const Tensors& x) { return Tensors{gru(x[0], x[1])}; }, inputs),
            1);
}

TEST_F(WholeKernels, RunShortSequencesOfSeveralLengthsBothWaysWithTheirGradients) {
  nn::LSTM lstm(3, 4, {.bidirectional = true});
  lstm.to(device);
  const Tensor lengths = tensor({3, 1}, device);
  const auto function = [&](const Tensors& x) {
    const auto [outputs, state] = lstm(x[0], {}, lengths);
    return Tensors{outputs, state.c, grad(outputs.square().sum(), {x[0]})[0]};
  };
  launches_as_a_graph(function, {randn({3, 2, 3}, device).requires_grad_()});
}

TEST_F(WholeKernels, MakeATokensNormProjectionAndActivationOneLaunch) {
  const NoGradGuard no_grad;
  nn::LayerNorm layer(64);
  nn::RMSNorm rms(64);
  nn::Linear projection(64, 256);
  for (nn::Module* module : std::initializer_list<nn::Module*>{&layer, &rms, &projection}) {
    for (const Tensor& parameter : module->parameters()) parameter.uniform_(-1, 1);
    module->to(device);
  }
  const auto function = [&](const Tensors& x) {
    return Tensors{gelu(projection(layer(x[0]))), projection(rms(x[0])).log_softmax(-1)};
  };
  EXPECT_EQ(launches_as_a_graph(function, {randn({1, 1, 64}, device)}), 1);
}

TEST_F(WholeKernels, TurnAWeightThatIsTheirOwnAndKeepTheirPlanWhenALiveOneChanges) {
  const NoGradGuard no_grad;
  nn::Linear layer(200, 8);
  layer.to(device);
  const auto function = [&](const Tensor& x) { return layer(x).relu(); };
  const Tensor x = randn({1, 200}, device);
  EXPECT_EQ(launches_as_a_graph([&](const Tensors& in) { return Tensors{function(in[0])}; }, {x}),
            1);

  const auto live = compile(function);
  for (int run = 0; run < 3; ++run) live(x);
  const int64_t plans = metrics().graph_plans;
  for (int run = 0; run < 4; ++run) {
    layer.weight.mul_(0.5);
    EXPECT_TRUE(matches(live(x), function(x), kRounding));
  }
  EXPECT_THAT(kernels_of([&] { live(x); }), testing::ElementsAre("whole kernel"));
  EXPECT_EQ(metrics().graph_plans, plans);
}

TEST_F(WholeKernels, KeepTheDigitsOfANormFarFromZero) {
  const Tensor x = randn({2, 256}) + 1000;
  const auto function = [](const Tensors& inputs) {
    return Tensors{-layer_norm(inputs[0], {256})};
  };
  const Graph graph = trace(function, {x.to(device)});
  graph.run({x.to(device)});
  EXPECT_TRUE(
      matches(graph.run({x.to(device)})[0], function({x.to(kFloat64)})[0].to(kFloat32), 1e-4));
}

TEST_F(WholeKernels, ShareLongFoldsAmongThreads) {
  const auto function = [](const Tensors& x) {
    const Tensor y = layer_norm(x[0], {2, 320});
    return Tensors{y.softmax(-1), y.amin({1, 2}), y.transpose(1, 2).square().sum(1), y.norm(2, 2)};
  };
  EXPECT_EQ(launches_as_a_graph(function, {randn({3, 2, 320}, device)}), 1);
}

TEST_F(WholeKernels, GiveRowsABlockEachOnlyWhereNoRowReadsAnother) {
  const auto function = [](const Tensors& x) {
    const Tensor h = x[0].matmul(x[1]).softmax(1);
    return Tensors{(h - h.t()).amax(0), cat({h.slice(0, 1), h.slice(0, 0, 1)}).prod(1)};
  };
  EXPECT_EQ(launches_as_a_graph(function, {randn({9, 4}, device), randn({4, 9}, device)}), 1);
}

TEST_F(WholeKernels, WriteThroughViewsOfInputsInOrder) {
  const auto function = [](const Tensor& x, const Tensor& y) {
    const Tensor before = x.sum(0) + y[0];
    x.select(1, 0).copy_(y.select(1, 2));
    x.slice(0, 1).mul_(y.slice(0, 0, -1));
    return before * x.t().sum(1);
  };
  const auto compiled = compile(function);
  for (int run = 0; run < 4; ++run) {
    const Tensor x = randn({4, 3}, device), y = randn({4, 3}, device), twin = x.clone();
    EXPECT_TRUE(matches(compiled(x, y), function(twin, y), kRounding));
    EXPECT_TRUE(matches(x, twin));
  }
}

TEST_F(WholeKernels, RoundEachValueToItsDtypeAndKeepNaN) {
  const auto function = [](const Tensors& x) {
    const Tensor h = (x[0] * 0.1).to(kFloat32).to(x[0].dtype()) + 1;
    return Tensors{where(h > 1.05, h, full_like(h, 0.3)), h.amax(1), h.amin(1)};
  };
  const Tensor values = randn({3, 16}) * 4;
  values[1][5].fill_(NAN);
  for (const Dtype dtype : {kFloat16, kBFloat16})
    EXPECT_EQ(launches_as_a_graph(function, {values.to({dtype, device})}, 0), 1);
}

TEST_F(WholeKernels, LeaveLargeWorkAndOtherOpsToTheirOwnKernels) {
  const auto large = [](const Tensors& x) { return Tensors{x[0].matmul(x[1]).relu().sum(1)}; };
  const Tensors inputs{randn({120, 120}, device), randn({120, 120}, device)};
  const Graph graph = trace(large, inputs);
  graph.run(inputs);
  EXPECT_THAT(kernels_of([&] { graph.run(inputs); }), testing::Contains("matmul"));

  const auto parted = [](const Tensors& x) {
    return Tensors{x[0].matmul(x[0]).tanh().cumsum(0).matmul(x[0]).sum(0)};
  };
  const Tensors small{randn({4, 4}, device)};
  for (const bool is_on : {true, false}) {
    const Graph other = trace(parted, small, {.passes = {.whole_kernels = is_on}});
    other.run(small);
    const std::vector<std::string> kernels = kernels_of([&] { other.run(small); });
    EXPECT_EQ(std::ranges::count(kernels, "whole kernel"), is_on ? 2 : 0);
  }
}

TEST_F(WholeKernels, KeepTheBitsOfTheFirstRunOnceTheModeIsDeterministic) {
  const auto function = [](const Tensors& x) { return Tensors{x[0].sin().sum(1).cos()}; };
  const Tensors inputs{randn({3, 100}, device)};
  const Graph graph = trace(function, inputs);
  for (int run = 0; run < 3; ++run) graph.run(inputs);
  EXPECT_THAT(kernels_of([&] { graph.run(inputs); }), testing::ElementsAre("whole kernel"));
  set_deterministic(true);
  for (int run = 0; run < 3; ++run) EXPECT_TRUE(all_match(graph.run(inputs), function(inputs)));
  set_deterministic(false);
}

TEST_F(WholeKernels, AreNotCompiledForEverNewSizes) {
  const Graph graph = trace([](const Tensor& x) { return x.exp().sum(1); }, {ones({2, 3}, device)},
                            {.dynamic = {{.input = 0, .dim = 1, .name = "n"}}});
  int64_t whole = 0;
  for (int64_t n = 2; n < 150; ++n) {
    const Tensor x = zeros({2, n}, device);
    graph.run({x});
    Tensor y;
    whole += std::ranges::count(launches_in([&] { y = graph.run({x})[0]; }), "whole_graph");
    EXPECT_TRUE(holds(y, {1.0 * n, 1.0 * n}));
  }
  EXPECT_EQ(whole, 8);
}

TEST_F(WholeKernels, AreCutWhereSharedMemoryOrArgumentsWouldRunOut) {
  // Twelve values of 4 KiB that all live until the end.
  const auto held = [](const Tensors& x) {
    Tensors values{x[0]};
    for (int i = 0; i < 12; ++i) values.push_back((values.back() + i).sin());
    Tensor total = x[0];
    for (const Tensor& value : values) total = total + value.t();
    return Tensors{total};
  };
  EXPECT_THAT(launches_as_a_graph(held, {randn({32, 32}, device)}),
              testing::AllOf(testing::Gt(1), testing::Lt(12)));

  Tensors many(130);
  for (Tensor& x : many) x = randn({2}, device);
  const auto add_all = [](const Tensors& x) {
    Tensor total = x[0];
    for (const Tensor& term : x) total = total + term;
    return Tensors{total};
  };
  EXPECT_THAT(launches_as_a_graph(add_all, many), testing::AllOf(testing::Gt(1), testing::Lt(5)));
}

}  // namespace
}  // namespace keen::test
