#pragma once

#include <keen/keen.h>

namespace bench {

/// The network of tutorials/03_fashion_mnist.cc, for benchmarks and tests.
struct Cnn : keen::nn::Module {
  keen::nn::Conv2d conv1{1, 32, 3, {.padding = 1}}, conv2{32, 64, 3, {.padding = 1}};
  keen::nn::Linear fc1{3136, 128}, fc2{128, 10};
  KEEN_MODULE(conv1, conv2, fc1, fc2)

  keen::Tensor forward(keen::Tensor x) {
    x = max_pool2d(relu(conv1(x)), 2);
    x = max_pool2d(relu(conv2(x)), 2);
    return fc2(relu(fc1(x.flatten(1))));
  }
};

}  // namespace bench
