// More than MPI can count.

#ifdef KEEN_HAS_MPI
#include <keen/dispatch/thread_state.h>
#include <keen/distributed/mpi/transfers.h>

#include "tests/distributed/ranks.h"

namespace keen::test {
namespace {

TEST_F(Ranks, SendMuchInPieces) {
  const detail::ScopedValue few(detail::mpi::most_bytes_at_once, 24);
  const Tensor all = of_all({size_ * 7}).cpu();
  const Tensor x = all[rank_];
  EXPECT_TRUE(equal(group_.all_reduce(x), all.sum(0)));
  EXPECT_TRUE(equal(group_.broadcast(x, size_ - 1), all[-1]));
  EXPECT_TRUE(equal(group_.all_gather(x), all.flatten()));
  EXPECT_TRUE(equal(group_.reduce_scatter(x), all.sum(0).narrow(0, rank_ * 7, 7)));
  EXPECT_TRUE(equal(group_.all_to_all(x), all.narrow(1, rank_ * 7, 7).flatten()));
  const int64_t before = (rank_ + size_ - 1) % size_;
  EXPECT_TRUE(equal(group_.send_receive(x, (rank_ + 1) % size_, before), all[before]));
}

// For `./run check-all ranks`, on two: it needs 14 GB.
TEST_F(Ranks, DISABLED_SendHugeTensors) {
  ASSERT_EQ(size_, 2);
  const int64_t count = (int64_t{1} << 31) + 10;
  const Tensor x = full({count}, rank_ + 1, kUInt8);
  x[-1].fill_(10 * (rank_ + 1));
  const auto expect_ends = [](const Tensor& y, int64_t length, int first, int last) {
    EXPECT_EQ(y.numel(), length);
    EXPECT_TRUE(holds(stack({y[0], y[-1]}), {1.0 * first, 1.0 * last}));
    EXPECT_GT(y.min().item<int>(), 0);
    empty_cache();
  };
  const bool is_first = rank_ == 0;
  expect_ends(group_.all_reduce(x, ReduceOp::kMax), count, 2, 20);
  expect_ends(group_.broadcast(x, 0), count, 1, 10);
  expect_ends(group_.reduce_scatter(x, ReduceOp::kMin), count / 2, 1, is_first ? 1 : 10);
  expect_ends(group_.all_to_all(x), count, 1, is_first ? 2 : 20);
  expect_ends(group_.send_receive(x, 1 - rank_, 1 - rank_), count, is_first ? 2 : 1,
              is_first ? 20 : 10);
  expect_ends(group_.all_gather(x), 2 * count, 1, 20);
}

}  // namespace
}  // namespace keen::test
#endif
