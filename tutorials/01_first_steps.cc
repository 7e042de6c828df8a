// Tensors, a gradient, and a network that learns a curve. Run it with
//
//   ./run script tutorials/01_first_steps.cc [PICTURE.svg]
//
// or type its statements into ./run repl.

#include <keen/keen.h>

using namespace keen;

// A model is a struct of layers. KEEN_MODULE names them, so that parameters() finds their weights.
struct Mlp : nn::Module {
  nn::Linear hidden{1, 32}, output{32, 1};
  KEEN_MODULE(hidden, output)

  Tensor forward(Tensor x) { return output(tanh(hidden(x))); }
};

int main(int argc, char** argv) try {
  // A tensor is an array of numbers with any number of dimensions.
  const Tensor table = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  fmt::print("a table of {}, whose rows sum to {}\n", table.sizes(), table.sum(1));

  // Keen records what is done to a tensor that requires a gradient, and can then differentiate it.
  const Tensor at = tensor(3.0).requires_grad_();
  (at * at).backward();
  fmt::print("the slope at 3: {}\n", at.grad());

  // Training repeats that for a loss, and moves each weight down its slope.
  manual_seed(0);
  const Tensor x = linspace(-3, 3, 200).unsqueeze(1), y = sin(2 * x);
  Mlp net;
  optim::Adam optimizer(net.parameters(), {.lr = 0.02});
  std::vector<double> losses;
  for (int step = 0; step < 600; ++step) {
    optimizer.zero_grad();
    const Tensor loss = mse_loss(net(x), y);
    loss.backward();
    optimizer.step();
    losses.push_back(loss.item<double>());
  }

  plot(losses, {.title = "loss", .x_label = "step", .log_y = true});
  const Figure fit =
      plot({{.x = x, .y = y, .label = "sin(2x)"}, {.x = x, .y = net(x), .label = "network"}});
  if (argc > 1) fit.save(argv[1]);
  fmt::print("the fit is close: {}\n", losses.back() < 0.01);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
