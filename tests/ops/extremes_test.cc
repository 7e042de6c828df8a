// Empty, expanded and meta tensors can have sizes that no memory could hold.

#include "tests/expect.h"

namespace keen::test {
namespace {

constexpr int64_t two_to(int power) { return int64_t{1} << power; }

TEST(Extremes, AttentionOverAnEmptyBatchHasEmptyGradients) {
  const Tensor x = empty({0, 1, two_to(40), 4}).requires_grad_();
  scaled_dot_product_attention(x, x, x).sum().backward();
  EXPECT_EQ(x.grad().size(2), two_to(40));
}

TEST(Extremes, AttentionWithNoOutputsVisitsNoKey) {
  const Tensor keys = empty({two_to(40), 0});
  EXPECT_EQ(scaled_dot_product_attention(empty({1, 0}), keys, keys).numel(), 0);

  const Tensor x = ones({2, 3}).requires_grad_();
  scaled_dot_product_attention(x, x, empty({2, 0})).sum().backward();
  EXPECT_TRUE(holds(x.grad(), {0, 0, 0, 0, 0, 0}));
}

TEST(Extremes, AttentionRefusesMoreFeaturesThanMemoryHolds) {
  const Tensor one = ones({1, 1});
  const Tensor wide = one.expand({1, two_to(58)});
  EXPECT_ERROR(kMemory, "out of host memory",
               scaled_dot_product_attention(wide, wide, one).item<float>());
}

TEST(Extremes, MatmulRefusesMoreWorkThanItCanCount) {
  for (const Dtype dtype : {kFloat32, kFloat64, kBFloat16, kInt64}) {
    const Tensor a = ones({1, 1}, dtype).expand({64, two_to(53)});
    EXPECT_ERROR(kShape, "too large", matmul(a, a.t()).to_vector<double>());
  }
}

TEST(Extremes, QuantisingOnMetaTakesNoTimeAndCountsBytes) {
  const Tensor x =
      quantize(empty({two_to(20), two_to(36)}, {.device = "meta"}), Quantization::kInt8);
  // Half of a row's codes, and half of its float32 scale.
  EXPECT_EQ(x[0].narrow(0, 0, two_to(35)).nbytes(), two_to(35) + 2);
}

}  // namespace
}  // namespace keen::test
