// Trains a small residual network on your own pictures. Run it with
//
//   ./run script tutorials/05_resnet_images.cc FOLDER [EPOCHS [SIZE]]
//
// FOLDER has a subfolder of PNG or JPEG files for each class. A fifth of them is held out, to
// measure the network on pictures that it has not seen. The weights go to resnet.safetensors.

#include <keen/images.h>
#include <keen/keen.h>

using namespace keen;

constexpr int64_t kBatchSize = 32;

// The norm has a bias, so the convolution needs none.
nn::Sequential conv_norm(int64_t in, int64_t out, int64_t size, int64_t stride) {
  return {nn::Conv2d(in, out, size, {.stride = stride, .padding = size / 2, .bias = false}),
          nn::BatchNorm2d(out)};
}

// A block learns what to add to its input, which lets gradients through any number of them. One
// that doubles the channels also halves the height and the width.
struct Block : nn::Module {
  Block(int64_t in, int64_t out)
      : first(conv_norm(in, out, 3, out / in)), second(conv_norm(out, out, 3, 1)) {
    if (in != out) downsample = conv_norm(in, out, 1, 2);
  }

  nn::Sequential first, second;
  std::optional<nn::Sequential> downsample;
  KEEN_MODULE(first, second, downsample)

  Tensor forward(const Tensor& x) const {
    return relu(second(relu(first(x))) + (downsample ? (*downsample)(x) : x));
  }
};

nn::Sequential resnet(int64_t classes) {
  return {
      conv_norm(3, 16, 3, 1),   nn::ReLU(),    Block(16, 16),          Block(16, 32), Block(32, 64),
      nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(64, classes)};
}

// From bytes to numbers of about the size of 1.
Tensor standardized(const Tensor& image) {
  return vision::normalize(vision::to_float(image), {0.5}, {0.25});
}

int main(int argc, char** argv) try {
  const int64_t epochs = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 20;
  const int64_t size = argc > 3 ? std::strtol(argv[3], nullptr, 10) : 64;
  if (argc < 2 || argc > 4 || epochs < 1 || size < 8)
    throw std::runtime_error("usage: resnet_images FOLDER [EPOCHS [SIZE]], with a size from 8");
  const Device device = best_device();

  const data::ImageFolder folder(argv[1]);
  fmt::print("{} pictures in {} classes; {} other files left out\n", folder.size(),
             folder.classes().size(), folder.skipped().size());
  if (folder.size() < 5) throw std::runtime_error("it needs at least 5 pictures");

  // The pipelines start from the pictures' numbers, which one shuffle splits in two.
  const Tensor numbers = randperm(folder.size());
  const int64_t held_out = folder.size() / 5;
  const auto read = [&](const Tensor& number) { return folder.get(number.item<int64_t>()); };

  // In training, each picture is cut and mirrored anew every time, which makes more of few. Two
  // workers decode and prepare pictures while the network learns from the last batch.
  const auto augment = [&](const Tensor& number) {
    const auto [image, label] = read(number);
    const Tensor part = vision::random_resized_crop(image, size, {.scale = {0.5, 1}});
    return std::array{standardized(vision::random_horizontal_flip(part)), label};
  };
  const auto centre = [&](const Tensor& number) {
    const auto [image, label] = read(number);
    return std::array{standardized(vision::center_crop(vision::resize(image, size), size)), label};
  };
  const auto training = data::from_tensors(numbers.slice(0, held_out))
                            .shuffle()
                            .map(augment, {.workers = 2})
                            .batch(kBatchSize)
                            .to(device)
                            .prefetch();
  const auto testing = data::from_tensors(numbers.slice(0, 0, held_out))
                           .map(centre, {.workers = 2})
                           .batch(kBatchSize)
                           .to(device);

  nn::Sequential net = resnet(std::ssize(folder.classes()));
  net.to(device);
  optim::SGD optimizer(net.parameters(), {.momentum = 0.9, .weight_decay = 5e-4});
  optim::OneCycleLR schedule(optimizer, {.max_lr = 0.1, .total_steps = epochs * training.size()});

  for (int64_t epoch = 1; epoch <= epochs; ++epoch) {
    ProgressBar progress(fmt::format("epoch {}/{}", epoch, epochs), training.size(),
                         {.unit = "images"});
    for (auto [images, labels] : training) {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(net(images), labels);
      loss.backward();
      optimizer.step();
      schedule.step();
      progress.advance(images.size(0), {{"loss", loss}});
    }
  }
  save(net.state_dict(), "resnet.safetensors");

  net.eval();  // The norms now use the statistics that they gathered in training.
  const NoGradGuard no_grad;
  double correct = 0;
  for (auto [images, labels] : testing)
    correct += (net(images).argmax(1) == labels).sum().item<double>();
  fmt::print("test accuracy: {:.4f}\n", correct / static_cast<double>(held_out));
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
