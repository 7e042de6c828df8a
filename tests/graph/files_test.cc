#include <zlib.h>

#include <cstring>
#include <random>
#include <regex>

#include "tests/graph/anywhere.h"

namespace keen::test {
namespace {

using testing::HasSubstr;

std::string contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string replaced(std::string text, const std::string& old, const std::string& with) {
  const size_t at = text.find(old);
  EXPECT_NE(at, std::string::npos) << old << " is not in " << text;
  return at == std::string::npos ? text : text.replace(at, old.size(), with);
}

/// Gives an altered .keen file the checksum that it should now have.
std::string with_checksum(std::string bytes) {
  const auto* data = reinterpret_cast<const Bytef*>(bytes.data());
  const uint32_t sum = crc32_z(crc32_z(0, data + 64, bytes.size() - 64), data + 16, 48);
  std::memcpy(&bytes[12], &sum, sizeof(sum));
  return bytes;
}

/// The graph of the files of version 1. It has every kind of node, and its results can be worked
/// out by hand.
Graph everything() {
  const Tensor kernel = ones({2, 1, 3, 3});
  const Tensor table = arange(100.0).view({10, 10});
  const Tensor calls = zeros({}, kInt64);
  return trace(
      [&, row = table[2], column = table.select(1, 3)](const Tensor& images) {
        const Tensor sums = conv2d(images, kernel, {}, {.padding = 1}).flatten(1).sum(1);
        const Tensor doubled = while_loop([](const Tensor& x) { return x.amin() < 100; },
                                          [](const Tensor& x) { return x * 2; }, {sums})[0];
        const Tensor chosen = cond(sums[0] > 40, [&] { return row; }, [&] { return column; });
        return Tensors{doubled, chosen, nonzero(sums > 40), calls.add_(1), rand({1}) < 2, Tensor()};
      },
      {ones({2, 1, 2, 2})},
      {.dynamic = {{.name = "batch", .max = 8}},
       .inputs = {"images"},
       .outputs = {"doubled", "chosen", "large", "calls", "true", "nothing"}});
}

class GraphFiles : public testing::Test {
 protected:
  std::string saved(const Graph& graph, const std::string& name) const {
    graph.save(folder.path() + "/" + name);
    return contents(folder.path() + "/" + name);
  }
  Graph loaded(const std::string& name, const std::string& bytes) const {
    // A new file, since a graph may still have the old one mapped.
    std::filesystem::remove(folder.path() + "/" + name);
    return Graph::load(folder.write(name, bytes));
  }

