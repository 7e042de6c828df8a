#include <cuda.h>

#include "tests/cuda/simulator/control.h"
#include "tests/expect.h"

namespace keen::test {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

Tensor bytes_on_gpu(int64_t count) { return empty({count}, {kUInt8, kCUDA}); }

class CudaMemory : public testing::Test {
 protected:
  CudaMemory() {
    empty_cache(kCUDA);
    reset_peak_memory(kCUDA);
    start_ = memory_stats(kCUDA);
  }
  MemoryStats start_;
};

TEST_F(CudaMemory, CountsWhatIsUsedAndCached) {
  {
    const Tensor x = bytes_on_gpu(kMebibyte);
    EXPECT_EQ(memory_stats(kCUDA).bytes_in_use, start_.bytes_in_use + kMebibyte);
  }
  const Tensor again = bytes_on_gpu(kMebibyte - 100);
  bytes_on_gpu(2 * kMebibyte);
  const MemoryStats stats = memory_stats(kCUDA);
  EXPECT_EQ(stats.system_allocations, start_.system_allocations + 2);
  EXPECT_EQ(stats.peak_bytes, start_.bytes_in_use + 3 * kMebibyte);
  EXPECT_EQ(stats.cached_bytes, 2 * kMebibyte);

  const long frees = keen_sim_calls("cuMemFree");
  empty_cache(kCUDA);
  EXPECT_EQ(memory_stats(kCUDA).cached_bytes, 0);
  EXPECT_EQ(keen_sim_calls("cuMemFree"), frees + 1);
}

TEST_F(CudaMemory, ResetsItsPeakToWhatIsInUse) {
  const Tensor x = bytes_on_gpu(kMebibyte);
  bytes_on_gpu(2 * kMebibyte);
  reset_peak_memory(kCUDA);
  EXPECT_EQ(memory_stats(kCUDA).peak_bytes, start_.bytes_in_use + kMebibyte);
}

TEST_F(CudaMemory, KeepsABlockFromOtherStreamsWhileItsOwnMayUseIt) {
  const Stream side(kCUDA);
  const Tensor total = (StreamGuard(side), ones({1000}, kCUDA).sum());
  EXPECT_EQ(full({1000}, 5.0, kCUDA).sum().item<double>(), 5000);
  EXPECT_EQ(total.item<double>(), 1000);
}

TEST_F(CudaMemory, ReusesABlockOfTwoStreamsOnceBothHaveFinished) {
  const Stream side(kCUDA);
  for (int i = 0; i < 5; ++i) {
    (StreamGuard(side), ones({1000}, kCUDA)).add_(1);
    synchronize(kCUDA);
  }
  EXPECT_EQ(memory_stats(kCUDA).system_allocations, start_.system_allocations + 1);
}

TEST_F(CudaMemory, GivesAProducerBackTheBlocksThatAConsumerFreed) {
  const Stream side(kCUDA);
  for (int i = 0; i < 50; ++i) {
    const Tensor batch = (StreamGuard(side), ones({1000}, kCUDA));
    side.synchronize();
    batch.to(i % 2 == 0 ? "cuda:0" : "cuda:1").add_(1);
  }
  EXPECT_LT(memory_stats(kCUDA).system_allocations, start_.system_allocations + 25);
}

TEST_F(CudaMemory, EmptiesItsCacheWhenTheDriverNeedsRoom) {
  bytes_on_gpu(kMebibyte);
  keen_sim_fail("cuLaunchKernel", 0, 1, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(holds(ones({2}, kCUDA), {1, 1}));
  EXPECT_LT(memory_stats(kCUDA).cached_bytes, kMebibyte);
}

TEST_F(CudaMemory, WaitsForAPinnedBlockOnceItIsFarAhead) {
  const Tensor x = zeros({16 * kMebibyte}, kUInt8), y = bytes_on_gpu(16 * kMebibyte);
  const long frees = keen_sim_calls("cuMemFreeHost");
  keen_sim_fail("cuEventQuery", 0, -1, CUDA_ERROR_NOT_READY);
  for (int i = 0; i < 30; ++i) y.copy_(x);
  keen_sim_fail("cuEventQuery", 0, 0, 0);
  EXPECT_EQ(keen_sim_calls("cuMemFreeHost"), frees);
}

TEST_F(CudaMemory, FillsAPinnedLogWithoutAWait) {
  const Tensor log = zeros({10}).pin_memory();
  const Tensor x = ones({}, kCUDA).add_(0);
  const long waits = keen_sim_waits();
  for (int i = 0; i < 10; ++i) log[i].copy_(x);
  EXPECT_EQ(keen_sim_waits(), waits);
  EXPECT_EQ(log.sum().item<double>(), 10);
}

TEST_F(CudaMemory, WaitsForWorkBeforeItGivesABlockBack) {
  const Stream side(kCUDA);
  Tensor x = ones({1000}, kCUDA);
  const Tensor y = (StreamGuard(side), x * 2);
  x = Tensor();
  empty_cache(kCUDA);
  EXPECT_EQ(y.sum().item<double>(), 2000);
}

TEST_F(CudaMemory, EmptiesItsCacheBeforeItGivesUp) {
  bytes_on_gpu(kMebibyte);
  keen_sim_fail("cuMemAlloc", 0, 1, CUDA_ERROR_OUT_OF_MEMORY);
  const Tensor x = bytes_on_gpu(2 * kMebibyte);
  EXPECT_EQ(memory_stats(kCUDA).cached_bytes, 0);
}

TEST_F(CudaMemory, ReportsThatItIsOutWithTheFiguresAndGoesOn) {
  EXPECT_ERROR(kMemory, "out of memory on cuda:0: 4096.0 MiB asked for",
               bytes_on_gpu(4096 * kMebibyte));
  EXPECT_ERROR(kMemory, "of 1024 MiB free", bytes_on_gpu(int64_t{1} << 60));
  keen_sim_fail("cuMemHostAlloc", 0, 2, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_ERROR(kMemory, "out of pinned memory", empty({kMebibyte}).pin_memory());
  EXPECT_TRUE(holds(ones({2}, kCUDA), {1, 1}));
  EXPECT_EQ(memory_stats(kCUDA).bytes_in_use, start_.bytes_in_use);
}

TEST_F(CudaMemory, CopiesFromPageableMemoryWithoutAWait) {
  const Tensor x = arange(1000, kFloat32);
  const long waits = keen_sim_waits();
  const Tensor there = x.cuda();
  x.zero_();
  const Tensor zeros_there = x.cuda();
  EXPECT_EQ(keen_sim_waits(), waits);
  EXPECT_TRUE(matches(there, arange(1000, kFloat32)));
  EXPECT_TRUE(matches(zeros_there, x));
}

TEST_F(CudaMemory, CopiesALargeTensorWithoutPinningIt) {
  const Tensor x = full({33 * kMebibyte}, 3, kUInt8);
  const long pinned = keen_sim_calls("cuMemHostAlloc");
  EXPECT_EQ(x.cuda()[-1].item<int>(), 3);
  EXPECT_EQ(keen_sim_calls("cuMemHostAlloc"), pinned);
}

TEST_F(CudaMemory, CopiesPinnedMemoryLaterAndWaitsBeforeTheHostTouchesIt) {
  const Tensor source = ones({100}).pin_memory();
  const Tensor landing = zeros({100}).pin_memory();
  EXPECT_TRUE(source.is_pinned() && source[3].is_pinned() && source.pin_memory().is_same(source));
  EXPECT_FALSE(ones({1}).is_pinned());
  const long waits = keen_sim_waits();
  landing.copy_(source.cuda() * 2);
  EXPECT_EQ(keen_sim_waits(), waits);
  source.zero_();
  EXPECT_EQ(landing.sum().item<double>(), 200);
  EXPECT_ERROR(kDevice, "expected a tensor on cpu", source.cuda().pin_memory());
}

TEST_F(CudaMemory, CopiesAnyLayoutAndDtypeBetweenAnyTwoDevices) {
  const Tensor values = arange(24, kFloat32).view({2, 3, 4});
  const auto laid = [&](int layout, Device device, Dtype dtype) {
    const TensorOptions options{dtype, device};
    return layout == 0   ? zeros({2, 3, 4}, options)
           : layout == 1 ? zeros({4, 3, 2}, options).permute({2, 1, 0})
                         : zeros({2, 3, 9}, options).slice(2, 1, 9, 2);
  };
  for (const auto& [from, to] : {std::pair{"cpu", "cuda:0"},
                                 {"cuda:0", "cpu"},
                                 {"cuda:0", "cuda:1"},
                                 {"cuda:1", "cuda:1"}}) {
    for (int layouts = 0; layouts < 9; ++layouts) {
      const Tensor source = laid(layouts / 3, from, kFloat32).copy_(values);
      EXPECT_TRUE(matches(laid(layouts % 3, to, kFloat32).copy_(source), values))
          << from << to << layouts;
      EXPECT_TRUE(matches(laid(layouts % 3, to, kInt16).copy_(source[1]),
                          values[1].expand_as(values).to(kInt16)))
          << from << to << layouts;
    }
  }
}

TEST_F(CudaMemory, TransposesByTiles) {
  for (const Dtype dtype : {kFloat32, kUInt8}) {
    const Tensor x = randint(100, {3, 45, 2, 70}, dtype);
    EXPECT_TRUE(matches(x.cuda().permute({2, 0, 3, 1}).contiguous(), x.permute({2, 0, 3, 1})));
  }
}

TEST_F(CudaMemory, TakesGradientsBackToTheDeviceThatTheyBelongOn) {
  const Tensor w = leaf({1, 2});
  (w.cuda() * 3).to("cuda:1").square().sum().backward();
  EXPECT_TRUE(w.grad().is_cpu());
  EXPECT_TRUE(holds(w.grad(), {18, 36}));
  EXPECT_ERROR(kDevice, "both cuda:0 and cuda:1", w.cuda() + w.to("cuda:1"));
}

TEST_F(CudaMemory, IsPrinted) {
  EXPECT_EQ(to_string(tensor({1, 2}, Device("cuda:1"))), "tensor([1, 2], device=cuda:1)");
}

}  // namespace
}  // namespace keen::test
