#include <numbers>

#include "tests/expect.h"

namespace keen::test {
namespace {

/// Every power of two with some neighbours, both zeros, the infinities, NaN, and many ordinary
/// numbers.
template <class T>
std::vector<T> awkward_numbers() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{0, Limits::infinity(), Limits::quiet_NaN(), Limits::max()};
  for (int exponent = Limits::min_exponent - Limits::digits; exponent < Limits::max_exponent;
       ++exponent) {
    for (const T factor : {T{1}, T{1.25}, T{1.9375}})
      values.push_back(std::ldexp(factor, exponent));
  }
  for (int i = 0; i < 6200; ++i) values.push_back(static_cast<T>(i) / 8);
  for (int i = 0; i < 4000; ++i) values.push_back(static_cast<T>(i * 9.7));
  for (int i = 1; i < 2000; ++i) values.push_back(static_cast<T>(i * std::numbers::pi / 2));
  for (size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return values;
}

/// The error may be `ulps` units in the last place of the result, or of `floor` if that is larger.
template <class T>
void expect_close(Tensor (*op)(TensorArg), long double (*exact)(long double), int ulps, T floor) {
  using Limits = std::numeric_limits<T>;
  const std::vector<T> inputs = awkward_numbers<T>();
  const std::vector<T> results = op(tensor(inputs)).template to_vector<T>();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto expected = static_cast<T>(exact(inputs[i]));
    if (results[i] == expected || (std::isnan(results[i]) && std::isnan(expected))) continue;
    const T bound = ulps * Limits::epsilon() * std::max({std::abs(expected), floor, Limits::min()});
    ASSERT_TRUE(std::isfinite(expected) && std::abs(results[i] - expected) <= bound)
        << fmt::format("{} gives {}, not {}", inputs[i], results[i], expected);
  }
}

void expect_close(Tensor (*op)(TensorArg), long double (*exact)(long double), int ulps,
                  double floor = 0) {
  expect_close<float>(op, exact, ulps, static_cast<float>(floor));
  expect_close<double>(op, exact, ulps, floor);
}

TEST(OverAllNumbers, Exp) {
  expect_close(exp, [](long double x) { return std::exp(x); }, 2);
}
TEST(OverAllNumbers, Log) {
  expect_close(log, [](long double x) { return std::log(x); }, 4);
}
TEST(OverAllNumbers, Tanh) {
  expect_close(tanh, [](long double x) { return std::tanh(x); }, 4);
}
TEST(OverAllNumbers, Sin) {
  expect_close(sin, [](long double x) { return std::sin(x); }, 4);
}
TEST(OverAllNumbers, Cos) {
  expect_close(cos, [](long double x) { return std::cos(x); }, 4);
}
TEST(OverAllNumbers, Sqrt) {
  expect_close(sqrt, [](long double x) { return std::sqrt(x); }, 1);
}

#define EXPECT_AS_IN_LIBM(name, ulps)                                     \
  {                                                                       \
    SCOPED_TRACE(#name);                                                  \
    expect_close(name, [](long double x) { return std::name(x); }, ulps); \
  }

TEST(OverAllNumbers, OtherFunctionsOfLibm) {
  EXPECT_AS_IN_LIBM(exp2, 4);
  EXPECT_AS_IN_LIBM(expm1, 4);
  EXPECT_AS_IN_LIBM(log2, 4);
  EXPECT_AS_IN_LIBM(log10, 4);
  EXPECT_AS_IN_LIBM(log1p, 4);
  EXPECT_AS_IN_LIBM(asin, 4);
  EXPECT_AS_IN_LIBM(acos, 4);
  EXPECT_AS_IN_LIBM(atan, 4);
  EXPECT_AS_IN_LIBM(sinh, 4);
  EXPECT_AS_IN_LIBM(cosh, 4);
  EXPECT_AS_IN_LIBM(asinh, 4);
  EXPECT_AS_IN_LIBM(acosh, 4);
  EXPECT_AS_IN_LIBM(atanh, 4);
  EXPECT_AS_IN_LIBM(erf, 4);
  EXPECT_AS_IN_LIBM(tan, 8);
  EXPECT_AS_IN_LIBM(trunc, 0);
  // Without a fused product, the rounding of x * x is magnified by x * x, which is up to 100.
  EXPECT_AS_IN_LIBM(erfc, cpu_instruction_set() == std::string("baseline") ? 64 : 4);
}

TEST(OverAllNumbers, Lgamma) {
  expect_close(lgamma, [](long double x) { return std::lgamma(x); }, 4, 1.0);
}

TEST(Erfinv, IsUndoneByErfUpToTheLastNumberBelowOne) {
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    const double epsilon = dtype == kFloat32 ? 0x1p-23 : 0x1p-52;
    const Tensor steps = exp2(linspace(std::log2(epsilon) - 1, -1, 999, kFloat64)).to(dtype);
    const Tensor y = cat({steps, 1 - steps});
    const std::vector<double> given = y.to_vector<double>();
    const std::vector<double> found = erfinv(y).to_vector<double>();
    for (size_t i = 0; i < given.size(); ++i) {
      const long double x = found[i];
      // One step of Newton's method is the distance to the true value.
      const long double miss = (x < 1 ? std::erf(x) - given[i] : (1 - given[i]) - std::erfc(x)) *
                               std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
      ASSERT_LE(std::abs(miss), 4 * epsilon * x) << given[i];
    }
    EXPECT_TRUE(holds(erfinv(tensor({-1, 0, 1, 2}, dtype)), {-kInf, 0, kInf, kNaN}));
  }
}

// PyTorch is no oracle for these: docs/differences.md has the reason.
TEST(SpecialValues, OfFloat64HaveAllTheirDigits) {
  constexpr double kPiSquared = std::numbers::pi * std::numbers::pi;
  EXPECT_TRUE(holds(polygamma(1, tensor({1.0, 0.5, -0.5, 0.0, -2.0}, kFloat64)),
                    {kPiSquared / 6, kPiSquared / 2, kPiSquared / 2 + 4, kInf, kInf}, 1e-14));
  const Tensor x = tensor({0.0, 1e-9, -1e-5}, kFloat64).requires_grad_();
  const Tensor slope = grad(sinc(x).sum(), {x}, {.create_graph = true})[0];
  EXPECT_TRUE(
      holds(grad(slope.sum(), {x})[0],
            {-kPiSquared / 3, -kPiSquared / 3, -kPiSquared / 3 + kPiSquared * kPiSquared * 1e-11},
            1e-14));
  EXPECT_TRUE(holds(grad(hardsigmoid(x).sum(), {x})[0], {1.0 / 6, 1.0 / 6, 1.0 / 6}, 1e-16));
}

TEST(Round, ToDecimalsTakesHalvesToTheEvenDigit) {
  EXPECT_TRUE(holds(tensor({0.125, -0.375, 7.0}, kFloat64).round(2), {0.12, -0.38, 7}));
}

TEST(SpecialValues, OfPowersAndLogarithmsAreExact) {
  EXPECT_TRUE(matches(log2(exp2(arange(-140.0, 128.0))), arange(-140.0, 128.0)));
  EXPECT_TRUE(holds(log10(tensor({1e3, 1e9, 1e15}, kFloat64)), {3, 9, 15}));
}

TEST(SpecialValues, OfTwoOperandsAreThoseOfC) {
  const std::vector<double> specials{0, -0.0, 1, -1, 2.5, -7, 1e-300, 1e300, kInf, -kInf, kNaN};
  const auto expect_as = [&](Tensor (*op)(const Operand&, const Operand&),
                             double (*exact)(double, double)) {
    std::vector<double> expected;
    for (const double a : specials) {
      for (const double b : specials) expected.push_back(exact(a, b));
    }
    return holds(op(tensor(specials).unsqueeze(1), tensor(specials)), expected, 1e-15);
  };
  EXPECT_TRUE(expect_as(atan2, std::atan2));
  EXPECT_TRUE(expect_as(hypot, std::hypot));
  EXPECT_TRUE(expect_as(fmod, std::fmod));
  EXPECT_TRUE(expect_as(fmax, std::fmax));
  EXPECT_TRUE(expect_as(fmin, std::fmin));
  EXPECT_TRUE(expect_as(copysign, std::copysign));
}

TEST(SpecialValues, AreToldApart) {
  const Tensor x = tensor({-kInf, -0.0, 0.0, kInf, kNaN});
  EXPECT_TRUE(holds(x.isinf(), {1, 0, 0, 1, 0}));
  EXPECT_TRUE(holds(x.isposinf(), {0, 0, 0, 1, 0}));
  EXPECT_TRUE(holds(x.isneginf(), {1, 0, 0, 0, 0}));
  EXPECT_TRUE(holds(x.isfinite(), {0, 1, 1, 0, 0}));
  EXPECT_TRUE(holds(x.signbit(), {1, 1, 0, 0, 0}));
  EXPECT_TRUE(holds(logaddexp(x, x) - std::numbers::ln2, {-kInf, 0, 0, kInf, kNaN}, 1e-7));
  EXPECT_TRUE(holds(xlogy(0, x), {0, 0, 0, 0, kNaN}));
  EXPECT_TRUE(
      holds(floor_divide(tensor({1.0, -1.0, 1.0}, kFloat64), tensor({0.0, kInf, 0.1}, kFloat64)),
            {kInf, -1, 9}));
}

TEST(Activations, TakeLargeArguments) {
  using Activation = Tensor (*)(const Tensor&);
  const std::vector<Activation> ramps{[](const Tensor& x) { return gelu(x); },
                                      [](const Tensor& x) { return gelu(x, "tanh"); },
                                      [](const Tensor& x) { return silu(x); },
                                      [](const Tensor& x) { return mish(x); },
                                      [](const Tensor& x) { return softplus(x); },
                                      [](const Tensor& x) { return -log_sigmoid(-x); }};
  for (const Activation ramp : ramps) {
    const Tensor x = leaf({-0x1p100, -200, 200, 0x1p100});
    const Tensor y = ramp(x);
    y.sum().backward();
    EXPECT_TRUE(holds(y, {0, 0, 200, 0x1p100}));
    EXPECT_TRUE(holds(x.grad(), {0, 0, 1, 1}));
    EXPECT_TRUE(holds(ramp(tensor({12}, kBFloat16)), {12}));
    EXPECT_TRUE(holds(ramp(tensor({kNaN})), {kNaN}));
  }
}

TEST(Gelu, KeepsItsDigitsFarIntoTheTail) {
  const Tensor x = linspace(-12, 12, 20001);
  const Tensor exact = gelu(x.to(kFloat64));
  const Tensor error = abs(gelu(x) - exact);
  EXPECT_TRUE((error <= abs(exact) * (x * x + 4) * 4e-7).all().item<bool>());
  EXPECT_TRUE((error <= abs(x) * 3e-7).all().item<bool>());
}

TEST(OverAllNumbers, PowOfFloats) {
  const auto expect = []<int kTenths>(std::integral_constant<int, kTenths>) {
    expect_close<float>(
        [](TensorArg x) { return pow(*x, kTenths / 10.0F); },
        [](long double x) { return std::pow(x, static_cast<long double>(kTenths / 10.0F)); }, 1, 0);
  };
  expect(std::integral_constant<int, 17>());
  expect(std::integral_constant<int, -3>());
  expect(std::integral_constant<int, 50>());
  expect(std::integral_constant<int, 1003>());
  EXPECT_TRUE(holds(pow(10, arange(4, 11, kFloat32)), {1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10}));
}

TEST(OverAllNumbers, PowOfDoubles) {
  const Tensor bases =
      cat({exp2(linspace(-70, 70, 4001, kFloat64)), linspace(0.5, 2, 4001, kFloat64)});
  const std::vector<double> values = bases.to_vector<double>();
  for (const double exponent : {1.7, -0.3, 1e-9, 14.3, -13.9, 1.0 / 3}) {
    const std::vector<double> powers = pow(bases, exponent).to_vector<double>();
    long double worst = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const long double exact = std::pow(static_cast<long double>(values[i]), exponent);
      worst = std::max(worst, std::abs(powers[i] / exact - 1));
    }
    EXPECT_LT(worst, 2.5 * std::numeric_limits<double>::epsilon()) << exponent;
  }
  EXPECT_TRUE(holds(pow(10, arange(4, 8, kFloat64)), {1e4, 1e5, 1e6, 1e7}));
}

