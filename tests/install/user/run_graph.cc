// Saves a graph to the file that it is given, loads and runs it, and then makes a mistake.

#include <keen/keen.h>

using namespace keen;

int main(int /*argc*/, char** argv) try {
  const Tensor x = ones({1, 1, 3, 3});
  trace([](const Tensor& t) { return relu(conv2d(t, ones({1, 1, 2, 2}))).sum(); }, {x})
      .save(argv[1]);
  fmt::print("Keen {}: {}\n", KEEN_VERSION, Graph::load(argv[1]).run({x})[0]);
  matmul(x, ones({2}));
} catch (const Error& error) {
  std::cout << error.what() << '\n';
}
