// What the exported files hold. tests/conformance/onnx_suite runs them in ONNX Runtime.

#include <gmock/gmock.h>
#include <keen/ops/custom.h>

#include <filesystem>

#include "tests/onnx/importing.h"

namespace keen::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

class Export : public testing::Test {
 protected:
  std::vector<std::string> files() const {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder.path()))
      names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
  }

  Folder folder;
  std::string path = folder.path() + "/net.onnx";
};

using ExportAnywhere = Export;

TEST_F(ExportAnywhere, KeepsNamesAndDynamicSizes) {
  nn::Linear layer(3, 2);
  layer.to(test_device());
  const auto function = [&](const Tensor& x) { return Tensors{gelu(layer(x)), cat({x, x}), x}; };
  const Graph graph =
      trace(function, {ones({4, 3}, test_device())},
            {.dynamic = {{0, 0, "batch"}}, .inputs = {"x"}, .outputs = {"y", "Gemm_5", "same"}});
  onnx_export(graph, path);
  const ModelFacts facts = facts_of(path);
  EXPECT_EQ(facts.opset, 20);
  EXPECT_THAT(facts.values,
              ElementsAre("x batch 3", "y batch 2", "Gemm_5 2*batch 3", "same batch 3"));
  EXPECT_THAT(facts.ops, testing::IsSupersetOf({"Gemm", "Gelu"}));
  const Tensor x = randn({7, 3}, test_device());
  EXPECT_TRUE(all_match(Graph::load(path, {.device = test_device()}).run({x}), function(x), 1e-6));
}

TEST_F(Export, WritesEveryOpsetFrom17) {
  const auto function = [](const Tensor& x) {
    return mish(gelu(rms_norm(group_norm(x, 2), {3}))).amax(1);
  };
  const Tensor x = randn({2, 4, 3});
  const Graph graph = trace(function, {x});
  for (int64_t opset = 17; opset <= 27; ++opset) {
    onnx_export(graph, path, {.opset = opset});
    const ModelFacts facts = facts_of(path);
    EXPECT_EQ(facts.opset, opset);
    for (const auto& [op, first] : {std::pair{"Mish", 18},
                                    {"Gelu", 20},
                                    {"GroupNormalization", 21},
                                    {"RMSNormalization", 23}})
      EXPECT_EQ(std::ranges::count(facts.ops, op), opset >= first ? 1 : 0) << op << opset;
    EXPECT_TRUE(matches(onnx_import(path)(x)[0], function(x), 1e-5)) << opset;
  }
  EXPECT_ERROR(kValue, "expected an opset from 17 to 27, but got 16",
               onnx_export(graph, path, {.opset = 16}));
}

TEST_F(Export, FoldsBatchNormIntoWeights) {
  nn::Sequential net{nn::Conv2d(2, 3, 3), nn::BatchNorm2d(3), nn::ReLU()};
  const auto graph_of = [&] {
    return trace([&](const Tensor& x) { return net(x); }, {ones({2, 2, 4, 4})});
  };
  EXPECT_ERROR(kTrace,
               "writes to a weight or a buffer, and an ONNX model has no state; trace in eval mode",
               onnx_export(graph_of(), path));
  net.eval();
  graph_of().save(path);
  EXPECT_THAT(facts_of(path).ops, ElementsAre("Conv", "Relu", "Identity"));
}

TEST_F(Export, ListsAllThatHasNoTranslationAndLeavesTheFolderAsItWas) {
  const int line = __LINE__ + 2;
  const auto function = [](const Tensor& x) {
    const Tensor first = lgamma(x);
    return first.cumprod(0).erfinv();
  };
  const Graph graph = trace(function, {ones({2})});
  const std::string list = fmt::format(
      "lgamma at export_test.cc:{0}; cumprod before opset 26 at export_test.cc:{1}; erfinv at "
      "export_test.cc:{1}",
      line, line + 1);
  EXPECT_ERROR(kValue, list, onnx_export(graph, path));
  EXPECT_THAT(files(), ElementsAre());
  folder.write("net.onnx", "old");
  EXPECT_ERROR(kValue, list, onnx_export(graph, path, {.external_data = true}));
  EXPECT_THAT(files(), ElementsAre("net.onnx"));
  EXPECT_EQ(fs::file_size(path), 3);
}