  /// It loads and runs, or throws an Error. Returns whether it loads.
  bool survives(const std::string& name, const std::string& bytes, const Tensors& inputs) const {
    try {
      const Graph graph = loaded(name, bytes);
      // An altered loop may never end.
      if (to_string(graph).find("while") == std::string::npos) graph.run(inputs);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  Folder folder;
};

TEST_F(GraphFiles, OfEveryVersionOpenWhole) {
  everything().save(folder.path() + "/now.keen");
  for (const std::string& path :
       {std::string(KEEN_TESTS_DIR "/graph/graph_v1.keen"),
        std::string(KEEN_TESTS_DIR "/graph/graph_v1.mlir"), folder.path() + "/now.keen"}) {
    const Graph graph = Graph::load(path);
    EXPECT_THAT(
        to_string(graph.signature()),
        HasSubstr(
            "input   images: float32 [batch, 1, 2, 2] on cpu\noutput  doubled: float32 [batch]"));
    // Each of 2 channels and 4 pixels sums the whole image.
    const StateDict first = graph.run_named(
        {{"images", tensor({1.F, 2.F, 5.F}).view({3, 1, 1, 1}).expand({3, 1, 2, 2})}});
    EXPECT_TRUE(holds(first.at("doubled"), {128, 256, 640})) << path;
    EXPECT_TRUE(holds(first.at("chosen"), {3, 13, 23, 33, 43, 53, 63, 73, 83, 93}));
    EXPECT_TRUE(holds(first.at("large"), {1, 2}));
    EXPECT_TRUE(holds(first.at("true"), {1}));
    EXPECT_FALSE(first.at("nothing").defined());
    const StateDict second = graph.run_named({{"images", full({1, 1, 2, 2}, 4.0)}});
    EXPECT_TRUE(holds(second.at("chosen"), {20, 21, 22, 23, 24, 25, 26, 27, 28, 29}));
    EXPECT_TRUE(holds(second.at("calls"), {2}));
  }
}

TEST_F(GraphFiles, MendTheBoolsInSharedMemoryAndNoOtherBytes) {
  const Tensor table = ones({3, 2}, kBool);
  const Tensor flags = table.select(1, 0);
  const Tensor letters = table.view(kUInt8).select(1, 1);
  letters.copy_(tensor({int{'M'}, int{'N'}, int{'O'}}));
  const Graph graph =
      trace([&](const Tensor& x) { return Tensors{x + flags, x + letters}; }, {zeros({3})});
  const std::string bytes = replaced(saved(graph, "a.keen"), "\1M\1N\1O", "\7M\1N\2O");
  const Tensors results = loaded("b.keen", with_checksum(bytes)).run({zeros({3})});
  EXPECT_TRUE(holds(results[0], {1, 1, 1}));
  EXPECT_TRUE(holds(results[1], {'M', 'N', 'O'}));
}

TEST_F(GraphFiles, KeepEveryBitOfEveryConstant) {
  Tensors constants{tensor(1.F / 3),
                    tensor(7.038531e-26F),
                    tensor({-0.0, kInf, -kInf, kNaN, 5e-324, 1e21}, kFloat64),
                    zeros({2, 0, 3}),
                    rand({200}) > 0.5,
                    rand({3}) > 0.5};
  const Tensor bytes = randint(256, {2000}, kUInt8);
  for (size_t i = 0; i < detail::kDtypeCount; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    if (dtype != kBool)
      constants.insert(
          constants.end(),
          {bytes.view(dtype).clone(), bytes.view(dtype).slice(0, 0, 60).view({3, 4, 5}).clone()});
  }
  const Tensors got = through_files(trace([&] { return constants; }, {})).run({});
  const auto bits = [](const Tensor& x) {
    return x.dtype() == kBool ? x : x.flatten().view(kUInt8);
  };
  for (size_t i = 0; i < got.size(); ++i) {
    EXPECT_EQ(got[i].sizes(), constants[i].sizes());
    EXPECT_TRUE(matches(bits(got[i]), bits(constants[i]))) << got[i].dtype();
  }
}

TEST_F(GraphFiles, KeepEveryKindOfAttribute) {
  const auto function = [](const Tensor& x) {
    const Dim n = x.sym_size(0);
    return Tensors{x * (1.0 / 3),    full({n / 2 + 1}, UINT64_MAX, kUInt64),
                   full({}, -kInf),  full({2 * n * n - 1}, n),
                   full({1}, true),  full({1}, INT64_MIN),
                   x.slice(0, 3, 6), x.slice(0, -2)};
  };
  const Graph graph = through_files(trace(function, {ones({4})}, {.dynamic = {{.name = "n"}}}));
  for (const int64_t n : {1, 4, 9})
    EXPECT_TRUE(all_match(graph.run({arange(1.0 * n)}), function(arange(1.0 * n))));
}

TEST_F(GraphFiles, HoldTheStateOfATrainingStepAsItIsNow) {
  nn::Linear net(3, 2);
  optim::Adam optimizer(net.parameters(), {.lr = 0.1});
  const Graph graph = trace(
      [&](const Tensor& x) {
        optimizer.zero_grad();
        const Tensor loss = square(net(x)).sum();
        loss.backward();
        optimizer.step();
        return loss;
      },
      {ones({4, 3})});
  const Tensor x = randn({4, 3});
  const Tensor first = graph.run({x})[0];
  const std::string bytes = saved(graph, "step.keen");
  const Graph resumed = Graph::load(folder.path() + "/step.keen");
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(all_match(resumed.run({x}), graph.run({x})));
  EXPECT_LT(resumed.run({x})[0].item<float>(), first.item<float>());
  EXPECT_EQ(contents(folder.path() + "/step.keen"), bytes);
}

TEST_F(GraphFiles, KeepAGeneratorOfTheProgramsOwn) {
  const Generator generator(5);
  const Graph graph = through_files(trace([&] { return rand({3}, generator); }, {}));
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(matches(graph.run({})[0], rand({3}, generator)));
}

TEST_F(GraphFiles, MapTheirWeights) {
  const Tensor weight = ones({1 << 20});
  saved(trace([&](const Tensor& i) { return weight.index_select(0, i); }, {tensor({0})}),
        "large.keen");
  const size_t before = memory_stats().bytes_in_use;
  const Graph graph = Graph::load(folder.path() + "/large.keen");
  EXPECT_LT(memory_stats().bytes_in_use, before + (1 << 18));
  saved(trace([] { return ones({1}); }, {}), "large.keen");
  EXPECT_TRUE(holds(graph.run({tensor({999'999})})[0], {1}));
}

TEST_F(GraphFiles, PassTwoGigabytes) {
  if (setting("KEEN_LARGE_FILES", 0) == 0)
    GTEST_SKIP() << "it writes 4.3 GB; see ./run check-all large_graph";
  const int64_t count = (int64_t{1} << 32) + 5;
  {
    const Tensor large = ones({count}, kUInt8);
    large[-1].fill_(7);
    trace([&, small = tensor({3.F})](const Tensor& i) { return large.index_select(0, i) * small; },
          {tensor({0, 0})})
        .save(folder.path() + "/huge.keen");
  }
  EXPECT_TRUE(holds(
      Graph::load(folder.path() + "/huge.keen").run({tensor({count - 2, count - 1})})[0], {3, 21}));
}

TEST_F(GraphFiles, NameThePlaceOfAnOpThatFails) {
  const Graph graph = through_files(
      trace([](const Tensor& i) { return ones({3}).index_select(0, i); }, {tensor({0})}));
  EXPECT_ERROR(kIndex, fmt::format("files_test.cc:{}", __LINE__ - 1), graph.run({tensor({5})}));
}

TEST_F(GraphFiles, AreRefusedIfCutOrAltered) {
  const std::string bytes = saved(everything(), "a.keen");
  for (size_t size = 1; size < bytes.size(); size += 37)
    EXPECT_ERROR(kFile, "b.keen: the file is cut short", loaded("b.keen", bytes.substr(0, size)));
  for (size_t at = 0; at < bytes.size(); at += at < 64 ? 1 : 29) {
    std::string altered = bytes;
    altered[at] ^= 16;
    EXPECT_ERROR(kFile, at < 64 ? "b.keen" : "b.keen: the file is damaged: its checksum",
                 loaded("b.keen", altered));
  }
  EXPECT_ERROR(kFile, "too long", loaded("b.keen", bytes + "x"));
  EXPECT_ERROR(kFile, "empty", loaded("b.keen", ""));
  EXPECT_ERROR(kFile, "format version 2, but this Keen reads only up to 1",
               loaded("b.keen", std::string(bytes).replace(8, 1, "\2")));
  EXPECT_ERROR(kFile, "\"keen.conv9d\" is an unknown op",
               loaded("b.keen", with_checksum(replaced(bytes, "keen.conv2d", "keen.conv9d"))));

  const std::string text = saved(everything(), "a.mlir");
  for (size_t size = 1; size + 1 < text.size();
       size += text[size] == '\n' ? 1 : std::min<size_t>(23, text.find('\n', size) - size))
    EXPECT_ERROR(kFile, "b.mlir:", loaded("b.mlir", text.substr(0, size))) << size;
}

TEST_F(GraphFiles, LeaveTheOldFileIfSavingFails) {
  const std::string bytes = saved(everything(), "a.keen");
  const Tensor weight = ones({2}, kMeta);
  const Graph on_meta = trace([&](const Tensor& x) { return x * weight; }, {weight});
  EXPECT_ERROR(kDevice, "Graph::save: a tensor on meta has no values",
               on_meta.save(folder.path() + "/a.keen"));
  EXPECT_EQ(contents(folder.path() + "/a.keen"), bytes);
  EXPECT_ERROR(kFile, "ends in .keen, .mlir or .onnx", everything().save(folder.path() + "/a.pt"));
}

constexpr char kByHand[] = R"(// Twice a product.
"graph.format"() {version = 1, outputs = 1} : () -> ()
"graph.size"() {name = "n", min = 1, max = 9} : () -> ()
%x = "graph.input"() {name = "x", sizes = ["n", 2]} : () -> tensor<?x2xf32>
%w = "graph.constant"() {value = dense<2.0> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
%y = "keen.matmul"(%x, %w) {transpose_a = false, transpose_b = false} : (tensor<?x2xf32>, tensor<2x3xf32>) -> tensor<?x3xf32>
%z = "keen.view"(%y) {shape = ["3*n"]} : (tensor<?x3xf32>) -> tensor<?xf32>
"graph.output"(%z) {name = "z"} : (tensor<?xf32>) -> ()
)";

TEST_F(GraphFiles, TakeTextAsEditorsLeaveIt) {
  for (const std::string& text :
       {std::string(kByHand),
        "\xef\xbb\xbf" + std::regex_replace(kByHand, std::regex("\n"), "\r\n"),
        std::regex_replace(kByHand, std::regex("\n"), "\r"),
        "module {\n" + std::string(kByHand) + "}"}) {
    EXPECT_TRUE(holds(loaded("a.txt", text).run({tensor({{1.F, 2.F}})})[0], {6, 6, 6}));
  }
}

TEST_F(GraphFiles, GiveTheLineAndColumnOfAMistake) {
  const auto edited = [&](const std::string& old, const std::string& with) {
    return loaded("a.mlir", replaced(kByHand, old, with));
  };
  EXPECT_ERROR(kFile, "a.mlir:2:1: it has the format version 7",
               edited("version = 1", "version = 7"));
  EXPECT_ERROR(kFile, "a.mlir:6:1: \"keen.matmull\" is an unknown op", edited("matmul", "matmull"));
  EXPECT_ERROR(kFile, "a.mlir:6:24: %v is not defined", edited("%x, %w", "%x, %v"));
  EXPECT_ERROR(kFile, "a.mlir:6:23: expected ',' or ')', but found \"%w)\"",
               edited("%x, %w", "%x %w"));
  EXPECT_ERROR(kFile, "a.mlir:6:1: \"keen.matmul\": cannot multiply [n, 2] by [2, 3]",
               edited("transpose_b = false", "transpose_b = true"));
  EXPECT_ERROR(kFile, "the attribute transpose_a is missing", edited("transpose_a = false, ", ""));
  EXPECT_ERROR(kFile, "it takes no attribute \"bias\"",
               edited("transpose_a", "bias = 1, transpose_a"));
  EXPECT_ERROR(kFile, "expected true or false in the attribute transpose_a",
               edited("= false", "= 0"));
  EXPECT_ERROR(kFile, "a.mlir:7:1: \"keen.view\": nothing before it gives the size \"m\" a value",
               edited("3*n", "3*m"));
  EXPECT_ERROR(kFile, "a.mlir:5:40: the list has 1 items, but its type says 2",
               edited("dense<2.0>", "dense<[[1.0, 2.0, 3.0]]>"));
  EXPECT_ERROR(kFile, "1.0e99 is not a number that f32 can hold", edited("2.0", "1.0e99"));
  EXPECT_ERROR(kFile, "a.mlir:7:43: operand 0 is a tensor<?x3xf32>, not a tensor<?x4xf32>",
               edited("(tensor<?x3xf32>)", "(tensor<?x4xf32>)"));
  EXPECT_ERROR(
      kFile, "a value is tensor<?x3xf32>, but the file says tensor<?x3xf64>",
      loaded("a.mlir", std::regex_replace(kByHand, std::regex("3xf32>(\n%z|\\) -> tensor<\\?xf32)"),
                                          "3xf64>$1")));
  EXPECT_ERROR(kFile, "nested too deeply", edited("[\"3*n\"]", std::string(100'000, '[')));
}

TEST_F(GraphFiles, KeepEveryKindOfSizeExpression) {
  const auto function = [](const Tensor& x) {
    const Dim n = x.sym_size(0);
    return ones({10 - n, 30 - 3 * n, (n * n + 1) / 2, x.slice(0, 2, 4).sym_size(0) + 1, n % 2 + 1});
  };
  const Graph graph = trace(function, {ones({5})}, {.dynamic = {{.name = "n", .max = 9}}});
  for (const char* name : {"sizes.keen", "sizes.mlir"}) {
    const Graph again = loaded(name, saved(graph, name));
    for (int64_t n = 1; n <= 9; ++n)
      EXPECT_EQ(again.run({ones({n})})[0].sizes(), function(ones({n})).sizes()) << name;
  }
}

TEST_F(GraphFiles, TakeASizeWhoseBoundsAreEqual) {
  const Graph graph = through_files(loaded("a.mlir", R"(
      "graph.format"() {version = 1, outputs = 1} : () -> ()
      "graph.size"() {name = "n", min = 2, max = 2} : () -> ()
      %x = "graph.input"() {name = "x", sizes = ["n"]} : () -> tensor<?xf32>
      "graph.output"(%x) {name = "y"} : (tensor<?xf32>) -> ())"));
  EXPECT_TRUE(holds(graph.run({ones({2})})[0], {1, 1}));
}

TEST_F(GraphFiles, GiveAResultTheLayoutThatTheyState) {
  const Tensor kernel = randn({4, 3, 1, 1});
  const auto function = [&](const Tensor& x) { return conv2d(x, kernel); };
  const Tensor x = randn({2, 3, 5, 5});
  const std::string text = saved(trace(function, {x}), "a.mlir");
  EXPECT_FALSE(loaded("b.mlir", text).run({x})[0].is_contiguous());
  const Tensor relaid =
      loaded("b.mlir", replaced(text, ", graph.layouts = [[0, 2, 3, 1]]", "")).run({x})[0];
  EXPECT_TRUE(relaid.is_contiguous());
  EXPECT_TRUE(matches(relaid, function(x)));
}

/// A step through most kinds of op.
Graph wide_step(const Tensor& x) {
  nn::Sequential net{nn::Conv2d(2, 4, 3, {.padding = 1}), nn::BatchNorm2d(4), nn::MaxPool2d(2),
                     nn::GroupNorm(2, 4), nn::AvgPool2d(1)};
  nn::GRU gru(4, 4);
  optim::AdamW optimizer(net.parameters());
  return trace(
      [&](const Tensor& images) {
        const Tensor rows = gru(pad(net(images), {0, 1}).flatten(2).transpose(1, 2)).output;
        const Tensor mixed =
            scaled_dot_product_attention(rows, rows, layer_norm(rows, {4}), {.dropout_p = 0.1});
        const Tensor loss = cat({mixed.cumsum(1).sort(1).values, mixed.softmax(2)})
                                .index_select(1, tensor({0, 2}))
                                .unfold(2, 2, 1)
                                .sum();
        loss.backward();
        optimizer.step();
        return loss;
      },
      {x});
}

TEST_F(GraphFiles, NeverCrashOnAnEditedNumberOrOperand) {
  const Tensor x = randn({2, 2, 4, 4});
  const std::string text =
      std::regex_replace(saved(wide_step(x), "a.mlir"), std::regex(" loc\\(.*"), "");
  // With dynamic sizes in all types, only the ops' own checks are left to notice.
  const size_t ops = text.rfind('\n', text.find("\"keen."));
  std::mt19937 chance(1);  // NOLINT(bugprone-random-generator-seed): it must repeat
  std::vector<size_t> digits;
  for (size_t at = ops; at < std::min(text.size(), text.find("{-#")); ++at) {
    const std::string_view line =
        std::string_view(text).substr(0, at).substr(text.rfind('\n', at - 1));
    if (std::isdigit(text[at]) != 0 && line.find('(') != std::string::npos &&
        line.find(" : (") == std::string::npos)
      digits.push_back(at);
  }
  int loads = 0;
  const int64_t count = 3 * setting("KEEN_PROGRAMS", 200);
  for (int64_t i = 0; i < count; ++i) {
    std::string edited = text;
    const size_t at = digits[chance() % digits.size()];
    edited.replace(at, 1, std::array{"0", "1", "2", "3", "5", "-1", "40"}.at(chance() % 7));
    loads += survives("b.mlir", edited, {x}) ? 1 : 0;
  }
  EXPECT_GT(loads, count / 20);
  EXPECT_LT(loads, count - count / 20);
}

TEST_F(GraphFiles, NeverCrashOnAlteredBytesWithARightChecksum) {
  const Tensor x = randn({2, 2, 4, 4});
  std::mt19937 chance(2);  // NOLINT(bugprone-random-generator-seed): it must repeat
  int loads = 0;
  for (const std::string& bytes : {saved(wide_step(x), "a.keen"), saved(everything(), "a.keen")}) {
    uint64_t structure = 0;
    std::memcpy(&structure, &bytes[24], sizeof(structure));
    for (int64_t i = 0; i < 3 * setting("KEEN_PROGRAMS", 200); ++i) {
      std::string altered = bytes;
      // Mostly in the low byte of a number.
      char& byte =
          altered[structure + (chance() % (bytes.size() - structure) & (i % 4 == 0 ? ~0U : ~3U))];
      byte = static_cast<char>(byte + std::array{1, -1, 2, 4, -4, 8}.at(chance() % 6));
      loads += survives("b.keen", with_checksum(altered), {x}) ? 1 : 0;
    }
  }
  EXPECT_GT(loads, 0);
}

/// A weight of 0 after a loaded graph's steps with the gradients 3, infinity and 4. Without a
/// scaler, the second is left out.
template <class Optimizer, class Options>
Tensor stepped_by_a_file(const Options& options, bool scales) {
  const Tensor w = leaf({0});
  Optimizer optimizer({w}, options);
  optim::GradScaler scaler({.enabled = scales});
  const Graph graph = through_files(trace(
      [&](const Tensor& x) {
        optimizer.zero_grad();
        scaler.scale((w * x).sum()).backward();
        scaler.step(optimizer);
        scaler.update();
        return w.detach().clone();
      },
      {ones({1})}));
  graph.run({full({1}, 3.0)});
  if (scales) graph.run({full({1}, kInf)});
  return graph.run({full({1}, 4.0)})[0];
}

TEST_F(GraphFiles, HoldStepsOfRmspropAndAdagradThatAnOverflowSkips) {
  for (const bool scales : {false, true}) {
    EXPECT_TRUE(holds(stepped_by_a_file<optim::Adagrad>(optim::AdagradOptions{.lr = 1}, scales),
                      {-1 - 4.0 / 5}, 1e-6));
    optim::RMSpropOptions options{.lr = 1, .alpha = 0.5};
    EXPECT_TRUE(holds(stepped_by_a_file<optim::RMSprop>(options, scales),
                      {-3 / std::sqrt(4.5) - 4 / std::sqrt(10.25)}, 1e-6));
    options.centered = true;
    options.momentum = 0.5;
    EXPECT_TRUE(holds(stepped_by_a_file<optim::RMSprop>(options, scales),
                      {-1.5 * 2 - 4 / std::sqrt(10.25 - 2.75 * 2.75)}, 1e-6));
  }
}

TEST_F(GraphFiles, HoldTheDropoutOfAttentionWithALearnedMask) {
  // Each of 4 keys has the weight 1/4, and 1/2 where it is kept.
  const auto weights = [](const Tensor& mask) {
    return scaled_dot_product_attention(zeros({16, 2}), zeros({4, 2}), eye(4),
                                        {.attn_mask = mask, .dropout_p = 0.5})
        .detach();
  };
  const Tensor mask = zeros({16, 4}).requires_grad_();
  const Graph graph = through_files(trace(weights, {mask}));
  EXPECT_THAT(to_string(graph), HasSubstr("attention_keep"));
  const Tensor got = (manual_seed(1), graph.run({mask})[0]);
  EXPECT_TRUE(holds(unique(got).values, {0, 0.5}));
  EXPECT_TRUE(matches(got, (manual_seed(1), weights(mask.detach())), 1e-6));
}

TEST_F(GraphFiles, KeepAnyBytesInAName) {
  const std::string text = replaced(kByHand, R"(name = "z")", R"(name = "\"\\\n\t\c3\A9e")");
  const Graph graph = through_files(loaded("a.mlir", text));
  EXPECT_THAT(graph.run_named({{"x", ones({1, 2})}}).keys(), testing::ElementsAre("\"\\\n\tée"));
  EXPECT_ERROR(kFile, R"(a.mlir:8:30: expected \", \\, \n, \t or two hexadecimal digits)",
               loaded("a.mlir", replaced(kByHand, R"("z")", R"("z\4g")")));
}

TEST_F(GraphFiles, TakeTextAsMlirPrintsIt) {
  // 1, 2 and 4 as little-endian float32, twice.
  std::string body = replaced(kByHand, "dense<2.0>",
                              R"(dense<"0x0000803F00000040000080400000803F0000004000008040">)");
  body = replaced(body, "\n%z", " loc(\"product\")\n%z");
  body = replaced(body, "\n%y", " loc(#loc1)\n%y");
  const Graph graph = loaded("a.mlir", "#loc = loc(unknown)\n\"builtin.module\"() ({\n" + body +
                                           "}) : () -> () loc(#loc)\n"
                                           "#loc1 = loc(callsite(\"f)\" at \"a.cc\":3:4))\n");
  EXPECT_TRUE(holds(graph.run({tensor({{1.F, 2.F}})})[0], {3, 6, 12}));
  EXPECT_THAT(saved(graph, "b.mlir"), HasSubstr("loc(\"product\")"));
}

TEST_F(GraphFiles, NameAMistakeInTheirStructureOrInAConstant) {
  const auto edited = [&](const std::string& old, const std::string& with) {
    return loaded("a.mlir", replaced(kByHand, old, with));
  };
  EXPECT_ERROR(kFile, "a.mlir:2:4: expected \"graph.format\" first",
               edited("\"graph.format", "   \"graph.other"));
  EXPECT_ERROR(kFile, "a.mlir:7:1: %y is defined twice", edited("%z =", "%y ="));
  EXPECT_ERROR(kFile, "a.mlir:7:1: there are 2 names for 1 results", edited("%z =", "%z:2 ="));
  EXPECT_ERROR(kFile, "there are 2 operands, but 1 types", edited(", tensor<2x3xf32>)", ")"));
  EXPECT_ERROR(kFile, "a.mlir:5:1: its one result must be a tensor<3x2xf32>, as its value is",
               edited("2x3xf32>}", "3x2xf32>}"));
  EXPECT_ERROR(kFile, "no constant can be a tensor<?x3xf32>", edited("2x3xf32>}", "?x3xf32>}"));
  EXPECT_ERROR(kFile, "a.mlir:5:40: tensor<2x3xf32> needs 0x and 48 hexadecimal digits",
               edited("2.0", "\"0x00\""));
  EXPECT_ERROR(kFile, "a.mlir:5:44: expected a hexadecimal digit",
               edited("2.0", "\"0x0g" + std::string(46, '0') + "\""));
  EXPECT_ERROR(kFile, "expected a list of true and false",
               edited("2.0> : tensor<2x3xf32>", "\"0x3F\"> : tensor<2x3xi1>"));
  EXPECT_ERROR(kFile, "the resource w is there twice",
               edited("// Twice a product.",
                      R"({-# dialect_resources: {builtin: {w: "0x00", w: "0x00"}} #-})"));
  EXPECT_ERROR(kFile, "the outermost block takes no arguments",
               loaded("a.mlir", "\"builtin.module\"() ({ ^bb0(%a: tensor<f32>):\n" +
                                    std::string(kByHand) + "}) : () -> ()"));
}

TEST_F(GraphFiles, HaveTheSameChecksumOnAnyNumberOfThreads) {
  const Tensor weight = arange(1'000'003, kInt32);
  std::string bytes =
      saved(trace([&](const Tensor& i) { return weight.take(i); }, {tensor({0})}), "a.keen");
  EXPECT_TRUE(with_checksum(bytes) == bytes);
  const int threads = get_num_threads();
  set_num_threads(3);
  EXPECT_TRUE(holds(loaded("b.keen", bytes).run({tensor({1'000'002})})[0], {1'000'002}));
  bytes[3'500'000] ^= 1;
  EXPECT_ERROR(kFile, "its checksum", loaded("b.keen", bytes));
  set_num_threads(threads);
}

}  // namespace
}  // namespace keen::test
