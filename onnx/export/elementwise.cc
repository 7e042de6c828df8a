#include <keen/onnx/export/formula_term.h>
#include <keen/onnx/export/op_call.h>
#include <keen/ops/primitives/elementwise.h>

#include <algorithm>
#include <cmath>

namespace keen::detail::onnx {
namespace {

enum Takes : uint8_t { kBools = 1, kIntegers = 2, kReals = 4, kNumbers = kIntegers | kReals };

/// ONNX's op of the same meaning.
struct Standard {
  const char* op;
  Takes takes = kReals;
  int64_t opset = 0;
};

const Standard* standard_of(std::string_view name, Dtype dtype, int64_t opset) {
  static const std::map<std::string_view, Standard> table{{"add", {"Add", kNumbers}},
                                                          {"sub", {"Sub", kNumbers}},
                                                          {"mul", {"Mul", kNumbers}},
                                                          {"div", {"Div"}},
                                                          {"maximum", {"Max", kNumbers}},
                                                          {"minimum", {"Min", kNumbers}},
                                                          {"clamp_min", {"Max", kNumbers}},
                                                          {"clamp_max", {"Min", kNumbers}},
                                                          {"sign", {"Sign", kIntegers}},
                                                          {"reciprocal", {"Reciprocal"}},
                                                          {"tan", {"Tan"}},
                                                          {"asin", {"Asin"}},
                                                          {"acos", {"Acos"}},
                                                          {"sinh", {"Sinh"}},
                                                          {"cosh", {"Cosh"}},
                                                          {"asinh", {"Asinh"}},
                                                          {"acosh", {"Acosh"}},
                                                          {"atanh", {"Atanh"}},
                                                          {"relu", {"Relu"}},
                                                          {"sigmoid", {"Sigmoid"}},
                                                          {"softsign", {"Softsign"}},
                                                          {"hardswish", {"HardSwish"}},
                                                          {"mish", {"Mish", kReals, 18}},
                                                          {"gelu", {"Gelu", kReals, 20}},
                                                          {"remainder", {"Mod", kIntegers}},
                                                          {"logical_not", {"Not", kBools}},
                                                          {"logical_and", {"And", kBools}},
                                                          {"logical_or", {"Or", kBools}},
                                                          {"logical_xor", {"Xor", kBools}},
                                                          {"bitwise_and", {"And", kBools}},
                                                          {"bitwise_or", {"Or", kBools}},
                                                          {"bitwise_xor", {"Xor", kBools}}};
  const auto found = table.find(name);
  const int kind = 1 << static_cast<int>(info(dtype).category);
  return found != table.end() && (found->second.takes & kind) != 0 && found->second.opset <= opset
             ? &found->second
             : nullptr;
}

/// NaN unless there is such an operand, and it is a constant with no dimensions.
double number_in(const Terms& operands, size_t i) {
  const Tensor value = i < operands.size() ? operands[i].builder->value_of(operands[i]) : Tensor();
  return value.defined() && value.dim() == 0 ? value.item<double>() : NAN;
}

/// The activations whose settings are attributes in ONNX, and the forms that runtimes know by
/// sight.
std::optional<Term> activation_of(std::string_view name, const Terms& in) {
  const Term x = in[0];
  const double first = number_in(in, 1);
  const double second = number_in(in, 2);
  const bool has_both = !std::isnan(first) && !std::isnan(second);
  if (name == "silu") return x * node("Sigmoid", {x});
  if (name == "hardsigmoid") return node("HardSigmoid", {x}, {{"alpha", 1.0 / 6}, {"beta", 0.5}});
  if (name == "gelu")
    return x * (node("Erf", {x / like(x, std::numbers::sqrt2)}) + like(x, 1)) * like(x, 0.5);
  if (name == "gelu_tanh" && x.builder->opset() >= 20)
    return node("Gelu", {x}, {{"approximate", "tanh"}});
  // An attribute is a float32.
  if (dtype_of(x) == kFloat64) return std::nullopt;
  if (name == "leaky_relu" && !std::isnan(first)) return node("LeakyRelu", {x}, {{"alpha", first}});
  if (name == "elu" && has_both && second == 1) return node("Elu", {x}, {{"alpha", first}});
  if (name == "elu" && has_both) return node("Selu", {x}, {{"alpha", first}, {"gamma", second}});
  if (name == "softplus" && first == 1 && second >= 20) return node("Softplus", {x});
  if ((name == "hardtanh" || name == "clamp") && has_both) return node("Clip", in);
  return std::nullopt;
}

Term translate(const OpCall& c, formulas::V (*formula)(const formulas::V*)) {
  const auto& op = static_cast<const ElementwiseOp&>(*c.instruction.op);
  std::vector<const Tensor*> likes;
  likes.reserve(c.inputs.size());
  for (size_t i = 0; i < c.inputs.size(); ++i) likes.push_back(&c.like(i));
  Dtype dtype = operand_dtype(op, Inputs(likes));
  // Keen does not round a number to a narrow float, unless it compares the two.
  const auto is_wider = [&](const Tensor* like) { return like->dtype() != dtype; };
  if (is_narrow_float(dtype) && op.rule != DtypeRule::kPredicate && op.rule != DtypeRule::kSelect &&
      std::ranges::any_of(likes, is_wider))
    dtype = kFloat32;
  if (op.rule == DtypeRule::kSelect)
    return choose(c[0], for_arithmetic(cast(c[1], dtype)), for_arithmetic(cast(c[2], dtype)));

  const Standard* standard = standard_of(op.name, dtype, c.b.opset());
  Terms in;
  for (const Term input : c.inputs)
    in.push_back(standard != nullptr && dtype == kBool ? cast(input, dtype)
                                                       : for_arithmetic(cast(input, dtype)));
  if (standard != nullptr) return node(standard->op, in);
  if (const std::optional<Term> known =
          is_floating_point(dtype) ? activation_of(op.name, in) : std::nullopt)
    return *known;

  // A formula's own steps and constants need float32.
  const Dtype wide = is_narrow_float(dtype) ? kFloat32 : dtype_of(in[0]);
  const formulas::Context context(c.b, wide);
  std::vector<formulas::V> operands;
  operands.reserve(in.size());
  for (const Term input : in) operands.emplace_back(cast(input, wide));
  return formula(operands.data()).term;
}

}  // namespace

Term for_arithmetic(Term x) {
  const Dtype dtype = dtype_of(x);
  return dtype == kBFloat16                                     ? cast(x, kFloat32)
         : !is_floating_point(dtype) && element_size(dtype) < 4 ? cast(x, kInt32)
                                                                : x;
}

void add_elementwise(Exporters& table) {
  for_each_elementwise_op([&]<class Def>(Def) {
    // ONNX has nothing that these could be made of.
    if constexpr (!std::same_as<Def, ErfinvOp> && !std::same_as<Def, LgammaOp>)
      table[Def::kName] = std::bind(&translate, std::placeholders::_1, &evaluate<Def, formulas::V>);
  });
}

}  // namespace keen::detail::onnx