TEST_F(Export, RefusesWhatONNXCannotSay) {
  const auto exported = [&](const auto& function, const TraceOptions& options = {}) {
    onnx_export(trace(function, {ones({2})}, options), path);
  };
  EXPECT_ERROR(kTrace, "writes to an input", exported([](const Tensor& x) { return x.add_(1); }));
  EXPECT_ERROR(kTrace, "seeds a generator",
               exported([](const Tensor& x) { return manual_seed(1), rand_like(x); }));
  EXPECT_ERROR(kValue, "output0 is an undefined tensor",
               exported([](const Tensor&) { return Tensor(); }));
  EXPECT_ERROR(kValue, "both named \"x\"",
               exported([](const Tensor& x) { return -x; }, {.inputs = {"x"}, .outputs = {"x"}}));
  EXPECT_ERROR(kValue, "cond that writes to an operand", exported([](const Tensor& x) {
                 Tensor y = -x;
                 cond(x[0] > 0, [&] { y.add_(1); }, [] {});
                 return y;
               }));
  EXPECT_THAT(files(), ElementsAre());
  path = folder.path() + "/none/net.onnx";
  EXPECT_ERROR(kFile, "none/net.onnx", exported([](const Tensor& x) { return -x; }));
}

TEST_F(Export, ShowsAWriteInEveryViewOfItsMemory) {
  const auto function = [](const Tensor& x) {
    const Tensor y = x.clone();
    const Tensor column = y.t()[1];
    const Tensor before = column * 1.5;
    y.diagonal().add_(100);
    y.view({-1}).slice(0, 1, {}, 3).neg_();
    return Tensors{before, column, y};
  };
  onnx_export(trace(function, {ones({2, 3})}), path);
  const Tensors results = onnx_import(path)(arange(6.0).view({2, 3}));
  EXPECT_TRUE(holds(results[0], {1.5, 6}));
  EXPECT_TRUE(holds(results[1], {-1, -104}));
  EXPECT_TRUE(holds(results[2], {100, -1, 2, 3, -104, 5}));
}

TEST_F(Export, DoesNotRoundNumbersToANarrowFloat) {
  const Tensor x = tensor({32768.0}, kFloat16);
  onnx_export(trace([](const Tensor& in) { return Tensors{in / 65536.0, in * 0x1p-30}; }, {x}),
              path);
  EXPECT_TRUE(holds(cat(onnx_import(path)(x)), {0.5, 0x1p-15}));
}

TEST_F(Export, StoresAnExpandedWeightOnce) {
  const Tensor row = randn({100});
  onnx_export(trace([&](const Tensor& x) { return x + row.expand({1000, 100}); }, {ones({1})}),
              path);
  EXPECT_LT(fs::file_size(path), 2000);
}

TEST_F(Export, DrawsAnewInEachRun) {
  onnx_export(trace(
                  [](const Tensor& x) {
                    return Tensors{dropout(x, 0.25, true), randn_like(x) * 2 + 1,
                                   randint(3, 6, {20000})};
                  },
                  {ones({20000})}),
              path);
  const OnnxModule module = onnx_import(path);
  const Tensors draws = module(ones({20000}));
  // Each bound is over six standard errors.
  EXPECT_NEAR((draws[0] == 0).mean(kFloat32).item<double>(), 0.25, 0.02);
  EXPECT_NEAR(draws[1].mean().item<double>(), 1, 0.1);
  EXPECT_NEAR(draws[1].std().item<double>(), 2, 0.1);
  EXPECT_TRUE(holds(bincount(draws[2]) / 20000, {0, 0, 0, 1.0 / 3, 1.0 / 3, 1.0 / 3}, 0.025));
  EXPECT_FALSE(equal(draws[1], module(ones({20000}))[1]));
}

TEST_F(Export, PutsWeightsBesideTheModelIfAsked) {
  nn::Linear layer(50, 30);
  const Tensor x = randn({2, 50});
  onnx_export(trace([&](const Tensor& in) { return layer(in); }, {x}), path,
              {.external_data = true});
  EXPECT_THAT(files(), ElementsAre("net.onnx", "net.onnx.data"));
  EXPECT_EQ(fs::file_size(path + ".data"), 50 * 30 * 4);
  EXPECT_THAT(facts_of(path).ops, Contains("Gemm"));
  EXPECT_TRUE(matches(onnx_import(path)(x)[0], layer(x)));
}

