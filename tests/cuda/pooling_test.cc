#include "tests/cuda/derivatives.h"

namespace keen::test {
namespace {

/// Values, places and gradients, which take no arithmetic but sums in the CPU's order.
void expect_same_maxima(const Tensor& images, Size2 kernel, const MaxPool2dOptions& options) {
  const auto pool = [&](Device device) {
    const Tensor x = images.to(device).detach().requires_grad_();
    const auto [values, places] = max_pool2d_with_indices(x, kernel, options);
    const Tensor pull = randn(values.sizes(), Generator(1)).to(x.dtype()).to(device);
    return Tensors{values, places, grad({values}, {x}, {.grad_outputs = {pull}})[0]};
  };
  const Tensors expected = pool(kCPU);
  const Tensors actual = pool(kCUDA);
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(matches(actual[i].cpu(), expected[i])) << i << " of " << images.sizes();
  }
}

TEST(CudaPooling, MaximaMatchForEveryKindOfWindow) {
  manual_seed(0);
  for (const int64_t channels : {3, 8}) {
    const Tensor x = randn({3, channels, 13, 10});
    expect_same_maxima(x, 2, {});
    expect_same_maxima(x, 3, {.stride = 1, .padding = 1});
    expect_same_maxima(x, {3, 2}, {.stride = {2, 3}, .padding = {1, 0}, .ceil_mode = true});
    expect_same_maxima(x, {4, 3}, {.stride = {1, 2}, .padding = {2, 1}, .dilation = {3, 2}});
  }
}

TEST(CudaPooling, MaximaMatchInEveryDtype) {
  manual_seed(0);
  for (const Dtype dtype : {kFloat64, kFloat16, kBFloat16}) {
    expect_same_maxima(randn({2, 16, 6, 5}).to(dtype), 3, {.stride = 1});
  }
}

TEST(CudaPooling, TheFirstTieAndTheLastNanWin) {
  manual_seed(0);
  const Tensor ties = randint(4, {2, 4, 9, 9}).to(kFloat32);
  expect_same_maxima(ties, 3, {.stride = 2});
  expect_same_maxima(ties.masked_fill(ties == 0, kNaN), 2, {.stride = 1});
  expect_same_maxima(full({1, 4, 5, 5}, -kInf), 3, {.stride = 2, .padding = 1});
}

TEST(CudaPooling, AWindowThatMissesTheImagePassesNoGradient) {
  expect_same_maxima(ones({1, 4, 2, 2}), 2, {.stride = 1, .padding = 1, .dilation = 3});
}

TEST(CudaPooling, AStrideBeyondThirtyBitsIsNotCut) {
  expect_same_maxima(arange(100).to(kFloat32).view({1, 4, 5, 5}), 2,
                     {.stride = INT32_MAX, .padding = 1, .ceil_mode = true});
}

TEST(CudaPooling, AveragesMatchForEveryDivisor) {
  manual_seed(0);
  const std::vector<AvgPool2dOptions> cases = {
      {},
      {.stride = 2, .padding = 1, .ceil_mode = true},
      {.stride = 2, .padding = {1, 2}, .ceil_mode = true, .count_include_pad = false},
      {.stride = {1, 5}, .divisor_override = -7}};
  for (const Tensor& x : {randn({3, 3, 12, 11}), randn({3, 8, 12, 11}),
                          randn({1, 2, 12, 11}, kFloat64), randn({1, 8, 12, 11}).to(kFloat16)}) {
    for (const AvgPool2dOptions& options : cases) {
      const auto pool = [&](const Tensors& in) { return avg_pool2d(in[0], {3, 4}, options); };
      EXPECT_TRUE(derives_as_on_cpu(pool, {x}));
    }
  }
}

TEST(CudaPooling, TakesMisalignedAndEmptyImages) {
  manual_seed(0);
  const auto pool = [](const Tensors& in) {
    const Tensor images = misaligned(in[0]).movedim(-1, 1);
    return avg_pool2d(images, 2) + max_pool2d(images, 2);
  };
  EXPECT_TRUE(derives_as_on_cpu(pool, {randn({2, 6, 6, 4})}));
  EXPECT_TRUE(derives_as_on_cpu(pool, {randn({0, 6, 6, 4})}));
}

}  // namespace
}  // namespace keen::test
