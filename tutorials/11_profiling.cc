// Finds where a step's time goes. Run it with
//
//   ./run script tutorials/11_profiling.cc /tmp/trace.json
//
// and open that file at ui.perfetto.dev. Any program gives the same with KEEN_PROFILE=FILE.

#include <keen/keen.h>

using namespace keen;

struct Net : nn::Module {
  nn::Sequential layers{nn::Linear(256, 512), nn::GELU(), nn::Linear(512, 512), nn::GELU()};
  nn::Linear head{512, 10};
  KEEN_MODULE(layers, head)

  Tensor forward(const Tensor& x) { return head(layers(x)); }
};

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: profiling FILE.json");
  Net net;
  optim::AdamW optimizer(net.parameters());
  const auto step = [&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(net(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  };
  const Tensor x = randn({128, 256}).requires_grad_(), y = randint(10, {128});
  step(x, y);  // The first fills caches, which a profile should not count.

  // A profile sees the ops of every thread, for as long as it lives or until it is asked.
  constexpr int kSteps = 10;
  Profile profile(argv[1]);
  for (int i = 0; i < kSteps; ++i) {
    const ProfileRange range("step");  // A name of your own in the trace.
    step(x, y);
  }
  // A module's row includes its members and the derivatives of its ops.
  std::cout << profile.table(/*rows=*/8) << "\n\n";

  // The same numbers, for a program to read.
  for (const ProfileRow& row : profile.by_op()) {
    if (row.name == "matmul") fmt::print("{} products a step\n", row.calls / kSteps);
  }

  // Slow things that should happen once show in the log, as with KEEN_LOG=info, and in the
  // counters.
  set_log_level(LogLevel::kInfo);
  set_log_sink([](const LogRecord& record) { std::cout << to_string(record) << '\n'; });
  const auto compiled = compile(step);
  for (const int batch : {32, 32, 64, 96}) compiled(randn({batch, 256}), randint(10, {batch}));
  std::cout << metrics() << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