TEST_F(Export, PutsWeightsBesideTheModelPast2GB) {
  if (setting("KEEN_LARGE_FILES", 0) == 0)
    GTEST_SKIP() << "it needs 7 GB; ./run check-all large_graph runs it";
  constexpr int64_t kCount = 300'000'000;
  {
    const Tensor first = arange(kCount, kInt32);
    const Tensor second = -first;
    onnx_export(
        trace([&](const Tensor& i) { return cat({first.take(i), second.take(i)}); }, {tensor({0})}),
        path);
  }
  EXPECT_GE(fs::file_size(path + ".data"), 8 * kCount);
  EXPECT_THAT(facts_of(path).ops, Contains("Gather"));
  EXPECT_TRUE(holds(onnx_import(path)(tensor({kCount - 1}))[0], {kCount - 1, 1 - kCount}));
}

template <int kNumber>
struct Custom {
  static constexpr char kName[] = {'o', 'w', 'n', '0' + kNumber, 0};
  double slope;
  KEEN_ATTRIBUTES(slope)
  void infer(custom::Inputs inputs, custom::Spec& result) const {
    result.sizes = inputs[0].sym_sizes();
  }
};

template <int kNumber>
Graph custom_graph() {
  return trace([](const Tensor& x) { return custom::call(Custom<kNumber>{0.5}, x) + 1; },
               {ones({2}, kFloat64)});
}

TEST_F(Export, UsesTheTranslationOfACustomOp) {
  EXPECT_ERROR(kValue, "own0 at export_test.cc", onnx_export(custom_graph<0>(), path));
  register_onnx_translation<Custom<0>>([](const Custom<0>& op, OnnxWriter& out) {
    const OnnxValue bent = out.node("LeakyRelu", out.inputs(), {{"alpha", op.slope}});
    return out.node("Mul", {bent, out.constant(tensor(3.0, out.likes()[0].dtype()))});
  });
  onnx_export(custom_graph<0>(), path);
  EXPECT_THAT(facts_of(path).ops, Not(Contains("Cast")));
  EXPECT_TRUE(holds(onnx_import(path)(tensor({-2.0, 2.0}, kFloat64))[0], {-2, 7}));
}

TEST_F(Export, WritesOpsOfOtherDomainsAndNoInvalidNode) {
  register_onnx_translation<Custom<1>>([](const Custom<1>&, OnnxWriter& out) {
    return out.node("com.example::Bend", out.inputs());
  });
  register_onnx_translation<Custom<2>>(
      [](const Custom<2>&, OnnxWriter& out) { return out.node("Not", out.inputs()); });
  EXPECT_ERROR(kFile, "ONNX's checker refuses the model", onnx_export(custom_graph<2>(), path));
  EXPECT_THAT(files(), ElementsAre());
  onnx_export(custom_graph<1>(), path);
  EXPECT_THAT(facts_of(path).ops, Contains("Bend"));
}

TEST(OnnxExport, WritesQuantisedWeightsAsTheirValues) {
  const Tensor table = quantize(randn({6, 32}), Quantization::kQ4_0);
  const auto function = [&](const Tensor& ids) {
    return linear(embedding(table, ids), table) + table[1][3];
  };
  const Folder folder;
  const Tensor ids = tensor({5, 0, 2});
  trace(function, {ids}).save(folder.path() + "/packed.onnx");
  EXPECT_TRUE(matches(onnx_import(folder.path() + "/packed.onnx")(ids)[0], function(ids), 1e-3));
}

TEST_F(Export, WritesTheOpsOfLaterOpsets) {
  const auto function = [](const Tensor& x) { return Tensors{x.cumprod(1), x.view(kInt32)}; };
  const Tensor x = tensor({{1.0, -2.0}, {0.5, 4.0}});
  onnx_export(trace(function, {x}), path, {.opset = 26});
  EXPECT_THAT(facts_of(path).ops, testing::IsSupersetOf({"CumProd", "BitCast"}));
  const Tensors results = onnx_import(path)(x);
  EXPECT_TRUE(holds(results[0], {1, -2, 0.5, 2}));
  EXPECT_TRUE(holds(results[1], {0x3F800000, -0x40000000, 0x3F000000, 0x40800000}));
}

