#include <keen/autograd/function.h>

#include <cxxabi.h>
#include <keen/autograd/engine.h>
#include <keen/core/fail.h>
#include <keen/dispatch/backward.h>
#include <keen/dispatch/modes.h>
#include <keen/ops/creation.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

namespace keen::detail {
namespace {

/// The struct's name without its scope.
std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  const std::string name = text != nullptr ? text.get() : type.name();
  const size_t scope = name.ends_with('>') ? std::string::npos : name.rfind("::");
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

bool contains(const std::vector<Tensor>& tensors, const Tensor& tensor) {
  return std::ranges::any_of(tensors, [&](const Tensor& other) { return other.is_same(tensor); });
}

/// What a recorded call keeps for its derivative.
struct Recorded final : Closure {
  struct Kept {
    SavedTensor saved = {};
    bool is_defined = false;
    /// For a higher derivative. A result must not own its own node, so it has its number instead.
    NodePtr history;
    std::optional<size_t> result;
  };
  struct Result {
    Shape sizes;
    TensorOptions options;
  };

  std::string name() const override { return name_of(*type); }
  void free_saved() override {
    for (Kept& value : kept) value.saved.value = Tensor();
  }

  const std::type_info* type = nullptr;
  Node* node = nullptr;
  BackwardFunction backward;
  /// For each tensor argument, the node's edge; none for an undefined one.
  std::vector<std::optional<size_t>> edges;
  std::vector<Result> results;
  std::vector<Kept> kept;
};

[[noreturn]] void throw_misplaced(const std::type_info& type, const char* method,
                                  const char* place) {
  fail(ErrorKind::kAutograd, name_of(type), "{}() can be called only in {}()", method, place);
}

void check_argument(const std::type_info& type, size_t i, size_t count) {
  if (i >= count)
    fail(ErrorKind::kIndex, name_of(type), "there is no tensor {} among the {} in its arguments", i,
         count);
}

struct ForwardContext final : autograd::Context {
  explicit ForwardContext(const std::type_info& type) : type(type) {}

  void save(const std::vector<Tensor>& tensors) override {
    saves.insert(saves.end(), tensors.begin(), tensors.end());
  }
  Tensor saved(size_t /*i*/) override { throw_misplaced(type, "saved", "backward"); }
  bool needs_input_grad(size_t i) const override {
    check_argument(type, i, wanted.size());
    return wanted[i];
  }
  void mark_non_differentiable(const std::vector<Tensor>& results) override {
    constants.insert(constants.end(), results.begin(), results.end());
  }

  const std::type_info& type;
  std::vector<bool> wanted;
  std::vector<Tensor> saves;
  std::vector<Tensor> constants;
};

class BackwardContext final : public autograd::Context {
 public:
  BackwardContext(const Recorded& call, const Backward& pass) : call_(call), pass_(pass) {}

  void save(const std::vector<Tensor>& /*tensors*/) override {
    throw_misplaced(*call_.type, "save", "forward");
  }
  void mark_non_differentiable(const std::vector<Tensor>& /*results*/) override {
    throw_misplaced(*call_.type, "mark_non_differentiable", "forward");
  }

  Tensor saved(size_t i) override {
    if (i >= call_.kept.size()) {
      fail(ErrorKind::kIndex, call_.name(), "there is no saved tensor {}: forward() saved {}", i,
           call_.kept.size());
    }
    const Recorded::Kept& kept = call_.kept[i];
    if (!kept.is_defined) return {};
    check_saved(*call_.node, kept.saved, "saved value");
    Tensor value = new_alias(header_of(kept.saved.value));
    if (is_grad_enabled() && (kept.result || kept.history != nullptr)) {
      set_history(header_of(value), kept.result
                                        ? static_cast<const Engine&>(pass_).history_of(*kept.result)
                                        : share(kept.history.get()));
    }
    return value;
  }

  bool needs_input_grad(size_t i) const override {
    check_argument(*call_.type, i, call_.edges.size());
    const std::optional<size_t> edge = call_.edges[i];
    return edge && pass_.needs(*edge);
  }

  bool has_gradient(size_t result) const { return pass_.grad(result).defined(); }

