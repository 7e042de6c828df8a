#include <keen/device/chunks.h>
#include <keen/device/parallel.h>

#include <atomic>

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Device, ParsesItsNames) {
  EXPECT_EQ(Device("cpu"), Device(kCPU));
  EXPECT_EQ(to_string(Device("cuda")), "cuda:0");
  EXPECT_EQ(Device("cuda:3").index(), 3);
  for (const char* name : {"", "gpu", "cuda:", "cuda:1x", "CPU"})
    EXPECT_ERROR(kDevice, "unknown device", Device(name));
  EXPECT_ERROR(kDevice, "no index", Device("cuda:-1"));
}

TEST(Device, SaysWhenItIsNotThere) {
  EXPECT_ERROR(kDevice, "cuda:200 is not available: ", ones({1}, {.device = "cuda:200"}));
  EXPECT_ERROR(kDevice, "cuda:200 is not available: ", ones({1}).to(Device("cuda:200")));
  EXPECT_ERROR(kDevice, "cuda:200 is not available: ", Stream("cuda:200"));
  EXPECT_EQ(best_device().is_cuda(), device_count(kCUDA) > 0);
}

TEST(Meta, ComputesShapesOfAnySizeWithNoMemory) {
  const Tensor huge = empty({1 << 20, 1 << 20}, kMeta);
  EXPECT_EQ(matmul(huge, huge).sum(0).sizes(), Ints({1 << 20}));
  EXPECT_ERROR(kDevice, "no values", huge.sum().item<float>());
  EXPECT_ERROR(kDevice, "no values", huge[0].cpu());
}

TEST(Meta, MixesOnlyWithZeroDimensionalCpuTensors) {
  EXPECT_EQ((ones({2}, kMeta) * tensor(2.0)).device(), Device(kMeta));
  EXPECT_ERROR(kDevice, "both meta and cpu", ones({2}, kMeta) * ones({2}));
  EXPECT_ERROR(kDevice, "result on meta to a tensor on cpu", tensor(2.0).add_(ones({}, kMeta)));
}

TEST(Stream, OfTheCpuHasFinishedWhenAnOpReturns) {
  const Stream stream = current_stream();
  const Tensor x = ones({3}) + 1;
  EXPECT_TRUE(stream.query());
  EXPECT_EQ(stream, default_stream(kCPU));
  EXPECT_NE(stream, default_stream(kMeta));
  EXPECT_EQ(stream.device(), x.device());
}

TEST(Threads, CoverARangeExactlyOnce) {
  const int before = get_num_threads();
  for (const int threads : {1, 2, 5}) {
    set_num_threads(threads);
    std::vector<int> visits(1003);
    std::atomic<int> parts = 0;
    detail::parallel_for(std::ssize(visits), 10, [&](int64_t begin, int64_t end) {
      ++parts;
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_THAT(visits, testing::Each(1));
    EXPECT_EQ(parts, threads);
  }
  set_num_threads(before);
  EXPECT_ERROR(kValue, "1 to 1024", set_num_threads(0));
}

TEST(Threads, TakeEachChunkOnce) {
  for (const int64_t count : {0, 1, 7, 1000}) {
    for (const int parts : {1, 2, 5}) {
      std::vector<int> visits(count);
      detail::for_each_chunk(count, 7, parts, [&](int64_t begin, int64_t end) {
        EXPECT_EQ(begin % 7, 0);
        for (int64_t i = begin; i < end; ++i) ++visits[i];
      });
      EXPECT_THAT(visits, testing::Each(1));
    }
  }
}

TEST(Threads, HandAKernelsErrorToTheCaller) {
  const Tensor index = zeros({100000}, kInt64);
  index[-1] = 7;
  EXPECT_ERROR(kIndex, "index 7 is out of range", gather(ones({3}), 0, index));
  EXPECT_ERROR(kIndex, "device_test.cc", gather(ones({3}), 0, index));
}

}  // namespace
}  // namespace keen::test