TEST(OverAllNumbers, BFloat16IsRoundedInBulkAsOneByOne) {
  std::vector<float> values;
  for (uint32_t upper = 0; upper < 1 << 16; ++upper) {
    for (const uint32_t lower : {0U, 1U, 0x7FFFU, 0x8000U, 0x8001U})
      values.push_back(std::bit_cast<float>(upper << 16 | lower));
  }
  const Tensor narrow = tensor(values).to(kBFloat16);
  const std::vector<uint16_t> bits = narrow.view(kUInt16).to_vector<uint16_t>();
  const std::vector<uint32_t> wide = narrow.to(kFloat32).view(kUInt32).to_vector<uint32_t>();
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(bits[i], BFloat16(values[i]).bits) << i;
    ASSERT_EQ(wide[i], uint32_t{bits[i]} << 16) << i;
  }
}

TEST(OverAllNumbers, Sigmoid) {
  // exp(-x) overflows a little before the result would underflow.
  const auto exact = [](long double x) { return 1 / (1 + std::exp(-x)); };
  expect_close<float>(sigmoid, exact, 4, 1e-31F);
  expect_close<double>(sigmoid, exact, 4, 1e-292);
}

TEST(OverAllNumbers, Rounding) {
  expect_close(floor, [](long double x) { return std::floor(x); }, 0);
  expect_close(ceil, [](long double x) { return std::ceil(x); }, 0);
  expect_close(round, [](long double x) { return std::nearbyint(x); }, 0);
}