 private:
  const Recorded& call_;
  const Backward& pass_;
};

void derive_function(const void* attributes, Backward& b) {
  const Recorded& call = **static_cast<const Recorded* const*>(attributes);
  std::vector<Tensor> given(call.results.size());
  for (size_t i = 0; i < given.size(); ++i) {
    given[i] =
        b.grad(i).defined() ? b.grad(i) : zeros(call.results[i].sizes, call.results[i].options);
  }
  BackwardContext context(call, b);
  std::vector<Tensor> gradients = call.backward(context, std::move(given));
  if (gradients.size() != call.edges.size()) {
    fail(ErrorKind::kAutograd, call.name(),
         "backward() returned {} gradients for {} tensor arguments", gradients.size(),
         call.edges.size());
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    const std::optional<size_t> edge = call.edges[i];
    if (!edge || !b.needs(*edge)) continue;
    const TensorOptions options{call.node->edges()[*edge].dtype, call.node->edges()[*edge].device};
    b.set(*edge,
          gradients[i].defined() ? std::move(gradients[i]) : zeros(b.input_sizes(*edge), options));
  }
}

/// Only ever recorded, and never run. Its attribute is the address of a Recorded.
constexpr Op kFunction = [] {
  Op op;
  op.name = "function";
  op.traits = kSeveralGradients;
  op.attribute_bytes = sizeof(void*);
  op.derive = &derive_function;
  return op;
}();

uint64_t version_of(const Tensor& tensor) {
  return header_of(tensor).storage->version.load(std::memory_order_relaxed);
}

/// Gives the results their histories, and returns them under headers of their own: the function may
/// have returned an input, or kept a result.
std::vector<Tensor> record(const ForwardContext& context, const std::vector<Tensor>& inputs,
                           const std::vector<Tensor>& outputs, BackwardFunction backward) {
  auto owner = std::make_unique<Recorded>();
  Recorded* call = owner.get();
  call->type = &context.type;
  call->backward = std::move(backward);
  std::vector<const Tensor*> defined;
  for (const Tensor& input : inputs) {
    call->edges.push_back(input.defined() ? std::optional(defined.size()) : std::nullopt);
    if (input.defined()) defined.push_back(&input);
  }
  const NodePtr node = make_node(kFunction, static_cast<const void*>(&call), Inputs(defined));
  call->node = node.get();
  node->made_extras().closure = std::move(owner);

  std::vector<Tensor> results;
  for (const Tensor& output : outputs) {
    call->results.push_back({output.sym_sizes(), output.options()});
    // A write to one of two tensors that share memory would change the other behind the tape's
    // back.
    const auto shares = [&](const Tensor& other) {
      return other.defined() && other.is_alias_of(output);
    };
    const bool is_shared =
        std::ranges::any_of(inputs, shares) || std::ranges::any_of(results, shares);
    // A quantised tensor cannot have a history, so the result is its values.
    const bool needs_copy =
        is_shared || (output.is_quantized() && !contains(context.constants, output));
    results.push_back(needs_copy ? output.detach().clone() : new_alias(header_of(output)));
    if (!output.is_floating_point() || contains(context.constants, output)) continue;
    set_history(header_of(results.back()), history_of_result(*node, results.size() - 1));
  }

  for (const Tensor& tensor : context.saves) {
    Recorded::Kept& kept = call->kept.emplace_back();
    kept.is_defined = tensor.defined();
    if (!tensor.defined()) continue;
    kept.saved.keep(header_of(tensor));
    for (size_t i = 0; i < outputs.size() && !contains(inputs, tensor); ++i) {
      if (outputs[i].is_same(tensor) && results[i].requires_grad()) kept.result = i;
    }
    if (Node* history = node_of(header_of(tensor)); history != nullptr && !kept.result)
      kept.history = share(history);
  }
  return results;
}

}  // namespace

bool has_gradient(const autograd::Context& context, size_t result) {
  return static_cast<const BackwardContext&>(context).has_gradient(result);
}

std::vector<Tensor> apply_function(const std::type_info& type, const std::vector<Tensor>& inputs,
                                   const ForwardFunction& forward, BackwardFunction backward) {
  ForwardContext context(type);
  std::vector<uint64_t> versions;
  for (const Tensor& input : inputs) {
    context.wanted.push_back(is_grad_enabled() && input.defined() && input.requires_grad());
    versions.push_back(context.wanted.back() ? version_of(input) : 0);
  }
  std::vector<Tensor> outputs = (NoGradGuard(), forward(context));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined())
      fail(ErrorKind::kValue, name_of(type), "result {} of forward() is undefined", i);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (context.wanted[i] && version_of(inputs[i]) != versions[i]) {
      fail(ErrorKind::kAutograd, name_of(type),
           "forward() wrote to its input {}, which requires a gradient; write to a clone()", i);
    }
  }
  if (std::ranges::count(context.wanted, true) > 0)
    return record(context, inputs, outputs, std::move(backward));
  for (Tensor& output : outputs) output = new_alias(header_of(output));
  return outputs;
}

}  // namespace keen::detail
