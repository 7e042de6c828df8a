// Every op's samples with their gradients: traced, optimised, saved in both formats, loaded and
// replayed at other sizes. KEEN_SAMPLE_STEP leaves all but every so many out.

#include "tools/samples/samples.h"

#include <algorithm>

#include "tests/graph/anywhere.h"

namespace keen::test {
namespace {

Tensors inputs_of(const Sample& sample, int64_t n, Device device) {
  Tensors inputs;
  for (const Array& array : draw_inputs(sample, n, 5, kFloat32, n + 7)) {
    const Input& input = sample.inputs[inputs.size()];
    inputs.push_back(
        tensor(array.values, input.dtype.value_or(kFloat32)).view(array.sizes).to(device).detach());
    inputs.back().requires_grad_(input.has_gradient());
  }
  return inputs;
}

class SamplesAnywhere : public testing::TestWithParam<size_t> {};

TEST_P(SamplesAnywhere, ReplayFromFilesWithTheirGradients) {
  const Sample& sample = table()[GetParam()];
  const auto function = [&](const Tensors& inputs) {
    Tensors handles = inputs;
    Tensors results{sample.op(handles)};
    for (const Tensor& input : inputs) {
      if ((sample.properties & kConstant) == 0 && input.requires_grad())
        results.push_back(grad(square(results[0]).sum(), {input}, {.retain_graph = true})[0]);
    }
    return results;
  };
  TraceOptions options{.passes = {.verify = true}};
  for (int64_t input = 0; input < std::ssize(sample.inputs); ++input) {
    const Index& sizes = sample.inputs[input].sizes;
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
      if (sizes[dim] == kN) options.dynamic.push_back({.input = input, .dim = dim, .name = "n"});
    }
  }
  const Device device = test_device();
  const Graph graph = through_files(trace(function, inputs_of(sample, 3, device), options));
  // The order of three or more factors depends on sizes, which a trace has to estimate. And a GPU
  // adds at repeated indices in any order.
  const double allowed =
      sample.name == "einsum" && sample.inputs.size() > 2 ? tolerance(kFloat32) : 0;
  set_deterministic(true);
  for (const int64_t n : {1, 5, 5, 5}) {
    const Tensors inputs = inputs_of(sample, n, device);
    EXPECT_TRUE(all_match(graph.run(inputs), function(inputs), allowed)) << n;
  }
  if (device.is_gpu()) {
    const Graph whole = through_files(graph, /*whole_kernels=*/true);
    const Tensors inputs = inputs_of(sample, 5, device);
    whole.run(inputs);
    const Tensors again = inputs_of(sample, 5, device);
    EXPECT_TRUE(
        all_match(whole.run(again), function(inputs_of(sample, 5, device)), tolerance(kFloat32)));
  }
  set_deterministic(false);
}

std::vector<size_t> traceable_samples() {
  std::vector<size_t> numbers;
  for (size_t i = 0; i < table().size(); i += setting("KEEN_SAMPLE_STEP", 1)) {
    const bool gives_a_bool = table()[i].name == "allclose" || table()[i].name == "equal";
    if ((table()[i].properties & (kEagerOnly | kRandom)) == 0 && !gives_a_bool)
      numbers.push_back(i);
  }
  return numbers;
}

INSTANTIATE_TEST_SUITE_P(Graph, SamplesAnywhere, testing::ValuesIn(traceable_samples()),
                         [](const auto& sample) {
                           std::string name =
                               table()[sample.param].name + "_" + std::to_string(sample.param);
                           std::ranges::replace(name, ' ', '_');
                           return name;
                         });

TEST(RandomSamplesAnywhere, ReplayFromFilesWithTheDrawsOfEagerCode) {
  int64_t traced = 0;
  for (size_t i = 0; i < table().size(); i += setting("KEEN_SAMPLE_STEP", 1)) {
    const Sample& sample = table()[i];
    if ((sample.properties & kRandom) == 0) continue;
    const auto function = [&](Tensors inputs) { return sample.op(inputs); };
    const NoGradGuard no_grad;
    const Tensors inputs = inputs_of(sample, 5, test_device());
    const Graph graph = through_files(trace(function, inputs));
    for (int seed = 0; seed < 3; ++seed) {
      const Tensor expected = (manual_seed(seed), function(inputs_of(sample, 5, test_device())));
      EXPECT_TRUE(
          matches((manual_seed(seed), graph.run(inputs_of(sample, 5, test_device()))[0]), expected))
          << sample.name;
    }
    ++traced;
  }
  EXPECT_GT(traced, 0);
}

}  // namespace
}  // namespace keen::test
