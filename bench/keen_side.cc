#include <keen/keen.h>

#include "cnn.h"
#include "gpt.h"
#include "keen_library.h"
#include "resnet.h"
#include "workloads.h"

namespace bench {
namespace {

using namespace keen;

struct TinyMlp : nn::Module {
  nn::Linear fc1{2, 32}, fc2{32, 32}, fc3{32, 1};
  KEEN_MODULE(fc1, fc2, fc3)
  Tensor forward(const Tensor& x) { return fc3(tanh(fc2(tanh(fc1(x))))); }
};

struct Mlp : nn::Module {
  nn::Linear fc1{784, 256}, fc2{256, 128}, fc3{128, 10};
  KEEN_MODULE(fc1, fc2, fc3)
  Tensor forward(const Tensor& x) { return fc3(relu(fc2(relu(fc1(x))))); }
};

struct Bottleneck : nn::Module {
  Bottleneck(int64_t in, int64_t width, int64_t stride)
      : first(conv_norm(in, width, 1, 1)),
        second(conv_norm(width, width, 3, stride)),
        third(conv_norm(width, 4 * width, 1, 1)) {
    if (in != 4 * width) shortcut = conv_norm(in, 4 * width, 1, stride);
  }
  nn::Sequential first, second, third;
  std::optional<nn::Sequential> shortcut;
  KEEN_MODULE(first, second, third, shortcut)
  Tensor forward(const Tensor& x) {
    return relu(third(relu(second(relu(first(x))))) + (shortcut ? (*shortcut)(x) : x));
  }
};

struct ResNet50 : nn::Module {
  ResNet50() {
    for_each_bottleneck([this](int64_t in, int64_t width, int64_t stride) {
      blocks.push_back(Bottleneck(in, width, stride));
    });
  }
  nn::Sequential stem = conv_norm(3, 64, 7, 2), blocks;
  nn::Linear fc{2048, 1000};
  KEEN_MODULE(stem, blocks, fc)
  Tensor forward(const Tensor& image) {
    const Tensor x = max_pool2d(relu(stem(image)), 3, {.stride = 2, .padding = 1});
    return fc(adaptive_avg_pool2d(blocks(x), 1).flatten(1));
  }
};

struct Lstm : nn::Module {
  nn::LSTM lstm{32, 128};
  KEEN_MODULE(lstm)
  Tensor forward(const Tensor& x) const { return lstm(x).output; }
};

template <class Net, class Optimizer, class... Options>
Instance steps_of(bool compiles, const Tensor& x, const Tensor& y, const Options&... options) {
  const auto net = std::make_shared<Net>();
  set_weights<Keen>(net->parameters());
  const auto optimizer = std::make_shared<Optimizer>(net->parameters(), options...);
  const auto step = [=](const Tensor& input, const Tensor& target) {
    optimizer->zero_grad();
    Tensor loss = y.is_floating_point() ? mse_loss((*net)(input), target)
                                        : cross_entropy((*net)(input), target);
    loss.backward();
    optimizer->step();
    return loss;
  };
  if (!compiles) return training([=] { return step(x, y); });
  const auto compiled = std::make_shared<decltype(compile(step))>(compile(step));
  return training([=] { return (*compiled)(x, y); });
}

Tensor numbers(const std::vector<int64_t>& sizes, uint32_t seed = 1) {
  return random_tensor<Keen>(sizes, seed);
}

Tensor labels(const std::vector<int64_t>& sizes, double classes, uint32_t seed = 2) {
  return random_labels<Keen>(sizes, classes, seed).to(kInt64);
}

Instance resnet50(bool compiles) {
  const Tensor x = numbers({1, 3, 224, 224});
  const auto net = std::make_shared<ResNet50>();
  set_weights<Keen>(net->parameters());
  net->eval();
  const auto predict = [=](const Tensor& image) { return (*net)(image); };
  if (!compiles) return predicting<Keen, NoGradGuard>([=] { return predict(x); });
  const auto compiled = std::make_shared<decltype(compile(predict))>(compile(predict));
  return predicting<Keen, NoGradGuard>([=] { return (*compiled)(x); });
}

/// Each step's batch is `times` its usual size.
Side side(int64_t times) {
  using namespace optim;
  std::vector<Workload> all = op_workloads<Keen>();
  all.push_back({"chain", "compiled", [] {
                   const auto chain = std::make_shared<Compiled<Chain>>(compile(Chain()));
                   const auto work = [=](const Tensor& a, const Tensor& b) {
                     return (*chain)(a, b);
                   };
                   return on_two<Keen, Recording>("chain", {4}, work).make();
                 }});
  const auto add = [&](const char* name, const std::function<Instance(bool compiles)>& make) {
    all.push_back({name, "plain", [=] { return make(false); }});
    all.push_back({name, "compiled", [=] { return make(true); }});
  };
  add("tiny_mlp_step", [=](bool compiles) {
    return steps_of<TinyMlp, Adam>(compiles, numbers({32 * times, 2}), numbers({32 * times, 1}, 2));
  });
  add("mlp_step", [=](bool compiles) {
    return steps_of<Mlp, AdamW>(compiles, numbers({128 * times, 784}), labels({128 * times}, 10));
  });
  add("cnn_step", [=](bool compiles) {
    return steps_of<Cnn, AdamW>(compiles, numbers({128 * times, 1, 28, 28}),
                                labels({128 * times}, 10));
  });
  add("resnet20_step", [=](bool compiles) {
    return steps_of<ResNet20, SGD>(compiles, numbers({64 * times, 3, 32, 32}),
                                   labels({64 * times}, 10),
                                   SGDOptions{.lr = 0.01, .momentum = 0.9});
  });
  add("gpt_step", [=](bool compiles) {
    return steps_of<Gpt, AdamW>(compiles, labels({16 * times, 128}, 256, 1),
                                labels({2048 * times}, 256));
  });
  add("lstm_step", [=](bool compiles) {
    return steps_of<Lstm, Adam>(compiles, numbers({64, 16 * times, 32}),
                                numbers({64, 16 * times, 128}, 2));
  });
  add("resnet50_b1", resnet50);
  const auto peak_bytes = [](const std::function<void()>& work) {
    empty_cache();
    reset_peak_memory();
    work();
    return static_cast<int64_t>(memory_stats().peak_bytes);
  };
  return {all, peak_bytes, count_work};
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return bench::serve(bench::side(argc > 1 ? std::stoll(argv[1]) : 1));
}
