#include <algorithm>
#include <cmath>

#include "tests/ops/samples.h"

namespace keen::test {
namespace {

using Operands = std::vector<double>;

std::function<Array(const Arrays&)> mapping(const std::function<double(const Operands&)>& formula) {
  return [formula](const Arrays& arrays) {
    Operands operands(arrays.size());
    return Array(broadcast_sizes(arrays), [&](const Index& index) {
      for (size_t i = 0; i < arrays.size(); ++i) operands[i] = arrays[i](index);
      return formula(operands);
    });
  };
}

struct Table {
  Samples& samples;

  void unary(const std::string& name, Tensor (*op)(TensorArg), double (*formula)(double),
             unsigned properties = 0, double low = -2, double high = 2) const {
    samples.push_back({name,
                       {{{kN, 7}, low, high}},
                       [=](Tensors& x) { return op(std::move(x[0])); },
                       mapping([=](const Operands& x) { return formula(x[0]); }),
                       properties});
  }

  void binary(const std::string& name, Tensor (*op)(const Operand&, const Operand&),
              double (*formula)(double, double), unsigned properties = 0, double low = -2,
              double high = 2) const {
    const auto both = [=](Tensors& x) { return op(std::move(x[0]), std::move(x[1])); };
    const auto expected = mapping([=](const Operands& x) { return formula(x[0], x[1]); });
    const auto add = [&](const char* kind, const Index& a, const Index& b) {
      samples.push_back(
          {name + kind, {{a, low, high}, {b, low, high}}, both, expected, properties});
    };
    add("", {kN, 7}, {kN, 7});
    add(" broadcast", {kN, 1, 5}, {2, 1});
    add(" zero_dimensional", {}, {kN, 7});
    samples.push_back({name + " number",
                       {{{kN, 7}, low, high}},
                       [=](Tensors& x) { return op(std::move(x[0]), 1); },
                       mapping([=](const Operands& x) { return formula(x[0], 1); }),
                       properties});
  }
};

void add_unary(const Table& t) {
  constexpr unsigned kTest = kIntegers | kConstant;
  t.unary("neg", neg, [](double x) { return -x; }, kIntegers);
  t.unary("abs", abs, [](double x) { return std::abs(x); }, kIntegers);
  t.unary("sign", sign, [](double x) { return x == 0 ? 0 : std::copysign(1.0, x); }, kIntegers);
  t.unary("floor", floor, [](double x) { return std::floor(x); }, kIntegers);
  t.unary("ceil", ceil, [](double x) { return std::ceil(x); }, kIntegers);
  t.unary("round", round, [](double x) { return std::nearbyint(x); }, kIntegers);
  t.unary("square", square, [](double x) { return x * x; }, kIntegers);
  t.unary("reciprocal", reciprocal, [](double x) { return 1 / x; }, kIntegers, 1, 4);
  t.unary("sqrt", sqrt, [](double x) { return std::sqrt(x); }, kIntegers, 0.5, 9);
  t.unary("rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, kIntegers, 1, 9);
  t.unary("exp", exp, [](double x) { return std::exp(x); }, kIntegers);
  t.unary("log", log, [](double x) { return std::log(x); }, kIntegers, 0.1, 9);
  t.unary("sin", sin, [](double x) { return std::sin(x); }, kIntegers, -9, 9);
  t.unary("cos", cos, [](double x) { return std::cos(x); }, kIntegers, -9, 9);
  t.unary("tanh tanh_grad", tanh, [](double x) { return std::tanh(x); }, kIntegers);
  t.unary(
      "sigmoid sigmoid_grad", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, kIntegers);
  t.unary("relu relu_grad", relu, [](double x) { return std::max(x, 0.0); }, kIntegers);
  t.unary("isnan", isnan, [](double x) -> double { return std::isnan(x); }, kTest);
  t.unary("logical_not", logical_not, [](double x) -> double { return x == 0; }, kTest);
}

void add_binary(const Table& t) {
  constexpr unsigned kTest = kIntegers | kConstant;
  const auto larger = [](double a, double b) { return std::max(a, b); };
  const auto smaller = [](double a, double b) { return std::min(a, b); };
  t.binary("add", add, [](double a, double b) { return a + b; }, kIntegers);
  t.binary("sub", sub, [](double a, double b) { return a - b; }, kIntegers);
  t.binary("mul", mul, [](double a, double b) { return a * b; }, kIntegers);
  t.binary("div", div, [](double a, double b) { return a / b; }, kIntegers, 1, 5);
  t.binary("pow", pow, [](double a, double b) { return std::pow(a, b); }, kIntegers, 0.2, 5);
  t.binary("maximum", maximum, larger, kIntegers);
  t.binary("minimum", minimum, smaller, kIntegers);
  t.binary("clamp_min", clamp_min, larger, kIntegers);
  t.binary("clamp_max", clamp_max, smaller, kIntegers);
  t.binary("eq", eq, [](double a, double b) -> double { return a == b; }, kTest);
  t.binary("ne", ne, [](double a, double b) -> double { return a != b; }, kTest);
  t.binary("lt", lt, [](double a, double b) -> double { return a < b; }, kTest);
  t.binary("le", le, [](double a, double b) -> double { return a <= b; }, kTest);
  t.binary("gt", gt, [](double a, double b) -> double { return a > b; }, kTest);
  t.binary("ge", ge, [](double a, double b) -> double { return a >= b; }, kTest);
  t.binary(
      "logical_and", logical_and, [](double a, double b) -> double { return a != 0 && b != 0; },
      kTest);
  t.binary(
      "logical_or", logical_or, [](double a, double b) -> double { return a != 0 || b != 0; },
      kTest);
}

}  // namespace

void add_elementwise_samples(Samples& samples) {
  add_unary({samples});
  add_binary({samples});
  const Input matrix{{kN, 7}};
  const Input row{{7}};
  const Input mask{{kN, 1}, 0, 2, kBool};
  samples.push_back({"where",
                     {mask, matrix, row},
                     [](Tensors& x) { return where(x[0], std::move(x[1]), x[2]); },
                     mapping([](const Operands& x) { return x[0] != 0 ? x[1] : x[2]; }),
                     kIntegers});
  samples.push_back({"masked_fill",
                     {matrix, mask},
                     [](Tensors& x) { return x[0].masked_fill(x[1], 5); },
                     mapping([](const Operands& x) { return x[1] != 0 ? 5 : x[0]; }),
                     kIntegers});
  samples.push_back({"add_scaled",
                     {matrix, row},
                     [](Tensors& x) { return sub(std::move(x[0]), x[1], 3); },
                     mapping([](const Operands& x) { return x[0] - 3 * x[1]; }),
                     kIntegers});
  samples.push_back({"clamp",
                     {matrix},
                     [](Tensors& x) { return clamp(std::move(x[0]), -1, 1); },
                     mapping([](const Operands& x) { return std::clamp(x[0], -1.0, 1.0); }),
                     kIntegers});
  samples.push_back({"in_place",
                     {matrix, row},
                     [](Tensors& x) { return x[0].clone().mul_(x[1]).add_(x[0], 2).tanh_(); },
                     mapping([](const Operands& x) { return std::tanh(x[0] * x[1] + 2 * x[0]); })});
  samples.push_back({"in_place_on_itself",
                     {matrix},
                     [](Tensors& x) {
                       const Tensor y = x[0] + 1;
                       return y.mul_(y);
                     },
                     mapping([](const Operands& x) { return (x[0] + 1) * (x[0] + 1); }),
                     kIntegers});
  for (const double exponent : {-1.0, -0.5, 0.0, 0.5, 2.0, 3.0}) {
    samples.push_back({"pow special",
                       {{{kN, 7}, 0.5, 3}},
                       [=](Tensors& x) { return x[0].pow(exponent); },
                       mapping([=](const Operands& x) { return std::pow(x[0], exponent); })});
  }
}

}  // namespace keen::test
