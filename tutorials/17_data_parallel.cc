// Trains one model in several processes, called ranks. Each has a copy of the model and takes a
// part of every batch, and their gradients are averaged. Run it alone, and then as three:
//
//   ./run script tutorials/17_data_parallel.cc
//   ./run script --ranks 3 tutorials/17_data_parallel.cc
//
// Both print the same error, since they take the same steps.

#include <keen/distributed.h>

using namespace keen;

int main() try {
  // All processes that mpirun or srun has started. Without a launcher, this one.
  const distributed::Group ranks = distributed::world();
  const Device device = ranks.device();

  // Every rank has the same data, and will read only its share.
  const Tensor points = rand({1200, 2}, kFloat64) * 4 - 2;
  const Tensor heights = sin(points.prod(1, true));

  nn::Sequential net{nn::Linear(2, 32), nn::Tanh(), nn::Linear(32, 1)};
  net.to(device, kFloat64);
  // From here on, backward() leaves each rank with the mean of all ranks' gradients.
  const distributed::DataParallel parallel(net);
  optim::SGD optimizer(net.parameters(), {.lr = 0.1, .momentum = 0.9});

  // A batch has 64 points, however many ranks share it.
  const auto batches = data::from_tensors(points.slice(0, 0, 1000), heights.slice(0, 0, 1000))
                           .shuffle()
                           .batch(64, {.share = ranks.share()})
                           .to(device);
  for (int epoch = 0; epoch < 20; ++epoch) {
    for (auto [x, y] : batches) {
      optimizer.zero_grad();
      // Three ranks get 22, 21 and 21 points, so their losses count by those numbers.
      ranks.mean(mse_loss(net(x), y), x.size(0)).backward();
      optimizer.step();
    }
  }

  // The ranks share the test too. Each sums its own errors, and all_reduce() adds up the sums.
  const NoGradGuard no_grad;
  const Tensor errors = net(points.slice(0, 1000 + ranks.rank(), 1200, ranks.size()).to(device)) -
                        heights.slice(0, 1000 + ranks.rank(), 1200, ranks.size()).to(device);
  const auto error = ranks.all_reduce(errors.square().sum()).item<double>() / 200;
  if (ranks.rank() == 0) fmt::print("{} rank(s), test error {:.6f}\n", ranks.size(), error);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
