// Makes a training step faster with compile(). Run it with
//
//   ./run script tutorials/08_compiling.cc

#include <keen/keen.h>

#include <chrono>

using namespace keen;

struct Learner {
  nn::Sequential net{nn::Linear(2, 32), nn::Tanh(), nn::Linear(32, 1)};
  optim::Adam optimizer{net.parameters(), {.lr = 0.01}};

  Tensor step(const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    const Tensor loss = mse_loss(net(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  }
};

// Prints how long a step takes, and returns the last loss.
double train(const char* name, const auto& step) {
  constexpr int kSteps = 2000;
  const Tensor x = randn({32, 2});
  const Tensor y = sin(x).sum(1, true);
  Tensor loss;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kSteps; ++i) loss = step(x, y);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  fmt::print("{}: {:.1f} us a step\n", name, time.count() / kSteps);
  return loss.item<double>();
}

int main() try {
  manual_seed(0);
  Learner first;
  const double eager = train("eager", [&](Tensor x, Tensor y) { return first.step(x, y); });

  // The same code inside compile(). Its first call records the ops: forward, backward and the
  // update. Later calls replay them on the same weights, and leave out all else.
  manual_seed(0);
  Learner second;
  const auto step = compile([&](Tensor x, Tensor y) { return second.step(x, y); });
  fmt::print("the same loss: {}\n", train("compiled", step) == eager);

  // The rate is a tensor, so a replay sees a new one. Another shape needs another trace.
  second.optimizer.set_lr(0.001);
  step(randn({32, 2}), randn({32, 1}));
  fmt::print("{} traces\n", step.traces());
  step(randn({7, 2}), randn({7, 1}));
  fmt::print("{}\n", step.reason());

  // Unless the size is declared dynamic. The listing shows what is left to do in each call: the
  // product with 1 has gone, and the exponential is kept until `scale` changes.
  const Tensor scale = zeros({2});
  const auto scaled = compile([&](Tensor x) { return x * 1 * exp(scale); },
                              {.dynamic = {{.input = 0, .dim = 0, .name = "batch"}}});
  for (const int64_t batch : {2, 5, 100}) scaled(ones({batch, 2}));
  fmt::print("{} trace:\n{}\n", scaled.traces(), scaled.listing());
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
