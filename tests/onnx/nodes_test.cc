// Single ops in their rarer forms, with values worked out from the standard's text.

#include "tests/onnx/importing.h"

namespace keen::test {
namespace {

/// Of x = [[1, 2, 3], [4, 5, 6]].
Tensor result_of(const std::string& nodes, const std::string& constants = "int64 unused = {0}") {
  return imported(18, "g (float[2, 3] x) => (float[] y) <" + constants + "> {" + nodes +
                          "}")(arange(1.0, 7.0).view({2, 3}))[0];
}

TEST(Nodes, SplitToASequenceAndJoinIt) {
  const auto last_part = [](const std::string& split) {
    return result_of("s = SplitToSequence" + split + " y = SequenceAt(s, last)",
                     "int64 last = {-1}, int64 two = {2}, int64[2] sizes = {1, 2}");
  };
  EXPECT_TRUE(matches(last_part("(x)"), tensor({{4.0, 5.0, 6.0}})));
  EXPECT_TRUE(matches(last_part("<axis = -1, keepdims = 0>(x)"), tensor({3.0, 6.0})));
  // With sizes, keepdims is ignored.
  EXPECT_TRUE(
      matches(last_part("<axis = 1, keepdims = 0>(x, two)"), tensor({3.0, 6.0}).view({2, 1})));
  EXPECT_TRUE(matches(last_part("<axis = 1>(x, sizes)"), tensor({{2.0, 3.0}, {5.0, 6.0}})));
  EXPECT_TRUE(matches(result_of("s = SplitToSequence<keepdims = 0>(x) "
                                "y = ConcatFromSequence<axis = -1, new_axis = 1>(s)"),
                      tensor({{1.0, 4.0}, {2.0, 5.0}, {3.0, 6.0}})));
}

TEST(Nodes, InsertAndEraseAtEitherEndOfASequence) {
  const OnnxModule module = imported(18, R"(
      g (float[1] a, float[1] b, float[1] c) => (float[] y, float[] z, int64 count)
          <int64 first = {0}, int64 last = {-1}, float[1] nine = {9}> {
        none = SequenceEmpty()
        s = SequenceInsert(none, a)  t = SequenceInsert(s, b, first)  u = SequenceInsert(t, c, last)
        all = SequenceInsert(u, nine)
        y = ConcatFromSequence<axis = 0>(all)
        v = SequenceErase(all)  w = SequenceErase(v, first)
        z = ConcatFromSequence<axis = 0>(w)
        count = SequenceLength(all)
      })");
  const Tensors inputs = arange(1.0, 4.0).split(1);
  const Tensors expected{tensor({2.0, 3.0, 1.0, 9.0}), tensor({3.0, 1.0}), tensor(4)};
  EXPECT_TRUE(all_match(module(inputs), expected));
  EXPECT_TRUE(all_match(module.graph().run(inputs), expected));
  for (const std::string position : {"2", "-3"}) {
    EXPECT_ERROR(kValue, "the position " + position + " is out of range for 2 tensors",
                 result_of("s = SequenceConstruct(x, x)  y = SequenceAt(s, i)",
                           "int64 i = {" + position + "}"));
  }
}

/// One step of an RNN whose weights pass -2, 0.5 and 3 on to its activations.
Tensor activated(const std::string& attributes, int directions = 1) {
  return imported(14, R"(g (float[1, 3, 1] x, float[d, 1, 1] w) => (float[] y) {
      y = RNN<hidden_size = 1, )" +
                          attributes + ">(x, w, w) }")(tensor({-2.0, 0.5, 3.0}).view({1, 3, 1}),
                                                       ones({directions, 1, 1}))[0];
}

TEST(Nodes, GiveARecurrentLayerAnyActivation) {
  const auto with = [](const std::string& name, const std::string& settings = "") {
    return activated("activations = [\"" + name + "\"]" + settings);
  };
  const std::string alpha = ", activation_alpha = [0.25]";
  const std::string both = alpha + ", activation_beta = [0.375]";
  const auto softplus = [](double x) { return std::log1p(std::exp(x)); };
  EXPECT_TRUE(holds(with("Softsign"), {-2.0 / 3, 1.0 / 3, 0.75}, 1e-6));
  EXPECT_TRUE(holds(with("Softplus"), {softplus(-2), softplus(0.5), softplus(3)}, 1e-6));
  EXPECT_TRUE(holds(with("LeakyRelu"), {-0.02, 0.5, 3}, 1e-6));
  EXPECT_TRUE(holds(with("LeakyRelu", alpha), {-0.5, 0.5, 3}));
  EXPECT_TRUE(holds(with("ThresholdedRelu"), {0, 0, 3}));
  EXPECT_TRUE(holds(with("ThresholdedRelu", alpha), {0, 0.5, 3}));
  EXPECT_TRUE(holds(with("Elu", alpha), {std::expm1(-2) / 4, 0.5, 3}, 1e-6));
  EXPECT_TRUE(holds(with("Affine", both), {-0.125, 0.5, 1.125}));
  EXPECT_TRUE(holds(with("ScaledTanh", both),
                    {std::tanh(-0.75) / 4, std::tanh(0.1875) / 4, std::tanh(1.125) / 4}, 1e-6));
  EXPECT_TRUE(holds(with("HardSigmoid"), {0.1, 0.6, 1}, 1e-6));
  EXPECT_TRUE(holds(with("HardSigmoid", both), {0, 0.5, 1}));
  EXPECT_ERROR(kValue, "the activation Swish is not supported", with("Swish"));
  // Each takes the next of the values that it needs.
  EXPECT_TRUE(holds(activated(R"(direction = "bidirectional", activations = ["LeakyRelu", "Affine"],
                                 activation_alpha = [0.5, 2.0], activation_beta = [10.0])",
                              2),
                    {-1, 0.5, 3, 6, 11, 16}));
  EXPECT_ERROR(kValue, "one of its lists is too short",
               activated(R"(direction = "bidirectional", activations = ["Elu"])", 2));
}

