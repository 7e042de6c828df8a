#pragma once

#include <keen/autograd/tensor_function.h>
#include <keen/graph/async_run.h>
#include <keen/graph/options.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace keen {

class Graph;
class StateDict;

namespace detail::ir {
class Executable;
/// Throws if the graph was moved from.
const Executable& executable_of(const Graph& graph);
}  // namespace detail::ir

/// An input or a result of a graph.
struct TensorSignature {
  std::string name = {};
  Dtype dtype = kFloat32;
  Device device = {};
  /// Integers, or expressions of the dynamic sizes.
  Shape sizes = {};
  /// False for a result that is an undefined tensor, of which only the name holds.
  bool is_defined = true;
};

/// What a graph takes and gives.
struct GraphSignature {
  std::vector<TensorSignature> inputs = {};
  std::vector<TensorSignature> outputs = {};
  /// Each size of an input that may vary, with its name and its bounds.
  std::vector<DynamicSize> dynamic = {};
};

/// "images: float32 [batch, 784] on cpu".
std::string to_string(const TensorSignature& tensor);
/// One line for each input, result and name of a dynamic size.
std::string to_string(const GraphSignature& signature);

/// The ops of a traced function, with copies of the tensors that it captured. What it writes to
/// those lasts from run to run. Copies of a Graph share it, and any number of threads may run it at
/// once; if it has such state, they take turns.
class Graph {
 public:
  explicit Graph(std::shared_ptr<const detail::ir::Executable> executable)
      : executable_(std::move(executable)) {}

  /// The names, dtypes, devices and sizes of its inputs and results.
  GraphSignature signature() const;

  /// Replays the ops. Each input must be like its example, but for the sizes that are dynamic. The
  /// results have no history.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;
  /// The same by the names of the signature. A missing or an unknown name is an error.
  StateDict run_named(const StateDict& inputs) const;
  /// Checks and copies the inputs, and leaves the run to another thread. The runs of a graph with
  /// state keep the order of the calls, those of run() included. It throws if the graph writes to
  /// an input.
  AsyncRun run_async(const std::vector<Tensor>& inputs) const;

  /// Writes a .keen file, or readable text if the name ends in .mlir, or ONNX for .onnx. What was
  /// there is replaced only once the new file is whole.
  void save(const std::string& path) const;
  /// Reads and checks any of those. An ONNX model is traced with the dynamic sizes that it
  /// declares.
  static Graph load(const std::string& path, const GraphLoadOptions& options = {});

  /// One line for each op, for people to read.
  friend std::string to_string(const Graph& graph);

 private:
  friend const detail::ir::Executable& detail::ir::executable_of(const Graph& graph);
  std::shared_ptr<const detail::ir::Executable> executable_;
};

std::ostream& operator<<(std::ostream& out, const Graph& graph);

namespace detail {

/// `arity` is the number of tensors that the function takes, or -1 for any.
Graph trace(const TensorFunction& function, int arity, const std::vector<Tensor>& examples,
            const TraceOptions& options);

/// Finds how many tensors `function` takes, by trying one more each time.
template <class Function, size_t... kIndex>
Graph trace_spread(Function& function, const std::vector<Tensor>& examples,
                   const TraceOptions& options, std::index_sequence<kIndex...> /*indices*/) {
  constexpr size_t kArity = sizeof...(kIndex);
  static_assert(kArity <= 16, "a traced function takes tensors, or one vector of them");
  if constexpr (requires { function(examples[kIndex]...); }) {
    const auto spread = [&]([[maybe_unused]] const std::vector<Tensor>& inputs) {
      return as_list(function(inputs[kIndex]...));
    };
    return trace(spread, kArity, examples, options);
  } else if constexpr (kArity == 1 && requires { function(examples); }) {
    const auto whole = [&](const std::vector<Tensor>& inputs) { return as_list(function(inputs)); };
    return trace(whole, -1, examples, options);
  } else {
    return trace_spread(function, examples, options, std::make_index_sequence<kArity + 1>());
  }
}

}  // namespace detail

/// Records the ops that `function` calls on tensors like `examples`, without running them. It takes
/// tensors or a vector of them, and returns a tensor or a vector. It may take gradients and write
/// to tensors, and yet leaves them all as they were. Reading a value that it computes throws.
template <class Function>
Graph trace(Function&& function, const std::vector<Tensor>& examples,
            const TraceOptions& options = {}) {
  return detail::trace_spread(function, examples, options, std::index_sequence<>());
}

}  // namespace keen
