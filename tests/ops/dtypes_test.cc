#include "tests/expect.h"

namespace keen::test {
namespace {

std::vector<Dtype> all_dtypes() {
  std::vector<Dtype> all(detail::kDtypeCount);
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Dtype>(i);
  return all;
}

TEST(EveryDtype, ConvertsToEveryOther) {
  // Over one block, and exact in all of them.
  const Tensor numbers = tensor({0, 1, 2, 3, 96}).expand({300, 5}).flatten();
  for (const Dtype from : all_dtypes()) {
    for (const Dtype to : all_dtypes()) {
      const Tensor expected = from == kBool || to == kBool ? numbers != 0 : numbers;
      EXPECT_TRUE(holds(numbers.to(from).to(to), expected.to_vector<double>()))
          << from << " to " << to;
      EXPECT_TRUE(holds(numbers.to(from).slice(0, 1, {}, 3).to(to),
                        expected.slice(0, 1, {}, 3).to_vector<double>()));
    }
  }
}

TEST(EveryDtype, CanBeFilledViewedJoinedAndIndexed) {
  for (const Dtype dtype : all_dtypes()) {
    const Tensor x = cat({zeros({1, 5}, dtype), ones({4, 5}, dtype)});
    x[2][0] = 0;
    const Tensor picked =
        x.t().contiguous().index_select(0, tensor({0})).gather(1, tensor({{0, 1, 2}}));
    EXPECT_TRUE(matches(picked, tensor({{0, 1, 0}}, dtype))) << dtype;
  }
}

TEST(Floats, BecomeIntegersAlikeInLongAndShortRuns) {
  const Tensor values = tensor({-2.75, 300.5, 0x1p31, -0x1p40, kNaN}, kFloat64);
  for (const Dtype dtype : {kUInt8, kInt32, kInt64, kUInt64}) {
    for (const Tensor& value : values.unbind(0)) {
      const Tensor line = cat({zeros({300}), value.to(kFloat32).view({1}), zeros({300})});
      EXPECT_TRUE(matches(line.to(dtype)[300], value.to(dtype)));
    }
  }
}

TEST(StorageDtypes, TakePartInNoArithmetic) {
  for (const Dtype dtype : {kUInt16, kUInt32, kUInt64, kFloat8_e4m3fn, kFloat8_e5m2}) {
    const Tensor x = ones({2, 2}, dtype);
    EXPECT_ERROR(kDtype, "storage only", x + 1);
    EXPECT_ERROR(kDtype, "storage only", x.sum());
    EXPECT_ERROR(kDtype, "storage only", x.argmax());
    EXPECT_ERROR(kDtype, "storage only", matmul(x, x));
    EXPECT_ERROR(kDtype, "storage only", cat({x, ones({2, 2})}));
  }
}

TEST(UInt64, HoldsNumbersAboveInt64) {
  const Tensor x = tensor({UINT64_MAX}, kUInt64);
  EXPECT_EQ(x.item<uint64_t>(), UINT64_MAX);
  EXPECT_EQ(to_string(x), "tensor([18446744073709551615], dtype=uint64)");
  EXPECT_TRUE(holds(x.to(kBFloat16), {0x1p64}));
  EXPECT_EQ(tensor({0x1.8p63}).to(kUInt64).item<uint64_t>(), uint64_t{3} << 62);
  EXPECT_ERROR(kValue, "does not fit", x.item<int64_t>());
}

TEST(NarrowDtypes, PromoteToOneThatHoldsBoth) {
  EXPECT_EQ(promote_types(kFloat16, kBFloat16), kFloat32);
  EXPECT_EQ(promote_types(kUInt8, kInt8), kInt16);
  EXPECT_EQ(promote_types(kInt64, kFloat16), kFloat16);
  EXPECT_EQ((ones({1}, kFloat16) * 0.5 + ones({})).dtype(), kFloat16);
  EXPECT_TRUE(matches(tensor({200}, kUInt8) + tensor({-100}, kInt8), tensor({100}, kInt16)));
  EXPECT_TRUE(holds(tensor({127}, kInt8) + 1, {-128}));
}

TEST(NarrowFloats, ComputeWithANumberWholeButCompareWithItRounded) {
  EXPECT_TRUE(holds(tensor({0.125}, kFloat16) * 131072, {16384}));
  EXPECT_TRUE(holds(tensor({0.1}, kFloat16) == 0.1, {1}));
}

TEST(NarrowFloats, AccumulateWide) {
  for (const Dtype dtype : {kFloat16, kBFloat16}) {
    const Tensor many = ones({4096}, dtype);
    EXPECT_TRUE(matches(many.sum(), tensor(4096, dtype)));
    EXPECT_TRUE(matches(matmul(many, many), tensor(4096, dtype)));
    EXPECT_TRUE(holds(zeros({1}, dtype).scatter_add(0, zeros({4096}, kInt64), many), {4096}));
    EXPECT_TRUE(matches(ones({100'000}, dtype).mean(), tensor(1, dtype)));
    EXPECT_TRUE(holds(tensor({-512, 512}, dtype).std(false), {512}));
    EXPECT_TRUE(holds(mse_loss(many * 8, many * 16), {64}));
    EXPECT_TRUE(holds(nll_loss(-ones({100'000, 1}, dtype), zeros({100'000}, kInt64)), {1}));
  }
}

TEST(NarrowFloats, AreComparedAsTheyHoldAnyOperand) {
  const Tensor x = tensor({0.1}, kFloat16).requires_grad_();
  EXPECT_TRUE(holds(x == tensor(0.1), {1}));
  EXPECT_TRUE(holds(tensor({257}) == tensor({256}, kBFloat16), {1}));
  maximum(x, 0.1).backward();
  EXPECT_TRUE(holds(x.grad(), {0.5}));
}

TEST(NarrowFloats, DoNotOverflowInTheMiddleOfAnOp) {
  const Tensor large = tensor({{512}}, kFloat16);
  const Tensor zero = zeros_like(large);
  EXPECT_TRUE(matches(addcmul(zero, large, large, 1.0 / 512), large));
  EXPECT_TRUE(matches(zero.clone().addcdiv_(large, 1 / large, 1.0 / 512), large));
  EXPECT_TRUE(matches(addmm(zero, large, large, 1, 1.0 / 512), large));
  const Tensor far = tensor({40000, 0, 0, 0}, kFloat16);
  EXPECT_TRUE(holds(l1_loss(far, -far), {20000}));
  const Tensor base = tensor({-1}, kBFloat16).requires_grad_();
  base.pow(258).backward();
  EXPECT_TRUE(holds(base.grad(), {-258}));
}

TEST(NarrowDtypes, RefuseANumberThatWouldBeTheirResultAndDoesNotFit) {
  EXPECT_ERROR(kValue, "clamp_min: 200 does not fit", tensor({1}, kInt8).clamp_min(200));
  EXPECT_ERROR(kValue, "where: 300", where(tensor(true), 300, tensor({1}, kUInt8)));
  EXPECT_ERROR(kValue, "to 65504", ones({1}, kFloat16).masked_fill(tensor(true), -1e9));
  EXPECT_TRUE(holds(ones({1}, kFloat16).masked_fill(tensor(true), -kInf), {-kInf}));
}

TEST(Settings, TakeNoPartInPromotion) {
  const Tensor two = tensor({{2}});
  EXPECT_TRUE(matches(addmm(two, two, two, 1.0, 2.0), tensor({{10}})));
  EXPECT_TRUE(matches(addcmul(two, two, two, 2.0), tensor({{10}})));
  EXPECT_TRUE(matches(hardtanh(two, -1.0, 1.0), tensor({{1}})));
  EXPECT_ERROR(kDtype, "whole number", addcmul(two, two, two, 0.5));
  EXPECT_TRUE(holds(addmm(tensor({kNaN}), ones({1, 1}), ones({1, 1}), 0), {1}));
}

TEST(NarrowFloats, AreDrawnBelowTheUpperBound) {
  const Tensor draws = rand({10'000}, kBFloat16);
  EXPECT_LT(draws.max().item<double>(), 1);
  EXPECT_LT(empty({100'000}, kFloat16).uniform_(-1e-4, 0).max().item<double>(), 0);
  EXPECT_NEAR(draws.mean().item<double>(), 0.5, 0.02);
  EXPECT_ERROR(kValue, "bfloat16 cannot hold", randint(1000, {1}, kBFloat16));
}

TEST(NarrowFloats, KeepAWeightWhoseGradientIsZeroUnderAdam) {
  const Tensor w = ones({1}, kFloat16).requires_grad_();
  optim::Adam optimizer({w});
  w.mutable_grad() = zeros_like(w);
  optimizer.step();
  EXPECT_TRUE(holds(w, {1}));
}

}  // namespace
}  // namespace keen::test
