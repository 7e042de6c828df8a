// What a plan fuses, packs and overlaps. None of it may change a bit.

#include <keen/graph/cpu/plan.h>
#include <keen/graph/executable.h>

#include <thread>

#include "tests/graph/anywhere.h"

namespace keen::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::UnorderedElementsAre;
using Function = std::function<Tensors(const Tensors&)>;

/// The kernels of a replay, after checking it against eager code.
std::vector<std::string> kernels(const Function& function, const Tensors& inputs,
                                 Passes passes = {}) {
  passes.verify = true;
  const Graph graph = trace(function, inputs, {.passes = passes});
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(all_match(graph.run(inputs), function(inputs)));
  return kernels_of([&] { graph.run(inputs); });
}

TEST(Fusion, FollowsAProductWithItsBiasActivationAndResidual) {
  const Function layer = [](const Tensors& in) {
    return Tensors{gelu(in[0].matmul(in[1]) + in[2]) + in[0]};
  };
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    for (const auto& [rows, width] :
         {std::pair(1001, 67), std::pair(70, 515), std::pair(400, 400)}) {
      const Tensors inputs{randn({rows, width}, dtype), randn({width, width}, dtype),
                           randn({width}, dtype)};
      EXPECT_THAT(kernels(layer, inputs), ElementsAre("matmul+add+gelu+add"));
    }
  }
  const Tensors batches{randn({5, 90, 90}), randn({5, 90, 90}), randn({90, 1})};
  EXPECT_THAT(kernels(layer, batches), ElementsAre("matmul+add+gelu+add"));
  EXPECT_THAT(kernels(layer, batches, {.fuse_epilogues = false}),
              UnorderedElementsAre("matmul", "add+gelu+add"));
}

TEST(Fusion, FollowsAConvolutionAndABatchNorm) {
  for (const auto& [batch, channels, size] :
       {std::tuple(1, 40, 31), std::tuple(5, 16, 23), std::tuple(9, 64, 8)}) {
    for (const int64_t taps : {1, 3}) {
      // The residual is an input of the convolution, whose memory the sum must not take.
      const Function block = [&](const Tensors& in) {
        const Tensor x = conv2d(in[0], in[1], {}, {.padding = taps / 2}).tanh();
        const Tensor y = relu(conv2d(x, in[1], {}, {.padding = taps / 2}) + x);
        return Tensors{relu(batch_norm(y, {}, {}, {}, {}, true, 0.1, 1e-5))};
      };
      EXPECT_THAT(kernels(block, {randn({batch, channels, size, size}),
                                  randn({channels, channels, taps, taps})}),
                  UnorderedElementsAre("conv2d+tanh", "conv2d+add+relu", "channel_moments",
                                       "batch_norm+relu"));
    }
  }
}

