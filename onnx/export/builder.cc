#include <keen/onnx/export/builder.h>

#include <keen/core/dim_parts.h>
#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/ops/creation.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace keen::detail::onnx {
namespace {

Declared declare(const std::string& name, const Tensor& like) {
  std::vector<DeclaredSize> sizes;
  for (const Dim size : sizes_of(like)) {
    const std::string text = to_string(size);
    // A size that is read from values may differ from one turn of a loop to the next.
    sizes.push_back(!size.is_symbolic()
                        ? DeclaredSize{size.value()}
                        : DeclaredSize{{}, text.find("__") == std::string::npos ? text : ""});
  }
  return {name, like.dtype(), sizes};
}

/// Names are unique in the whole model, so one set serves its subgraphs too.
void keep_needed(ModelGraph& graph, std::unordered_set<std::string>& needed,
                 std::vector<std::string>& complaints) {
  for (const Declared& output : graph.outputs) needed.insert(output.name);
  std::vector<ModelNode> kept;
  for (ModelNode& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs,
                             [&](const std::string& name) { return needed.contains(name); }))
      continue;
    if (node.op.empty()) complaints.push_back(node.name);
    // An optional output that is named would be worked out.
    if (node.op == "MaxPool" && !needed.contains(node.outputs.back())) node.outputs.pop_back();
    needed.insert(node.inputs.begin(), node.inputs.end());
    for (const NodeAttribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) keep_needed(*attribute.graph, needed, complaints);
    }
    kept.push_back(std::move(node));
  }
  graph.nodes.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

}  // namespace

Term Builder::add(std::string_view stem, Dtype dtype) {
  std::string name = fmt::format("{}_{}", stem, values_.size());
  while (reserved_.contains(name)) name += "_";
  values_.push_back({std::move(name), dtype});
  return {this, values_.size() - 1};
}

Term Builder::input(const std::string& name, const Tensor& like) {
  const Term term = add("argument", like.dtype());
  if (!name.empty()) values_.back().name = name;
  scopes_.back().graph.inputs.push_back(declare(name_of(term), like));
  return term;
}

void Builder::output(const std::string& name, Term term, const Tensor& like) {
  // A value may be an input, a constant or two outputs, and each output needs a name of its own.
  const Term own = node("Identity", {term});
  if (!name.empty()) scopes_.back().graph.nodes.back().outputs[0] = values_.back().name = name;
  scopes_.back().graph.outputs.push_back(declare(name_of(own), like));
}

Term Builder::constant(const Tensor& value) {
  const auto make = [&](const char* stem) {
    const Term term = add(stem, value.dtype());
    values_.back().constant = value.cpu();
    return term;
  };
  // Equal weights stay apart, to be trained apart after an import.
  if (value.dim() > (value.is_floating_point() ? 0 : 1) ||
      value.numel() > static_cast<int64_t>(kMaxRank))
    return make("weight");
  const std::string key = fmt::format(
      "{}{}{}", value.dtype(), value.sizes(),
      (value.is_floating_point() ? value.to(kFloat64).view(kInt64) : value).to_vector<int64_t>());
  const auto found = constants_.find(key);
  return found != constants_.end() ? found->second : constants_[key] = make("constant");
}

Term Builder::number(Scalar value, Dtype dtype) {
  if (value.is_symbolic()) return cast(scalar(*this, value.to<Dim>()), dtype);
  return constant(full({}, value,
                       value.is_floating_point() ? kFloat64
                       : dtype == kUInt64        ? dtype
                                                 : kInt64)
                      .to(dtype));
}

Term Builder::integers(const Integers& values) { return constant(tensor(values)); }

Terms Builder::nodes(const std::string& op, const Terms& inputs, const Attributes& attributes,
                     const std::vector<Dtype>& dtypes) {
  ModelNode made{op};
  for (const Term input : inputs) {
    if (input.builder != nullptr && input.builder != this)
      fail(ErrorKind::kValue, "onnx_export", "an input of {} is from another export", op);
    made.inputs.push_back(name_of(input));
  }
  while (!made.inputs.empty() && made.inputs.back().empty()) made.inputs.pop_back();
  for (const OnnxAttribute& attribute : attributes) made.attributes.push_back({attribute});
  Terms outputs;
  for (const Dtype dtype : dtypes)
    made.outputs.push_back(name_of(outputs.emplace_back(add(op, dtype))));
  if (!outputs.empty()) made.name = made.outputs[0];
  scopes_.back().graph.nodes.push_back(std::move(made));
  return outputs;
}

void Builder::attach(const char* name, ModelGraph graph) {
  scopes_.back().graph.nodes.back().attributes.push_back(
      {{name, {}}, std::make_shared<ModelGraph>(std::move(graph))});
}

Term Builder::untranslated(const std::string& complaint, Dtype dtype, const Terms& inputs) {
  const Term term = nodes("", inputs, {}, {dtype})[0];
  scopes_.back().graph.nodes.back().name = complaint;
  return term;
}

Term Builder::cast(Term term, Dtype dtype) {
  const Value value = values_[term.number];
  if (value.dtype == dtype) return term;
  if (dtype == kBool && value.flags.builder != nullptr) return value.flags;
  if (value.constant.defined() && value.constant.dim() == 0)
    return constant(value.constant.to(dtype));
  if (opset_ < 19 && std::max(dtype, value.dtype) >= kFloat8_e4m3fn)
    return untranslated("a conversion to or from float8 before opset 19", dtype, {term});
  Attributes attributes{{"to", code_of(dtype)}};
  if (dtype == kFloat8_e5m2) attributes.push_back({"saturate", 0});
  const Term result = node("Cast", {term}, attributes, dtype);
  if (value.dtype == kBool) values_.back().flags = term;
  return result;
}

