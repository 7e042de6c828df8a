#include <gmock/gmock.h>

#include <future>

#include "tests/onnx/importing.h"

namespace keen::test {
namespace {

using testing::ElementsAre;

constexpr char kLayer[] = R"(
    g (float[batch, 2] x) => (float[batch, 2] y)
        <float[2, 2] "fc.weight" = {1, 2, 3, 4}, float[2] scale = {1, 1}, float[2] shift = {10, 20},
         float[2] mean = {1, 0}, float[2] var = {4, 1}, float half = {0.5}> {
      a = MatMul(x, "fc.weight")
      b = BatchNormalization<epsilon = 0.0>(a, scale, shift, mean, var)
      y = Mul(b, half)
    })";

std::vector<std::string> names_of(const std::vector<nn::NamedTensor>& tensors) {
  std::vector<std::string> names(tensors.size());
  std::ranges::transform(tensors, names.begin(), &nn::NamedTensor::name);
  return names;
}

TEST(ImportAnywhere, IsAModuleWithNamedParametersAndGradients) {
  OnnxModule module = imported(15, kLayer);
  module.to(test_device());
  EXPECT_THAT(names_of(module.named_parameters()), ElementsAre("fc.weight", "scale", "shift"));
  EXPECT_THAT(module.state_dict().keys(),
              ElementsAre("fc.weight", "scale", "shift", "mean", "var"));
  const Tensor y = module(tensor({{1.0, 2.0}}, test_device()))[0];
  EXPECT_EQ(y.device(), test_device());
  EXPECT_TRUE(holds(y, {6.5, 15}));
  y.sum().backward();
  EXPECT_TRUE(holds(module.parameters()[0].grad(), {0.25, 0.5, 0.5, 1}));
}

TEST(Import, GivesEachGateOfAnLstmItsOwnPeephole) {
  OnnxModule module = imported(14, R"(
      g (float[1, 1, 1] x) => (float[1, 1, 1] h, float[1, 1, 1] c)
          <float[1, 4, 1] w = {0, 0, 0, 1}, float[1, 4, 1] r = {0, 0, 0, 0},
           float[1, 1, 1] first = {1}, float[1, 3] p = {1, 2, 3}> {
        y, h, c = LSTM<hidden_size = 1>(x, w, r, "", "", "", first, p)
      })");
  // ONNX's order is input, output, forget.
  const auto gate = [](double x) { return 1 / (1 + std::exp(-x)); };
  const double cell = gate(3) + gate(1) * std::tanh(1);
  const Tensors results = module(ones({1, 1, 1}));
  EXPECT_TRUE(holds(results[0], {gate(2 * cell) * std::tanh(cell)}, 1e-6));
  EXPECT_TRUE(holds(results[1], {cell}, 1e-6));
}

TEST(ImportAnywhere, TrainsCompiledAsEagerly) {
  const auto losses = [](bool compiles) {
    OnnxModule module = imported(15, kLayer);
    module.to(test_device());
    optim::SGD optimizer(module.parameters(), {.lr = 0.05});
    const auto step = [&](const Tensor& x) {
      optimizer.zero_grad();
      Tensor loss = module(x)[0].square().mean();
      loss.backward();
      optimizer.step();
      return loss;
    };
    auto compiled = compile(step);
    Tensors all;
    all.reserve(5);
    const Tensor x = tensor({{1.0, 2.0}, {0.0, -1.0}}, test_device());
    for (int i = 0; i < 5; ++i) all.push_back((compiles ? compiled(x) : step(x)).detach());
    return stack(all);
  };
  const Tensor eager = losses(false);
  EXPECT_LT(eager[4].item<double>(), eager[0].item<double>());
  EXPECT_TRUE(matches(losses(true), eager, 1e-6));
}

TEST(Import, FollowsToAndClone) {
  const OnnxModule module = imported(15, kLayer);
  OnnxModule wide = nn::clone(module);
  wide.to(kFloat64);
  wide.state_dict()["shift"].zero_();
  EXPECT_TRUE(matches(wide(tensor({{1.0, 2.0}}, kFloat64))[0], tensor({{1.5, 5.0}}, kFloat64)));
  EXPECT_TRUE(holds(module(tensor({{1.0, 2.0}}))[0], {6.5, 15}));
  EXPECT_EQ(to_string(wide.signature().inputs[0]), "x: float64 [batch, 2] on cpu");
}

TEST(Import, ConvertsAnyFloatsAndKeepsMasksFinite) {
  OnnxModule masked = imported(
      15, R"(g (float[2] x) => (float[2] y) <float low = {-3.4028235e38}> { y = Mul(x, low) })");
  masked.to(kFloat16);
  EXPECT_TRUE(holds(masked(tensor({0, 1}, kFloat16))[0], {0, -65504}));
  OnnxModule wide = imported(
      15,
      R"(g (double[1] x) => (double y) <double[1] w = {3}> { h = Cast<to = 11>(x)  y = MatMul(h, w) })");
  wide.to(kFloat32);
  EXPECT_TRUE(matches(wide(tensor({2.0}))[0], tensor(6.0)));
}

TEST(Import, TellsWeightsFromSettingsThroughOtherNodes) {
  const OnnxModule module = imported(15, R"(
      g (float[1, 1, h, w] x) => (float[] y)
          <float[1] gain = {1}, double[1] stored = {0}, float[2] ones = {1, 1}, float[2] twos = {2, 2}> {
        var = Identity(gain)  bias = Identity(gain)  mean = Cast<to = 1>(stored)
        n = BatchNormalization<epsilon = 0.0>(x, gain, bias, mean, var)
        scales = Concat<axis = 0>(ones, twos)
        y = Resize(n, , scales)
      })");
  EXPECT_THAT(names_of(module.named_parameters()), ElementsAre("gain", "bias"));
  module.state_dict()["gain"].fill_(3);
  EXPECT_TRUE(holds(module(full({1, 1, 1, 1}, 2.0))[0], {7, 7, 7, 7}));
}

TEST(Import, TracesSizesThatHaveNoProperNames) {
  const Graph joined =
      imported(15, "g (float[unk__1, ?] a, float[unk__2, ?] b) => (float[] y) { y = Add(a, b) }")
          .graph();
  EXPECT_EQ(joined.run({ones({2, 3}), ones({2, 3})})[0].sizes(), (Ints{2, 3}));
  const Graph apart =
      imported(15, R"(g (float["?", "?", None, None] a) => (float[] y) { y = Neg(a) })").graph();
  EXPECT_EQ(apart.run({ones({2, 3, 4, 5})})[0].sizes(), (Ints{2, 3, 4, 5}));
}

TEST(Import, ResizesToADynamicSizeInATrace) {
  const OnnxModule module = imported(15, R"(g (float[2] x, float[n] like) => (float[] y) {
      size = Shape(like)
      y = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">(x, , , size) })");
  const Graph graph = module.graph();
  for (const std::vector<double>& expected : {std::vector{4.0}, {4.0, 5.0, 7.0, 8.0}}) {
    const Tensors inputs{tensor({4.0, 8.0}), ones({expected.size()})};
    EXPECT_TRUE(holds(module(inputs)[0], expected));
    EXPECT_TRUE(holds(graph.run(inputs)[0], expected));
  }
}

TEST(Import, EndsALoopWithNoLimitsByItsBody) {
  const OnnxModule module = imported(16, R"(g (float x) => (float y) <float most = {20}> {
      y = Loop("", "", x) <body = b (int64 i, bool c, float a) => (bool more, float z) {
        z = Add(a, a)  more = Less(z, most) }> })");
  EXPECT_TRUE(holds(module(tensor(3.0))[0], {24}));
  EXPECT_TRUE(holds(module.graph().run({tensor(3.0)})[0], {24}));
}