TEST(SpecialValues, OfPowAreThoseOfC) {
  const std::vector<double> specials{0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, kInf, -kInf, kNaN};
  for (const double exponent : specials) {
    for (const double base : specials) {
      EXPECT_TRUE(holds(pow(full({17}, base, kFloat64), exponent),
                        std::vector(17, std::pow(base, exponent)), 1e-15))
          << base << " to the " << exponent;
    }
  }
}

TEST(NaN, PassesThroughExtremaAndRelu) {
  const Tensor x = tensor({3, kNaN, 1, 5});
  EXPECT_TRUE(holds(relu(x), {3, kNaN, 1, 5}));
  EXPECT_TRUE(holds(maximum(x, 2), {3, kNaN, 2, 5}));
  EXPECT_TRUE(holds(minimum(2, x), {2, kNaN, 1, 2}));
  EXPECT_TRUE(holds(x.clamp(2, 4), {3, kNaN, 2, 4}));
  EXPECT_TRUE(holds(x != x, {0, 1, 0, 0}));  // NOLINT(misc-redundant-expression)
  EXPECT_TRUE(holds(x <= 5, {1, 0, 1, 1}));
  EXPECT_TRUE(holds(x.isnan(), {0, 1, 0, 0}));
  EXPECT_TRUE(holds(x.argmax(), {1}));
  EXPECT_TRUE(holds(x.argmin(), {1}));
  EXPECT_TRUE(holds(max_pool2d(x.view({1, 2, 2}), 2), {kNaN}));
}

