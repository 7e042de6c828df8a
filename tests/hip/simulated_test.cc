// What is HIP's own, on the simulator. The rest of its host logic is CUDA's, and is tested there.

#include "tests/cuda/simulator/control.h"
#include "tests/gpu/on_gpu.h"

namespace keen::test {
namespace {

TEST(Hip, DescribesItsCardsAndIsBestWhereThereIsNoCuda) {
  EXPECT_EQ(device_count(kHIP), 2);
  EXPECT_EQ(best_device(), Device("hip:0"));
  EXPECT_THAT(describe_devices(),
              testing::ContainsRegex(
                  "\nhip runtime: 6.3, .*\nhip:1: .*gfx.*wavefronts of (32|64), 1024 MiB\n"));
  EXPECT_ERROR(kDevice, "hip:2 is not available: the driver sees 2 card(s)", ones({1}, "hip:2"));
}

TEST(Hip, CapturesAGraphThatMayEndWhileItRuns) {
  const auto function = [](const Tensor& x) {
    return x.cumsum(0).flip({0}).cumsum(1).flip({1}).cumsum(0);
  };
  const Tensor x = randn({4, 4}, "hip:1");
  const long before = keen_sim_calls("hipGraphLaunch");
  Tensor y;
  long waits = 0;
  {
    const Graph graph = trace(function, {x});
    for (int run = 0; run < 4; ++run) y = graph.run({x})[0];
    waits = keen_sim_waits();
  }
  EXPECT_EQ(keen_sim_waits() - waits, 1);
  EXPECT_EQ(keen_sim_calls("hipGraphLaunch") - before, 2);
  EXPECT_TRUE(matches(y, function(x)));
}

TEST(Hip, NamesTheCallThatFailsAndEmptiesItsCacheForOneThatLacksMemory) {
  const Tensor x = ones({4}, kHIP);
  keen_sim_fail("hipModuleLaunchKernel", 0, 1, 1);
  EXPECT_ERROR(kDevice, "hipModuleLaunchKernel failed with hipErrorInvalidValue", x + x);
  empty({1 << 20}, kHIP);
  ASSERT_GT(memory_stats(kHIP).cached_bytes, 1 << 20);
  keen_sim_fail("hipModuleLaunchKernel", 0, 1, 2);
  EXPECT_TRUE(holds(x + x, {2, 2, 2, 2}));
  EXPECT_LT(memory_stats(kHIP).cached_bytes, 1 << 20);
}

TEST(Hip, CopiesBetweenItsCardsDirectlyAndLendsItsMemory) {
  const long before = keen_sim_calls("hipMemcpyPeerAsync");
  const Tensor x = arange(3, "hip:0").to("hip:1");
  EXPECT_EQ(keen_sim_calls("hipMemcpyPeerAsync") - before, 1);
  const Tensor borrowed = from_dlpack(to_dlpack(x));
  x.add_(1);
  synchronize(x.device());
  EXPECT_EQ(borrowed.device(), Device("hip:1"));
  EXPECT_TRUE(holds(borrowed, {1, 2, 3}));
}

}  // namespace
}  // namespace keen::test
