#include <keen/dispatch/profiling.h>
#include <keen/ops/primitives/reductions.h>

#include <thread>

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(ProfileNames, AreKeptOnceAndWithinABound) {
  const char* kept = detail::lasting_text("step");
  EXPECT_STREQ(detail::lasting_text(std::string(size_t{32} << 20, 'x')), "(too many names)");
  EXPECT_EQ(detail::lasting_text("step"), kept);
  EXPECT_STREQ(kept, "step");
}

TEST(Attributes, PrintUnderTheirNames) {
  const detail::SumOp op{{{0, 2}, true}};
  EXPECT_EQ(describe_attributes(detail::op_of<detail::SumOp>(), &op), "dims=[0, 2], keepdim=true");
}

TEST(GradMode, NestsAndBelongsToItsThread) {
  {
    const NoGradGuard off;
    {
      const AutoGradMode on(true);
      EXPECT_TRUE(is_grad_enabled());
    }
    EXPECT_FALSE(is_grad_enabled());
    std::thread([] { EXPECT_TRUE(is_grad_enabled()); }).join();
  }
  EXPECT_TRUE(is_grad_enabled());
}

TEST(Donation, ReusesTheBufferOfATemporary) {
  for (const Tensor& other : {ones({2, 3}), ones({3})}) {
    Tensor x = ones({2, 3});
    const void* buffer = x.data_ptr();
    EXPECT_EQ((std::move(x) + other).data_ptr(), buffer);
  }
}

TEST(Donation, LeavesWhatAnythingElseCanReach) {
  const Tensor x = ones({2});
  EXPECT_TRUE(holds(-Tensor(x), {-1, -1}));
  EXPECT_TRUE(holds(-x.view({2}), {-1, -1}));
  EXPECT_TRUE(holds(-x.detach(), {-1, -1}));
  EXPECT_TRUE(holds(x, {1, 1}));

  std::vector<float> mine{1, 2};
  EXPECT_TRUE(holds(-from_span(std::span(mine), {2}), {-1, -2}));
  EXPECT_EQ(mine, (std::vector<float>{1, 2}));

  const Tensor w = leaf({0});
  (exp(w) * 3).sum().backward();  // exp saves the result that is multiplied.
  EXPECT_TRUE(holds(w.grad(), {3}));
}

TEST(InPlace, RefusesAResultThatDoesNotFit) {
  EXPECT_ERROR(kShape, "result of shape [2, 2] to a tensor of shape [2]",
               ones({2}).add_(ones({2, 2})));
  EXPECT_ERROR(kShape, "result of shape [2]", ones({}).add_(ones({2})));
  EXPECT_ERROR(kDtype, "float32 result to a int64", tensor({1}).div_(2));
  EXPECT_ERROR(kShape, "cannot broadcast the source", ones({2}).copy_(ones({3})));
  EXPECT_TRUE(matches(ones({1}).add_(ones({1}, kFloat64)), tensor({2.0})));
}

TEST(InPlace, RefusesAnOverlap) {
  const Tensor a = arange(4.0).view({2, 2});
  EXPECT_ERROR(kAliasing, "overlap", a.add_(a.t()));
  EXPECT_ERROR(kAliasing, "overlap", a.add_(a[0]));
  EXPECT_ERROR(kAliasing, "overlap", a.view(4).slice(0, 1).copy_(a.view(4).slice(0, 0, 3)));
  EXPECT_ERROR(kAliasing, "overlap", tensor(1.0).expand({3}).cos_());
  EXPECT_ERROR(kAliasing, "overlap", a[0].copy_(a[0].view(kInt16).slice(0, 0, 2)));
  std::vector<float> mine(3);
  EXPECT_ERROR(
      kAliasing, "overlap",
      from_span(std::span(mine).first(2), {2}).add_(from_span(std::span(mine).last(2), {2})));
  EXPECT_TRUE(holds(a, {0, 1, 2, 3}));
}

TEST(InPlace, ReadsOldValuesFromInterleavedViews) {
  const Tensor a = arange(6.0);
  a.slice(0, 2, 6, 2).add_(a.slice(0, 0, 4, 2));
  a.slice(0, 1, 6, 2).add_(a.slice(0, 1, 6, 2));
  EXPECT_TRUE(holds(a, {0, 2, 2, 6, 6, 10}));
}

}  // namespace
}  // namespace keen::test
