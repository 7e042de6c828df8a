// Long runs hold no more at the end than early on. KEEN_SOAK_SECONDS says how long each goes on.

#include <malloc.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <random>
#include <thread>

#include "tests/graph/anywhere.h"

namespace keen::test {
namespace {

struct Net : nn::Module {
  nn::Conv2d conv{2, 8, 3, {.padding = 1}};
  nn::GroupNorm norm{2, 8};
  nn::Linear fc{8, 4};
  KEEN_MODULE(conv, norm, fc)

  Tensor forward(const Tensor& images) {
    const Tensor x = gelu(norm(conv(images))).flatten(2).transpose(1, 2);
    return fc(scaled_dot_product_attention(x, x, x).mean(1));
  }
};

// The sanitisers have heaps of their own, which mallinfo2() does not see.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSeesHeap = false;
#else
constexpr bool kSeesHeap = true;
#endif

struct Usage {
  double heap_mb;  ///< Without the pool's free blocks, which come and go within their own bound.
  double resident_mb;
};

Usage usage() {
  const auto heap = mallinfo2();
  double all = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> all >> resident;
  const MemoryStats pool = memory_stats();
  EXPECT_LE(pool.cached_bytes, 2 * pool.peak_bytes + (64 << 20));
  return {
      (static_cast<double>(heap.uordblks + heap.hblkhd) - static_cast<double>(pool.cached_bytes)) /
          1e6,
      resident * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6};
}

using Random = std::mt19937;

/// Runs four spells of rounds. Each ends with the same `last_rounds`, which leave the caches with
/// the same contents, so that what else the heap has gained is a leak.
void expect_flat_memory(int last_rounds, const std::function<void(Random&)>& round) {
  using Clock = std::chrono::steady_clock;
  const std::chrono::milliseconds spell(250 * setting("KEEN_SOAK_SECONDS", 0));
  std::vector<Usage> seen;
  int64_t rounds = 0;
  while (seen.size() < 4 && !testing::Test::HasFailure()) {
    const auto end = Clock::now() + spell;
    for (Random fresh(seen.size() + 1); Clock::now() < end; ++rounds) round(fresh);
    Random same(0);  // NOLINT(bugprone-random-generator-seed)
    for (int i = 0; i < last_rounds; ++i, ++rounds) round(same);
    const Usage now = seen.emplace_back(usage());
    fmt::print("after {} rounds: {:.1f} MB of heap, {:.1f} MB resident\n", rounds, now.heap_mb,
               now.resident_mb);
  }
  if (!kSeesHeap) return;
  EXPECT_LE(seen.back().heap_mb, seen.at(1).heap_mb + 2);
}

TEST(Soak, TrainingWithChangingShapesKeepsMemoryFlat) {
  manual_seed(0);
  Net net;
  optim::AdamW optimizer(net.parameters(), {.lr = 1e-2});
  const auto step = [&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(net(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  };
  const auto retraced = compile(step);
  const auto dynamic = compile(step, {.dynamic = {{0, 0, "batch"}, {1, 0, "batch"}}});
  const auto batch = [&](Random& random, bool has_fixed_size) {
    const Tensor y = randint(4, {1 + random() % 100});
    const size_t height = has_fixed_size ? 4 : 2 + random() % 10;
    const size_t width = has_fixed_size ? 4 : 2 + random() % 10;
    const Tensor means = stack({y % 2, y.div(2, "floor")}, 1).view({-1, 2, 1, 1});
    return std::vector{randn({y.size(0), 2, height, width}) * 0.1 + means, y};
  };
  double recent_loss = 0;
  expect_flat_memory(150, [&](Random& random) {
    auto given = batch(random, /*has_fixed_size=*/false);
    recent_loss += (step(given[0], given[1]).item<double>() - recent_loss) / 20;
    given = batch(random, /*has_fixed_size=*/false);
    for (int i = 0; i < 2; ++i) retraced(given[0], given[1]);
    given = batch(random, /*has_fixed_size=*/true);
    dynamic(given[0], given[1]);
  });
  // A guess gives 1.39.
  EXPECT_LT(recent_loss, 0.5);
}

TEST(Soak, EightThreadsServeOneGraphAsOneDoes) {
  constexpr int64_t kLargest = 100;
  manual_seed(0);
  Net net;
  const Tensor images = randn({kLargest, 2, 4, 4});
  const Graph graph =
      trace([&](const Tensor& x) { return net(x); }, {images}, {.dynamic = {{0, 0, "batch"}}});
  std::vector<Tensor> expected;
  for (int64_t size = 1; size <= kLargest; ++size)
    expected.push_back(graph.run({images.narrow(0, 0, size)})[0]);
  // The threads of run_async() outlive a round, and their free lists take about 200 to fill.
  expect_flat_memory(kSeesHeap ? 100 : 10, [&](Random& seeds) {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int i = 0; i < 8; ++i) {
      threads.emplace_back([&, random = Random(seeds())]() mutable {
        for (int request = 0; request < 40; ++request) {
          const int64_t size = 1 + static_cast<int64_t>(random() % kLargest);
          const std::vector inputs{images.narrow(0, 0, size)};
          const auto answer = request % 8 == 0 ? graph.run_async(inputs).get() : graph.run(inputs);
          ASSERT_TRUE(matches(answer[0], expected[size - 1])) << size;
        }
      });
    }
  });
}

}  // namespace
}  // namespace keen::test
