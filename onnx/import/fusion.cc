#include <keen/onnx/import/fusion.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_map>

namespace keen::detail::onnx {
namespace {

template <class T>
const T* attribute_of(const ModelNode& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &NodeAttribute::name);
  return found != node.attributes.end() ? std::get_if<T>(&found->value) : nullptr;
}

/// Follows values from their makers to their readers. Every function takes null, and gives it back.
class Matcher {
 public:
  explicit Matcher(ModelGraph& graph) {
    for (const Initializer& each : graph.initializers) constants_[each.name] = each.value;
    for (ModelNode& node : graph.nodes) {
      if (const Tensor* value = constant_of(node)) constants_[node.outputs[0]] = *value;
      for (const std::string& input : node.inputs) readers_[input].push_back(&node);
      note_subgraphs(node);
    }
    for (const Declared& output : graph.outputs) readers_[output.name].push_back(nullptr);
  }

  /// The `op` that reads the node's one output, if that has `count` readers in all.
  ModelNode* next(const ModelNode* node, std::string_view op, size_t count = 1) {
    if (node == nullptr || node->outputs.size() != 1) return nullptr;
    const std::vector<ModelNode*>& readers = readers_[node->outputs[0]];
    if (readers.size() != count) return nullptr;
    const auto found = std::ranges::find_if(
        readers, [&](auto* each) { return each != nullptr && each->op == op; });
    return found != readers.end() ? *found : nullptr;
  }

  /// The input of a binary `node` that does not come from `before`.
  static const std::string& other(const ModelNode* node, const ModelNode* before) {
    return node->inputs[node->inputs[0] == before->outputs[0] ? 1 : 0];
  }

  const Tensor* constant(const std::string& name, int64_t rank) const {
    const auto found = constants_.find(name);
    return found != constants_.end() && found->second.dim() == rank ? &found->second : nullptr;
  }

  /// NaN unless it is a constant with no dimensions.
  double number(const std::string& name) const {
    const Tensor* value = constant(name, 0);
    return value != nullptr && value->dtype() == kFloat32 ? value->item<double>() : NAN;
  }

  bool is_mean_of_rows(const ModelNode* node) const {
    if (node == nullptr || node->op != "ReduceMean") return false;
    const auto* keeps = attribute_of<int64_t>(*node, "keepdims");
    const auto* axes = attribute_of<std::vector<int64_t>>(*node, "axes");
    return keeps != nullptr && *keeps == 1 && axes != nullptr && *axes == std::vector<int64_t>{-1};
  }

 private:
  /// What a subgraph reads must stay.
  void note_subgraphs(const ModelNode& node) {
    for (const NodeAttribute& attribute : node.attributes) {
      if (attribute.graph == nullptr) continue;
      for (const Declared& output : attribute.graph->outputs)
        readers_[output.name].push_back(nullptr);
      for (const ModelNode& inner : attribute.graph->nodes) {
        for (const std::string& input : inner.inputs) readers_[input].push_back(nullptr);
        note_subgraphs(inner);
      }
    }
  }

  std::unordered_map<std::string, Tensor> constants_;
  std::unordered_map<std::string, std::vector<ModelNode*>> readers_;
};

/// The last of `nodes` becomes `fused`, and the others go.
void replace(std::initializer_list<ModelNode*> nodes, ModelNode fused) {
  ModelNode& last = **std::rbegin(nodes);
  fused.outputs = last.outputs;
  fused.name = last.name;
  fused.opset = kNewestOpset;
  for (ModelNode* node : nodes) node->op.clear();
  last = std::move(fused);
}

void fuse_layer_norm(Matcher& graph, ModelNode* mean) {
  ModelNode* centered = graph.next(mean, "Sub");
  ModelNode* squares = graph.next(centered, "Pow", 2);
  ModelNode* variance = graph.next(squares, "ReduceMean");
  ModelNode* shifted = graph.next(variance, "Add");
  ModelNode* deviation = graph.next(shifted, "Sqrt");
  ModelNode* unit = graph.next(deviation, "Div");
  ModelNode* scaled = graph.next(unit, "Mul");
  ModelNode* last = graph.next(scaled, "Add");
  if (last == nullptr || !graph.is_mean_of_rows(mean) || !graph.is_mean_of_rows(variance) ||
      centered->inputs[0] != mean->inputs[0] || unit->inputs[0] != centered->outputs[0] ||
      graph.number(squares->inputs[1]) != 2)
    return;
  const double epsilon = graph.number(Matcher::other(shifted, variance));
  const std::string weight = Matcher::other(scaled, unit);
  const std::string bias = Matcher::other(last, scaled);
  if (std::isnan(epsilon) || graph.constant(weight, 1) == nullptr ||
      graph.constant(bias, 1) == nullptr)
    return;
  replace({mean, centered, squares, variance, shifted, deviation, unit, scaled, last},
          {"LayerNormalization",
           {mean->inputs[0], weight, bias},
           {},
           {{{"axis", -1}}, {{"epsilon", epsilon}}}});
}

void fuse_gelu(Matcher& graph, ModelNode* scaled) {
  ModelNode* erf = graph.next(scaled, "Erf");
  ModelNode* shifted = graph.next(erf, "Add");
  ModelNode* first = graph.next(shifted, "Mul");
  ModelNode* last = graph.next(first, "Mul");
  if (last == nullptr || graph.number(scaled->inputs[1]) != std::numbers::sqrt2_v<float> ||
      graph.number(Matcher::other(shifted, erf)) != 1)
    return;
  const std::string x = scaled->inputs[0];
  const std::string& a = Matcher::other(first, shifted);
  const std::string& b = Matcher::other(last, first);
  if ((a == x && graph.number(b) == 0.5) || (b == x && graph.number(a) == 0.5))
    replace({scaled, erf, shifted, first, last}, {"Gelu", {x}});
}

/// The bias becomes a third input, which no MatMul of a file can have.
void fuse_bias(Matcher& graph, ModelNode* product) {
  ModelNode* sum = graph.next(product, "Add");
  if (sum == nullptr || product->inputs.size() != 2) return;
  const std::string name = Matcher::other(sum, product);
  const Tensor* weight = graph.constant(product->inputs[1], 2);
  const Tensor* bias = graph.constant(name, 1);
  if (weight != nullptr && bias != nullptr && bias->size(0) == weight->size(1) &&
      weight->is_floating_point())
    replace({product, sum}, {"MatMul", {product->inputs[0], product->inputs[1], name}});
}

}  // namespace

const Tensor* constant_of(const ModelNode& node) {
  return node.op == "Constant" && node.attributes.size() == 1 ? attribute_of<Tensor>(node, "value")
                                                              : nullptr;
}

void fuse_patterns(ModelGraph& graph) {
  Matcher matcher(graph);
  for (ModelNode& node : graph.nodes) {
    if (node.op == "ReduceMean") fuse_layer_norm(matcher, &node);
    if (node.op == "Div") fuse_gelu(matcher, &node);
    if (node.op == "MatMul") fuse_bias(matcher, &node);
  }
  std::erase_if(graph.nodes, [](const ModelNode& node) { return node.op.empty(); });
}

}  // namespace keen::detail::onnx
