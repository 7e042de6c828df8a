#include "tests/expect.h"

namespace keen::test {
namespace {

/// (gain * cos x, gain * sin x)
struct Polar {
  static constexpr char kName[] = "test_polar";
  static constexpr uint8_t kResults = 2;
  static constexpr auto kTraits = custom::kSeveralGradients;
  static constexpr custom::Saves kSaves = {custom::kResult0 | custom::kResult1};
  double gain;
  KEEN_ATTRIBUTES(gain)

  void infer(custom::Inputs inputs, std::span<custom::Spec> results) const {
    if (inputs[0].dim() == 0) throw Error(ErrorKind::kShape, kName, "expected a dimension");
    results[0].sizes = results[1].sizes = inputs[0].sym_sizes();
  }
  void derive(custom::Backward& b) const {
    if (b.grad(0).defined()) b.set(0, -b.grad(0) * b.result(1));
    if (b.grad(1).defined()) b.set(0, b.grad(1) * b.result(0));
  }
};

template <class T>
void polar_kernel(const Polar& op, custom::Inputs inputs, custom::Results results) {
  const T* x = inputs[0].data_ptr<T>();
  for (int64_t i = 0; i < inputs[0].numel(); ++i) {
    results[0].data_ptr<T>()[i] = static_cast<T>(op.gain * std::cos(x[i]));
    results[1].data_ptr<T>()[i] = static_cast<T>(op.gain * std::sin(x[i]));
  }
}

[[maybe_unused]] const bool kKernels =
    custom::register_kernel<Polar, polar_kernel<float>>(kCPU, kFloat32) &&
    custom::register_kernel<Polar, polar_kernel<double>>(kCPU, kFloat64);

TEST(CustomOp, IsGivenRowMajorInputs) {
  const Tensor images = conv2d(randn({2, 1, 3, 3}), randn({4, 1, 2, 2}));
  for (const Tensor& x : {images, randn({3, 4}).t(), randn({1}).expand({5})}) {
    const auto [across, up] = custom::call(Polar{2}, x);
    EXPECT_TRUE(matches(across, 2 * cos(x), 1e-6));
    EXPECT_TRUE(matches(up, 2 * sin(x), 1e-6));
  }
}

TEST(CustomOp, HasEveryDerivativeThroughEachResult) {
  for (const int used : {1, 2, 3}) {
    const auto function = [=](const std::vector<Tensor>& x) {
      const auto y = custom::call(Polar{1.5}, x[0]);
      return used == 3 ? y[0] * y[1] * y[1] : y.at(used - 1);
    };
    EXPECT_TRUE(gradcheck(function, {randn({3}, kFloat64).requires_grad_()}));
    EXPECT_TRUE(gradgradcheck(function, {randn({3}, kFloat64).requires_grad_()}));
  }
}

TEST(CustomOp, WorksOnMetaAndInATrace) {
  EXPECT_EQ(custom::call(Polar{1}, empty({4, 2}, kMeta))[1].sizes(), Ints({4, 2}));
  const Graph graph = trace([](Tensor x) { return custom::call(Polar{3}, x)[0]; }, {ones({1})},
                            {.dynamic = {{.input = 0, .dim = 0}}});
  EXPECT_THAT(to_string(graph), testing::HasSubstr("test_polar(%0, gain=3)"));
  EXPECT_TRUE(holds(graph.run({zeros({2})})[0], {3, 3}));
}

TEST(CustomOp, RefusesWhatItHasNoKernelFor) {
  EXPECT_ERROR(kDtype, "test_polar: there is no kernel for int64 on cpu",
               custom::call(Polar{1}, tensor({1})));
  EXPECT_ERROR(kShape, "test_polar: expected a dimension (custom_op_test.cc",
               custom::call(Polar{1}, tensor(1.0)));
}

/// It reads a second input, and takes any size.
struct Careless {
  static constexpr char kName[] = "test_careless";
  int64_t size;
  KEEN_ATTRIBUTES(size)
  void infer(custom::Inputs inputs, custom::Spec& result) const {
    result.dtype = inputs[1].dtype();
    result.sizes = {size, size};
  }
};

TEST(CustomOp, IsToldWhatItDidWrong) {
  const Tensor x = ones({1, 1});
  EXPECT_ERROR(kValue, "reads input 1, but was given 1", custom::call(Careless{1}, x));
  EXPECT_ERROR(kShape, "negative size", custom::call(Careless{-2}, x, x));
}

TEST(CustomOp, MayGiveAnInputItsGradientInParts) {
  const Tensor x = leaf({0.5});
  const auto [a, b] = custom::call(Polar{1}, tanh(x));
  EXPECT_TRUE(matches(grad(a + b, {x})[0], grad(cos(tanh(x)) + sin(tanh(x)), {x})[0], 1e-6));
}

struct Impostor {
  static constexpr char kName[] = "add";
  void infer(custom::Inputs /*inputs*/, custom::Spec& /*result*/) const {}
};

void do_nothing(const Impostor& /*op*/, custom::Inputs /*inputs*/, custom::Results /*results*/) {}

TEST(CustomOp, CannotTakeTheNameOfAnother) {
  EXPECT_ERROR(kValue, "already named \"add\"",
               custom::register_kernel<Impostor, do_nothing>(kCPU, kFloat32));
}

}  // namespace
}  // namespace keen::test