TEST(Import, ChecksItsInputs) {
  const OnnxModule module = imported(15, kLayer);
  EXPECT_ERROR(kValue, "got 0 inputs, but the model takes x: float32 [batch, 2]", module());
  EXPECT_ERROR(kShape, "but got float32 [2, 3] on cpu (import_test.cc:", module(ones({2, 3})));
  EXPECT_ERROR(kDtype, "but got int64", module(ones({2, 2}, kInt64)));
  EXPECT_ERROR(kValue, "the input x is undefined", module(Tensor()));
  EXPECT_ERROR(kValue, "there is no input \"z\"", module.run_named({{"z", ones({1, 2})}}));
  EXPECT_ERROR(kValue, "the input \"x\" is missing", module.run_named({}));
  EXPECT_TRUE(holds(module.run_named({{"x", tensor({{1.0, 2.0}})}})["y"], {6.5, 15}));
}

TEST(Import, GivesResultsThatShareNothing) {
  const OnnxModule module = imported(15,
                                     "g (float[1] x) => (float[1] x, int64[1] k, float[1] w) "
                                     "<int64[1] k = {3}, float[1] w = {4}> {}");
  const NoGradGuard no_grad;
  const Tensor x = tensor({2.0});
  for (const Tensor& result : module(x)) result.zero_();
  EXPECT_TRUE(holds(cat(module(x)), {2, 3, 4}));
}

