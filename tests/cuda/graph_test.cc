#include <thread>

#include "tests/cuda/simulator/control.h"
#include "tests/graph/anywhere.h"

namespace keen::test {
namespace {

using testing::UnorderedElementsAre;

/// Captures are of many kernels, which keep the bits of eager code.
constexpr Passes kApart{.whole_kernels = false};

/// The kernels and the graphs that a call launches.
template <class Call>
std::pair<long, long> launches_in(const Call& call) {
  const auto kernels = [] {
    return keen_sim_calls("cuLaunchKernel") + keen_sim_calls("cublasLtMatmul") +
           keen_sim_calls("cudnnBackendExecute");
  };
  const std::pair before{kernels(), keen_sim_calls("cuGraphLaunch")};
  call();
  return {kernels() - before.first, keen_sim_calls("cuGraphLaunch") - before.second};
}

struct Learner {
  explicit Learner(Device device, double dropout = 0)
      : net((manual_seed(1),
             nn::Sequential{nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::Flatten(),
                            nn::Dropout(dropout), nn::Linear(16, 3)})) {
    net.to(device);
  }

  Tensor operator()(const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(net(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  }

  nn::Sequential net;
  optim::AdamW optimizer{net.parameters(), {.lr = 0.05}};
};

TEST(CudaGraph, LaunchesAStepAsOneGraphWithTheBitsOfEagerCode) {
  // Some of cuDNN's engines round otherwise from call to call.
  set_deterministic(true);
  for (const double dropout : {0.0, 0.3}) {
    Learner eager(kCUDA, dropout), replayed(kCUDA, dropout);
    const auto step = compile(
        std::ref(replayed),
        {.dynamic = {{.input = 0, .name = "n"}, {.input = 1, .name = "n"}}, .passes = kApart});
    Tensors losses, expected;
    std::pair<long, long> launches;
    for (int i = 0; i < 6; ++i) {
      const Tensor x = randn({5, 2, 4, 4}, kCUDA), y = randint(3, {5}, kCUDA);
      // Neither the rate nor the draws may be frozen in the graph.
      for (Learner* each : {&eager, &replayed}) each->optimizer.set_lr(0.05 / (i + 1));
      expected.push_back((manual_seed(i), eager(x, y)));
      const long waits = keen_sim_waits();
      launches = launches_in([&] { losses.push_back((manual_seed(i), step(x, y))); });
      EXPECT_TRUE(i < 4 || keen_sim_waits() == waits);
    }
    EXPECT_TRUE(all_match(losses, expected));
    EXPECT_TRUE(all_match(replayed.net.parameters(), eager.net.parameters()));
    EXPECT_TRUE(all_match(replayed.net.buffers(), eager.net.buffers()));
    // Copies in and out and the update; and the draw, which splits the graph.
    EXPECT_EQ(launches, dropout == 0 ? std::pair(3L, 1L) : std::pair(4L, 2L));
  }
  set_deterministic(false);
}

TEST(CudaGraph, FusesElementwiseOpsToTheSameBitsInEachDtype) {
  const auto function = [](const Tensor& x, const Tensor& row) {
    const Tensor h = tanh(x * 0.1 + row);
    return Tensors{where(h > 0.1, h * h, x / 3), h};
  };
  for (const Dtype dtype : {kFloat32, kFloat64, kBFloat16}) {
    for (const Shape& other : {Shape{8}, Shape{3, 8}}) {
      const Tensors inputs{randn({3, 8}, {dtype, kCUDA}), randn(other, {dtype, kCUDA})};
      const Graph graph = trace(function, inputs);
      for (int i = 0; i < 2; ++i)
        EXPECT_TRUE(all_match(graph.run(inputs), function(inputs[0], inputs[1])));
      EXPECT_THAT(kernels_of([&] { graph.run(inputs); }),
                  UnorderedElementsAre("fused elementwise"));
    }
  }
}

Tensor five_kernels(const Tensor& x, const Tensor& weight) {
  return x.matmul(weight).softmax(1).cumsum(0).matmul(weight).sum(0);
}

TEST(CudaGraph, FollowsWeightsThatChangeAndInputsOnOtherStreams) {
  const Tensor weight = randn({4, 4}, kCUDA);
  const auto function = [&](const Tensor& x) {
    return five_kernels(x, weight).matmul(weight.exp());
  };
  const auto compiled = compile(function, {.passes = kApart});
  const Stream side(kCUDA);
  for (int i = 0; i < 9; ++i) {
    const Tensor x = (StreamGuard(side), randn({2, 4}, kCUDA));
    if (i == 4) static_cast<void>(StreamGuard(side), weight.mul_(0.5));
    const Tensor y = i % 2 == 0 ? compiled(x) : (StreamGuard(side), compiled(x));
    EXPECT_TRUE(matches(y, function(x))) << i;
  }
}

TEST(CudaGraph, RunsOnWithoutAGraphIfACaptureFails) {
  const Tensors inputs{randn({2, 4}, kCUDA), randn({4, 4}, kCUDA)};
  std::vector<std::string> warnings;
  const LogSink usual =
      set_log_sink([&](const LogRecord& record) { warnings.push_back(to_string(record)); });
  for (const char* function : {"cuStreamBeginCapture", "cuGraphInstantiateWithFlags"}) {
    const Graph graph = trace(five_kernels, inputs, {.passes = kApart});
    keen_sim_fail(function, 0, 1, 900);
    for (int i = 0; i < 4; ++i)
      EXPECT_TRUE(matches(graph.run(inputs)[0], five_kernels(inputs[0], inputs[1])));
    EXPECT_EQ(launches_in([&] { graph.run(inputs); }).second, 0);
  }
  set_log_sink(usual);
  EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr("cuStreamBeginCapture"),
                                             testing::HasSubstr("cuGraphInstantiate")));
}

TEST(CudaGraph, IsCapturedAgainUnderAnotherModeAndStillReportsBadIndices) {
  const Tensor weight = randn({4, 4}, kCUDA);
  const Graph graph =
      trace([&](const Tensor& i) { return five_kernels(weight.index_select(0, i), weight); },
            {tensor({0, 1}).cuda()}, {.passes = kApart});
  const auto captures_in_three_runs = [&] {
    const int64_t before = metrics().gpu_captures;
    for (int i = 0; i < 3; ++i) graph.run({tensor({3, 2}).cuda()});
    return metrics().gpu_captures - before;
  };
  EXPECT_EQ(captures_in_three_runs(), 1);
  EXPECT_EQ(captures_in_three_runs(), 0);
  EXPECT_ERROR(kIndex, "index 4 is out of range", graph.run({tensor({0, 4}).cuda()})[0].cpu());
  set_allow_tf32(true);
  EXPECT_EQ(captures_in_three_runs(), 1);
  set_allow_tf32(false);
}

TEST(CudaGraphStreams, ServeSeveralThreadsAtOnce) {
  const Tensor weight = randn({4, 4}, kCUDA);
  const Graph graph =
      trace([&](const Tensor& x) { return five_kernels(x, weight); }, {weight}, {.passes = kApart});
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&, i] {
      const StreamGuard guard(i == 0 ? Stream(kCUDA) : default_stream(kCUDA));
      for (int run = 0; run < 6; ++run) {
        const Tensor x = randn({4, 4}, kCUDA);
        EXPECT_TRUE(matches(graph.run({x})[0], five_kernels(x, weight)));
      }
    });
  }
}

