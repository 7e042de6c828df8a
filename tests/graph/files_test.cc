// What a saved graph keeps.

#include "tests/graph/graph_files.h"

namespace keen::test {
namespace {

using testing::HasSubstr;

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

TEST_F(GraphFiles, LeaveTheOldFileIfSavingFails) {
  const std::string bytes = saved(everything(), "a.keen");
  const Tensor weight = ones({2}, kMeta);
  const Graph on_meta = trace([&](const Tensor& x) { return x * weight; }, {weight});
  EXPECT_ERROR(kDevice, "Graph::save: a tensor on meta has no values",
               on_meta.save(folder.path() + "/a.keen"));
  EXPECT_EQ(contents(folder.path() + "/a.keen"), bytes);
  EXPECT_ERROR(kFile, "ends in .keen, .mlir or .onnx", everything().save(folder.path() + "/a.pt"));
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
