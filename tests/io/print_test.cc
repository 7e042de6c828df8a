#include <sstream>

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Print, LinesUpRowsAndBlocks) {
  EXPECT_EQ(to_string(tensor({{1.0, -20.0}, {3.0, 4.0}})),
            "tensor([[  1., -20.],\n"
            "        [  3.,   4.]])");
  EXPECT_EQ(to_string(arange(4).view({2, 1, 2})),
            "tensor([[[0, 1]],\n\n"
            "        [[2, 3]]])");
}

TEST(Print, ChoosesOneStyleForAllNumbers) {
  EXPECT_EQ(to_string(tensor({0.5, 1.0})), "tensor([0.5000, 1.0000])");
  EXPECT_EQ(to_string(tensor({1e-6, 1e-3})), "tensor([1.0000e-06, 1.0000e-03])");
  EXPECT_EQ(to_string(tensor({1e-6, 1.0})), "tensor([1.0000e-06, 1.0000e+00])");
  EXPECT_EQ(to_string(tensor({kNaN, -kInf, 1.0})), "tensor([ nan, -inf,   1.])");
  EXPECT_EQ(to_string(tensor({true, false})), "tensor([ true, false])");
}

TEST(Print, SaysWhatTheValuesDoNot) {
  EXPECT_EQ(to_string(ones({}, kFloat64).requires_grad_()),
            "tensor(1., dtype=float64, requires_grad=true)");
  EXPECT_EQ(to_string(tensor({65}, kUInt8)), "tensor([65], dtype=uint8)");
  EXPECT_EQ(to_string(zeros({0, 3}, kInt64)), "tensor([], shape=[0, 3], dtype=int64)");
  EXPECT_EQ(to_string(zeros({2}, kMeta)), "tensor(..., shape=[2], device=meta)");
  EXPECT_EQ(to_string(Tensor()), "tensor(undefined)");
}

TEST(Print, SummarisesAndWraps) {
  EXPECT_EQ(to_string(arange(2000)),
            "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000])");
  std::istringstream lines(to_string(rand({3, 100})));
  for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), 80U);
}

TEST(Print, AppliesAFormatToEachElement) {
  EXPECT_EQ(fmt::format("{:.2f}", tensor({1.0, 2.345})), "tensor([1.00, 2.35])");
  EXPECT_EQ(fmt::format("{:.1f} {}", tensor({1}), nn::Buffer(tensor(2))),
            "tensor([1.0]) tensor(2)");
  EXPECT_ERROR(kValue, "cannot format float32", fmt::format("{:d}", tensor({1.0})));
  std::ostringstream out;
  out << tensor({1}) << ones({2, 3}).sizes() << kInt64;
  EXPECT_EQ(out.str(), "tensor([1])[2, 3]int64");
}

}  // namespace
}  // namespace keen::test
