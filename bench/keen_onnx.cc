// Keen's side of ./run bench --onnx. The models are in the folder KEEN_MODELS.

#include <malloc.h>

#include <fstream>

#include "keen_library.h"
#include "workloads.h"

namespace bench {
namespace {

using namespace keen;

Instance running(const std::string& name, const std::vector<Tensor>& inputs) {
  const char* folder = std::getenv("KEEN_MODELS");  // NOLINT(concurrency-mt-unsafe)
  const Graph graph = Graph::load(fmt::format("{}/{}", folder != nullptr ? folder : ".", name));
  return predicting<Keen, NoGradGuard>([=] { return graph.run(inputs)[0]; });
}

int64_t resident_bytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stoll(line.substr(key.size())) * 1024;
  }
  throw std::runtime_error("the kernel does not give the process's memory");
}

/// Of the whole process, loading included, and with malloc as any program has it.
int64_t peak_bytes(const std::function<void()>& work) {
  mallopt(M_MMAP_MAX, 1 << 16);        // NOLINT(concurrency-mt-unsafe): there is one thread yet.
  mallopt(M_TRIM_THRESHOLD, 1 << 17);  // NOLINT(concurrency-mt-unsafe)
  const int64_t before = resident_bytes("VmRSS:");
  work();
  return resident_bytes("VmHWM:") - before;
}

Instance resnet50() { return running("resnet50.onnx", {random_tensor<Keen>({1, 3, 224, 224}, 1)}); }

Instance minilm() {
  const Tensor tokens = arange(1000, 1128).unsqueeze(0);
  return running("minilm.onnx", {tokens, ones_like(tokens), zeros_like(tokens)});
}

}  // namespace
}  // namespace bench

int main() {
  using namespace bench;
  return serve({{{"resnet50.onnx", "plain", resnet50}, {"minilm.onnx", "plain", minilm}},
                peak_bytes,
                count_work});
}
