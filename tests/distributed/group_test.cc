#include <keen/device/environment.h>

#include <future>

#include "tests/distributed/ranks.h"

namespace keen::test {
namespace {

TEST_F(Ranks, AreAsManyAsWereStarted) {
  const std::string started = detail::environment("KEEN_TEST_RANKS");
  EXPECT_EQ(std::to_string(size_), started.empty() ? "1" : started);
  EXPECT_TRUE(equal(group_.all_gather(tensor(rank_)), arange(size_)));
  EXPECT_TRUE(group_.any(rank_ == size_ - 1));
  EXPECT_FALSE(group_.any(false));
  group_.barrier();
}

TEST_F(Ranks, ReduceInEveryComputingDtype) {
  for (const Dtype dtype :
       {kFloat32, kFloat64, kFloat16, kBFloat16, kInt64, kInt32, kInt16, kInt8, kUInt8, kBool}) {
    SCOPED_TRACE(to_string(dtype));
    // Long enough for vector code, in which bytes must wrap too.
    const Tensor all = of_all({size_ * 40}, kInt64).cpu().to(dtype);
    const Tensor x = all[rank_].to(device_);
    const auto expect = [&](ReduceOp op, const Tensor& wanted) {
      EXPECT_TRUE(matches(group_.all_reduce(x, op).cpu(), wanted.to(dtype)));
      EXPECT_TRUE(
          matches(group_.reduce_scatter(x, op).cpu(), wanted.to(dtype).narrow(0, rank_ * 40, 40)));
    };
    expect(ReduceOp::kSum, all.sum(0));
    expect(ReduceOp::kProduct, all.prod(0));
    expect(ReduceOp::kMin, all.amin(0));
    expect(ReduceOp::kMax, all.amax(0));
  }
  const Tensor all = of_all({3});
  EXPECT_TRUE(allclose(group_.all_reduce(all[rank_], ReduceOp::kMean), all.mean(0)));
}

TEST_F(Ranks, MoveAnyDtypeInAnyLayout) {
  for (const Dtype dtype : {kFloat64, kBFloat16, kBool, kUInt16}) {
    for (const int64_t columns : {3, 0}) {
      const Tensor all = of_all({columns, size_ * 2}, kInt64).cpu().abs().to(dtype).transpose(1, 2);
      const Tensor x = all.to(device_)[rank_];
      const auto same = [](const Tensor& a, const Tensor& b) {
        return matches(a.cpu().to(kInt64), b.to(kInt64));
      };
      EXPECT_TRUE(same(group_.broadcast(x, size_ - 1), all[-1]));
      EXPECT_TRUE(same(group_.all_gather(x), all.flatten(0, 1)));
      EXPECT_TRUE(same(group_.all_to_all(x), all.narrow(1, rank_ * 2, 2).flatten(0, 1)));
    }
  }
  EXPECT_EQ(group_.all_gather(empty({2, 5}, kMeta)).sizes(), Ints({2 * size_, 5}));
}

TEST_F(Ranks, PassTensorsAlongAChain) {
  Tensor x = group_.all_reduce(zeros({2}, device_));
  if (rank_ > 0) x = group_.receive(x, rank_ - 1);
  if (rank_ + 1 < size_) group_.send(x + 1, rank_ + 1);
  EXPECT_TRUE(holds(x, {1.0 * static_cast<double>(rank_), 1.0 * static_cast<double>(rank_)}));
}

TEST_F(Ranks, SplitIntoSubgroups) {
  const distributed::Group part = group_.split(rank_ % 2 == 0 ? 7 : -1);
  EXPECT_EQ(part.rank(), rank_ / 2);
  EXPECT_TRUE(equal(part.all_gather(tensor(rank_).to(device_)).cpu(), arange(rank_ % 2, size_, 2)));
  // Only some ranks go on splitting, and then all do.
  if (rank_ % 2 == 0) {
    EXPECT_EQ(part.split(part.rank()).size(), 1);
  }
  EXPECT_EQ(group_.split(0).all_reduce(tensor(1)).item<int64_t>(), size_);
}

TEST_F(Ranks, ReturnBeforeTheOthersComeAndKeepTheOrderOfStreams) {
  if (size_ == 1) GTEST_SKIP() << "a group of one only copies";
  std::promise<void> gate;
  const Stream side;
  const Tensor x = zeros({1000});
  side.enqueue([opened = gate.get_future().share()] { opened.wait(); });
  (StreamGuard(side), x.fill_(1));
  const Tensor sum = group_.all_reduce(x);
  gate.set_value();
  x.fill_(5);
  EXPECT_TRUE(equal(sum, full({1000}, 1.0 * static_cast<double>(size_))));
}

TEST_F(Ranks, GiveTheGradientsOfTheSumOfAllLosses) {
  using Call = std::function<Tensor(const Tensor&)>;
  using Model = std::function<Tensor(const Tensor& all, int64_t rank)>;
  const auto check = [&](const char* name, const Call& call, const Model& model) {
    SCOPED_TRACE(name);
    const auto loss_of = [](const Tensor& y, int64_t rank) {
      return (y.square() * (rank + 1)).sum();
    };
    const Tensor all = of_all({size_ * 2}).requires_grad_();
    Tensor total = zeros({}, all.options());
    for (int64_t rank = 0; rank < size_; ++rank) total = total + loss_of(model(all, rank), rank);
    const Tensor first = grad({total}, {all}, {.create_graph = true})[0];
    const Tensor second = grad({first.square().sum()}, {all})[0];

    const Tensor x = all.detach()[rank_].clone().requires_grad_();
    const Tensor own = grad({loss_of(call(x), rank_)}, {x}, {.create_graph = true})[0];
    EXPECT_TRUE(allclose(own, first[rank_]));
    EXPECT_TRUE(allclose(grad({own.square().sum()}, {x})[0], second[rank_]));
  };
  const distributed::Group& g = group_;
  const int64_t n = size_;
  check(
      "sum", [&](auto& x) { return g.all_reduce(x); }, [](auto& all, auto) { return all.sum(0); });
  check(
      "max", [&](auto& x) { return g.all_reduce(x, ReduceOp::kMax); },
      [](auto& all, auto) { return all.amax(0); });
  check(
      "product", [&](auto& x) { return g.reduce_scatter(x, ReduceOp::kProduct); },
      [](auto& all, auto r) { return all.prod(0).narrow(0, 2 * r, 2); });
  check(
      "mean", [&](auto& x) { return g.reduce_scatter(x, ReduceOp::kMean); },
      [](auto& all, auto r) { return all.mean(0).narrow(0, 2 * r, 2); });
  check(
      "broadcast", [&](auto& x) { return g.broadcast(x, n - 1); },
      [](auto& all, auto) { return all[-1]; });
  check(
      "gather", [&](auto& x) { return g.all_gather(x); },
      [](auto& all, auto) { return all.flatten(); });
  check(
      "all_to_all", [&](auto& x) { return g.all_to_all(x); },
      [](auto& all, auto r) { return all.narrow(1, 2 * r, 2); });
  check(
      "ring", [&](auto& x) { return g.send_receive(x, (rank_ + 1) % n, (rank_ + n - 1) % n); },
      [&](auto& all, auto r) { return all[(r + n - 1) % n]; });
}

TEST_F(Ranks, WeightAMeanByItsCounts) {
  if (size_ == 1) GTEST_SKIP() << "the only rank would have no items";
  const Tensor value =
      full({}, rank_ == 0 ? kNaN : static_cast<double>(rank_), {kFloat64, device_});
  const double expected = static_cast<double>(2 * size_ - 1) / 3;
  EXPECT_TRUE(holds(group_.mean(value, rank_), {expected}, 1e-14));
  EXPECT_TRUE(holds(group_.mean(value, tensor(rank_)), {expected}, 1e-14));
}

TEST_F(Ranks, KeepEveryCallInACompiledFunction) {
  const auto function = compile([&](const Tensor& x) {
    group_.all_reduce(x);
    const Tensor count = group_.all_reduce(ones_like(x));
    return count + group_.all_gather(x).sum();
  });
  for (int turn = 0; turn < 4; ++turn) {
    const Tensor x = full({2}, 1.0 * turn, device_);
    const Tensor earlier = group_.all_reduce(x);
    Tensor y;
    // The others' eager calls must meet the same in rank 0's graph.
    if (rank_ == 0) {
      y = function(x);
    } else {
      group_.all_reduce(x);
      const Tensor count = group_.all_reduce(ones_like(x));
      y = count + group_.all_gather(x).sum();
    }
    EXPECT_TRUE(equal(y, earlier * 2 + size_));
  }
}

TEST_F(Ranks, NameWhatIsWrongWithACall) {
  const Tensor x = ones({1});
  EXPECT_ERROR(kIndex, "there is no rank -1", group_.broadcast(x, -1));
  EXPECT_ERROR(kValue, "would wait for itself", group_.send(x, rank_));
  EXPECT_ERROR(kShape, "cannot cut", group_.all_to_all(ones({})));
  EXPECT_ERROR(kDtype, "only for storage", group_.all_reduce(x.to(kUInt16)));
  EXPECT_ERROR(kDtype, "needs floating point", group_.all_reduce(tensor(1), ReduceOp::kMean));
  EXPECT_ERROR(kValue, "undefined", group_.all_gather(Tensor()));
  EXPECT_ERROR(kValue, "above 0", distributed::set_timeout(0));
  EXPECT_ERROR(kTrace, "outside the traced",
               trace([&](const Tensor& y) { return group_.barrier(), y; }, {x}));
}

}  // namespace
}  // namespace keen::test
