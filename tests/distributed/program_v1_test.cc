// A program as a user of 0.1.0 would write it. It must compile and pass, unchanged, in every later
// release, so it uses nothing of the other tests and nothing in keen::detail.

#include <gtest/gtest.h>
#include <keen/distributed.h>
#include <keen/keen.h>

using namespace keen;

namespace {

TEST(DistributedProgram, ExchangesTensors) {
  const distributed::Group group = distributed::world();
  const int64_t size = group.size();
  const Tensor rank = tensor({group.rank()});
  EXPECT_EQ(group.all_reduce(rank, distributed::ReduceOp::kMax).item<int64_t>(), size - 1);
  EXPECT_EQ(group.broadcast(rank, 0).item<int64_t>(), 0);
  EXPECT_TRUE(group.all_gather(rank).equal(arange(size)));
  EXPECT_TRUE(group.reduce_scatter(arange(size)).equal(rank * size));
  EXPECT_TRUE(group.all_to_all(arange(size)).equal(rank.expand({size})));
  EXPECT_TRUE(group.any(group.rank() == 0));
  EXPECT_EQ(group.split(group.rank()).size(), 1);
  group.barrier();
}

TEST(DistributedProgram, TrainsOnItsShare) {
  const distributed::Group group = distributed::world();
  nn::Linear net(1, 1, {.bias = false});
  const distributed::DataParallel parallel(
      net, {.group = group, .bucket_bytes = 1024, .sync_batch_norm = false});
  const auto batches =
      data::from_tensors(arange(12.0).view({12, 1})).batch(12, {.share = group.share()});
  for (const auto& [x] : batches) {
    {
      const distributed::NoSyncGuard accumulate(parallel);
      group.mean(net(x).mean(), x.size(0)).backward();
    }
    group.mean(net(x).mean(), x.size(0)).backward();
  }
  EXPECT_NEAR(net.weight.grad().item<double>(), 11, 1e-5);
}

}  // namespace