TEST(ImportAnywhere, KeepsSizesDynamicThroughShapeArithmetic) {
  OnnxModule module = imported(13, R"(
      g (float[batch, length, 4] x) => (float[] y, int64[] count)
          <int64 zero = {0}, int64 one = {1}, int64[1] front = {0}, int64[1] two = {2}, int64[1] any = {-1},
           float[8] table = {0, 10, 20, 30, 40, 50, 60, 70}> {
        shape = Shape(x)
        n = Gather(shape, one)
        ns = Unsqueeze(n, front)
        rows = Slice(table, front, ns)
        steps = Range(zero, n, one)
        real = Cast<to = 1>(steps)
        offsets = Add(rows, real)
        narrow = Cast<to = 6>(shape)
        all = ReduceProd(narrow)
        count = Cast<to = 7>(all)
        half = Div(count, two)
        lines = Div(half, ns)
        wanted = Concat<axis = 0>(lines, two, any)
        open = Equal(wanted, any)
        sizes = Where(open, ns, wanted)
        folded = Reshape(x, sizes)
        y = Add(folded, offsets)
      })");
  module.to(test_device());
  const Graph graph = module.graph({.verify = true});
  EXPECT_EQ(to_string(graph.signature().outputs[0].sizes), "[2*batch, 2, length]");
  for (const auto& [batch, length] : {std::pair{1, 1}, {3, 5}, {2, 8}}) {
    const Tensor x = randn({batch, length, 4}, test_device());
    const Tensors expected{x.view({2 * batch, 2, length}) + arange(length, test_device()) * 11,
                           tensor({batch * length * 4})};
    EXPECT_TRUE(all_match(module(x), expected));
    EXPECT_TRUE(all_match(graph.run({x}), expected));
  }
  EXPECT_ERROR(kIndex, "out of range for dimension 0 of size 8",
               graph.run({ones({1, 9, 4}, test_device())}));
}

TEST(Import, TakesSizesFromValuesEagerlyOnly) {
  const OnnxModule module =
      imported(15, "g (float[6] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }");
  EXPECT_EQ(module(ones({6}), tensor({3, -1}))[0].sizes(), (Ints{3, 2}));
  EXPECT_ERROR(kTrace, "Reshape of opset 15 at \"y\": it takes a size or a setting",
               module.graph());
  EXPECT_ERROR(kShape,
               "Reshape of opset 15 at \"y\": reshape: ", module(ones({6}), tensor({4, 4})));
}

TEST(ImportAnywhere, BranchesAndLoopsEagerlyAndInATrace) {
  // The number of Collatz steps down to 1.
  OnnxModule module = imported(16, R"(
      g (int64 start) => (int64 steps) <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 three = {3}> {
        first = Greater(start, one)
        last, steps = Loop(, first, start, zero) <body = b (int64 i, bool c, int64 n, int64 k) => (bool more, int64 m, int64 j) {
          rest = Mod(n, two)
          odd = Equal(rest, one)
          m = If(odd) <then_branch = t () => (int64 a) { p = Mul(n, three)  a = Add(p, one) },
                       else_branch = e () => (int64 h) { h = Div(n, two) }>
          more = Greater(m, one)
          j = Add(i, one)
        }>
      })");
  module.to(test_device());
  const Graph graph = module.graph({.verify = true});
  for (const auto& [start, steps] : {std::pair{1, 0.0}, {6, 8.0}, {7, 16.0}}) {
    EXPECT_TRUE(holds(module(tensor(start, test_device()))[0], {steps}));
    EXPECT_TRUE(holds(graph.run({tensor(start, test_device())})[0], {steps}));
  }
}

