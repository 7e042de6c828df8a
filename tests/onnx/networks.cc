#include "bench/cnn.h"
#include "bench/gpt.h"
#include "bench/resnet.h"
#include "tests/onnx/worker.h"

namespace keen::test {
namespace {

using Tensors = std::vector<Tensor>;

/// At two batch sizes and two lengths. `sizes` are the dimensions of the first input that vary.
template <class Net, class Call, class Make>
ExportCase case_of(std::shared_ptr<Net> net, std::vector<DynamicSize> sizes, Call call, Make make) {
  // Fresh norms and tables would hide a mistake.
  for (const Tensor& weight : net->parameters()) weight.add_(randn_like(weight) * 0.05);
  for (const Tensor& buffer : net->buffers()) {
    if (buffer.is_floating_point()) buffer.add_(randn_like(buffer) * 0.05);
  }
  net->eval();
  ExportCase made{[=](const Tensors& x) { return call(*net, x); }, {}, std::move(sizes)};
  for (const int64_t batch : {2, 5}) {
    for (const int64_t length : {24, 37}) made.inputs.push_back(make(batch, length));
  }
  return made;
}

Tensors loops_and_branches(nn::Linear& layer, const Tensors& in) {
  const Tensors last = while_loop(
      [](const Tensor& x, const Tensor& turn) { return (turn < 50) & (x.abs().mean() < 40); },
      [&](const Tensor& x, const Tensor& turn) {
        const Tensor next =
            cond(turn % 2 == 0, [&] { return x + tanh(layer(x)); }, [&] { return x * 1.5; });
        return Tensors{next, turn + 1};
      },
      {in[0], zeros({}, kInt64)});
  const Tensor y = last[0].clone();
  y.select(2, 1).mul_(2);
  y.transpose(0, 1).narrow(0, 1, 2).zero_();
  return {y, last[1], y.masked_select(y > 30)};
}

}  // namespace

ExportCase network_case(const std::string& name) {
  const DynamicSize batch{0, 0, "batch"};
  const DynamicSize length{0, 1, "length", 4, 128};
  const auto once = [](auto& net, const Tensors& x) { return Tensors{net(x[0])}; };
  const auto rows = [](int64_t b, int64_t n) { return Tensors{randn({b, n, 8})}; };
  if (name == "cnn")
    return case_of(std::make_shared<bench::Cnn>(), {batch}, once,
                   [](int64_t b, int64_t) { return Tensors{randn({b, 1, 28, 28})}; });
  if (name == "resnet") {
    return case_of(std::make_shared<bench::ResNet20>(),
                   {batch, {0, 2, "side", 8}, {0, 3, "side", 8}}, once,
                   [](int64_t b, int64_t n) { return Tensors{randn({b, 3, n, n})}; });
  }
  if (name == "gpt")
    return case_of(std::make_shared<bench::Gpt>(), {batch, length}, once,
                   [](int64_t b, int64_t n) { return Tensors{randint(256, {b, n})}; });
  if (name == "lstm") {
    const auto call = [](nn::LSTM& lstm, const Tensors& x) {
      const auto [output, state] = lstm(x[0]);
      return Tensors{output, state.h, state.c};
    };
    return case_of(
        std::make_shared<nn::LSTM>(
            8, 16, nn::LSTMOptions{.num_layers = 2, .batch_first = true, .bidirectional = true}),
        {batch, length}, call, rows);
  }
  if (name == "gru") {
    const auto call = [](nn::GRU& gru, const Tensors& x) {
      const auto [output, state] = gru(x[0], {}, arange(x[0].sym_size(0)) * 5);
      return Tensors{output, state};
    };
    return case_of(std::make_shared<nn::GRU>(
                       8, 16, nn::GRUOptions{.batch_first = true, .bidirectional = true}),
                   {batch, length}, call, rows);
  }
  if (name != "control") throw std::invalid_argument("there is no network " + name);
  return case_of(std::make_shared<nn::Linear>(8, 8), {batch, length}, &loops_and_branches, rows);
}

}  // namespace keen::test
