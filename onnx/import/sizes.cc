// The arithmetic that exporters write on shapes, done on Dims so that a trace keeps its dynamic
// sizes. What cannot be done so, such as a comparison that the bounds leave open, stays a tensor's.

#include <keen/core/geometry.h>
#include <keen/dispatch/tracing.h>
#include <keen/onnx/import/plan.h>

#include <algorithm>

namespace keen::detail::onnx {
namespace {

using Maybe = std::optional<Dim>;

bool is_whole(Dtype dtype) { return dtype == kInt64 || dtype == kInt32; }

bool is_natural(Dim size) { return known_less(-1, size); }

Maybe less(Dim a, Dim b) {
  if (known_less(a, b)) return 1;
  return same(larger(a, b), a) ? Maybe(0) : std::nullopt;
}

Maybe negated(Maybe truth) { return truth ? Maybe(1 - *truth) : truth; }

struct Arithmetic {
  Maybe (*apply)(Dim, Dim);
  bool compares = false;
};

const Arithmetic* arithmetic_of(const std::string& op) {
  // ONNX rounds towards zero, and Dims down.
  static const std::map<std::string, Arithmetic> table{
      {"Add", {[](Dim a, Dim b) -> Maybe { return a + b; }}},
      {"Sub", {[](Dim a, Dim b) -> Maybe { return a - b; }}},
      {"Mul", {[](Dim a, Dim b) -> Maybe { return a * b; }}},
      {"Div", {[](Dim a, Dim b) {
         return is_natural(a) && known_less(0, b) ? Maybe(a / b) : std::nullopt;
       }}},
      {"Mod", {[](Dim a, Dim b) {
         return is_natural(a) && known_less(0, b) ? Maybe(a % b) : std::nullopt;
       }}},
      {"Min", {[](Dim a, Dim b) -> Maybe { return smaller(a, b); }}},
      {"Max", {[](Dim a, Dim b) -> Maybe { return larger(a, b); }}},
      {"Less", {&less, true}},
      {"Greater", {[](Dim a, Dim b) { return less(b, a); }, true}},
      {"LessOrEqual", {[](Dim a, Dim b) { return negated(less(b, a)); }, true}},
      {"GreaterOrEqual", {[](Dim a, Dim b) { return negated(less(a, b)); }, true}},
      {"Equal",
       {[](Dim a, Dim b) {
          if (same(a, b)) return Maybe(1);
          return known_less(a, b) || known_less(b, a) ? Maybe(0) : std::nullopt;
        },
        true}}};
  const auto found = table.find(op);
  return found != table.end() ? &found->second : nullptr;
}

/// The words of its Dims, as a constant.
Value words_of(const Value& value) {
  if (value.kind == Value::kSizes) return Value::constant(value.tensor);
  return Value::sizes(value.dims(), value.tensor.sym_sizes());
}

std::vector<Dim> dims_in(const Tensor& words) {
  Value value(words);
  value.kind = Value::kSizes;
  return value.dims();
}

std::optional<Values> combine_all(const Arithmetic& op, const Value& a, const Value& b) {
  if (!is_whole(a.dtype()) || !is_whole(b.dtype())) return std::nullopt;
  const Shape shape = broadcast_shapes("", sizes_of(a.tensor), sizes_of(b.tensor));
  std::vector<Dim> results = dims_in(words_of(a).tensor.expand(shape));
  const std::vector<Dim> others = dims_in(words_of(b).tensor.expand(shape));
  for (size_t i = 0; i < results.size(); ++i) {
    const Maybe result = op.apply(results[i], others[i]);
    if (!result) return std::nullopt;
    results[i] = *result;
  }
  return Values{Value::sizes(results, shape, op.compares ? kBool : a.dtype())};
}

/// An op that only moves the inputs from `first` to `end` runs on their words.
std::optional<Values> move_words(Values inputs, size_t first, size_t end,
                                 absl::FunctionRef<Values(const Values&)> on_host) {
  const Dtype dtype = inputs.at(first).dtype();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_moved = i >= first && i < end;
    if (is_moved ? !is_whole(inputs[i].dtype()) : inputs[i].kind == Value::kSizes)
      return std::nullopt;
    if (is_moved) inputs[i] = words_of(inputs[i]);
  }
  Values outputs = on_host(inputs);
  for (Value& output : outputs)
    output = Value::sizes(dims_in(output.tensor), output.tensor.sym_sizes(), dtype);
  return outputs;
}

}  // namespace

std::optional<Values> fold_sizes(const ModelNode& node, const Values& inputs,
                                 absl::FunctionRef<Values(const Values&)> on_host) {
  constexpr std::array<std::string_view, 10> kMovers{"Gather",  "Slice",   "Squeeze",   "Unsqueeze",
                                                     "Reshape", "Flatten", "Transpose", "Split",
                                                     "Expand",  "Tile"};
  const Untraced untraced;
  const std::string& op = node.op;
  if (std::ranges::count(kMovers, op) != 0) return move_words(inputs, 0, 1, on_host);
  if (op == "Concat") return move_words(inputs, 0, inputs.size(), on_host);
  if (op == "Where") return move_words(inputs, 1, 3, on_host);
  if (const Arithmetic* arithmetic = arithmetic_of(op); arithmetic != nullptr && inputs.size() == 2)
    return combine_all(*arithmetic, inputs[0], inputs[1]);
  if (inputs[0].kind != Value::kSizes) return std::nullopt;

  std::vector<Dim> dims = inputs[0].dims();
  // The same op on ones gives the result's dtype and shape.
  const auto like_result = [&]() -> std::optional<Tensor> {
    Values ones = inputs;
    ones[0] = Value::sizes(std::vector<Dim>(dims.size(), 1), inputs[0].tensor.sym_sizes(),
                           inputs[0].dtype());
    if (std::ranges::count(ones, Value::kSizes, &Value::kind) != 0) return std::nullopt;
    const Tensor like = on_host(ones).at(0).tensor;
    return is_whole(like.dtype()) ? std::optional(like) : std::nullopt;
  };
  if (op == "Neg" || op == "Abs") {
    for (Dim& size : dims) size = op == "Neg" ? -size : larger(size, -size);
  } else if (op != "Cast" && op != "CastLike" && op != "ReduceProd") {
    return std::nullopt;
  }
  const std::optional<Tensor> like = like_result();
  if (!like) return std::nullopt;
  if (op == "ReduceProd" && like->numel() == 1) dims = {product(dims)};
  if (std::ssize(dims) != like->numel()) return std::nullopt;
  return Values{Value::sizes(dims, like->sym_sizes(), like->dtype())};
}

}  // namespace keen::detail::onnx
