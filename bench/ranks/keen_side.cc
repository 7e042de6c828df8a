// usage: bench_ranks eager|compiled|links
// Prints the seconds of a resnet20_step whose batch the ranks share, or of all-reduces of 4 bytes
// and of 25 MiB.

#include <keen/distributed.h>

#include <algorithm>
#include <chrono>

#include "bench/resnet.h"

using namespace keen;

static void print_median_seconds(int runs, const std::function<void()>& work) {
  std::vector<double> seconds;
  for (int run = -3; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (run >= 0) seconds.push_back(time.count());
  }
  std::ranges::sort(seconds);
  if (distributed::world().rank() == 0) fmt::print("{}\n", seconds[runs / 2]);
}

int main(int argc, char** argv) try {
  const std::string_view mode = argc > 1 ? argv[1] : "eager";
  const distributed::Group group = distributed::world();
  if (mode == "links") {
    for (const int64_t count : {1, 25 << 18}) {
      const Tensor x = ones({count});
      print_median_seconds(count == 1 ? 2000 : 30, [&] { group.all_reduce(x)[0].item<float>(); });
    }
    return 0;
  }
  bench::ResNet20 net;
  const distributed::DataParallel parallel(net);
  optim::SGD optimizer(net.parameters(), {.lr = 0.01, .momentum = 0.9});
  const Tensor images = randn({64 / group.size(), 3, 32, 32});
  const Tensor labels = randint(10, {64 / group.size()});
  const auto step = [&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(net(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  };
  const auto replay = compile(step);
  print_median_seconds(15,
                       [&] { mode == "compiled" ? replay(images, labels) : step(images, labels); });
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
