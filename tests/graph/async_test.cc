#include "tests/graph/anywhere.h"

namespace keen::test {
namespace {

/// Counts up to its input, which takes as long as the test likes.
Graph counter() {
  return trace(
      [](const Tensor& end) {
        return while_loop([&](const Tensor& n) { return n < end; },
                          [](const Tensor& n) { return n + 1; }, {zeros_like(end)});
      },
      {tensor(0)});
}

TEST(AsyncThreadsAnywhere, GiveWhatRunGivesFromTheInputsAsTheyWere) {
  const Tensor weight = randn({8, 8}, test_device());
  const Graph graph =
      trace([&](const Tensor& x) { return x.matmul(weight).tanh().matmul(weight).sum(1).exp(); },
            {weight}, {.passes = {.whole_kernels = false}});
  std::vector<std::pair<AsyncRun, Tensors>> runs;
  runs.reserve(12);
  const Tensor x = zeros_like(weight);
  for (int i = 0; i < 12; ++i) runs.emplace_back(graph.run_async({x.add_(0.01)}), Tensors());
  x.zero_();
  for (auto& [run, expected] : runs) {
    expected = graph.run({x.add_(0.01)});
    EXPECT_TRUE(all_match(run.get(), expected));
    EXPECT_TRUE(run.ready());
  }
}

TEST(AsyncThreads, ReturnAtOnceAndCanBeCancelled) {
  const Graph graph = counter();
  std::vector<AsyncRun> endless;
  endless.reserve(64);
  // Some of them have to wait for a thread.
  for (int i = 0; i < 64; ++i) endless.push_back(graph.run_async({tensor(INT64_MAX)}));
  EXPECT_FALSE(endless[0].wait_for(0.01));
  for (const AsyncRun& run : endless) run.cancel();
  for (const AsyncRun& run : endless) EXPECT_ERROR(kCancelled, "the run was cancelled", run.get());
  // One that nothing can ask about stops too, or the program could not end.
  graph.run_async({tensor(INT64_MAX)});
  const AsyncRun done = graph.run_async({tensor(100)});
  done.wait();
  done.cancel();
  EXPECT_TRUE(holds(done.get()[0], {100}));
}

TEST(AsyncThreads, KeepTheOrderOfAGraphWithState) {
  const Tensor digits = zeros({}, kInt64);
  const Graph graph =
      trace([&](const Tensor& digit) { return digits.mul_(10).add_(digit); }, {tensor(0)});
  for (int digit = 1; digit < 9; ++digit) graph.run_async({tensor(digit)});
  EXPECT_TRUE(holds(graph.run({tensor(9)})[0], {123456789}));
}

TEST(AsyncThreads, ThrowWhereTheMistakeIs) {
  const Graph graph = trace([](const Tensor& i) { return ones({3}).index_select(0, i); },
                            {tensor({0})}, {.inputs = {"i"}});
  EXPECT_ERROR(kDtype, "Graph::run_async: input 0 (\"i\") must be int64 [1]",
               graph.run_async({ones({1})}));
  const AsyncRun run = graph.run_async({tensor({7})});
  for (int i = 0; i < 2; ++i) EXPECT_ERROR(kIndex, "index 7 is out of range", run.get());
  EXPECT_ERROR(kAliasing, "the graph writes to input 0",
               trace([](const Tensor& x) { return x.neg_(); }, {ones({1})}).run_async({ones({1})}));
}

TEST(Signature, HasTheNamesAndTheSizes) {
  const auto tracing = [](const TraceOptions& options) {
    return trace([](const Tensor& a, const Tensor& b) { return cat({a, b}); },
                 {ones({2}), ones({2})}, options);
  };
  const Graph graph = tracing({.dynamic = {{.name = "n", .max = 5}}, .inputs = {"a", "b"}});
  EXPECT_EQ(to_string(graph.signature()),
            "input   a: float32 [n] on cpu\ninput   b: float32 [2] on cpu\noutput  output0: "
            "float32 [n + 2] on cpu\nsize    n: from 1 to 5");
  EXPECT_TRUE(
      holds(graph.run_named({{"b", zeros({2})}, {"a", ones({1})}}).at("output0"), {1, 0, 0}));
  EXPECT_ERROR(kValue, "the input \"b\" is missing", graph.run_named({{"a", ones({1})}}));
  EXPECT_ERROR(kValue, "two inputs are named \"a\"", tracing({.inputs = {"a", "a"}}));
  EXPECT_ERROR(kValue, "there are 1 outputs, but 2 names", tracing({.outputs = {"a", "b"}}));
  EXPECT_ERROR(kValue, "\"batch size\" cannot name a size",
               tracing({.dynamic = {{.name = "batch size"}}}));
}

}  // namespace
}  // namespace keen::test
