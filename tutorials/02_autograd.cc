// A tour of automatic differentiation. Run it with ./run script tutorials/02_autograd.cc

#include <keen/keen.h>

using namespace keen;

// Rounds on the way forward, and lets the gradient pass as if it had not.
struct StraightThrough {
  Tensor forward(autograd::Context& /*context*/, Tensor x) { return round(x); }
  Tensor backward(autograd::Context& /*context*/, Tensor dy) { return dy; }
};

int main() {
  // Ops on a tensor that requires a gradient are recorded, and backward() walks that record.
  Tensor x = tensor({1.0, 2.0, 3.0}).requires_grad_();
  x.square().sum().backward();
  fmt::print("2x: {}\n", x.grad());

  // A second pass adds to the first, so a training loop clears gradients between steps.
  x.sum().backward();
  fmt::print("2x + 1: {}\n", x.grad());
  x.grad().zero_();

  // grad() returns gradients instead. With create_graph, they can be differentiated in turn.
  Tensor slope = grad(x.pow(3).sum(), {x}, {.create_graph = true})[0];
  fmt::print("6x: {}\n", grad(slope.sum(), {x})[0]);

  // Only leaves keep their gradient, unless a result asks to. A hook sees one, and may replace it.
  Tensor hidden = x * 10;
  hidden.retain_grad();
  x.register_hook([](Tensor gradient) { return gradient.clamp(-250, 250); });
  hidden.square().sum().backward();
  fmt::print("retained: {}\nclipped: {}\n", hidden.grad(), x.grad());

  // A function of your own can have any derivative.
  Tensor w = tensor({0.4, 1.6}).requires_grad_();
  autograd::apply(StraightThrough{}, w).square().sum().backward();
  fmt::print("straight through: {}\n", w.grad());

  // Whole matrices of derivatives, or their products with a vector.
  auto bowl = [](Tensor p) { return p[0].square() * p[1]; };
  Tensor point = tensor({2.0, 3.0});
  fmt::print("Hessian:\n{}\n", hessian(bowl, point));
  fmt::print("along (1, 1): {}\n", jvp(bowl, point, ones({2})).product);

  // A checkpoint trades time for memory: it keeps only its input, and runs again in backward().
  int runs = 0;
  auto block = [&](Tensor input) {
    ++runs;
    return tanh(dropout(input, 0.5, true));
  };
  checkpoint(block, w).sum().backward();
  fmt::print("the block ran {} times\n", runs);

  // When a gradient is NaN, this guard finds the op that caused it.
  try {
    DetectAnomalyGuard detect;
    Tensor root = sqrt(w - 1);
    where(w > 1, root, 0).sum().backward();
  } catch (const Error& error) {
    fmt::print("{}\n", error.what());
  }
}