TEST(Nansum, SkipsNaNInEveryLayoutButNotOneThatInfinitiesMake) {
  const Tensor x = where(rand({40, 3, 5000}) < 0.3, kNaN, randint(9, {40, 3, 5000}, kFloat32));
  for (const Tensor& layout : {x, x.transpose(1, 2).contiguous()}) {
    for (const Ints& dims : {Ints{0}, Ints{1}, Ints{2}, Ints{0, 2}}) {
      EXPECT_TRUE(matches(layout.nansum(dims), layout.nan_to_num().sum(dims)));
    }
  }
  EXPECT_TRUE(holds(
      cat({tensor({kInf}, kFloat32), ones({9000}), tensor({-kInf}, kFloat32)}).nansum(), {kNaN}));
}

TEST(Norm, SquaresEachElementOnceInEveryLayout) {
  const Tensor x = randint(-3, 4, {40, 3, 5000}, kFloat32);
  for (const Tensor& layout : {x, x.transpose(1, 2).contiguous(), x.to(kFloat64)}) {
    for (const Ints& dims : {Ints{}, Ints{0}, Ints{1}, Ints{2}, Ints{0, 2}}) {
      EXPECT_TRUE(matches(layout.norm(2, dims), layout.square().sum(dims).sqrt()));
    }
  }
}