TEST(CudaGraph, MovesBetweenDevicesInAFile) {
  const Folder folder;
  const std::string path = folder.path() + "/step.keen";
  const Tensor x = randn({5, 2, 4, 4}), y = randint(3, {5});
  for (const auto& [from, to] : {std::pair("cpu", "cuda:1"), std::pair("cuda:0", "cpu")}) {
    Learner learner(from, 0.3);
    trace(std::ref(learner), {x.to(from), y.to(from)}).save(path);
    const Graph graph = Graph::load(path, {.device = to, .passes = {.verify = true}});
    for (int i = 0; i < 4; ++i) {
      const Tensor loss = (manual_seed(i), graph.run({x.to(to), y.to(to)})[0]);
      EXPECT_EQ(loss.device(), Device(to));
      EXPECT_TRUE(matches(loss, (manual_seed(i), learner(x.to(from), y.to(from))), 1e-3));
    }
  }
}

TEST(CudaGraph, SpansTheCpuAndTwoGpus) {
  const Tensor first = randn({4, 4}, "cuda:0"), second = randn({4, 4}, "cuda:1");
  const auto function = [&](const Tensor& x) {
    const Tensor y = five_kernels(x.sin().to("cuda:0"), first).to("cuda:1").matmul(second);
    return Tensors{cond(y.sum() > 0, [&] { return y.cpu() + x; }, [&] { return x; }), y};
  };
  const Graph graph = through_files(trace(function, {ones({2, 4})}));
  const Folder folder;
  graph.save(folder.path() + "/a.mlir");
  const Graph on_cpu = Graph::load(folder.path() + "/a.mlir", {.device = kCPU});
  for (int i = 0; i < 3; ++i) {
    const Tensor x = randn({2, 4});
    EXPECT_EQ(graph.run({x})[1].device(), Device("cuda:1"));
    EXPECT_TRUE(all_match(graph.run({x}), function(x)));
    EXPECT_TRUE(all_match(on_cpu.run({x}), function(x), 1e-4));
  }
}

TEST(CudaProfile, MakesAnNvtxRangeForEachOpAndRange) {
  const Tensor x = ones({2}, kCUDA);
  const long before = keen_sim_calls("nvtxRangePushA");
  x.exp();
  {
    const Profile profile;
    const ProfileRange range("outer");
    x.exp();
  }
  EXPECT_EQ(keen_sim_calls("nvtxRangePushA") - before, 2);
  EXPECT_EQ(keen_sim_calls("nvtxRangePop"), keen_sim_calls("nvtxRangePushA"));
}

TEST(CudaProfile, TimesOpsByEventsOnTheirStream) {
  const Tensor x = randn({8, 8}, kCUDA);
  const long events = keen_sim_calls("cuEventElapsedTime");
  Profile profile;
  x.matmul(x).t().exp();
  const std::vector<ProfileRow> rows = profile.by_op();
  EXPECT_EQ(keen_sim_calls("cuEventElapsedTime") - events, 2);
  EXPECT_EQ(std::ranges::find(rows, "matmul", &ProfileRow::name)->flops, 2 * 8 * 8 * 8);
}

}  // namespace
}  // namespace keen::test
