#include <keen/onnx/import/node_call.h>

#include <keen/core/geometry.h>

#include <algorithm>

namespace keen::detail::onnx {

const Value& NodeCall::value(size_t input) const {
  static const Value absent;
  return input < inputs_.size() ? inputs_[input] : absent;
}

Tensors NodeCall::tensors() const {
  Tensors all;
  for (const Value& input : inputs_) all.push_back(input.on(setting_));
  return all;
}

const NodeAttribute* NodeCall::find(std::string_view name) const {
  const auto found = std::ranges::find(node_.attributes, name, &NodeAttribute::name);
  if (found == node_.attributes.end()) return nullptr;
  read_ |= uint64_t{1} << ((found - node_.attributes.begin()) % 64);
  return &*found;
}

const NodeAttribute& NodeCall::require(std::string_view name) const {
  const NodeAttribute* found = find(name);
  if (found == nullptr) refuse("the attribute {} is missing", name);
  return *found;
}

size_t NodeCall::choice(std::string_view name,
                        std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return 0;
  const auto* found = std::ranges::find(choices, get<std::string>(name));
  if (found == choices.end())
    refuse("the {} \"{}\" is not supported, only {}", name, get<std::string>(name),
           fmt::format("{}", fmt::join(choices.begin(), choices.end(), ", ")));
  return found - choices.begin();
}

Integers NodeCall::integers(std::string_view name, size_t count, int64_t otherwise) const {
  Integers given = has(name) ? get<Integers>(name) : Integers(count, otherwise);
  if (given.size() != count) refuse("expected {} {}, but got {}", count, name, given);
  if (std::ranges::any_of(given, [](int64_t each) { return each < 0 || each > INT32_MAX; }))
    refuse("the {} {} are out of range", name, given);
  return given;
}

std::optional<Integers> NodeCall::list(std::string_view name, size_t input) const {
  if (has(name)) return get<Integers>(name);
  if (is_given(input)) return value(input).numbers<int64_t>();
  return std::nullopt;
}

int64_t NodeCall::axis(int64_t rank, std::string_view name) const {
  if (rank == 0) refuse("a tensor with no dimensions has no {}", name);
  return static_cast<int64_t>(wrap_dim("", integer(name), rank));
}

Dtype NodeCall::dtype(std::string_view name, Dtype otherwise) const {
  const int64_t code = integer(name, 0);
  if (code == 0) return otherwise;
  const std::optional<Dtype> found = dtype_of(code);
  if (!found) refuse("the type {} is not supported", type_name(code));
  return setting_.dtype(*found);
}

Values NodeCall::run(std::string_view graph, Values inputs) const {
  return run_graph_(&require(graph) - node_.attributes.data(), std::move(inputs));
}

void NodeCall::check_all_were_read() const {
  for (size_t i = 0; i < node_.attributes.size(); ++i) {
    if (!node_.attributes[i].is_default && (i >= 64 || (read_ >> i & 1) == 0))
      refuse("the attribute {} is not supported", node_.attributes[i].name);
  }
}

const Importers& importers() {
  static const Importers table = [] {
    Importers all;
    for (const auto add :
         {add_elementwise, add_activations, add_creation, add_shapes, add_indexing, add_reductions,
          add_products, add_windows, add_normalization, add_resizing, add_recurrent,
          add_quantization, add_control_flow, add_sequences})
      add(all);
    return all;
  }();
  return table;
}

}  // namespace keen::detail::onnx
