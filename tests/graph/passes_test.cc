#include <keen/graph/executable.h>
#include <keen/graph/tracer.h>

#include "tests/expect.h"

namespace keen::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Function = std::function<Tensor(const Tensor&)>;

/// The names of the ops that each run calls, after checking the graph against eager code.
std::string ops_of(const Function& function, Passes passes = {}, const Tensor& x = arange(4.0)) {
  passes.verify = true;
  const Graph graph = trace(function, {x}, {.passes = passes});
  for (int i = 0; i < 2; ++i)
    EXPECT_TRUE(matches(graph.run({x.clone()})[0], function(x.clone()), 1e-5));
  std::string names;
  std::istringstream lines(to_string(graph));
  for (std::string line; std::getline(lines, line);) {
    const size_t open = line.find('(');
    if (open == std::string::npos || line.find("once ") != std::string::npos) continue;
    const size_t start = line.rfind(' ', open) + 1;
    names += (names.empty() ? "" : " ") + line.substr(start, open - start);
  }
  return names;
}

TEST(DeadCode, GoesButForWritesThatCanBeSeen) {
  const Function function = [](const Tensor& x) {
    x.exp().add_(1);
    const Tensor y = x.sin();
    y[0].neg_();
    Tensor z = y.cos();
    y.zero_();
    x.abs_();
    return z;
  };
  EXPECT_EQ(ops_of(function), "sin select neg_ cos abs_");
  EXPECT_THAT(ops_of(function, {.dead_code = false}), HasSubstr("exp add_"));
}

TEST(CommonSubexpressions, MergeUnlessAWriteComesBetweenOrAfter) {
  const Function twice = [](const Tensor& x) {
    const Tensor first = (x + 2).sin();
    const Tensor both = first * (x + 2).sin();
    return both * (x + 3);
  };
  EXPECT_EQ(ops_of(twice), "add sin mul add mul");
  EXPECT_THAT(ops_of(twice, {.common_subexpressions = false}), HasSubstr("add sin add sin"));
  EXPECT_EQ(ops_of([](const Tensor& x) {
              const Tensor a = x.sin();
              x[1].neg_();
              const Tensor b = x.sin();
              const Tensor c = x.sin();
              return c.neg_() * a + b;
            }),
            "sin select neg_ sin sin neg_ mul add");
}

TEST(CommonSubexpressions, LeaveEachResultItsOwnMemory) {
  const Graph graph =
      trace([](const Tensor& x) { return std::vector{x + 1, x + 1}; }, {zeros({1})});
  for (int run = 0; run < 3; ++run) {
    const std::vector<Tensor> results = graph.run({zeros({1})});
    results[0].add_(5);
    EXPECT_TRUE(holds(results[1], {1}));
  }
}

TEST(Simplify, KeepsTheSignOfZero) {
  for (const double zero : {0.0, -0.0}) {
    ops_of([=](const Tensor& x) { return 1 / (x - zero); }, {}, tensor({0.0, -0.0}));
    ops_of([=](const Tensor& x) { return 1 / (x + zero); }, {}, tensor({0.0, -0.0}));
  }
}

TEST(Simplify, DropsOnlyWhatChangesNoBit) {
  const Function function = [](const Tensor& x) {
    return (-(-(1 * x.clone() / 1 - 0)) + 0).view({4});
  };
  EXPECT_EQ(ops_of(function), "add");
  EXPECT_THAT(ops_of(function, {.simplify = false}), HasSubstr("clone mul div sub neg neg"));
  EXPECT_EQ(ops_of([](const Tensor& x) { return x.clone(); }), "clone");
  EXPECT_EQ(ops_of([](const Tensor& x) {
              const Tensor before = x.clone();
              return x.neg_() + before;
            }),
            "clone neg_ add");
}

TEST(Simplify, SeesAWriteThroughAViewOfACopyThatItHasDropped) {
  ops_of([](const Tensor& x) {
    const Tensor before = x.clone().view({2, 2}).clone();
    x.add_(10);
    return before + 1;
  });
  ops_of([](const Tensor& x) {
    const Tensor minus = -x.clone().view({2, 2});
    x.add_(10);
    return -minus + 1;
  });
}

