#pragma once

#include <keen/keen.h>

namespace bench {

namespace nn = keen::nn;
using keen::Tensor;

inline nn::Sequential conv_norm(int64_t in, int64_t out, int64_t size, int64_t stride) {
  return {nn::Conv2d(in, out, size, {.stride = stride, .padding = size / 2, .bias = false}),
          nn::BatchNorm2d(out)};
}

struct Residual : nn::Module {
  Residual(int64_t in, int64_t out)
      : first(conv_norm(in, out, 3, out / in)), second(conv_norm(out, out, 3, 1)) {
    if (in != out) shortcut = conv_norm(in, out, 1, 2);
  }
  nn::Sequential first, second;
  std::optional<nn::Sequential> shortcut;
  KEEN_MODULE(first, second, shortcut)
  Tensor forward(const Tensor& x) {
    return relu(second(relu(first(x))) + (shortcut ? (*shortcut)(x) : x));
  }
};

/// The network of resnet20_step, for benchmarks and tests.
struct ResNet20 : nn::Module {
  ResNet20() {
    int64_t in = 16;
    for (const int64_t out : {16, 16, 16, 32, 32, 32, 64, 64, 64})
      blocks.push_back(Residual(std::exchange(in, out), out));
  }
  nn::Sequential stem = conv_norm(3, 16, 3, 1), blocks;
  nn::Linear fc{64, 10};
  KEEN_MODULE(stem, blocks, fc)
  Tensor forward(const Tensor& x) {
    return fc(adaptive_avg_pool2d(blocks(relu(stem(x))), 1).flatten(1));
  }
};

}  // namespace bench