TEST(NaN, IsFoundAnywhereInALongRow) {
  for (const int64_t place : {0, 31, 64, 2047, 4998}) {
    const Tensor x = arange(4999.0);
    x[place] = kNaN;
    EXPECT_TRUE(holds(x.max(), {kNaN}));
    EXPECT_TRUE(holds(stack({x, x}, 1).amin(0), {kNaN, kNaN}));
    EXPECT_EQ(x.argmax().item<int64_t>(), place);
    EXPECT_TRUE(x.softmax(0).isnan().all().item<bool>());
  }
}

TEST(Softmax, TakesLargeArguments) {
  EXPECT_TRUE(holds(softmax(tensor({-1e30, 0.0, 1e30}), 0), {0, 0, 1}));
  EXPECT_TRUE(holds(log_softmax(tensor({-kInf, 0.0, -1000.0}), 0), {-kInf, 0, -1000}));
  EXPECT_TRUE(holds(softmax(tensor({-kInf, -kInf}), 0), {kNaN, kNaN}));
  EXPECT_TRUE(holds(softmax(tensor(5.0), 0), {1}));
}

TEST(Logcumsumexp, TakesEqualInfinities) {
  EXPECT_TRUE(holds(logcumsumexp(tensor({-kInf, -kInf, 0.0, kInf, kInf}), 0),
                    {-kInf, -kInf, 0, kInf, kInf}));
}

TEST(BinaryCrossEntropy, TakesLogitsFarOut) {
  EXPECT_TRUE(holds(binary_cross_entropy_with_logits(tensor({100.0, 100.0, -100.0}),
                                                     tensor({1.0, 0.0, 1.0}), {.reduction = kNone}),
                    {0, 100, 100}, 1e-30));
}

TEST(BinaryCrossEntropy, KeepsTheSmallGradientOfAConfidentNegative) {
  const Tensor x = leaf({-20});
  binary_cross_entropy_with_logits(x, zeros({1})).backward();
  EXPECT_TRUE(holds(x.grad() / std::exp(-20), {1}, 1e-6));
}

TEST(SpecialValues, KeepTheSignOfZeroAndCountAsNonZero) {
  const Tensor zero = tensor({-0.0});
  EXPECT_TRUE(holds(
      cat({sin(zero), expm1(zero), floor_divide(zero, 1), floor_divide(zero - 0.5, -1)}).signbit(),
      {1, 1, 1, 0}));
  EXPECT_TRUE(holds(tensor({kNaN, 1.0, 0.0}).norm(0), {2}));
}

TEST(Sum, DoesNotDriftOverManyElements) {
  // A running float32 total stops at 2^24.
  constexpr int64_t kCount = 20'000'000;
  EXPECT_TRUE(holds(ones({kCount}).sum(), {kCount}));
  EXPECT_TRUE(holds(full({kCount / 2, 2}, 0.1).mean(0) * 10, {1, 1}, 2e-6));
}

TEST(Allclose, TreatsInfinitiesAndNaNAsPyTorchDoes) {
  EXPECT_TRUE(allclose(tensor({kInf, 1.0}), tensor({kInf, 1.000001})));
  EXPECT_FALSE(allclose(tensor({1.0}), tensor({kInf})));
  EXPECT_FALSE(allclose(tensor({1.0}), tensor({1.001})));
  EXPECT_FALSE(allclose(tensor({kNaN}), tensor({kNaN})));
  EXPECT_TRUE(allclose(tensor({kNaN}), tensor({kNaN}), 0, 0, /*equal_nan=*/true));
  EXPECT_FALSE(equal(ones({2}), ones({1})));
}

}  // namespace
}  // namespace keen::test
