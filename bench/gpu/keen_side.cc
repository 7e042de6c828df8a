// Keen's side of the GPU table. peer.py has the same workloads for PyTorch.

#include <keen/keen.h>

#include <cmath>

#include "../cnn.h"
#include "../gpt.h"
#include "../workloads.h"

namespace bench {
namespace {

using namespace keen;

/// The driver's choice, in the order of the command line.
struct Settings {
  Device device;
  /// Of the input of the workloads that memory bounds.
  int64_t rows;
  int64_t columns;
  int64_t matmul_size;
};

/// Numbers from [-1, 1), by integer arithmetic on the device: the same on both sides, and quicker
/// than a gigabyte through a pipe.
Tensor noise(const std::vector<int64_t>& sizes, int64_t seed, Device device) {
  constexpr int64_t kPrime = 2147483647;
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  const Tensor x = arange(count, device).add_(seed * 1000003).mul_(48271).remainder_(kPrime);
  return x.mul_(x)
      .remainder_(kPrime)
      .remainder_(65536)
      .to(kFloat32)
      .div_(32768)
      .sub_(1)
      .view(sizes)
      .detach();
}

Tensor labels(const std::vector<int64_t>& sizes, int64_t seed, int64_t classes, Device device) {
  return ((noise(sizes, seed, device) + 1) / 2 * classes).to(kInt64);
}

/// A turn is not over until the device has finished.
Instance finishing(const Instance& instance, Device device) {
  const auto run = [=](int64_t count) {
    instance.run(count);
    synchronize(device);
  };
  return {run, instance.result};
}

/// The result is up to 4,000 elements at an odd step, which reaches all rows and columns.
template <class Work>
Instance inference(Work work) {
  const auto run = [=](int64_t count) {
    const NoGradGuard no_grad;
    for (int64_t i = 0; i < count; ++i) work();
  };
  const auto result = [=] {
    const Tensor all = work().flatten();
    return all.slice(0, 0, all.numel(), (all.numel() / 4000 + 1) | 1).to_vector<float>();
  };
  return {run, result};
}

template <class Net>
Instance steps_of(const Tensor& x, const Tensor& y, Dtype precision = kFloat32) {
  const auto net = std::make_shared<Net>();
  net->to(x.device());
  int64_t seed = 100;
  for (const auto& [name, parameter] : net->named_parameters()) {
    if (name.find("norm") != std::string::npos) continue;
    const auto fan_in = static_cast<double>(parameter.dim() == 1 ? 100 : parameter[0].numel());
    parameter.detach().copy_(noise(parameter.sizes().vec(), ++seed, x.device()) /
                             std::sqrt(fan_in));
  }
  const auto optimizer = std::make_shared<optim::AdamW>(net->parameters());
  return training([=] {
    const Autocast mixed(precision);
    optimizer->zero_grad();
    Tensor loss = cross_entropy((*net)(x), y);
    loss.backward();
    optimizer->step();
    return loss;
  });
}

std::vector<Workload> workloads(const Settings& s) {
  std::vector<Workload> all;
  const Device device = s.device;
  const auto add = [&](const char* name, const std::function<Instance()>& make) {
    all.push_back({name, "plain", [=] { return finishing(make(), device); }});
  };
  const auto sum_of_two = [=](const std::vector<int64_t>& sizes) {
    return inference([a = noise(sizes, 1, device), b = noise(sizes, 2, device)] { return a + b; });
  };
  const auto large = [=] { return noise({s.rows, s.columns}, 1, device); };

  add("add_4", [=] { return sum_of_two({4}); });
  add("copy", [=] { return inference([x = large()] { return x.clone(); }); });
  add("add", [=] { return sum_of_two({s.rows / 2, s.columns}); });
  add("softmax", [=] { return inference([x = large()] { return x.softmax(1); }); });
  add("layer_norm", [=] {
    return inference(
        [x = large(), w = noise({s.columns}, 2, device), b = noise({s.columns}, 3, device)] {
          return layer_norm(x, {x.size(1)}, w, b);
        });
  });
  // Terms that cancelled would leave a sum with few digits to compare.
  add("sum", [=] { return inference([x = large() + 1] { return x.sum(); }); });
  add("matmul", [=] {
    const auto square = [&](int64_t seed) {
      return noise({s.matmul_size, s.matmul_size}, seed, device).to(kBFloat16);
    };
    return inference([a = square(1), b = square(2)] { return matmul(a, b); });
  });
  add("cnn_step", [=] {
    return steps_of<Cnn>(noise({128, 1, 28, 28}, 1, device), labels({128}, 2, 10, device));
  });
  add("gpt_step", [=] {
    return steps_of<Gpt>(labels({16, Gpt::kLength}, 1, Gpt::kVocabulary, device),
                         labels({16 * Gpt::kLength}, 2, Gpt::kVocabulary, device));
  });
  add("gpt2_step", [=] {
    const int64_t batch = device.is_cpu() ? 1 : 16;
    const int64_t length = device.is_cpu() ? 32 : Gpt2::kLength;
    return steps_of<Gpt2>(labels({batch, length}, 1, Gpt2::kVocabulary, device),
                          labels({batch * length}, 2, Gpt2::kVocabulary, device), kBFloat16);
  });
  return all;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  if (argc != 5) throw std::runtime_error("usage: bench_gpu DEVICE ROWS COLUMNS MATMUL_SIZE");
  keen::set_allow_tf32(false);
  const bench::Settings settings{argv[1], std::stoll(argv[2]), std::stoll(argv[3]),
                                 std::stoll(argv[4])};
  return bench::serve({bench::workloads(settings), nullptr});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
