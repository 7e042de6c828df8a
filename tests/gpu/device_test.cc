// What a driver must get right beside the ops, which `keen selftest` covers.

#include <latch>

#include "tests/device/stream_suite.h"
#include "tests/gpu/on_gpu.h"

namespace keen::test {
namespace {

const char* device_name() {
  const char* name = std::getenv("KEEN_TEST_DEVICE");  // NOLINT(concurrency-mt-unsafe)
  return name != nullptr ? name : "cpu";
}

INSTANTIATE_TEST_SUITE_P(Gpu, Streams, testing::Values(device_name()));

using GpuDevice = OnGpu;

std::vector<Device> all_devices() {
  std::vector<Device> devices{kCPU};
  for (const DeviceType type : {kCUDA, kHIP, kOpenCL}) {
    for (int i = 0; i < device_count(type); ++i) devices.emplace_back(type, i);
  }
  return devices;
}

TEST_F(GpuDevice, CopiesToAndFromEveryOtherWithAnyStridesAndDtype) {
  const Tensor values = arange(24, kFloat32).view({4, 6});
  for (const Device other : all_devices()) {
    for (const auto& [from, to] : {std::pair(device, other), std::pair(other, device)}) {
      SCOPED_TRACE(fmt::format("{} to {}", from, to));
      const Stream side(from);
      const Tensor source = (StreamGuard(side), values.to(from) + 1);
      const Tensor whole = empty({4, 6}, to).copy_(source);
      const Tensor part = zeros({3, 4}, {kInt32, to});
      part.t().copy_(source.slice(1, 0, 6, 2));
      // It must not overtake the copies.
      source.zero_();
      EXPECT_EQ(whole.device(), to);
      EXPECT_TRUE(matches(whole, values + 1));
      EXPECT_TRUE(matches(part, (values + 1).slice(1, 0, 6, 2).t().to(kInt32)));
    }
  }
}

TEST_F(GpuDevice, CopiesMoreThanItStagesAtOnceAndSendsGradientsBack) {
  const Device other = all_devices().back() != device ? all_devices().back() : all_devices()[1];
  const Tensor bytes = arange((int64_t{33} << 20) / 4 + 1, kInt32);
  EXPECT_TRUE(bytes.to(device).to(other).cpu().equal(bytes));

  const Tensor x = tensor({1.0, 2.0}, device).requires_grad_();
  x.to(other).square().sum().backward();
  EXPECT_EQ(x.grad().device(), device);
  EXPECT_TRUE(holds(x.grad(), {2, 4}));
}

TEST_F(GpuDevice, ReportsAKernelsErrorOnceThroughAnotherStream) {
  const Tensor x = ones({4}, device);
  for (const int64_t index : {7, 9}) {
    const Stream side(device);
    const Tensor bad = (StreamGuard(side), x.index_select(0, tensor({index}, device)));
    const Tensor more = (StreamGuard(side), x.index_select(0, tensor({index}, device)));
    EXPECT_ERROR(kIndex, fmt::format("index {} is out of range", index), (bad + 1).cpu());
    synchronize(device);
    EXPECT_TRUE(holds(x.index_select(0, tensor({3}, device)), {1}));
  }
}

TEST_F(GpuDevice, ReusesMemoryAndSaysWhenThereIsNone) {
  const auto step = [&] { (ones({1000}, device) * 2).sum().item<float>(); };
  step();
  const int64_t before = memory_stats(device).system_allocations;
  for (int i = 0; i < 20; ++i) step();
  EXPECT_EQ(memory_stats(device).system_allocations, before);
  EXPECT_ERROR(kMemory, "out of memory on " + to_string(device), empty({int64_t{1} << 40}, device));
  EXPECT_EQ(memory_stats(device).cached_bytes, 0);
  step();
}

TEST_F(GpuDevice, ServesThreadsThatLaunchOneKernelAtOnce) {
  constexpr int kCallers = 3;
  std::latch start(kCallers);
  std::vector<std::jthread> threads;
  threads.reserve(kCallers);
  for (int i = 1; i <= kCallers; ++i) {
    threads.emplace_back([&, i] {
      const StreamGuard guard(i == 1 ? Stream(device) : default_stream(device));
      const Tensor x = zeros({8}, device);
      start.arrive_and_wait();
      for (int turn = 0; turn < 200; ++turn) x.add_(i);
      EXPECT_EQ(x.sum().item<double>(), 1600 * i);
    });
  }
}

TEST_F(GpuDevice, IsTimedByTheProfiler) {
  const Tensor x = randn({64, 64}, device);
  x.matmul(x).exp();
  Profile profile;
  x.matmul(x).exp();
  const std::vector<ProfileRow> rows = profile.by_op();
  ASSERT_EQ(rows.size(), 2);
  for (const ProfileRow& row : rows) EXPECT_GT(row.seconds, 0) << row.name;
}

TEST_F(GpuDevice, RunsAGraphThatWasSavedFromTheCpu) {
  nn::Sequential net{nn::Conv2d(1, 4, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(),
                     nn::Linear(36, 5)};
  const NoGradGuard no_grad;
  const Folder folder;
  const std::string path = folder.path() + "/net.keen";
  trace([&](const Tensor& x) { return net(x).softmax(1); }, {zeros({2, 1, 8, 8})},
        {.dynamic = {{.input = 0, .name = "batch"}}})
      .save(path);
  const Graph graph = Graph::load(path, {.device = device});
  for (int run = 0; run < 4; ++run) {
    const Tensor x = randn({3, 1, 8, 8});
    const Tensor y = graph.run({x.to(device)})[0];
    EXPECT_EQ(y.device(), device);
    EXPECT_TRUE(matches(y, net(x).softmax(1), 1e-5));
  }
}

template <class Optimizer, class Options>
void expect_the_cpus_steps(Device device, const Options& options, bool scales) {
  std::array<Tensors, 2> weights;
  for (const int side : {0, 1}) {
    const Device where = side == 0 ? Device() : device;
    manual_seed(2);
    // The second has gaps.
    weights[side] = {rand({1500}, where).requires_grad_(),
                     rand({4, 3}, where).t().requires_grad_()};
    Optimizer optimizer(weights[side], options);
    optim::GradScaler scaler({.enabled = scales});
    for (int step = 0; step < 4; ++step) {
      optimizer.zero_grad();
      const double factor = scales && step == 1 ? INFINITY : 1;
      scaler.scale((weights[side][0].square().sum() + weights[side][1].sin().sum()) * factor)
          .backward();
      scaler.step(optimizer);
      scaler.update();
    }
  }
  EXPECT_TRUE(all_match(weights[1], weights[0], 1e-5));
}

TEST_F(GpuDevice, UpdatesWeightsAsTheCpuDoesAndSkipsAnOverflow) {
  for (const bool scales : {false, true}) {
    expect_the_cpus_steps<optim::SGD>(device, optim::SGDOptions{.lr = 0.1}, scales);
    expect_the_cpus_steps<optim::Adam>(device, optim::AdamOptions{.amsgrad = true}, scales);
    expect_the_cpus_steps<optim::RMSprop>(
        device, optim::RMSpropOptions{.momentum = 0.5, .centered = true}, scales);
  }
}

}  // namespace
}  // namespace keen::test
