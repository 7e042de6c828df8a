#pragma once

// A model that is ready to run: names are numbers, each node has its translation, and each value
// is dropped after its last use.

#include <keen/io/file.h>
#include <keen/onnx/import/node_call.h>

#include <mutex>

namespace keen::detail::onnx {

/// A value's place in a run. Subgraphs have places in the same list.
using Slot = size_t;
/// It is always absent.
inline constexpr Slot kNoSlot = 0;

struct Plan;
struct Step;

struct PlannedGraph {
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Step> steps;
};

/// A node's function bodies, by the dtypes and shapes of its inputs.
struct Expansions {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Plan>> plans;
};

struct Step {
  ModelNode node;
  /// Null for an op that runs as its function body.
  const Importer* importer = nullptr;
  std::unique_ptr<Expansions> expansions = {};
  std::vector<Slot> inputs = {};
  std::vector<Slot> outputs = {};
  std::vector<Slot> dropped = {};
  /// One for each attribute, if any is a graph.
  std::vector<PlannedGraph> graphs = {};
};

struct NamedSlot {
  std::string name;
  Slot slot;
};

struct Plan {
  std::vector<Declared> inputs;
  std::vector<Declared> outputs;
  /// What a run starts with: constants, and absent values.
  Values start = Values(1);
  std::vector<NamedSlot> parameters;
  std::vector<NamedSlot> buffers;
  PlannedGraph graph;
};

/// A plan, and the tensors for its parameters and buffers.
struct Imported {
  std::shared_ptr<const Plan> plan;
  Tensors parameters;
  Tensors buffers;
};

/// Throws if ops are not supported, or if a name is used before it is defined.
Imported plan_model(const FileName& file, ModelGraph graph);

/// Runs the plan's graph, or one within it, on the values of a run.
Values run_graph(const PlannedGraph& graph, Values& slots, Values inputs, const Setting& setting);

/// The node's outputs as Dims, if all its inputs are known and its arithmetic is that of sizes.
/// `on_host` runs its translation on constants.
std::optional<Values> fold_sizes(const ModelNode& node, const Values& inputs,
                                 absl::FunctionRef<Values(const Values&)> on_host);

}  // namespace keen::detail::onnx
