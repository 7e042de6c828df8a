#include <keen/onnx/import/plan.h>

#include <keen/io/limits.h>
#include <keen/onnx/import/fusion.h>
#include <keen/onnx/import/unique_names.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

namespace keen::detail::onnx {
namespace {

/// What an initializer becomes. Of several uses, the latest in this list wins.
enum class Role : uint8_t { kParameter, kBuffer, kConstant, kSize };

Role role_of_use(const std::string& op, size_t input) {
  constexpr std::array<std::string_view, 9> kWithSettings{"Clip",
                                                          "Dropout",
                                                          "Pad",
                                                          "OneHot",
                                                          "Pow",
                                                          "Range",
                                                          "QuantizeLinear",
                                                          "DequantizeLinear",
                                                          "RotaryEmbedding"};
  if ((op == "Resize" || op == "Upsample") && input >= 1) return Role::kSize;
  if (op == "BatchNormalization" && input >= 3) return Role::kBuffer;
  if (op.starts_with("QLinear")) return Role::kConstant;
  return input >= 1 && std::ranges::count(kWithSettings, op) != 0 ? Role::kConstant
                                                                  : Role::kParameter;
}

/// Whether the op's inputs have the role of its output.
bool hands_back(const std::string& op, Role role) {
  constexpr std::array<std::string_view, 12> kOnSizes{"Concat", "Mul",       "Div",     "Add",
                                                      "Sub",    "Floor",     "Ceil",    "Slice",
                                                      "Gather", "Unsqueeze", "Squeeze", "Reshape"};
  return op == "Cast" || op == "Identity" ||
         (role == Role::kSize && std::ranges::count(kOnSizes, op) != 0);
}

class Planner {
 public:
  explicit Planner(const FileName& file) : file_(file), allowance_(file, 0) {}

  Imported finish(ModelGraph graph) {
    plan_->inputs = graph.inputs;
    plan_->outputs = graph.outputs;
    plan_->graph = plan(std::move(graph));
    if (!unsupported_.empty())
      file_.fail("these are not supported: {}", fmt::format("{}", fmt::join(unsupported_, "; ")));
    Imported imported{plan_, {}, {}};
    UniqueNames keys;
    for (auto& [slot, weight] : weights_) {
      const Tensor& value = weight.value;
      const Role role = roles_[slot];
      const bool is_real = value.is_floating_point() && !is_storage_only(value.dtype());
      if ((role >= Role::kConstant || !is_real || value.dim() == 0) &&
          value.numel() <= kMostKnown) {
        plan_->start[slot] = Value::constant(value);
        continue;
      }
      // Two subgraphs may use one name.
      const std::string key = keys.take(weight.name);
      const bool is_trained = is_real && role == Role::kParameter;
      (is_trained ? plan_->parameters : plan_->buffers).push_back({key, slot});
      (is_trained ? imported.parameters : imported.buffers).push_back(value);
    }
    return imported;
  }

 private:
  struct Scope {
    std::unordered_map<std::string, Slot> slots;
    /// For its own values, the last step that needs each.
    std::map<Slot, size_t> last_uses;
    size_t step = 0;
  };

  Slot define(const std::string& name) {
    if (name.empty()) return kNoSlot;
    const Slot slot = plan_->start.size();
    plan_->start.emplace_back();
    if (!scopes_.back().slots.emplace(name, slot).second)
      file_.fail("\"{}\" is defined twice", name);
    return slot;
  }

  Slot use(const std::string& name) {
    if (name.empty()) return kNoSlot;
    for (size_t i = scopes_.size(); i-- > 0;) {
      const auto found = scopes_[i].slots.find(name);
      if (found == scopes_[i].slots.end()) continue;
      if (!weights_.contains(found->second)) scopes_[i].last_uses[found->second] = scopes_[i].step;
      return found->second;
    }
    file_.fail("\"{}\" is used before it is defined", name);
  }

  void add_weight(Initializer initializer, Role role) {
    if (initializer.name.empty()) file_.fail("a constant has no name");
    const Slot slot = define(initializer.name);
    weights_.emplace(slot, std::move(initializer));
    roles_[slot] = role;
  }