TEST(Fusion, FeedsAReductionFromTiles) {
  const Function variance = [](const Tensors& in) {
    return Tensors{square(in[0] - in[1]).sum(1), (in[0] * 2).abs().amax()};
  };
  for (const auto& [rows, columns] :
       {std::pair(700, 64), std::pair(1, 100'003), std::pair(13, 5000)}) {
    const Tensors inputs{randn({rows, columns}), randn({rows, 1})};
    const std::vector<std::string> names = kernels(variance, inputs);
    EXPECT_THAT(names,
                UnorderedElementsAre(testing::MatchesRegex("sub\\+[a-z]+\\+sum"), "mul+abs+amax"));
    EXPECT_THAT(kernels(variance, inputs, {.fuse_reductions = false}), Contains("sum"));
    const Function distance = [](const Tensors& in) { return Tensors{(in[0] - in[1]).norm(2, 1)}; };
    EXPECT_THAT(kernels(distance, inputs), Contains("sub+sum_squares"));
  }
  // What it reduces is returned too, or is reduced along an outer dimension.
  const Function both = [](const Tensors& in) {
    const Tensor e = in[0].exp();
    return Tensors{e.sum(1), e, in[0].sin().sum(0)};
  };
  EXPECT_THAT(kernels(both, {randn({300, 200})}), UnorderedElementsAre("exp+sum", "sin", "sum"));
}

TEST(Fusion, SpreadsOperandsThatBroadcast) {
  const Function function = [](const Tensors& in) {
    return Tensors{(in[0] * in[1] + in[2]).sin() - in[3]};
  };
  const Tensor x = randn({7, 33, 19, 11});
  EXPECT_THAT(kernels(function, {x, randn({33, 1, 1}), randn({19, 11}), randn({7, 1, 1, 1})}),
              ElementsAre("mul+add+sin+sub"));
  EXPECT_THAT(kernels(function, {x, randn({33, 1, 11}), randn({11}), x}),
              UnorderedElementsAre("mul", "add+sin+sub"));
}

TEST(Prepacking, HappensOnceAndAgainWhenALiveWeightChanges) {
  nn::Sequential net{nn::Conv2d(16, 32, 3), nn::Flatten(), nn::Linear(32 * 36, 70)};
  const NoGradGuard no_grad;
  const Tensor x = randn({9, 16, 8, 8});
  const auto predict = compile([&](const Tensor& images) { return net(images); });
  const auto packings_in_a_call = [&](const auto& function) {
    const int64_t before = metrics().weight_packings;
    EXPECT_TRUE(matches(function(x), net(x)));
    return metrics().weight_packings - before;
  };
  EXPECT_EQ(packings_in_a_call(predict), 2);
  EXPECT_EQ(packings_in_a_call(predict), 0);
  net.parameters()[2].mul_(2);
  EXPECT_EQ(packings_in_a_call(predict), 2);
  EXPECT_EQ(packings_in_a_call(compile([&](const Tensor& images) { return net(images); },
                                       {.passes = {.prepack_weights = false}})),
            0);
}

TEST(Layouts, StayChannelsLastThroughCatAndPad) {
  const Function function = [](const Tensors& in) {
    const Tensor joined = cat({conv2d(in[0], in[1]), conv2d(in[0], in[1] * 2)}, 1);
    return Tensors{max_pool2d(pad(conv2d(joined, in[2]), {1, 2, 0, 1}), 2)};
  };
  const Tensors inputs{randn({2, 3, 6, 6}), randn({4, 3, 3, 3}), randn({5, 8, 1, 1})};
  EXPECT_THAT(kernels(function, inputs), Contains("clone").Times(1));
  const auto copies_in_kernels = [&](bool propagates) {
    const Graph graph = trace(function, inputs, {.passes = {.propagate_layouts = propagates}});
    const detail::ir::Program& body = detail::ir::executable_of(graph).body();
    return std::ranges::count_if(body.instructions, [&](const auto& call) {
      return std::string_view(call.op->name).ends_with("2d") &&
             !body.values[call.inputs[0]].permute({0, 2, 3, 1}).is_contiguous();
    });
  };
  EXPECT_EQ(copies_in_kernels(true), 0);
  EXPECT_EQ(copies_in_kernels(false), 4);
}

TEST(Simplify, TakesTheDerivativeOfAReluAfterAPool) {
  const Function function = [](const Tensors& in) {
    return grad(square(max_pool2d(relu(conv2d(in[0], in[1])), 3, {.stride = 2})).sum(), in);
  };
  const Tensors inputs{randn({2, 3, 9, 9}).requires_grad_(), randn({4, 3, 1, 1}).requires_grad_()};
  EXPECT_THAT(kernels(function, inputs), Contains("relu_grad"));
  const std::string listing = to_string(trace(function, inputs));
  EXPECT_LT(listing.find("relu_grad"), listing.find("max_pool2d_grad"));
}

TEST(Recomputation, LowersThePeakOfALargeStep) {
  const Tensor weight = (randn({64, 64}) / 8).requires_grad_();
  const Tensor scale = ones({64});
  const Function step = [&](const Tensors& in) {
    Tensor x = in[0];
    // What is made again must see the value from before this write.
    const Tensor gain = scale * 2;
    for (int i = 0; i < 8; ++i)
      x = (i == 2 ? x.detach() * gain : gelu(layer_norm(x, {64})))
              .view({2, -1, 64})
              .matmul(weight)
              .view({-1, 64});
    gain.zero_();
    return grad(x.sum() + gain.sum(), {weight});
  };
  const Tensors inputs{randn({8192, 64})};
  const auto peak = [&](bool recomputes) {
    const Graph graph = trace(step, inputs, {.passes = {.recompute = recomputes, .verify = true}});
    reset_peak_memory();
    const size_t before = memory_stats().bytes_in_use;
    const Tensors results = graph.run(inputs);
    const size_t bytes = memory_stats().peak_bytes - before;
    EXPECT_TRUE(all_match(results, step(inputs)));
    return static_cast<double>(bytes);
  };
  EXPECT_LT(peak(true), 0.75 * peak(false));
}

TEST(Overlap, PutsIndependentBranchesInLanesWithMemoryOfTheirOwn) {
  namespace ir = detail::ir;
  const Function function = [](const Tensors& in) {
    const Tensor shared = in[0].sin();
    const Tensor left = shared.cumsum(0).cos().cumsum(0);
    // It is the last to read `shared`, and must still not take its memory.
    const Tensor right = shared.exp().cumsum(0).flip({0});
    return Tensors{left + right};
  };
  const Tensors inputs{randn({20'000})};
  const Graph graph = trace(function, inputs);
  const ir::Runners& runners = detail::ir::executable_of(graph).runners();
  const auto schedule = [&] {
    return runners.schedule({}).value();
  };  // NOLINT(bugprone-unchecked-optional-access)
  const auto stages = [&](double seconds, size_t threaded, int threads) {
    std::vector<ir::Cost> costs(8, {seconds});
    costs.at(threaded).uses_threads = true;
    return find_stages(schedule(), runners.memory(), costs, threads);
  };
  const std::vector<ir::Stage> found = stages(1e-4, 0, 2);
  ASSERT_EQ(found.size(), 1);
  EXPECT_THAT(found[0].lanes, UnorderedElementsAre(ElementsAre(1, 2, 3), ElementsAre(4, 5, 6)));
  EXPECT_TRUE(stages(1e-6, 0, 2).empty());
  EXPECT_TRUE(stages(1e-4, 0, 1).empty());
  EXPECT_TRUE(stages(1e-4, 4, 2).empty());

  // With the second lane first, any shared memory would show whether or not there are two threads.
  const Tensors expected = function(inputs);
  for (const bool is_reversed : {false, true}) {
    std::vector<ir::Stage> used = found;
    if (is_reversed) used[0].lanes = {{4, 5, 6, 1, 2, 3}};
    ir::Plan plan(detail::ir::executable_of(graph).body(), schedule(), used);
    Tensors outputs;
    plan.run(inputs, outputs);
    EXPECT_TRUE(all_match(outputs, expected));
  }
}

TEST(Overlap, ChangesNoBitWhateverTheClockSays) {
  const Function function = [](const Tensors& in) {
    return Tensors{in[0].sort().values.cumsum(0) + in[1].sort().values.cumsum(0)};
  };
  const Tensors inputs{randn({9000}), randn({9000})};
  const Graph graph = trace(function, inputs);
  const int threads = get_num_threads();
  for (const int count : {2, 1, threads}) {
    set_num_threads(count);
    for (int i = 0; i < 5; ++i) EXPECT_TRUE(all_match(graph.run(inputs), function(inputs)));
  }
}

TEST(Plans, AreKeptForTheLatestSizesOnly) {
  const Graph graph =
      trace([](const Tensor& x) { return x * 2; }, {ones({3})}, {.dynamic = {{.name = "n"}}});
  const auto plans_made_for = [&](int64_t first, int64_t last) {
    const int64_t before = metrics().graph_plans;
    for (int64_t size = first; size <= last; ++size) graph.run({ones({size})});
    return metrics().graph_plans - before;
  };
  EXPECT_EQ(plans_made_for(1, 100), 100);
  EXPECT_EQ(plans_made_for(37, 100), 0);
  EXPECT_EQ(plans_made_for(36, 36), 1);
}

TEST(PlansAndThreads, ServeMoreSizesThanAreKept) {
  constexpr int64_t kMostRows = 150;
  // Small whole numbers, whose products and sums are exact in any order.
  const Tensor weight = randint(5, {8, 8}).to(kFloat32);
  const Tensor rows = randint(5, {kMostRows, 8}).to(kFloat32);
  const auto layer = [&](const Tensor& x) { return relu(x.matmul(weight) - 30).sum(1); };
  const Tensor expected = layer(rows);
  const Graph graph = trace(layer, {rows}, {.dynamic = {{.name = "batch"}}});
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int64_t thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (int64_t turn = 0; turn < 100; ++turn) {
        const int64_t count = (thread * 19 + turn * 37) % kMostRows + 1;
        EXPECT_TRUE(matches(graph.run({rows.slice(0, 0, count)})[0], expected.slice(0, 0, count)));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(Fusion, FollowsProductsThatThreadsShareByColumnsOrALibraryComputes) {
  const Function layer = [](const Tensors& in) { return Tensors{in[0].matmul(in[1]) * 2 + in[2]}; };
  const auto whole = [](const Shape& sizes) { return randint(-4, 5, sizes).to(kFloat32); };
  const int threads = get_num_threads();
  set_num_threads(3);
  EXPECT_THAT(kernels(layer, {whole({70, 21}), whole({21, 1031}), whole({70, 1031})}),
              ElementsAre("matmul+mul+add"));
  EXPECT_THAT(kernels(layer, {whole({2, 384, 384}), whole({2, 384, 385}), whole({2, 384, 385})}),
              ElementsAre("matmul+mul+add"));
  set_num_threads(threads);
}

TEST(Layouts, AreChangedByAConversionThatOnlyAConvolutionReads) {
  const Function function = [](const Tensors& in) {
    return Tensors{conv2d(in[0].to(kFloat32), in[1])};
  };
  const Tensors inputs{arange(12).view({1, 2, 2, 3}), tensor({1.F, 100.F}).view({1, 2, 1, 1})};
  EXPECT_THAT(kernels(function, inputs), UnorderedElementsAre("clone", "conv2d"));
  EXPECT_TRUE(holds(trace(function, inputs).run(inputs)[0], {600, 701, 802, 903, 1004, 1105}));
}

}  // namespace
}  // namespace keen::test
