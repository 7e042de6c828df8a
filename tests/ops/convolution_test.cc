// The CPU's convolution kernels that only some shapes reach, against the general one in float64.

#include "tests/expect.h"

namespace keen::test {
namespace {

using testing::Contains;

/// The result and the two gradients. `kernels` gets the log's words for how they were computed.
std::vector<Tensor> convolved(const Tensor& x, const Tensor& weight, const Conv2dOptions& options,
                              Dtype dtype, std::vector<std::string>& kernels) {
  const Tensor input = x.to(dtype).detach().requires_grad_();
  const Tensor filter = weight.to(dtype).detach().requires_grad_();
  const LogLevel level = log_level();
  set_log_level(LogLevel::kDebug);
  const LogSink usual = set_log_sink([&](const LogRecord& record) {
    if (record.event == "kernel") kernels.push_back(record.fields.at(1).value);
  });
  const Tensor y = conv2d(input, filter, arange(weight.size(0), dtype), options);
  y.backward((arange(y.numel()) % 7 - 3).to(dtype).view(y.sizes()));
  set_log_sink(usual);
  set_log_level(level);
  return {y.detach().to(kFloat64), input.grad().to(kFloat64), filter.grad().to(kFloat64)};
}

/// Small integers have exact sums in any order. Returns the kernels that float32 took.
std::vector<std::string> expect_exact(const Tensor& x, const Tensor& weight,
                                      const Conv2dOptions& options) {
  std::vector<std::string> kernels, unused;
  const std::vector<Tensor> got = convolved(x, weight, options, kFloat32, kernels);
  // A pointwise weight needs a frame of zeros to reach the general kernel.
  const Tensor wider = pad(weight, {1, 1, 1, 1});
  const Conv2dOptions same{.stride = options.stride, .padding = 1};
  const bool is_pointwise = weight.size(2) == 1;
  std::vector<Tensor> expected = is_pointwise ? convolved(x, wider, same, kFloat64, unused)
                                              : convolved(x, weight, options, kFloat64, unused);
  if (is_pointwise) expected[2] = expected[2].narrow(2, 1, 1).narrow(3, 1, 1);
  EXPECT_THAT(unused, testing::Each("patches"));
  for (size_t i = 0; i < got.size(); ++i)
    EXPECT_TRUE(matches(got[i], expected[i])) << i << " of " << x.sizes() << weight.sizes();
  return kernels;
}

Tensor small_integers(const Shape& sizes) { return randint(-3, 4, sizes).to(kFloat32); }

TEST(Winograd, IsExactOnOddSizesAndEveryPadding) {
  int taken = 0;
  for (const auto& [in, out] : {std::pair(32, 32), std::pair(45, 79), std::pair(64, 48)}) {
    for (const Size2 padding : {Size2{0, 0}, Size2{1, 1}, Size2{2, 0}, Size2{1, 2}}) {
      const std::vector<std::string> kernels = expect_exact(
          small_integers({3, in, 21, 24}), small_integers({out, in, 3, 3}), {.padding = padding});
      taken += static_cast<int>(std::ranges::count(kernels, "Winograd"));
    }
  }
  if (taken == 0) GTEST_SKIP() << "this instruction set has no Winograd kernel";
  EXPECT_EQ(taken, 3 * 4 * 3);
}

TEST(Winograd, KeepsInfinitiesAndNanInTheirOwnWindows) {
  const Tensor x = small_integers({2, 32, 24, 24});
  x[0][3][5][7].fill_(kInf);
  x[1][30][20][0].fill_(kNaN);
  expect_exact(x, randint(1, 4, {32, 32, 3, 3}).to(kFloat32), {.padding = 1});
}

TEST(PointwiseConvolution, IsExactWithStridesAndEitherLayout) {
  const Tensor x = small_integers({2, 19, 7, 10});
  for (const Tensor& input : {x, x.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2})}) {
    for (const Size2 stride : {Size2{1, 1}, Size2{2, 3}, Size2{9, 1}}) {
      EXPECT_THAT(expect_exact(input, small_integers({23, 19, 1, 1}), {.stride = stride}),
                  Contains("pointwise").Times(2));
    }
  }
}

TEST(Winograd, AddsUpTheWeightGradientsOfSeveralThreads) {
  const int threads = get_num_threads();
  set_num_threads(3);
  expect_exact(small_integers({3, 45, 21, 24}), small_integers({79, 45, 3, 3}), {.padding = 1});
  set_num_threads(threads);
}

TEST(Patches, OfManySmallImagesGiveWhatEachGivesAlone) {
  const Conv2dOptions options{.padding = {1, 0}, .dilation = {1, 2}, .groups = 2};
  const Tensor x = small_integers({701, 4, 3, 5}).requires_grad_();
  const Tensor weight = small_integers({6, 2, 3, 2}).requires_grad_();
  EXPECT_THAT(expect_exact(x.detach(), weight.detach(), options), testing::Each("patches"));
  std::vector<Tensor> alone;
  for (const Tensor& image : x.split(1)) alone.push_back(conv2d(image, weight, {}, options));
  const auto with_gradients = [&](const Tensor& y) {
    const auto g = grad((y * (arange(y.numel()) % 5 - 2).view(y.sizes())).sum(), {x, weight});
    return cat({y.detach().flatten(), g[0].flatten(), g[1].flatten()});
  };
  EXPECT_TRUE(matches(with_gradients(conv2d(x, weight, {}, options)), with_gradients(cat(alone))));
}

TEST(ConvolutionPlans, MakeRoomByDroppingTheOneUnusedForLongest) {
  const Tensor weight = ones({1, 1, 2, 2});
  const auto is_planned = [&](int64_t batch) {
    const int64_t before = metrics().library_plans;
    EXPECT_EQ(conv2d(ones({batch, 1, 2, 6}), weight).sum().item<int64_t>(), 20 * batch);
    return metrics().library_plans > before;
  };
  if (!is_planned(1)) GTEST_SKIP() << "no library plans this convolution";
  // The cache holds 1024.
  for (int64_t batch = 2; batch <= 1025; ++batch) {
    is_planned(batch);
    ASSERT_FALSE(is_planned(1));
  }
  EXPECT_FALSE(is_planned(3));
  EXPECT_TRUE(is_planned(2));
}

}  // namespace
}  // namespace keen::test