TEST(FoldConstants, KeepsWhatIsSmallAndNeverWritten) {
  const Tensor w = randn({4});
  const Function function = [&](const Tensor& x) { return x * w.exp() + zeros({4}).add_(x); };
  EXPECT_EQ(ops_of([&](const Tensor& x) { return x * (w.exp() + arange(4.0)); }), "mul");
  EXPECT_THAT(ops_of(function), testing::AllOf(Not(HasSubstr("exp")), HasSubstr("full")));
  EXPECT_THAT(ops_of(function, {.fold_constants = false}), HasSubstr("exp"));
  EXPECT_EQ(ops_of([](const Tensor& x) { return (x * ones({1 << 18, 4})).amax(); }),
            "full mul amax");
}

TEST(FoldBatchNorm, MovesItIntoTheConvolutionAndFollowsLiveWeights) {
  for (const bool bias : {false, true}) {
    nn::Sequential net{nn::Conv2d(2, 4, 3, {.groups = 2, .bias = bias}),
                       nn::BatchNorm2d(4, {.eps = 0.5})};
    const Tensor x = randn({3, 2, 5, 5});
    const NoGradGuard no_grad;
    const Function function = std::ref(net);
    EXPECT_THAT(to_string(trace(net, {x})), HasSubstr("= batch_norm("));
    for (const Tensor& weight : net.parameters()) weight.normal_();
    net(x);
    net.eval();
    EXPECT_EQ(ops_of(function, {}, x), "conv2d");
    EXPECT_EQ(ops_of(function, {.fold_batch_norm = false}, x), "conv2d batch_norm");

    const auto run = compile(function);
    for (const Tensor& changed : {net.buffers()[0], net.buffers()[1], net.parameters()[0]}) {
      changed.add_(1);
      EXPECT_TRUE(matches(run(x), net(x), 1e-5));
    }
    EXPECT_EQ(run.traces(), 1);
  }
}

/// The most bytes that a run needs beside its input.
size_t peak_of(const Function& function, const Tensor& x, const Passes& passes) {
  const Graph graph = trace(function, {x}, {.passes = passes});
  EXPECT_TRUE(matches(graph.run({x})[0], function(x)));
  const size_t before = memory_stats().bytes_in_use;
  reset_peak_memory();
  graph.run({x});
  return memory_stats().peak_bytes - before;
}

TEST(FuseElementwise, KeepsIntermediatesOutOfMemory) {
  const Tensor x = randn({(1 << 18) + 3});
  const Function function = [](const Tensor& v) { return v.sin() * v.cos() + v.exp() * (v + 2); };
  constexpr size_t kOne = 1 << 20;
  EXPECT_LT(peak_of(function, x, {}), kOne * 5 / 4);
  EXPECT_GT(peak_of(function, x, {.fuse_elementwise = false}), kOne * 3);
}

TEST(FuseElementwise, LeavesOpsThatReadOtherPlacesApart) {
  const Tensor x = randn({1 << 16});
  ops_of(
      [](const Tensor& v) {
        const Tensor y = v.sin();
        const Tensor first = y * y[0];
        const Tensor later = v.slice(0, 1).neg_();
        return (v.slice(0, 0, -1) + later) * first.slice(0, 1);
      },
      {}, x);
}

TEST(PlanMemory, LetsValuesTakeTurns) {
  const Function function = [](Tensor v) {
    for (int i = 0; i < 2000; ++i) v = v.flip({0});
    return v;
  };
  EXPECT_LT(peak_of(function, randn({1 << 13}), {}), 6 << 15);
}

TEST(Verifier, NamesWhatIsWrong) {
  const auto function = [](const std::vector<Tensor>& x) { return std::vector{x[0].sin().sum()}; };
  const auto program = [&] {
    return detail::ir::record("trace", function, {ones({2})}, {}, false).program;
  };
  auto swapped = program();
  std::swap(swapped.instructions[0], swapped.instructions[1]);
  EXPECT_ERROR(kTrace, "after a swap, %1 is used before", verify(swapped, "a swap"));
  auto retyped = program();
  retyped.values[1] = ones({3});
  EXPECT_ERROR(kTrace, "%1 is not what its op gives", verify(retyped, "a change"));
}

}  // namespace
}  // namespace keen::test