TEST_F(Export, WritesAttentionAsOneNodeFromOpset23) {
  const auto check = [&](const Shape& keys, const Shape& values, const AttentionOptions& options) {
    const auto function = [&](const Tensor& q, const Tensor& k, const Tensor& v) {
      return scaled_dot_product_attention(q, k, v, options);
    };
    const Tensors in{randn({2, 4, 3, 8}), randn(keys), randn(values)};
    onnx_export(trace(function, in), path, {.opset = 23});
    EXPECT_TRUE(matches(onnx_import(path)(in)[0], function(in[0], in[1], in[2]), 1e-5))
        << fmt::format("{} {}", keys, values);
    return facts_of(path).ops;
  };
  EXPECT_THAT(check({2, 4, 5, 8}, {2, 4, 5, 6}, {.scale = 0.3}), Contains("Attention"));
  EXPECT_THAT(check({2, 2, 5, 8}, {2, 2, 5, 8}, {.is_causal = true, .enable_gqa = true}),
              Contains("Attention"));
  check({1, 1, 2, 8}, {1, 1, 2, 8}, {.is_causal = true});
  check({2, 2, 5, 8}, {2, 1, 5, 8}, {.enable_gqa = true});
}

TEST_F(Export, ChoosesBetweenBools) {
  const auto function = [](const Tensor& c, const Tensor& a, const Tensor& b) {
    return where(c, a, b);
  };
  const Tensor both = tensor({false, true});
  const Tensors in{both.view({2, 1, 1}).clone(), both.view({2, 1}).clone(), both};
  onnx_export(trace(function, in), path);
  EXPECT_TRUE(holds(onnx_import(path)(in)[0], {0, 1, 0, 1, 0, 0, 1, 1}));
}

TEST_F(Export, PoolsADynamicLengthAdaptively) {
  onnx_export(trace([](const Tensor& x) { return adaptive_avg_pool1d(x, 3); }, {ones({1, 1, 6})},
                    {.dynamic = {{0, 2, "length"}}}),
              path);
  const OnnxModule module = onnx_import(path);
  // Window i is from floor(i * length / 3) to below ceil((i + 1) * length / 3).
  EXPECT_TRUE(holds(module(arange(5.0).view({1, 1, 5}))[0], {0.5, 2, 3.5}, 1e-6));
  EXPECT_TRUE(holds(module(arange(2.0).view({1, 1, 2}))[0], {0, 0.5, 1}, 1e-6));
}

TEST_F(Export, PadsATransposedConvolutionByMoreThanItsStride) {
  const Tensor weight = randn({2, 3, 2, 3});
  const Tensor bias = randn({3});
  const auto function = [&](const Tensor& x) {
    return conv_transpose2d(x, weight, bias,
                            {.padding = {1, 2}, .output_padding = {2, 1}, .dilation = 3});
  };
  const Tensor x = randn({1, 2, 3, 4});
  onnx_export(trace(function, {x}), path);
  EXPECT_THAT(facts_of(path).ops, testing::IsSupersetOf({"ConvTranspose", "Pad"}));
  EXPECT_TRUE(matches(onnx_import(path)(x)[0], function(x), 1e-5));
}

TEST_F(Export, WritesTheGradientThroughAWriteToAView) {
  const auto function = [](const Tensor& x) {
    const Tensor input = x.detach().requires_grad_();
    const Tensor y = input * 1;
    y.t().slice(0, 1).mul_(3);
    y.square().sum().backward();
    return input.grad();
  };
  onnx_export(trace(function, {ones({2, 3})}), path);
  // The gradient is 2x, and 18x in the columns that were tripled.
  EXPECT_TRUE(holds(onnx_import(path)(arange(1.0, 7.0).view({2, 3}))[0], {2, 36, 54, 8, 90, 108}));
}

}  // namespace
}  // namespace keen::test