TEST(Nodes, BroadcastTheScaleAndBiasOfALayerNormalization) {
  const std::string constants = "float[1] s = {2}, float[2, 1] b = {10, 20}";
  // Each row's variance is 2/3.
  const double far = 2 * std::sqrt(1.5);
  EXPECT_TRUE(holds(result_of("y = LayerNormalization<epsilon = 0.0>(x, s)", constants),
                    {-far, 0, far, -far, 0, far}, 1e-6));
  EXPECT_TRUE(holds(result_of("y = LayerNormalization<epsilon = 0.0>(x, s, b)", constants),
                    {10 - far, 10, 10 + far, 20 - far, 20, 20 + far}, 1e-6));
}

TEST(Nodes, ReduceNoIntegersToTheEndOfTheirRange) {
  const auto extremes = [](const std::string& type, Dtype dtype) {
    return cat(imported(20, fmt::format("g ({0}[0] x) => ({0}[1] most, {0}[1] least) "
                                        "{{ most = ReduceMax(x)  least = ReduceMin(x) }}",
                                        type))(zeros({0}, dtype)));
  };
  EXPECT_TRUE(holds(extremes("int32", kInt32), {INT32_MIN, INT32_MAX}));
  EXPECT_TRUE(holds(extremes("int8", kInt8), {-128, 127}));
  EXPECT_TRUE(holds(extremes("uint8", kUInt8), {0, 255}));
  EXPECT_TRUE(holds(extremes("uint32", kUInt32), {0, UINT32_MAX}));
  EXPECT_TRUE(holds(extremes("uint64", kUInt64), {0, 0x1p64}));
  EXPECT_TRUE(holds(extremes("bool", kBool), {0, 1}));
}

TEST(Nodes, DrawClassesFromLogitsAndDropInTraining) {
  EXPECT_TRUE(
      matches(result_of("a = Constant<value_floats = [0.0, 900.0, 0.0, -900.0, -900.0, 0.0]>() "
                        "s = Shape(x)  b = Reshape(a, s)  y = Multinomial<sample_size = 4>(b)"),
              tensor({{1, 1, 1, 1}, {2, 2, 2, 2}}, kInt32)));
  const Tensors dropped = imported(18, R"(g (float[4000] x) => (float[] y, bool[] kept)
      <float ratio = {0.75}, bool trains = {1}> { y, kept = Dropout(x, ratio, trains) })")(
      ones({4000}));
  EXPECT_TRUE(matches(dropped[0], dropped[1].to(kFloat32) * 4));
  // The bound is over seven standard errors.
  EXPECT_NEAR(dropped[1].mean(kFloat32).item<double>(), 0.25, 0.05);
}

TEST(Nodes, SampleByTheNamesOfEarlierOpsets) {
  // Element i is from floor((i + 0.5) / 0.4).
  const OnnxModule resize = imported(11, R"(g (float[5] x) => (float[] y)
      <float[0] none = {}, int64[1] size = {2}> {
      y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">(
          x, none, none, size) })");
  EXPECT_TRUE(holds(resize(arange(5.0))[0], {1, 3}));
  EXPECT_TRUE(
      holds(result_of(R"(image = Unsqueeze(x, front)
          y = GridSample<mode = "bilinear", align_corners = 1>(image, grid))",
                      "int64[2] front = {0, 1}, float[1, 1, 2, 2] grid = {0.5, -1, -1, 0.5}"),
            {2.5, 3.25}));
}

}  // namespace
}  // namespace keen::test
