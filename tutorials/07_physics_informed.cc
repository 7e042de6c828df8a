// A network that solves a differential equation with no data. Run it with ./run script
// tutorials/07_physics_informed.cc
//
// A damped spring, let go from rest, follows
//
//   u'' + 2 * damping * u' + frequency^2 * u = 0,   u(0) = 1,   u'(0) = 0.
//
// The network is u, and the loss is how far it is from obeying that. So the loss holds second
// derivatives by time, and training differentiates those once more, by the weights.

#include <keen/keen.h>

#include <cmath>

using namespace keen;

constexpr double kDamping = 1;
constexpr double kFrequency = 8;

struct Spring : nn::Module {
  nn::Linear fc1{1, 32}, fc2{32, 32}, fc3{32, 1};
  KEEN_MODULE(fc1, fc2, fc3)

  // The factor t^2 makes both initial conditions hold, whatever the weights are.
  Tensor forward(Tensor t) { return 1 + square(t) * 10 * fc3(tanh(fc2(tanh(fc1(t * 4 - 2))))); }
};

// Each row of u depends only on its own row of t, so the gradient of the sum has every du/dt.
Tensor derivative(const Tensor& u, const Tensor& t) {
  return grad(u.sum(), {t}, {.create_graph = true})[0];
}

Tensor exact_solution(const Tensor& t) {
  const double swing = std::sqrt(kFrequency * kFrequency - kDamping * kDamping);
  return exp(-kDamping * t) * (cos(swing * t) + kDamping / swing * sin(swing * t));
}

int main() {
  constexpr int kSteps = 3000;
  Spring net;
  optim::Adam optimizer(net.parameters(), {.lr = 0.01});

  for (int step = 0; step < kSteps; ++step) {
    Tensor t = rand({128, 1}).requires_grad_();
    Tensor u = net(t);
    Tensor speed = derivative(u, t);
    Tensor acceleration = derivative(speed, t);
    Tensor loss =
        (acceleration + 2 * kDamping * speed + kFrequency * kFrequency * u).square().mean();

    optimizer.set_lr(0.01 * (kSteps - step) / kSteps);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    if (step % 500 == 0) fmt::print("step {:4}  loss {:.4f}\n", step, loss.item<double>());
  }

  NoGradGuard no_grad;
  Tensor t = linspace(0, 1, 201).unsqueeze(1);
  fmt::print("largest error: {:.4f}\n", (net(t) - exact_solution(t)).abs().max().item<double>());
}
