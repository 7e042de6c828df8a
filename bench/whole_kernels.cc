// Small graphs on a GPU as one kernel, beside a launch for each op and beside fused elementwise ops
// alone. The three take turns, and the median of their rounds counts.

#include <keen/keen.h>

#include <algorithm>
#include <chrono>

namespace {

using namespace keen;
using Call = std::function<void()>;

struct Workload {
  const char* name;
  std::function<Call(Device device, const Passes& passes)> make;
};

nn::Sequential tiny_mlp(Device device) {
  nn::Sequential net{nn::Linear(2, 32), nn::Tanh(), nn::Linear(32, 32), nn::Tanh(),
                     nn::Linear(32, 1)};
  net.to(device);
  return net;
}

template <class Function, class... Inputs>
Call calling(const Function& function, const Passes& passes, const Inputs&... inputs) {
  const auto compiled =
      std::make_shared<decltype(compile(function))>(function, CompileOptions{.passes = passes});
  return [=] { (*compiled)(inputs...); };
}

Call chain(Device device, const Passes& passes) {
  const auto function = [](const Tensor& start, const Tensor& b) {
    Tensor x = start;
    for (int i = 0; i < 100; ++i) x = tanh(x * b);
    const Tensor total = x.sum();
    total.backward();
    return total;
  };
  return calling(function, passes, rand({4}, device).requires_grad_(),
                 (rand({4}, device) + 1).requires_grad_());
}

Call inference(Device device, const Passes& passes) {
  nn::Sequential net = tiny_mlp(device);
  const NoGradGuard no_grad;
  const std::vector inputs{randn({32, 2}, device)};
  const Graph graph = trace([&](const Tensor& x) { return net(x); }, inputs, {.passes = passes});
  return [=] { graph.run(inputs); };
}

Call live_inference(Device device, const Passes& passes) {
  const auto net = std::make_shared<nn::Sequential>(tiny_mlp(device));
  const auto function = [=](const Tensor& x) {
    const NoGradGuard no_grad;
    return (*net)(x);
  };
  return calling(function, passes, randn({32, 2}, device));
}

Call step(Device device, const Passes& passes) {
  const auto net = std::make_shared<nn::Sequential>(tiny_mlp(device));
  const auto optimizer = std::make_shared<optim::Adam>(net->parameters());
  const auto function = [=](const Tensor& x, const Tensor& y) {
    optimizer->zero_grad();
    const Tensor loss = mse_loss((*net)(x), y);
    loss.backward();
    optimizer->step();
    return loss;
  };
  return calling(function, passes, randn({32, 2}, device), randn({32, 1}, device));
}

/// For each of `calls`, with one wait at the end.
double microseconds_of(const Call& call, int64_t calls, Device device) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < calls; ++i) call();
  synchronize(device);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  return time.count() / static_cast<double>(calls);
}

int64_t launches_of(const Call& call) {
  int64_t launches = 0;
  const LogSink usual = set_log_sink([&](const LogRecord& record) {
    launches += std::ranges::count(record.fields, "launch", &LogField::value);
  });
  const LogLevel level = log_level();
  set_log_level(LogLevel::kDebug);
  call();
  set_log_level(level);
  set_log_sink(usual);
  return launches;
}

void compare(const Workload& workload, Device device) {
  constexpr int kRounds = 15;
  constexpr double kRoundMicroseconds = 1e5;
  const std::array<Passes, 3> ways{
      {{.fuse_elementwise = false, .whole_kernels = false}, {.whole_kernels = false}, {}}};
  std::array<Call, 3> calls;
  std::array<int64_t, 3> counts{};
  std::array<std::vector<double>, 3> times;
  for (size_t i = 0; i < ways.size(); ++i) {
    calls[i] = workload.make(device, ways[i]);
    microseconds_of(calls[i], 8, device);
    counts[i] = 1 + static_cast<int64_t>(kRoundMicroseconds / microseconds_of(calls[i], 8, device));
  }
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < ways.size(); ++i)
      times[i].push_back(microseconds_of(calls[i], counts[i], device));
  }
  fmt::print("{:<20}", workload.name);
  for (size_t i = 0; i < ways.size(); ++i) {
    std::ranges::sort(times[i]);
    fmt::print(" {:>9.1f} us ({:>3})", times[i][kRounds / 2], launches_of(calls[i]));
  }
  fmt::print(" {:>9.1f}x\n", times[0][kRounds / 2] / times[2][kRounds / 2]);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3 || argv[1] != std::string_view("--device"))
    throw std::runtime_error("usage: ./run bench --whole --device D");
  const Device device(argv[2]);
  fmt::print("{}\nOn {}, with the launches of kernels outside captured graphs in brackets:\n",
             describe_devices(), device);
  fmt::print("{:<20} {:>18} {:>18} {:>18} {:>10}\n", "", "unfused", "elementwise", "whole", "gain");
  for (const Workload& workload :
       {Workload{"chain", chain}, Workload{"tiny_mlp, traced", inference},
        Workload{"tiny_mlp, compiled", live_inference}, Workload{"tiny_mlp_step", step}})
    compare(workload, device);
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
