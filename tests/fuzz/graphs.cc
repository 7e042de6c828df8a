#include <keen/graph/executable.h>
#ifdef KEEN_FUZZES_ONNX
#include <keen/onnx.h>
#endif

#include <algorithm>
#include <cmath>

#include "tests/fuzz/budget.h"
#include "tests/fuzz/checksums.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/targets.h"
#include "tools/samples/samples.h"

namespace keen::fuzz {
namespace {

namespace ir = detail::ir;

int64_t size_within(int64_t min, int64_t max) { return std::max(min, std::min<int64_t>(3, max)); }

/// Whether any value is too large to be worth a run. A size that is read from values passes.
bool is_heavy(const ir::Program& program, const std::vector<detail::Binding>& bindings) {
  for (const Tensor& value : program.values) {
    double count = 1;
    attempt([&] {
      for (const Dim size : ir::substituted(detail::sizes_of(value), bindings))
        count *= static_cast<double>(size.value());
    });
    if (count > kMostElements) return true;
  }
  return std::ranges::any_of(program.instructions, [&](const ir::Instruction& instruction) {
    return std::ranges::any_of(instruction.regions,
                               [&](const auto& region) { return is_heavy(*region, bindings); });
  });
}

/// From 0 to 2, or in half of the calls with extreme values among those.
Tensor values_for(const Shape& shape, Dtype dtype) {
  const Tensor choices = is_floating_point(dtype)
                             ? tensor({0.0, 1.0, 2.0, -1.0, 0.5, 1e30, INFINITY, NAN})
                             : tensor({0, 1, 2, -1, -2, int64_t{1} << 40, INT64_MAX, INT64_MIN});
  const bool is_plain = randint(2, {}).item<bool>();
  return choices.take(randint(is_plain ? 3 : choices.numel(), shape)).to(dtype);
}

Tensors inputs_for(const GraphSignature& signature) {
  std::vector<Shape> shapes;
  shapes.reserve(signature.inputs.size());
  for (const TensorSignature& input : signature.inputs) shapes.push_back(input.sizes);
  for (const DynamicSize& size : signature.dynamic)
    shapes[size.input][size.dim] = size_within(size.min, size.max);
  Tensors inputs;
  for (const TensorSignature& input : signature.inputs) {
    const Shape& shape = shapes[inputs.size()];
    if (empty(shape, Device(kMeta)).numel() > kMostElements) throw std::bad_alloc();
    inputs.push_back(values_for(shape, input.dtype));
  }
  return inputs;
}

void use(const Graph& graph) {
  to_string(graph);
  const ir::Program& program = ir::executable_of(graph).program();
  std::vector<detail::Binding> bindings;
  bindings.reserve(program.symbols.size());
  for (const ir::Symbol& symbol : program.symbols)
    bindings.push_back({symbol.symbol, size_within(symbol.min, symbol.max)});
  if (is_heavy(program, bindings)) return;
  const TimeBudget budget;
  attempt([&] {
    // A plan is made for the second run, and refined for the third.
    for (int run = 0; run < 3; ++run) {
      for (const Tensor& result : graph.run(inputs_for(graph.signature()))) touch(result);
    }
  });
}

/// What loads in one format must load in the other.
void run_file(const std::string& bytes, const std::string& name, const std::string& other) {
  manual_seed(std::hash<std::string>()(bytes));
  const std::string path = write_scratch(name, bytes);
  const GraphLoadOptions options{.device = Device(kCPU), .passes = {.verify = true}};
  const Graph graph = Graph::load(path, options);
  if (attempt([&] { graph.save(scratch_path(other)); })) {
    try {
      Graph::load(scratch_path(other), options);
    } catch (const Error& error) {
      report(std::string("a saved graph does not load: ") + error.what());
    }
  }
  use(graph);
}

Graph graph_of(const test::Sample& sample, bool has_gradients) {
  Tensors inputs;
  TraceOptions options;
  for (const test::Array& array : draw_inputs(sample, 3, 5, kFloat32, 0)) {
    const test::Input& input = sample.inputs[inputs.size()];
    for (int64_t dim = 0; dim < std::ssize(input.sizes); ++dim) {
      if (input.sizes[dim] == test::kN) options.dynamic.push_back({std::ssize(inputs), dim, "n"});
    }
    inputs.push_back(
        tensor(array.values, input.dtype.value_or(kFloat32)).view(array.sizes).detach());
    inputs.back().requires_grad_(has_gradients && input.has_gradient());
  }
  const auto function = [&](const Tensors& given) {
    Tensors handles = given;
    Tensors results{sample.op(handles)};
    if (results[0].requires_grad() && given[0].requires_grad())
      results.push_back(grad(square(results[0]).sum(), {given[0]})[0]);
    return results;
  };
  return trace(function, inputs, options);
}

Graph loops_and_branches() {
  const Tensor weight = eye(3);
  const auto function = [&](const Tensor& start) {
    const Tensors last = while_loop(
        [](const Tensor& /*x*/, const Tensor& turn) { return turn < 3; },
        [&](const Tensor& x, const Tensor& turn) {
          return Tensors{
              cond(
                  turn == 1, [&] { return tanh(matmul(x, weight)); }, [&] { return x * 2; }),
              turn + 1};
        },
        {start, zeros({}, kInt64)});
    return last[0].masked_select(last[0] > 0);
  };
  return trace(function, {ones({2, 3})}, {.dynamic = {{0, 0, "n"}}});
}

/// Each sample that the format can hold.
Seeds seeds_in(const std::string& extension) {
  const auto bytes_of_graph = [&](const Graph& graph) {
    return saved("seed" + extension, [&](const auto& path) { graph.save(path); });
  };
  Seeds seeds{bytes_of_graph(loops_and_branches())};
  for (const test::Sample& sample : test::table()) {
    if ((sample.properties & (test::kEagerOnly | test::kHeavy)) != 0) continue;
    attempt([&] { seeds.push_back(bytes_of_graph(graph_of(sample, extension != ".onnx"))); });
  }
  if (extension != ".onnx") seeds.push_back(contents(KEEN_TESTS_DIR "/graph/graph_v1" + extension));
  if (extension == ".keen") seeds.push_back(contents(KEEN_TESTS_DIR "/nn/quantized_v1.keen"));
  return seeds;
}

#ifdef KEEN_FUZZES_ONNX
void run_onnx(const std::string& bytes) {
  manual_seed(std::hash<std::string>()(bytes));
  std::optional<Graph> graph;
  {
    const WorkBudget budget;
    const OnnxModule model = onnx_import(write_scratch("file.onnx", bytes));
    attempt([&] {
      for (const Tensor& result : model(inputs_for(model.signature()))) touch(result);
      graph = model.graph({.verify = true});
    });
  }
  if (graph) use(*graph);
}
#endif

}  // namespace

void add_graph_targets(Targets& targets) {
  targets.push_back(
      {"keen",
       [](const std::string& bytes) { run_file(mended_graph(bytes), "file.keen", "again.mlir"); },
       [] { return seeds_in(".keen"); }});
  targets.push_back({"mlir",
                     [](const std::string& bytes) { run_file(bytes, "file.mlir", "again.keen"); },
                     [] { return seeds_in(".mlir"); }});
#ifdef KEEN_FUZZES_ONNX
  targets.push_back({"onnx", run_onnx, [] { return seeds_in(".onnx"); }});
#endif
}

}  // namespace keen::fuzz
