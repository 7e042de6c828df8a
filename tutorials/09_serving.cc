// Saves a model as a graph, and serves it from several threads. Run it with
//
//   ./run script tutorials/09_serving.cc /tmp/model.keen
//
// The two halves could be two programs: the second knows nothing of the first but the file.

#include <keen/keen.h>

#include <atomic>
#include <thread>

using namespace keen;

static void export_model(const std::string& path) {
  nn::Sequential net{nn::Linear(16, 64), nn::ReLU(), nn::Linear(64, 3)};
  net.eval();

  // A trace records the ops, and takes a copy of the weights. The example gives only a dtype and a
  // shape, and its first size may differ from call to call.
  const NoGradGuard no_grad;
  const Graph graph = trace([&](const Tensor& x) { return net(x).softmax(1); }, {zeros({4, 16})},
                            {.dynamic = {{.input = 0, .dim = 0, .name = "batch", .max = 1024}},
                             .inputs = {"features"},
                             .outputs = {"probabilities"}});
  graph.save(path);  // With .mlir at the end of the name, it would be text to read and edit.
}

static void serve(const std::string& path) {
  // Loading checks the whole file, and maps its weights without copying them.
  const Graph graph = Graph::load(path);
  std::cout << to_string(graph.signature()) << '\n';

  // Where many requests come at once, a core for each does more than all cores for one.
  set_num_threads(1);

  // Threads share the graph and its weights, and need no lock. Each run has memory of its own.
  std::atomic<int> answers = 0, wrong = 0;
  std::vector<std::jthread> workers;
  for (int batch = 1; batch <= 4; ++batch) {
    workers.emplace_back([&, batch] {
      for (int request = 0; request < 100; ++request) {
        const Tensor probabilities = graph.run({randn({batch, 16})})[0];
        ++answers;
        if (!allclose(probabilities.sum(1), ones({batch}))) ++wrong;
      }
    });
  }
  workers.clear();  // Waits for them.
  fmt::print("{} answers, {} wrong\n", answers.load(), wrong.load());

  // A caller that must not block leaves the run to Keen's threads, and can give up on it.
  const Tensor features = randn({256, 16});
  const AsyncRun run = graph.run_async({features});
  if (!run.wait_for(/*seconds=*/60)) run.cancel();
  fmt::print("the same in the background: {}\n", run.get()[0].equal(graph.run({features})[0]));

  // A bad request is an error for its caller alone.
  try {
    graph.run({randn({2, 15})});
  } catch (const Error& error) {
    fmt::print("{}\n", error.what());
  }
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: serving FILE.keen");
  export_model(argv[1]);
  serve(argv[1]);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
