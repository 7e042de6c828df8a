#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/torch.h>

#include <mutex>
#include <unordered_map>

#include "workloads.h"

namespace bench {
namespace {

using torch::Tensor;

struct Torch {
  using Tensor = torch::Tensor;
  using Inference = c10::InferenceMode;
  static Tensor from(const std::vector<float>& values, const std::vector<int64_t>& sizes) {
    return torch::from_blob(const_cast<float*>(values.data()), sizes).clone();
  }
  static std::vector<float> values(const Tensor& tensor) {
    const Tensor dense = tensor.contiguous();
    return {dense.data_ptr<float>(), dense.data_ptr<float>() + dense.numel()};
  }
};

/// Stands in for LibTorch's allocator while memory is measured, and never while time is.
class CountingAllocator final : public c10::Allocator {
 public:
  static int64_t peak_bytes(const std::function<void()>& work) {
    CountingAllocator& self = instance();
    c10::Allocator* usual = c10::GetCPUAllocator();
    self.sizes_.clear();
    self.in_use_ = self.peak_ = 0;
    c10::SetCPUAllocator(&self, UINT8_MAX);
    work();
    c10::SetCPUAllocator(usual, UINT8_MAX);
    return static_cast<int64_t>(self.peak_);
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    const std::scoped_lock lock(mutex_);
    sizes_[data] = bytes;
    peak_ = std::max(peak_, in_use_ += bytes);
    return {data, data, &release, c10::kCPU};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &release; }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  static CountingAllocator& instance() {
    static CountingAllocator allocator;
    return allocator;
  }
  static void release(void* data) {
    CountingAllocator& self = instance();
    const std::scoped_lock lock(self.mutex_);
    if (const auto entry = self.sizes_.extract(data)) self.in_use_ -= entry.mapped();
    c10::free_cpu(data);
  }

  std::mutex mutex_;
  std::unordered_map<void*, size_t> sizes_;
  size_t in_use_ = 0;
  size_t peak_ = 0;
};

struct TinyMlp : torch::nn::Module {
  torch::nn::Linear fc1 = register_module("fc1", torch::nn::Linear(2, 32));
  torch::nn::Linear fc2 = register_module("fc2", torch::nn::Linear(32, 32));
  torch::nn::Linear fc3 = register_module("fc3", torch::nn::Linear(32, 1));
  Tensor forward(const Tensor& x) { return fc3(tanh(fc2(tanh(fc1(x))))); }
};

struct Mlp : torch::nn::Module {
  torch::nn::Linear fc1 = register_module("fc1", torch::nn::Linear(784, 256));
  torch::nn::Linear fc2 = register_module("fc2", torch::nn::Linear(256, 128));
  torch::nn::Linear fc3 = register_module("fc3", torch::nn::Linear(128, 10));
  Tensor forward(const Tensor& x) { return fc3(relu(fc2(relu(fc1(x))))); }
};

struct Cnn : torch::nn::Module {
  torch::nn::Conv2d conv1 =
      register_module("conv1", torch::nn::Conv2d(torch::nn::Conv2dOptions(1, 32, 3).padding(1)));
  torch::nn::Conv2d conv2 =
      register_module("conv2", torch::nn::Conv2d(torch::nn::Conv2dOptions(32, 64, 3).padding(1)));
  torch::nn::Linear fc1 = register_module("fc1", torch::nn::Linear(3136, 128));
  torch::nn::Linear fc2 = register_module("fc2", torch::nn::Linear(128, 10));
  Tensor forward(Tensor x) {
    x = max_pool2d(relu(conv1(x)), 2);
    x = max_pool2d(relu(conv2(x)), 2);
    return fc2(relu(fc1(x.flatten(1))));
  }
};

template <class Net, class Optimizer>
Instance steps_of(const std::vector<int64_t>& input_sizes, const Tensor& y,
                  c10::MemoryFormat format = c10::MemoryFormat::Contiguous) {
  // This sets the strides even with one channel, where contiguous() would see nothing to do.
  const auto lay_out = [format](const Tensor& tensor) {
    return tensor.dim() == 4 ? torch::empty_like(tensor, format).copy_(tensor) : tensor;
  };
  const Tensor x = lay_out(random_tensor<Torch>(input_sizes, 1));
  const auto net = std::make_shared<Net>();
  set_weights<Torch>(net->parameters());
  for (const Tensor& parameter : net->parameters()) parameter.set_data(lay_out(parameter.detach()));
  const auto optimizer = std::make_shared<Optimizer>(net->parameters());
  return training([=] {
    optimizer->zero_grad();
    const Tensor output = net->forward(x);
    Tensor loss = y.is_floating_point() ? mse_loss(output, y) : cross_entropy_loss(output, y);
    loss.backward();
    optimizer->step();
    return loss;
  });
}

Side side() {
  using torch::optim::Adam;
  using torch::optim::AdamW;
  std::vector<Workload> all = op_workloads<Torch>();
  const auto labels = [] { return random_labels<Torch>(128).to(torch::kInt64); };
  all.push_back({"tiny_mlp_step", "plain", [] {
                   return steps_of<TinyMlp, Adam>({32, 2}, random_tensor<Torch>({32, 1}, 2));
                 }});
  all.push_back({"mlp_step", "plain", [=] { return steps_of<Mlp, AdamW>({128, 784}, labels()); }});
  for (const auto format : {c10::MemoryFormat::Contiguous, c10::MemoryFormat::ChannelsLast}) {
    all.push_back({"cnn_step",
                   format == c10::MemoryFormat::Contiguous ? "contiguous" : "channels_last",
                   [=] { return steps_of<Cnn, AdamW>({128, 1, 28, 28}, labels(), format); }});
  }
  return {all, &CountingAllocator::peak_bytes};
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::side()); }
