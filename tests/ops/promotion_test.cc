#include "tests/expect.h"

namespace keen::test {
namespace {

Tensor one(Dtype dtype) { return ones({1}, dtype); }
Tensor bare(Dtype dtype) { return ones({}, dtype); }

TEST(Promotion, TakesTheHigherCategoryThenTheWiderType) {
  EXPECT_EQ((one(kInt64) + one(kFloat32)).dtype(), kFloat32);
  EXPECT_EQ((one(kFloat64) + one(kFloat32)).dtype(), kFloat64);
  EXPECT_EQ((one(kUInt8) + one(kInt32)).dtype(), kInt32);
  EXPECT_EQ((one(kBool) + one(kUInt8)).dtype(), kUInt8);
}

TEST(Promotion, LetsZeroDimensionalTensorsAndNumbersRaiseOnlyTheCategory) {
  EXPECT_EQ((one(kFloat32) + bare(kFloat64)).dtype(), kFloat32);
  EXPECT_EQ((one(kInt64) + bare(kFloat64)).dtype(), kFloat64);
  EXPECT_EQ((bare(kFloat32) + bare(kFloat64)).dtype(), kFloat64);
  EXPECT_EQ((one(kUInt8) + 1).dtype(), kUInt8);
  EXPECT_EQ((bare(kInt32) + 1).dtype(), kInt32);
  EXPECT_EQ((one(kInt64) * 0.5).dtype(), kFloat32);
  EXPECT_EQ((one(kBool) + 1).dtype(), kInt64);
  EXPECT_EQ((one(kBool) + true).dtype(), kBool);
  EXPECT_EQ(where(one(kBool), 1, 0.5).dtype(), kFloat32);
}

TEST(Promotion, GivesFloatsForRealFunctionsOfIntegers) {
  EXPECT_TRUE(matches(tensor({1, 3}) / 2, tensor({0.5, 1.5})));
  EXPECT_TRUE(matches(sqrt(tensor({4}, kUInt8)), tensor({2.0})));
}

TEST(Promotion, KeepsEveryBitOfANumber) {
  EXPECT_EQ((one(kFloat64) * 0.1).item<double>(), 0.1);
  EXPECT_EQ((one(kInt64) + (INT64_MAX - 1)).item<int64_t>(), INT64_MAX);
  EXPECT_EQ(zeros({1}, kFloat64).fill_(0.1).item<double>(), 0.1);
}

TEST(Integers, Wrap) {
  EXPECT_TRUE(holds(tensor({250, 3}, kUInt8) + 10, {4, 13}));
  EXPECT_EQ((tensor({INT64_MAX}) + 1).item<int64_t>(), INT64_MIN);
  EXPECT_EQ((-tensor({INT64_MIN})).item<int64_t>(), INT64_MIN);
  EXPECT_TRUE(holds(pow(tensor({2, -1, 1, 3}), tensor({-1, -3, -2, 5})), {0, -1, 1, 243}));
}

TEST(Integers, RefuseANumberThatTheyHaveNoRoomFor) {
  EXPECT_ERROR(kValue, "full: 300 does not fit in a type that goes from 0 to 255",
               full({1}, 300, kUInt8));
  EXPECT_ERROR(kValue, "does not fit", one(kInt32).fill_(1e10));
  EXPECT_ERROR(kValue, "masked_fill: -inf", one(kInt64).masked_fill(one(kBool), -kInf));
  EXPECT_ERROR(kValue, "tensor: nan", tensor({kNaN}, kInt64));
  EXPECT_ERROR(kValue, "item: 1099511627776", tensor(int64_t{1} << 40).item<int>());
  EXPECT_TRUE(holds(full({1}, -1, kUInt8), {255}));
}

TEST(Integers, RefuseADivisionThatWouldTrapAndStayUnchanged) {
  const Tensor x = tensor({6, 7});
  EXPECT_ERROR(kValue, "cannot divide the integer 7 by 0", x.floor_divide_(tensor({2, 0})));
  EXPECT_TRUE(holds(x, {6, 7}));
  EXPECT_ERROR(kValue, "by 0", x % 0);
  EXPECT_ERROR(kValue, "by 0", fmod(x, 0));
  EXPECT_ERROR(kValue, "div: cannot divide", div(tensor({INT64_MIN}), -1, "trunc"));
  EXPECT_ERROR(kValue, "rounding mode", div(x, 2, "round"));
}

TEST(Integers, HaveBitOperations) {
  EXPECT_TRUE(matches(~tensor({5}, kUInt8), tensor({250}, kUInt8)));
  EXPECT_TRUE(matches(~tensor({true, false}) | false, tensor({false, true})));
  EXPECT_TRUE(holds(bitwise_left_shift(tensor({1}, kInt8), tensor({7, 8, 64, -1}, kInt8)),
                    {-128, 0, 0, 0}));
  EXPECT_TRUE(holds(bitwise_right_shift(tensor({-8, 8}), 70), {-1, 0}));
  EXPECT_ERROR(kDtype, "expected integers or bools", ones({1}) & ones({1}));
}

TEST(Integers, SumInInt64) {
  EXPECT_TRUE(matches(full({300, 2}, 255, kUInt8).sum(0), tensor({76500, 76500})));
  EXPECT_TRUE(matches(ones({5000}, kBool).sum(), tensor(5000)));
  EXPECT_ERROR(kDtype, "mean: expected a floating-point dtype", tensor({1}).mean());
  EXPECT_TRUE(matches(tensor({1, 2}).mean(kFloat32), tensor(1.5)));
}

TEST(Bools, AddAsOrAndMultiplyAsAnd) {
  const Tensor a = tensor({true, true, false});
  const Tensor b = tensor({true, false, false});
  EXPECT_TRUE(matches(a + b, a));
  EXPECT_TRUE(matches(a * b, b));
  EXPECT_ERROR(kDtype, "got bool", a - b);
  EXPECT_ERROR(kDtype, "bool condition", where(tensor({1}), 1, 2));
  EXPECT_TRUE(holds(tensor({0.0, 0.5, kNaN, -2.0}).to(kBool), {0, 1, 1, 1}));
}

}  // namespace
}  // namespace keen::test
