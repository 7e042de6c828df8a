#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Error, NamesTheOpTheValuesAndTheCallersLine) {
  const int line = __LINE__ + 2;
  try {
    matmul(ones({2, 3}), ones({4, 5}));
    FAIL();
  } catch (const std::runtime_error& error) {
    EXPECT_EQ(error.what(),
              fmt::format("matmul: cannot multiply [2, 3] by [4, 5]: inner sizes 3 and 4 "
                          "differ (error_test.cc:{})",
                          line));
  }
}

TEST(Error, SkipsKeensInlineFunctionsForThePlace) {
  EXPECT_ERROR(kShape, fmt::format("(error_test.cc:{})", __LINE__), ones({2}) + ones({3}));
}

TEST(Error, NamesTheFunctionThatWasCalledAndNotItsParts) {
  EXPECT_ERROR(kShape, "mse_loss: cannot broadcast [2] with [3]", mse_loss(ones({2}), ones({3})));
}

TEST(Error, IsWhatAnUndefinedTensorGives) {
  const Tensor none;
  EXPECT_FALSE(none.defined());
  EXPECT_ERROR(kValue, "undefined", none.sizes());
  EXPECT_ERROR(kValue, "add: input 1 is undefined", ones({1}) + none);
  EXPECT_ERROR(kValue, "undefined", none * 2);
  EXPECT_ERROR(kValue, "undefined", none.sum());
  EXPECT_ERROR(kValue, "undefined", none.backward());
  EXPECT_ERROR(kValue, "undefined", none.requires_grad_());
  EXPECT_ERROR(kValue, "undefined", conv2d(none, none));
}

TEST(Error, IsWhatAnImpossibleSizeGives) {
  EXPECT_ERROR(kShape, "zeros: the shape [2, -1] has the negative size", zeros({2, -1}));
  EXPECT_ERROR(kShape, "overflow", empty({int64_t{1} << 40, int64_t{1} << 40}));
  EXPECT_ERROR(kMemory, "out of host memory", empty({int64_t{1} << 50}));
  EXPECT_ERROR(kShape, "limit of 16", zeros(std::vector<int64_t>(17, 1)));
}

}  // namespace
}  // namespace keen::test
