// The forms that only earlier opsets have, and so ONNX's node tests do not.

#include "tests/onnx/importing.h"

namespace keen::test {
namespace {

/// Of x = [[1, 2, 3], [4, 5, 6]].
Tensor result_of(int opset, const std::string& nodes, const std::string& type = "float") {
  return imported(opset, "g (float[2, 3] x) => (" + type + "[] y) {" + nodes +
                             "}")(arange(1.0, 7.0).view({2, 3}))[0];
}

TEST(Opsets, SoftmaxFlattensBefore13) {
  const char* nodes = "z = Sub(x, x)  y = Softmax<axis = 0>(z)";
  EXPECT_TRUE(holds(result_of(12, nodes), std::vector(6, 1.0 / 6), 1e-6));
  EXPECT_TRUE(holds(result_of(13, nodes), std::vector(6, 0.5), 1e-6));
  EXPECT_TRUE(holds(result_of(11, "y = Hardmax<axis = 0>(x)"), {0, 0, 0, 0, 0, 1}));
}

TEST(Opsets, SettingsAreAttributesAtFirst) {
  EXPECT_TRUE(holds(result_of(10, "y = Clip<max = 4.5>(x)"), {1, 2, 3, 4, 4.5, 4.5}));
  EXPECT_TRUE(
      holds(result_of(9, "y = Slice<starts = [-2], ends = [100], axes = [1]>(x)"), {2, 3, 5, 6}));
  EXPECT_TRUE(holds(result_of(10, "y = Pad<pads = [0, 1, -1, 0], value = 9.0>(x)"), {9, 1, 2, 3}));
  EXPECT_TRUE(holds(result_of(9, "y, i = TopK<k = 1>(x)"), {3, 6}));
  EXPECT_TRUE(holds(result_of(11, "a, y = Split<axis = 1, split = [1, 2]>(x)"), {2, 3, 5, 6}));
  EXPECT_TRUE(holds(result_of(12, "y = ReduceSum<axes = [0]>(x)"), {5, 7, 9}));
  EXPECT_TRUE(holds(result_of(17, "y = ReduceSumSquare<axes = [-1]>(x)"), {14, 77}));
  EXPECT_EQ(result_of(12, "z = Unsqueeze<axes = [-1, 0]>(x)  y = Squeeze<axes = [0]>(z)").sizes(),
            (Ints{2, 3, 1}));
  EXPECT_TRUE(holds(result_of(10, "y = Dropout<ratio = 0.9>(x)"), {1, 2, 3, 4, 5, 6}));
}

TEST(Opsets, ResizeIsAsymmetricBefore11) {
  EXPECT_TRUE(holds(result_of(10, "s = Constant<value = float[2] {1, 0.7}>()  y = Resize(x, s)"),
                    {1, 3, 4, 6}));
  const std::string scales = "s = Constant<value = float[2] {0.5, 2}>() ";
  EXPECT_TRUE(holds(result_of(10, scales + R"(y = Resize<mode = "linear">(x, s))"),
                    {1, 1.5, 2, 2.5, 3, 3}));
  EXPECT_TRUE(holds(result_of(13, scales + R"(y = Resize<mode = "linear">(x, , s))"),
                    {2.5, 2.75, 3.25, 3.75, 4.25, 4.5}));
  EXPECT_TRUE(holds(result_of(9, "s = Constant<value = float[2] {1, 1.5}>()  y = Upsample(x, s)"),
                    {1, 1, 2, 3, 4, 4, 5, 6}));
}

TEST(Opsets, GroupNormalizationScalesGroupsIn18) {
  const OnnxModule module = imported(
      18, R"(g (float[1, 4, 1] x) => (float[] y) <float[2] s = {2, 3}, float[2] b = {0, 10}> {
      y = GroupNormalization<num_groups = 2, epsilon = 0.0>(x, s, b) })");
  EXPECT_TRUE(holds(module(tensor({0.0, 2.0, 7.0, 5.0}).view({1, 4, 1}))[0], {-2, 2, 13, 7}, 1e-6));
}

TEST(Opsets, OutsideTheRangeAreRefused) {
  EXPECT_ERROR(kFile, "opset 8 is not supported, only 9 to 27", result_of(8, "y = Relu(x)"));
  EXPECT_ERROR(kFile, "opset 28 is not supported", result_of(28, "y = Relu(x)"));
  EXPECT_ERROR(kFile, "there is no op Gelu in opset 19", result_of(19, "y = Gelu(x)"));
}

}  // namespace
}  // namespace keen::test
