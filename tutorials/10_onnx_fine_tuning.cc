// Takes a model from an ONNX file, teaches it something new, and writes it out again. Any
// classifier of Fashion-MNIST's images will do, wherever it was made. The main job gives one:
//
//   ./run train --export net.onnx
//   ./run script tutorials/10_onnx_fine_tuning.cc net.onnx DATA tuned.onnx
//
// DATA is the folder with the four IDX files. The new task is the same clothes, upside down.

#include <keen/keen.h>
#include <keen/onnx.h>

using namespace keen;

static double accuracy(const OnnxModule& net, const Tensor& images, const Tensor& labels) {
  const NoGradGuard no_grad;
  // A model may have several outputs, so the module returns a vector.
  return (net(images)[0].argmax(1) == labels).mean(kFloat32).item<double>();
}

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: onnx_fine_tuning IN.onnx DATA OUT.onnx");
  manual_seed(0);

  // The file's weights become parameters, under the names that they have there.
  OnnxModule net = onnx_import(argv[1]);
  fmt::print("{}\n", to_string(net.signature()));
  for (const auto& [name, weight] : net.named_parameters())
    fmt::print("  {} {}\n", name, weight.sizes());

  const data::Mnist mnist = data::load_mnist(argv[2]);
  const Tensor images = mnist.train.images.flip(2);
  const Tensor test_images = mnist.test.images.slice(0, 0, 1000).flip(2);
  const Tensor test_labels = mnist.test.labels.slice(0, 0, 1000);
  fmt::print("accuracy before: {:.3f}\n", accuracy(net, test_images, test_labels));

  // It trains as any module does.
  optim::AdamW optimizer(net.parameters(), {.lr = 2e-3});
  for (int step = 0; step < 100; ++step) {
    const Tensor batch = randint(images.size(0), {64});
    optimizer.zero_grad();
    cross_entropy(net(images.index_select(0, batch))[0], mnist.train.labels.index_select(0, batch))
        .backward();
    optimizer.step();
  }
  fmt::print("accuracy after: {:.3f}\n", accuracy(net, test_images, test_labels));

  // graph() traces it with the names and the dynamic sizes of the first file.
  onnx_export(net.graph(), argv[3]);
  fmt::print("accuracy of {}: {:.3f}\n", argv[3],
             accuracy(onnx_import(argv[3]), test_images, test_labels));
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