  void check_support(const Step& step) {
    const ModelNode& node = step.node;
    if (step.importer == nullptr && !node.has_function)
      unsupported_.insert(fmt::format("{} of opset {}", node.op, node.opset));
    for (const NodeAttribute& attribute : node.attributes) {
      const int64_t* code = std::get_if<int64_t>(&attribute.value);
      const bool is_type = attribute.name == "to" || attribute.name.ends_with("dtype") ||
                           attribute.name == "output_datatype";
      if (is_type && code != nullptr && *code != 0 && !dtype_of(*code))
        unsupported_.insert(
            fmt::format("{} of opset {} to the type {}", node.op, node.opset, type_name(*code)));
    }
  }

  Step plan(ModelNode node) {
    const auto found = importers().find(node.op);
    Step step{std::move(node), found != importers().end() ? &found->second : nullptr};
    if (step.importer == nullptr) step.expansions = std::make_unique<Expansions>();
    check_support(step);
    for (const std::string& name : step.node.inputs) step.inputs.push_back(use(name));
    for (size_t i = 0; i < step.node.attributes.size(); ++i) {
      const std::shared_ptr<ModelGraph> graph = std::move(step.node.attributes[i].graph);
      if (graph == nullptr) continue;
      step.graphs.resize(step.node.attributes.size());
      step.graphs[i] = plan(std::move(*graph));
    }
    for (const std::string& name : step.node.outputs)
      scopes_.back().last_uses[step.outputs.emplace_back(define(name))] = scopes_.back().step;
    return step;
  }

  void assign_roles(const PlannedGraph& graph) {
    for (const Step& step : std::views::reverse(graph.steps)) {
      const Role later = step.outputs.empty() || step.outputs[0] == kNoSlot
                             ? Role::kParameter
                             : roles_[step.outputs[0]];
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        Role& role = roles_[step.inputs[i]];
        role =
            std::max(role, hands_back(step.node.op, later) ? later : role_of_use(step.node.op, i));
      }
    }
  }

  /// PyTorch stores equal weights once, and gives the others their names by an Identity.
  bool copies_weight(const ModelNode& node) {
    if (node.op != "Identity" || node.outputs[0].empty()) return false;
    const auto found = weights_.find(use(node.inputs[0]));
    if (found == weights_.end()) return false;
    allowance_.take(found->second.value.nbytes(), "copies of weights");
    add_weight({node.outputs[0], found->second.value.clone()}, roles_[found->first]);
    return true;
  }

  PlannedGraph plan(ModelGraph graph) {
    fuse_patterns(graph);
    scopes_.emplace_back();
    PlannedGraph planned;
    for (const Declared& input : graph.inputs) planned.inputs.push_back(define(input.name));
    for (Initializer& each : graph.initializers) {
      allowance_.add_source(each.value.nbytes());
      add_weight(std::move(each), Role::kParameter);
    }
    for (ModelNode& node : graph.nodes) {
      if (const Tensor* value = constant_of(node)) {
        allowance_.add_source(value->nbytes());
        add_weight({node.outputs[0], *value}, Role::kConstant);
      } else if (!copies_weight(node)) {
        planned.steps.push_back(plan(std::move(node)));
        ++scopes_.back().step;
      }
    }
    for (const Declared& output : graph.outputs) planned.outputs.push_back(use(output.name));
    for (const auto& [slot, step] : scopes_.back().last_uses) {
      if (step < planned.steps.size()) planned.steps[step].dropped.push_back(slot);
    }
    assign_roles(planned);
    scopes_.pop_back();
    return planned;
  }

  const FileName& file_;
  limits::Allowance allowance_;
  std::shared_ptr<Plan> plan_ = std::make_shared<Plan>();
  std::vector<Scope> scopes_;
  std::map<Slot, Initializer> weights_;
  std::unordered_map<Slot, Role> roles_;
  std::set<std::string> unsupported_;
};

}  // namespace

Imported plan_model(const FileName& file, ModelGraph graph) {
  return Planner(file).finish(std::move(graph));
}

}  // namespace keen::detail::onnx