TEST(Import, ExpandsTheModelsFunctions) {
  const OnnxModule module = imported(18, R"(
      g (float[2] x) => (float[2] y, float[2] z) { y = own.Twice<slope = 0.5>(x)  z = own.Twice(x) }
      <domain: "own", opset_import: ["" : 18, "own" : 1]>
      Twice <slope: float = 0.25> (a) => (c) { b = own.Once<k = @slope>(a)  c = own.Once<k = @slope>(b) }
      <domain: "own", opset_import: ["" : 18]>
      Once <k> (a) => (b) { b = LeakyRelu<alpha: float = @k>(a) })");
  EXPECT_TRUE(holds(cat(module(tensor({-16.0, 3.0}))), {-4, 3, -1, 3}));
  EXPECT_ERROR(kFile, "its functions cannot be expanded", imported(18, R"(
      g (float[2] x) => (float[2] y) { y = own.Again(x) }
      <domain: "own", opset_import: ["" : 18, "own" : 1]> Again (a) => (b) { b = own.Again(a) })"));
}

TEST(Import, RunsOnManyThreadsAtOnce) {
  const OnnxModule module =
      imported(18, "g (float[n] x) => (float[n] y) { y = ThresholdedRelu<alpha = 2.0>(x) }");
  const auto count_right = [&] {
    int right = 0;
    for (int n = 4; n < 44; ++n)
      right += module(arange(n, kFloat32))[0].sum().item<int>() == n * (n - 1) / 2 - 3 ? 1 : 0;
    return right;
  };
  auto other = std::async(std::launch::async, count_right);
  EXPECT_EQ(count_right(), 40);
  EXPECT_EQ(other.get(), 40);
}

std::string spelled_out_layer(const std::string& outputs) {
  return R"(g (float[2, 3] x) => (float[] y)" + outputs + R"()
      <float[3, 3] w = {1, 2, 3, -4, 5, 6, 7, 8, -9}, float[3] b = {1, 0, -1}, float[3] s = {2, 3, 4},
       float two = {2}, float eps = {0.25}, float root = {1.41421354}, float one = {1}, float half = {0.5}> {
    p = MatMul(x, w)  q = Add(b, p)
    m = ReduceMean<axes = [-1]>(q)  d = Sub(q, m)  e = Pow(d, two)  v = ReduceMean<axes = [-1]>(e)
    f = Add(v, eps)  r = Sqrt(f)  u = Div(d, r)  t = Mul(u, s)  n = Add(t, b)
    h = Div(n, root)  i = Erf(h)  j = Add(i, one)  k = Mul(n, j)  y = Mul(k, half)
  })";
}

TEST(Import, JoinsWhatExportersSpellOutUnlessAPartIsUsed) {
  const Tensor x = randn({2, 3});
  const OnnxModule joined = imported(11, spelled_out_layer(""));
  const OnnxModule apart = imported(11, spelled_out_layer(", float[] p, float[] d, float[] i"));
  EXPECT_TRUE(matches(joined(x)[0], apart(x)[0], 1e-5));
  EXPECT_THAT(kernels_of([&] { joined(x); }),
              testing::AllOf(testing::Contains("layer_norm"), testing::Contains("gelu"),
                             testing::Not(testing::Contains("add"))));
  EXPECT_THAT(kernels_of([&] { apart(x); }),
              testing::Not(testing::Contains(testing::AnyOf("layer_norm", "gelu"))));
}

TEST(Import, ListsAllThatItDoesNotSupport) {
  EXPECT_ERROR(kFile,
               "model.onnx: these are not supported: Cast of opset 21 to the type INT4; DFT of "
               "opset 21; own::Spin of opset 1",
               imported(21, R"(g (float[2] x, bool c) => (float[2] y) {
                   a = own.Spin(x)  b = Cast<to = 22>(a)
                   y = If(c) <then_branch = t () => (float[] d) { d = DFT(b) }, else_branch = e () => (float[] b) {}> })"));
  EXPECT_ERROR(kFile, "\"x\" has the type STRING",
               imported(15, "g (string[1] x) => (string[1] x) {}"));
  EXPECT_ERROR(kFile, "Relu of opset 15: Unrecognized attribute: slope",
               imported(15, "g (float[1] x) => (float[1] y) { y = Relu<slope = 1>(x) }"));
  EXPECT_ERROR(
      kValue, "Pad of opset 15 at \"y\": the mode \"mirror\" is not supported",
      imported(
          15,
          R"(g (float[1] x) => (float[] y) <int64[2] p = {1, 1}> { y = Pad<mode = "mirror">(x, p) })")(
          ones({1})));
  EXPECT_ERROR(
      kValue, "the attribute bogus is not supported",
      imported(
          11,
          "g (float[1] x) => (float[] y) <int64[1] i = {0}> { y = Scatter<bogus = 1>(x, i, x) }")(
          ones({1})));
}

