#include "tests/gpu/on_gpu.h"

namespace keen::test {
namespace {

/// KEEN_OPENCL_LEAST=1 chooses between the two suites, since a process has one view of a device.
class OpenCl : public OnGpu {
 public:
  void SetUp() override {
    if (device.type() != kOpenCL) GTEST_SKIP() << "KEEN_TEST_DEVICE names no OpenCL device";
  }
};
using LeastOpenCl = OpenCl;

TEST_F(OpenCl, OnTheCpuIsListedButNotPreferred) {
  if (describe_devices().find("compute units of the CPU") == std::string::npos)
    GTEST_SKIP() << "no device here runs on the CPU";
  const Device best = best_device();
  EXPECT_THAT(describe_devices(),
              testing::Not(testing::ContainsRegex(to_string(best) + ":[^\n]*of the CPU")));
  EXPECT_ERROR(kDevice, "opencl:200 is not available: the driver sees", ones({1}, "opencl:200"));
}

TEST_F(OpenCl, HasNoMemoryToLend) {
  EXPECT_ERROR(kDevice, "opencl:0 cannot be shared", to_dlpack(ones({2}, kOpenCL)));
}

TEST_F(OpenCl, LeavesLargeProductsToClblastAndChecksTheFirst) {
  if (describe_devices().find("clblast: not available") != std::string::npos)
    GTEST_SKIP() << "CLBlast is not installed";
  // Small integers, whose sums are exact in any order.
  const Tensor x = randint(-4, 5, {131, 140}, kFloat32).slice(0, 1).slice(1, 3, 132);
  const Tensor weight = randint(-4, 5, {150, 129}, kFloat32), bias = randint(9, {150}, kFloat32);
  const Tensor there =
      randint(-4, 5, {131, 140}, {kFloat32, device}).slice(0, 1).slice(1, 3, 132).copy_(x);
  for (const bool is_first : {true, false}) {
    // The result's memory is likely to be this, which the library must not read.
    full({130, 150}, NAN, device);
    Tensor y;
    const auto launches =
        launches_in([&] { y = linear(there, weight.to(device), bias.to(device)); });
    EXPECT_EQ(std::ranges::count(launches, "compare_with_twin"), is_first ? 1 : 0);
    EXPECT_EQ(std::ranges::count(launches, "contract_tiles") > 0, is_first);
    EXPECT_TRUE(matches(y, linear(x, weight, bias)));
  }
}

TEST_F(OpenCl, DISABLED_LeavesBatchesInBothDtypesToClblast) {
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    const Tensor a = randint(-4, 5, {2, 130, 129}, dtype), b = randint(-4, 5, {2, 130, 131}, dtype);
    const auto agree = [&](const auto& function) {
      return matches(function(a.to(device), b.to(device)), function(a, b));
    };
    EXPECT_TRUE(
        agree([](const Tensor& x, const Tensor& y) { return x.transpose(1, 2).matmul(y); }));
    EXPECT_TRUE(agree([](const Tensor& x, const Tensor& y) { return x[1].t().matmul(y[1]); }));
  }
}

TEST_F(LeastOpenCl, RefusesFloat64ByNameAndGoesOn) {
  const Tensor x = ones({3}, device);
  const std::string cause = "opencl:0 has no float64";
  EXPECT_ERROR(kDtype, cause, zeros({3}, {kFloat64, device}));
  EXPECT_ERROR(kDtype, cause, x.to(kFloat64));
  EXPECT_ERROR(kDtype, cause, ones({3}, kFloat64).to(device));
  EXPECT_THAT(describe_devices(), testing::HasSubstr("no float64"));
  EXPECT_TRUE(holds(x * tensor(2.0, kFloat64), {2, 2, 2}));
  EXPECT_TRUE(holds(x.to(kCPU, kFloat64), {1, 1, 1}));
  EXPECT_TRUE(holds(arange(3, kFloat64).to(device, kFloat32), {0, 1, 2}));
}

TEST_F(LeastOpenCl, DoesInFloat32WhatOthersDoInFloat64) {
  EXPECT_TRUE(holds(arange(0, 1, 0.25, device), {0, 0.25, 0.5, 0.75}));
  const Tensor x = randn({1, 2, 6, 4});
  const auto agrees = [&](const auto& function) {
    return matches(function(x.to(device)), function(x), 1e-5);
  };
  EXPECT_TRUE(agrees([](const Tensor& y) { return rope(y); }));
  EXPECT_TRUE(agrees([](const Tensor& y) { return quantile(y, 0.3); }));
  EXPECT_TRUE(
      agrees([](const Tensor& y) { return interpolate(y, {.size = {9, 7}, .mode = "bicubic"}); }));
  EXPECT_TRUE(agrees([](const Tensor& y) {
    manual_seed(3);
    return multinomial(y.flatten().abs(), 20, /*replacement=*/true);
  }));
  // The rank, 1267.2, has no exact float32.
  EXPECT_TRUE(holds(quantile(arange(-1267, 2958, {kFloat32, device}), 0.3), {0.2}, 1e-6));
  EXPECT_LE(nn::init::trunc_normal_(empty({50}, device)).abs().max().item<float>(), 2);
  ProgressBar bar("steps", 1, {.quiet = true});
  bar.advance(1, {{"loss", x.to(device).sum()}});
}

TEST_F(LeastOpenCl, KeepsWithinItsThreadsAndArguments) {
  const Tensor rows = randn({2, 9000}), square = randn({520, 520}) + 30 * eye(520);
  EXPECT_TRUE(matches(rows.to(device).softmax(1), rows.softmax(1), 1e-6));
  EXPECT_TRUE(matches(layer_norm(rows.to(device), {9000}), layer_norm(rows, {9000}), 1e-5));
  EXPECT_TRUE(matches(square.to(device).inverse(), square.inverse(), 1e-5));

  // Nine dimensions that are reduced and five that are kept, of which no two merge.
  const Tensor deep = ones(Shape::filled(14, 3), device);
  Tensor apart = deep;
  for (int64_t dim = 0; dim < 14; ++dim) apart = apart.slice(dim, 0, 2);
  EXPECT_ERROR(kDevice, "bytes of arguments", apart.sum({0, 1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ(apart.contiguous().sum({0, 1, 2, 3, 4, 5, 6, 7, 8}).max().item<double>(), 512);
}

}  // namespace
}  // namespace keen::test