void Builder::bind(Dim symbol, Term size) { scopes_.back().sizes[word(symbol)] = size; }

Term Builder::size(Dim dim) {
  if (!dim.is_symbolic()) return integers({dim.value()});
  if (is_bound(dim)) return scopes_.back().sizes[word(dim)];
  const std::optional<DimParts> parts = take_apart(dim);
  if (!parts)
    return untranslated(fmt::format("the size {}, which is read inside a branch or a loop", dim),
                        kInt64);
  Term a = size(parts->a);
  const Term b = size(parts->b);
  // Div rounds towards zero.
  if (parts->op == DimOp::kDivide && !known_less(-1, parts->a)) a = a - node("Mod", {a, b});
  constexpr std::array kOps{"Add", "Sub", "Mul", "Div", "Min", "Max"};
  const Term result = node(kOps.at(static_cast<size_t>(parts->op)), {a, b});
  bind(dim, result);
  return result;
}

Term Builder::sizes(DimSpan dims) {
  Terms parts;
  Integers fixed;
  for (const Dim dim : dims) {
    if (!dim.is_symbolic()) {
      fixed.push_back(dim.value());
      continue;
    }
    if (!fixed.empty()) parts.push_back(integers(std::exchange(fixed, {})));
    parts.push_back(size(dim));
  }
  if (!fixed.empty() || parts.empty()) parts.push_back(integers(fixed));
  return concat(parts, 0);
}

void Builder::open() { scopes_.push_back({{}, scopes_.back().sizes}); }

ModelGraph Builder::close() {
  ModelGraph graph = std::move(scopes_.back().graph);
  scopes_.pop_back();
  return graph;
}

ModelGraph Builder::finish(std::vector<std::string>& complaints) {
  ModelGraph graph = close();
  std::unordered_set<std::string> needed;
  keep_needed(graph, needed, complaints);
  std::ranges::reverse(complaints);
  for (const Value& value : values_) {
    if (value.constant.defined() && needed.contains(value.name))
      graph.initializers.push_back({value.name, value.constant});
  }
  return graph;
}

Term node(const char* op, const Terms& inputs, const Attributes& attributes,
          std::optional<Dtype> dtype) {
  return inputs[0].builder->nodes(op, inputs, attributes, {dtype.value_or(dtype_of(inputs[0]))})[0];
}

Term reshape(Term x, DimSpan shape) {
  Shape sizes = shape;
  const bool may_be_empty =
      !std::ranges::all_of(shape, [](Dim size) { return known_less(0, size); });
  // A constant shape lets a runtime see through the node.
  if (std::ranges::count_if(shape, &Dim::is_symbolic) == 1 && !may_be_empty)
    *std::ranges::find_if(sizes, &Dim::is_symbolic) = -1;
  return node("Reshape", {x, x.builder->sizes(sizes)},
              may_be_empty ? Attributes{{"allowzero", 1}} : Attributes());
}

Term expand(Term x, DimSpan shape) { return node("Expand", {x, x.builder->sizes(shape)}); }

Term permute(Term x, const Integers& order) {
  return std::ranges::is_sorted(order) ? x : node("Transpose", {x}, {{"perm", order}});
}

Term unsqueeze(Term x, const Integers& axes) {
  return axes.empty() ? x : node("Unsqueeze", {x, x.builder->integers(axes)});
}

Term slice(Term x, int64_t axis, Dim start, Dim end, int64_t step) {
  Builder& b = *x.builder;
  return node("Slice", {x, b.sizes(Shape{start}), b.sizes(Shape{end}), b.integers({axis}),
                        step == 1 ? Term() : b.integers({step})});
}

Term select(Term x, int64_t axis, Dim index) {
  Builder& b = *x.builder;
  if (const Tensor value = b.value_of(x); value.defined() && !index.is_symbolic())
    return b.constant(value.select(axis, index));
  return node("Gather", {x, scalar(b, index)}, {{"axis", axis}});
}

Term concat(const Terms& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : node("Concat", parts, {{"axis", axis}});
}

Term reduce(const char* op, Term x, const Integers& axes, bool keeps) {
  const OnnxAttribute keepdims{"keepdims", int64_t{keeps}};
  if (axes.empty()) return node(op, {x}, {keepdims});
  if (x.builder->opset() < 18 && std::string_view(op) != "ReduceSum")
    return node(op, {x}, {keepdims, {"axes", axes}});
  return node(op, {x, x.builder->integers(axes)}, {keepdims});
}

Term scalar(Builder& builder, Dim size) {
  return size.is_symbolic() ? reshape(builder.sizes(Shape{size}), {})
                            : builder.number(size, kInt64);
}

Term count_to(Builder& builder, Dim count) {
  return node("Range", {scalar(builder, 0), scalar(builder, count), scalar(builder, 1)});
}

Term choose(Term condition, Term a, Term b) {
  // ONNX Runtime has no Where for bools.
  if (dtype_of(a) == kBool)
    return node("Or", {node("And", {condition, a}), node("And", {node("Not", {condition}), b})});
  return node("Where", {condition, a, b}, {}, dtype_of(a));
}

}  // namespace keen::detail::onnx