/// Traces nodes that make y of the dynamic size n, and gives all that y holds for n = 1, 4 and 8.
Tensor for_three_sizes(const std::string& nodes) {
  const Graph graph = imported(18, R"(g (float[batch] x) => (int64[] y)
      <int64[1] zero = {0}, int64[1] two = {2}, int64[1] three = {3}> { n = Shape(x) )" +
                                       nodes + "}")
                          .graph({.verify = true});
  return cat({graph.run({ones({1})})[0], graph.run({ones({4})})[0], graph.run({ones({8})})[0]});
}

/// The same for an s that is used as a shape, which it can be only if it is still a size.
Tensor as_a_size(const std::string& nodes) {
  return for_three_sizes(nodes + " filled = ConstantOfShape(s)  y = Shape(filled)");
}

TEST(Import, DoesArithmeticOnDynamicSizes) {
  EXPECT_TRUE(holds(as_a_size("a = Mul(n, n)  b = Add(a, three)  s = Sub(b, n)"), {3, 15, 59}));
  EXPECT_TRUE(holds(as_a_size("s = Mod(n, three)"), {1, 1, 2}));
  EXPECT_TRUE(holds(as_a_size("s = Min(n, three)"), {1, 3, 3}));
  EXPECT_TRUE(holds(as_a_size("s = Max(three, n)"), {3, 4, 8}));
  EXPECT_TRUE(holds(as_a_size("a = Neg(n)  b = Add(a, three)  s = Abs(b)"), {2, 1, 5}));
  // Div rounds towards zero, and Mod has the divisor's sign, or with fmod the dividend's.
  const std::string negative = "a = Sub(three, n) ";
  EXPECT_TRUE(holds(for_three_sizes(negative + "y = Div(a, two)"), {1, 0, -2}));
  EXPECT_TRUE(holds(for_three_sizes(negative + "y = Mod(a, three)"), {2, 2, 1}));
  EXPECT_TRUE(holds(for_three_sizes(negative + "y = Mod<fmod = 1>(a, three)"), {2, -1, -2}));
  EXPECT_TRUE(holds(for_three_sizes(negative + "y = Sign(a)"), {1, -1, -1}));
  EXPECT_TRUE(holds(for_three_sizes("a = Concat<axis = 0>(two, n, zero)  i = Mod(n, three) "
                                    "y = Gather(a, i)"),
                    {1, 4, 0}));
}

TEST(Import, ComparesDynamicSizesWhetherOrNotTheirBoundsSettleIt) {
  // The answers for a size that is less than, equal to and greater than the other.
  for (const auto& [op, truths] : {std::pair{"Less", std::vector{1.0, 0.0, 0.0}},
                                   {"LessOrEqual", {1, 1, 0}},
                                   {"Equal", {0, 1, 0}},
                                   {"GreaterOrEqual", {0, 1, 1}},
                                   {"Greater", {0, 0, 1}}}) {
    const std::string settled = fmt::format(
        "more = Add(n, two)  a = Concat<axis = 0>(n, n, more)  b = Concat<axis = 0>(more, n, n) "
        "c = {}(a, b)  s = Cast<to = 7>(c)",
        op);
    EXPECT_TRUE(holds(as_a_size(settled).slice(0, 0, 3), truths)) << op;
    const std::string open =
        fmt::format("four = Add(two, two)  c = {}(n, four)  y = Cast<to = 7>(c)", op);
    EXPECT_TRUE(holds(for_three_sizes(open), truths)) << op;
  }
}

}  // namespace
}  // namespace keen::test
