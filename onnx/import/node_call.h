#pragma once

// What the translation of an ONNX op into Keen's ops is written with.

#include <absl/functional/function_ref.h>
#include <keen/core/fail.h>
#include <keen/onnx/import/value.h>
#include <keen/onnx/model.h>

#include <functional>
#include <map>

namespace keen::detail::onnx {

using Integers = std::vector<int64_t>;
using Tensors = std::vector<Tensor>;

/// A node's outputs. Those past the last that the file names may be left out.
struct Outputs {
  Outputs(Tensor only) : values{std::move(only)} {}
  Outputs(Value only) : values{std::move(only)} {}
  Outputs(const Tensors& several) : values(several.begin(), several.end()) {}
  Outputs(Values several) : values(std::move(several)) {}

  Values values;
};

/// One run of one node.
class NodeCall {
 public:
  using RunGraph = absl::FunctionRef<Values(size_t attribute, Values inputs)>;

  NodeCall(const ModelNode& node, const Values& inputs, Setting setting, RunGraph run_graph)
      : node_(node), inputs_(inputs), setting_(setting), run_graph_(run_graph) {}

  int64_t opset() const { return node_.opset; }
  const Setting& setting() const { return setting_; }
  TensorOptions options(Dtype dtype) const { return {dtype, setting_.device}; }
  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t output) const {
    return output < output_count() && !node_.outputs[output].empty();
  }

  const Values& values() const { return inputs_; }
  const Value& value(size_t input) const;
  bool is_given(size_t input) const { return value(input).kind != Value::kAbsent; }
  /// Undefined for an input that is left out.
  Tensor operator[](size_t input) const { return value(input).on(setting_); }
  Tensors tensors() const;
  /// The one element of an input, read on the host.
  Dim size_in(size_t input) const { return only(value(input).dims()); }
  int64_t integer_in(size_t input) const { return only(value(input).numbers<int64_t>()); }
  double real_in(size_t input) const { return only(value(input).numbers<double>()); }

  // Attributes have the defaults of the node's opset. Reading one that is missing throws.

  bool has(std::string_view name) const { return find(name) != nullptr; }
  template <class T>
  const T& get(std::string_view name) const {
    const T* found = std::get_if<T>(&require(name).value);
    if (found == nullptr) refuse("the attribute {} has the wrong type", name);
    return *found;
  }
  int64_t integer(std::string_view name) const { return get<int64_t>(name); }
  int64_t integer(std::string_view name, int64_t otherwise) const {
    return has(name) ? integer(name) : otherwise;
  }
  /// False in an opset that does not have it yet.
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }
  double real(std::string_view name) const { return get<double>(name); }
  /// Which of `choices` it is, or 0 in an opset that does not have it yet.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// `count` of them, all `otherwise` by default.
  Integers integers(std::string_view name, size_t count, int64_t otherwise) const;
  /// A list that is an attribute in early opsets and an input in later ones.
  std::optional<Integers> list(std::string_view name, size_t input) const;
  /// A dimension, counted from the start.
  int64_t axis(int64_t rank, std::string_view name = "axis") const;
  Dtype dtype(std::string_view name, Dtype otherwise) const;
  /// For an attribute that changes no result here.
  void accept(std::string_view name) const { find(name); }
  Values run(std::string_view graph, Values inputs) const;

  /// Throws if the file gives an attribute that the translation has not looked at.
  void check_all_were_read() const;

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<const Args&...> cause,
                           const Args&... arguments) const {
    fail(ErrorKind::kValue, "", cause, arguments...);
  }

 private:
  const NodeAttribute* find(std::string_view name) const;
  const NodeAttribute& require(std::string_view name) const;

  template <class T>
  T only(const std::vector<T>& elements) const {
    if (elements.size() != 1) refuse("expected one number, but got {}", elements.size());
    return elements[0];
  }

  const ModelNode& node_;
  const Values& inputs_;
  Setting setting_;
  RunGraph run_graph_;
  mutable uint64_t read_ = 0;
};

using Translate = std::function<Outputs(const NodeCall&)>;

struct Importer {
  Translate translate;
  /// On constants it is run on the host, and gives constants.
  bool folds = true;
};

/// By the name of the op.
class Importers : public std::map<std::string, Importer, std::less<>> {
 public:
  void add(const char* op, Translate translate) { emplace(op, Importer{std::move(translate)}); }
  /// For an op that draws, runs graphs, or makes its own kind of Value.
  void add_unfolded(const char* op, Translate translate) {
    emplace(op, Importer{std::move(translate), false});
  }
};

const Importers& importers();

// Each family is in the file of its name.
void add_elementwise(Importers& table);
void add_activations(Importers& table);
void add_creation(Importers& table);
void add_shapes(Importers& table);
void add_indexing(Importers& table);
void add_reductions(Importers& table);
void add_products(Importers& table);
void add_windows(Importers& table);
void add_normalization(Importers& table);
void add_resizing(Importers& table);
void add_recurrent(Importers& table);
void add_quantization(Importers& table);
void add_control_flow(Importers& table);
void add_sequences(Importers& table);

/// The unsigned types that Keen only stores, as int64. A uint64 from 2^63 up is refused, since it
/// would have the wrong order there.
Tensor for_arithmetic(const Tensor& x);

/// x.to(), with the rule that a narrow float gives its largest number in place of an infinity.
Tensor converted(const Tensor& x, Dtype dtype, bool saturates);

}  // namespace keen::detail::onnx
