#include <keen/onnx/import/node_call.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/reductions.h>

namespace keen::detail::onnx {
namespace {

using Unary = Tensor (*)(TensorArg);
using Binary = Tensor (*)(const Operand&, const Operand&);

bool is_stored_integer(Dtype dtype) { return is_storage_only(dtype) && !is_floating_point(dtype); }

/// For an op whose low bits do not depend on the sign.
Tensor as_bits(const Tensor& x) { return is_stored_integer(x.dtype()) ? x.to(kInt64) : x; }

/// The result has the dtype of the first input.
Translate folding(Binary op, Tensor (*widen)(const Tensor&) = &for_arithmetic) {
  return [=](const NodeCall& c) {
    const Tensors inputs = c.tensors();
    Tensor result = widen(inputs.at(0));
    for (size_t i = 1; i < inputs.size(); ++i) result = op(std::move(result), widen(inputs[i]));
    return result.to(inputs[0].dtype());
  };
}

Tensor divide(const Operand& a, const Operand& b) {
  return a.tensor()->is_floating_point() ? div(a, b) : div(a, b, "trunc");
}

Tensor power(const NodeCall& c) {
  const Tensor base = c[0];
  // A number lets the kernel take its ways for squares and roots.
  if (c.value(1).kind == Value::kConstant && c.value(1).tensor.dim() == 0 &&
      base.is_floating_point())
    return pow(base, c.real_in(1));
  const Tensor exponent = for_arithmetic(c[1]);
  const bool is_mixed = !base.is_floating_point() && exponent.is_floating_point();
  return pow(is_mixed ? base.to(kFloat64) : base, exponent).to(base.dtype());
}

Tensor shift(const NodeCall& c) {
  const Tensor x = c[0];
  const Tensor places = for_arithmetic(c[1]);
  return (c.choice("direction", {"LEFT", "RIGHT"}) == 0
              ? bitwise_left_shift(as_bits(x), places)
              : bitwise_right_shift(for_arithmetic(x), places))
      .to(x.dtype());
}

Tensor clip(const NodeCall& c) {
  const Tensor x = c[0];
  if (c.opset() < 11) return clamp(x, c.real("min"), c.real("max"));
  const auto is_number = [&](size_t i) { return c.value(i).kind == Value::kConstant; };
  if (x.is_floating_point() && is_number(1) && is_number(2))
    return clamp(x, c.real_in(1), c.real_in(2));
  Tensor result = for_arithmetic(x);
  if (c.is_given(1)) result = maximum(result, for_arithmetic(c[1]));
  if (c.is_given(2)) result = minimum(result, for_arithmetic(c[2]));
  return result.to(x.dtype());
}

Tensor cast(const NodeCall& c, Dtype dtype) {
  // Only a type that Keen lacks has a choice of roundings.
  c.accept("round_mode");
  return converted(c[0], dtype, c.integer("saturate", 1) != 0);
}

Tensor select_elements(const NodeCall& c) {
  const Tensor a = c[1];
  return where(c[0], as_bits(a), as_bits(c[2])).to(a.dtype());
}

}  // namespace

Tensor for_arithmetic(const Tensor& x) {
  Tensor wide = as_bits(x);
  if (x.dtype() == kUInt64 && x.numel() > 0 && wide.min().item<int64_t>() < 0)
    fail(ErrorKind::kDtype, "", "a uint64 from 2^63 up is not supported here");
  return wide;
}

Tensor converted(const Tensor& x, Dtype dtype, bool saturates) {
  if (dtype != kFloat8_e4m3fn && dtype != kFloat8_e5m2) return x.to(dtype);
  // Keen's e4m3fn always saturates, and its e5m2 never does.
  const Tensor wide = x.to(kFloat32);
  if (dtype == kFloat8_e5m2) return (saturates ? clamp(wide, -57344, 57344) : wide).to(dtype);
  return (saturates ? wide : where(abs(wide) > 464, std::numeric_limits<float>::quiet_NaN(), wide))
      .to(dtype);
}

void add_elementwise(Importers& table) {
  for (const auto& [name, op] : std::initializer_list<std::pair<const char*, Unary>>{
           {"Abs", abs},     {"Acos", acos}, {"Acosh", acosh},     {"Asin", asin},
           {"Asinh", asinh}, {"Atan", atan}, {"Atanh", atanh},     {"Ceil", ceil},
           {"Cos", cos},     {"Cosh", cosh}, {"Erf", erf},         {"Exp", exp},
           {"Floor", floor}, {"Log", log},   {"Neg", neg},         {"Round", round},
           {"Sign", sign},   {"Sin", sin},   {"Sinh", sinh},       {"Sqrt", sqrt},
           {"Tan", tan},     {"Tanh", tanh}, {"Not", logical_not}, {"Reciprocal", reciprocal}}) {
    table.add(name, [op = op](const NodeCall& c) {
      const Tensor x = c[0];
      return op(for_arithmetic(x)).to(x.dtype());
    });
  }
  using Binaries = std::initializer_list<std::pair<const char*, Binary>>;
  for (const auto& [name, op] : Binaries{{"Add", add},
                                         {"Sub", sub},
                                         {"Mul", mul},
                                         {"Sum", add},
                                         {"And", logical_and},
                                         {"Or", logical_or},
                                         {"Xor", logical_xor},
                                         {"BitwiseAnd", bitwise_and},
                                         {"BitwiseOr", bitwise_or},
                                         {"BitwiseXor", bitwise_xor}})
    table.add(name, folding(op, &as_bits));
  for (const auto& [name, op] : Binaries{{"Div", divide}, {"Max", maximum}, {"Min", minimum}})
    table.add(name, folding(op));
  for (const auto& [name, op] : Binaries{{"Equal", eq},
                                         {"Less", lt},
                                         {"Greater", gt},
                                         {"LessOrEqual", le},
                                         {"GreaterOrEqual", ge}})
    table.add(name, [op = op](const NodeCall& c) {
      return op(for_arithmetic(c[0]), for_arithmetic(c[1]));
    });

  table.add("Mean",
            [](const NodeCall& c) { return folding(add)(c).values[0].tensor / c.values().size(); });
  table.add("Mod", [](const NodeCall& c) {
    return (c.flag("fmod") ? folding(fmod) : folding(remainder))(c);
  });
  table.add("Pow", &power);
  table.add("BitShift", &shift);
  table.add("BitwiseNot",
            [](const NodeCall& c) { return bitwise_not(as_bits(c[0])).to(c[0].dtype()); });
  table.add("IsNaN", [](const NodeCall& c) { return isnan(c[0].to(info(c[0].dtype()).compute)); });
  table.add("IsInf", [](const NodeCall& c) {
    const Tensor x = c[0].to(info(c[0].dtype()).compute);
    const bool up = c.flag("detect_positive");
    const bool down = c.flag("detect_negative");
    return up && down ? isinf(x) : up ? isposinf(x) : down ? isneginf(x) : zeros_like(x, kBool);
  });
  table.add("Clip", &clip);
  table.add("Where", &select_elements);
  table.add("Cast", [](const NodeCall& c) { return cast(c, c.dtype("to", kFloat32)); });
  table.add("CastLike", [](const NodeCall& c) { return cast(c, c[1].dtype()); });
  table.add("BitCast", [](const NodeCall& c) {
    const Tensor x = c[0];
    const Dtype dtype = c.dtype("to", x.dtype());
    if (element_size(dtype) != element_size(x.dtype()))
      c.refuse("{} and {} differ in size", x.dtype(), dtype);
    return dtype == kBool ? x.view(kUInt8).to(kBool) : x.view(dtype);
  });
}

}  // namespace keen::detail::onnx
