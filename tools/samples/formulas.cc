// Elementwise ops with settings, special functions, and conversions.

#include "tools/samples/samples.h"

namespace keen::test {
namespace {

const Input kMatrix{{kN, kM}};
const Input kRow{{kM}};

void add_special(const Rows& add) {
  add("erfinv", {{{kN, kM}, -0.95, 0.95}}, OF(erfinv(a)));
  add("lgamma", {{{kN, kM}, 0.2, 9}}, OF(lgamma(a)), kIntegers);
  add("lgamma negative", {{{kN, kM}, -2.9, -2.1}}, OF(lgamma(a)));
  add("digamma", {{{kN, kM}, 0.2, 30}}, OF(digamma(a)), kIntegers);
  add("digamma negative", {{{kN, kM}, -3.9, -3.1}}, OF(digamma(a)));
  add("polygamma", {{{kN, kM}, 0.5, 15}}, OF(polygamma(1, a)));
  add("polygamma", {{{kN, kM}, -1.7, -1.3}}, OF(polygamma(1, a)));
  add("polygamma", {{{kN, kM}, -1.4, -1.3}}, OF(a.polygamma(2)));
  add("polygamma", {{{kN, kM}, 1, 15}}, OF(polygamma(5, a)));
  add("sinc", {kMatrix}, OF(sinc(a)), kIntegers);
  add("sinc", {{{kN, kM}, 0.002, 0.1}}, OF(sinc(a)));
  add("logit", {probabilities({kN, kM})}, OF(logit(a)));
  add("logit", {{{kN, kM}, -0.5, 1.5}}, OF(a.logit(0.125)));
  add("logit in_place", {probabilities({kN, kM})}, OF(a.clone().logit_()));
  add("round decimals", {{{kN, kM}, -99, 99}}, OF(a.round(-1)), 0, "a.round(decimals=-1)");
  add("round decimals", {kMatrix}, OF(a.round(1)), 0, "a.round(decimals=1)");
  add("deg2rad", {kMatrix}, OF(deg2rad(a)), kIntegers);
  add("rad2deg", {kMatrix}, OF(rad2deg(a)), kIntegers);
}

void add_activations(const Rows& add) {
  add("softsign", {kMatrix}, OF(softsign(a)));
  add("celu", {kMatrix}, OF(celu(a, 0.5)));
  add("celu", {kMatrix}, OF(celu(a, -3)));
  add("prelu", {{{kN, kM, kM}}, kRow}, OF(prelu(a, b)));
  add("prelu", {kMatrix, {{1}}}, OF(prelu(a, b)));
  add("threshold", {kMatrix}, OF(threshold(a, -1, 7)), kIntegers);
  add("hardshrink", {kMatrix}, OF(hardshrink(a, 1)));
  add("softshrink", {kMatrix}, OF(softshrink(a)));
  add("softshrink", {kMatrix}, OF(softshrink(a, 0.75)));
  add("tanhshrink", {kMatrix}, OF(tanhshrink(a)));
  add("glu", {{{kN, 2, kM}}}, OF(glu(a, 1)));
  add("dropout off", {kMatrix}, OF(dropout(a, 0.5, false)));
  add("leaky_relu in_place", {kMatrix}, OF(leaky_relu_(a.clone(), 0.25)));
  add("elu in_place", {kMatrix}, OF(elu_(a.clone(), 2)));
  add("selu in_place", {kMatrix}, OF(selu_(a.clone())));
  add("hardtanh in_place", {kMatrix}, OF(hardtanh_(a.clone(), 0, 1)));
  add("relu6 in_place", {{{kN, kM}, -2, 8}}, OF(relu6_(a.clone())), 0,
      "relu6(a.clone(), inplace=True)");
  add("gelu in_place", {kMatrix}, OF(gelu_(a.clone())), 0, "aten.gelu_(a.clone())");
  add("relu in_place", {kMatrix}, OF(relu_(a.clone())));
  add("silu in_place", {kMatrix}, OF(silu_(a.clone())), 0, "silu(a.clone(), inplace=True)");
  add("feature_dropout off", {kMatrix}, OF(feature_dropout(a, 0.5, false)));
}

void add_arithmetic(const Rows& add) {
  add("add alpha", {kMatrix, kMatrix}, OF(keen::add(a, b, 3)), kIntegers, "add(a, b, alpha=3)");
  add("sub alpha", {kMatrix, kRow}, OF(a.clone().sub_(b, 2)), kIntegers,
      "a.clone().sub_(b, alpha=2)");
  add("sub from_number", {kMatrix}, OF(2.5 - a), kIntegers);
  add("mul real", {kMatrix}, OF(a * 0.5), kIntegers);
  add("div from_number", {positive({kN, kM})}, OF(3 / a));
  add("div floor", {{{kN, kM}, -9, 9}, {{kM}, 2, 4}}, OF(a.clone().div_(b, "floor")), kIntegers,
      "a.clone().div_(b, rounding_mode='floor')");
  add("pow of_number", {kMatrix}, OF(pow(2.5, a)), kIntegers);
  add("pow", {kMatrix}, OF(a.pow(2)), kIntegers);
  add("pow", {kMatrix}, OF(a.pow(5)), kIntegers);
  add("pow", {positive({kN, kM})}, OF(a.pow(-0.5)));
  add("pow", {positive({kN, kM})}, OF(a.pow(-2)));
  add("pow", {positive({kN, kM})}, OF(a.pow(1.75)));
  add("lerp", {kMatrix, kMatrix, {{kN, kM}, -0.5, 1.5}}, OF(lerp(a, b, c)));
  add("lerp", {kMatrix, kRow}, OF(a.clone().lerp_(b, 0.25)));
  add("addcmul", {kMatrix, kMatrix, kMatrix}, OF(addcmul(a, b, c)), kIntegers);
  add("addcmul", {kMatrix, kMatrix, kRow}, OF(addcmul(a, b, c, 2)), kIntegers,
      "addcmul(a, b, c, value=2)");
  add("addcdiv", {kMatrix, kMatrix, {{kN, kM}, 1, 3}}, OF(addcdiv(a, b, c, 2)), 0,
      "addcdiv(a, b, c, value=2)");
  add("bitwise_not", {{{kN, kM}, -99, 99, kInt64}}, OF(~a), kConstant);
  add("bitwise_not", {flags({kN, kM})}, OF(a.clone().bitwise_not_()), kConstant);
  add("bitwise_and masks", {flags({kN, kM}), flags({kN, kM})}, OF(a & b), kConstant);
  add("logical_or masks", {flags({kN, kM}), flags({kN, kM})}, OF(logical_or(a, b)), kConstant);
}

void add_limits(const Rows& add) {
  add("clamp", {kMatrix}, OF(clamp(a, -1, 1)), kIntegers);
  add("clamp", {kMatrix}, OF(a.clamp({}, 0.5)), kIntegers);
  add("clamp", {kMatrix, kRow, kMatrix}, OF(clamp(a, b, c)), kIntegers);
  add("clip", {kMatrix}, OF(clip(a, -1, 0).clip_(-1)), kIntegers);
  add("nan_to_num replace_nan", {kMatrix}, OF(nan_to_num(a)), kIntegers);
  add("nan_to_num replace_inf", {kMatrix}, OF(a.clone().nan_to_num_(1, 2, 3)));
  add("where", {flags({kN, kM}), kMatrix, kMatrix}, OF(where(a, b, c)), kIntegers);
  add("where", {flags({kM}), kMatrix}, OF(b.where(a, 2.5)), kIntegers);
  add("masked_fill", {kMatrix, flags({kN, kM})}, OF(masked_fill(a, b, 3)), kIntegers);
  add("masked_fill", {kMatrix, flags({kM}), {{}}}, OF(a.clone().masked_fill_(b, c)), kIntegers);
  add("heaviside", {kMatrix, kRow}, OF(heaviside(a, b)), kIntegers | kConstant);
  add("isclose", {kMatrix, kMatrix}, OF(isclose(a, b, 0.25, 0.5)), kIntegers | kConstant);
  add("isclose", {kMatrix, kRow}, OF(a.isclose(b, 0.5, 0, true)), kIntegers | kConstant);
  add("allclose", {kMatrix, kMatrix}, OF(tensor(allclose(a, b, 0, 4), {.device = a.device()})),
      kConstant | kReadsValues);
  add("equal", {kMatrix}, OF(tensor(equal(a, a.abs()), {.device = a.device()})),
      kIntegers | kConstant | kReadsValues);
}

void add_conversions(const Rows& add) {
  add("to", {kMatrix}, OF(a.to(kFloat64)), kIntegers);
  add("to", {kMatrix}, OF(a.to(kBool)), kIntegers | kConstant);
  add("to", {kMatrix}, OF(a.detach().to(kFloat16)), kIntegers | kConstant);
  add("to", {kMatrix}, OF(a.detach().to(kBFloat16)), kIntegers | kConstant);
  add("to", {{{kN, kM}, -99, 99, kFloat32}}, OF(a.to(kInt32)), kConstant);
  add("to", {{{kN, kM}, -400, 400, kFloat32}}, OF(a.to(kFloat8_e4m3fn)), kConstant);
  add("to", {{{kN, kM}, -400, 400, kFloat32}}, OF(a.to(kFloat8_e5m2)), kConstant);
  add("to", {{{kN, kM}, -1e6, 1e6, kInt64}}, OF(a.to(kUInt16)), kConstant);
  add("to", {{{kN, kM}, -1e6, 1e6, kInt64}}, OF(a.to(kUInt32)), kConstant);
  add("to", {{{kN, kM}, -1e6, 1e6, kInt32}}, OF(a.to(kUInt64)), kConstant);
}

}  // namespace

void add_formula_samples(Samples& samples) {
  add_special({samples});
  add_activations({samples});
  add_arithmetic({samples});
  add_limits({samples});
  add_conversions({samples});
}

}  // namespace keen::test
