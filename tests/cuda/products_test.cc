// Run as it is, this tests cuBLASLt's path, and with KEEN_CUDA_LIBRARIES=0, Keen's own kernels.

#include <keen/ops/cuda/cublaslt.h>
#include <keen/ops/cuda/libraries.h>
#include <keen/ops/cuda/matmul.h>
#include <keen/ops/cuda/plan_cache.h>
#include <keen/ops/primitives/matmul.h>

#include <thread>

#include "tests/cuda/vendor.h"

namespace keen::test {
namespace {

using detail::cuda::cublaslt;
using detail::gpu::Epilogue;
using testing::HasSubstr;
using View = std::function<Tensor(const Tensor&)>;

testing::AssertionResult multiplies(const Tensor& a, const Tensor& b, Device device = kCUDA) {
  return matches(matmul(a.to(device), b.to(device)), matmul(a, b));
}

testing::AssertionResult multiplies(int64_t m, int64_t n, int64_t k, Dtype dtype = kFloat32) {
  return multiplies(small_integers({m, k}, dtype), small_integers({k, n}, dtype));
}

testing::AssertionResult is_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return matches(linear(x.to(kCUDA), weight.to(kCUDA), bias.to(kCUDA)), linear(x, weight, bias));
}

/// Runs a kernel that no op has on the device's tensors.
void run(detail::Kernel kernel, const Tensor& a, const Tensor& b, const Tensor& bias,
         const Tensor& result) {
  const detail::MatmulOp op;
  const std::array inputs{&a, &b, &bias};
  detail::current_queue(kCUDA).submit(
      kernel,
      {detail::op_of<detail::MatmulOp>(),
       &op,
       detail::Inputs(std::span(inputs).first(bias.defined() ? 3 : 2)),
       {&result, 1}},
      {.name = "matmul", .attribute_bytes = sizeof(op)});
}

template <Epilogue kEpilogue>
void multiply_with(const detail::Launch& launch) {
  detail::gpu::MatrixProduct product = detail::gpu::product_of(launch);
  product.epilogue = kEpilogue;
  detail::cuda::multiply(product, launch.results[0]);
}

TEST(GpuProduct, TakesEveryDtype) {
  for (const Dtype dtype :
       {kFloat32, kFloat64, kFloat16, kBFloat16, kInt64, kInt32, kInt8, kUInt8}) {
    EXPECT_TRUE(is_linear(small_integers({35, 19}, dtype), small_integers({37, 19}, dtype),
                          small_integers({37}, dtype)))
        << dtype;
  }
}

TEST(GpuProduct, IntegersWrap) {
  const Tensor a = randint(int64_t{1} << 61, int64_t{1} << 62, {9, 20});
  EXPECT_EQ(mm(a.to(kCUDA), a.to(kCUDA).t()).to_vector<int64_t>(),
            mm(a, a.t()).to_vector<int64_t>());
}

TEST(GpuProduct, NarrowFloatsAreSummedInFloat32) {
  // In either dtype, 2048 + 1 is 2048.
  for (const Dtype dtype : {kFloat16, kBFloat16}) {
    const Tensor a = ones({17}, dtype);
    a[0] = 2048;
    EXPECT_TRUE(holds(dot(a.to(kCUDA), ones_like(a).to(kCUDA)), {2064}));
  }
}

TEST(GpuProduct, FillsRaggedTilesOfEachSize) {
  EXPECT_TRUE(multiplies(70, 33, 50));
  const int64_t processors =
      static_cast<detail::GpuQueue&>(detail::current_queue(kCUDA)).properties().multiprocessors;
  EXPECT_TRUE(multiplies(64 * processors + 3, 37, 19));
  EXPECT_TRUE(multiplies(64 * processors + 3, 131, 11));
}

TEST(GpuProduct, SplitsALongSum) {
  EXPECT_TRUE(multiplies(1, 1, 20001));
  EXPECT_TRUE(multiplies(small_integers({3, 2, 700}), small_integers({3, 700, 5})));
  EXPECT_TRUE(multiplies(small_integers({2, 35, 401}), small_integers({2, 401, 9})));
  EXPECT_TRUE(
      is_linear(small_integers({9, 1000}), small_integers({33, 1000}), small_integers({33})));
}

TEST(GpuProduct, TakesEmptySizes) {
  EXPECT_TRUE(multiplies(0, 3, 4));
  EXPECT_TRUE(multiplies(40, 30, 0));
  EXPECT_TRUE(is_linear(zeros({2, 0}), zeros({3, 0}), tensor({1.0, 2.0, 3.0})));
}

TEST(GpuProduct, TakesAnyStrides) {
  // Each makes [3, 12, 12] of [3, 24, 24].
  const std::vector<View> views{
      [](const Tensor& x) { return x.narrow(1, 1, 12).narrow(2, 3, 12); },
      [](const Tensor& x) { return x.narrow(1, 0, 12).narrow(2, 1, 12).transpose(1, 2); },
      [](const Tensor& x) { return x.slice(1, {}, {}, 2).slice(2, {}, {}, 2); },
      [](const Tensor& x) {
        return x.narrow(0, 1, 1).narrow(1, 0, 12).narrow(2, 0, 12).expand({3, 12, 12});
      },
      [](const Tensor& x) { return x.narrow(1, 0, 1).narrow(2, 0, 12).expand({3, 12, 12}); },
      [](const Tensor& x) { return x.select(1, 0).narrow(1, 0, 23).unfold(1, 12, 1); }};
  const Tensor a = small_integers({3, 24, 24});
  const Tensor b = small_integers({3, 24, 24});
  for (const View& left : views) {
    for (const View& right : views) {
      EXPECT_TRUE(matches(bmm(left(a.to(kCUDA)), right(b.to(kCUDA))), bmm(left(a), right(b))));
    }
  }
}

TEST(GpuProduct, TakesVectorsAndABiasWithGaps) {
  const auto results = [](const Tensor& x) {
    const Tensor column = x.select(1, 1);
    return cat({mv(x, column), matmul(column, x), dot(column, x[2]).view({1}),
                linear(x, x, column).flatten()});
  };
  const Tensor x = small_integers({70, 70});
  EXPECT_TRUE(matches(results(x.to(kCUDA)), results(x)));
}

TEST(GpuProduct, GradientsTransposeBothOperands) {
  const Tensor x = small_integers({13, 17});
  const Tensor weight = small_integers({11, 17});
  const Tensor seed = small_integers({13, 11});
  const auto gradients = [&](Device device) {
    const Tensor a = x.to(device).detach().requires_grad_();
    const Tensor b = weight.to(device).detach().requires_grad_();
    linear(a, b).backward(seed.to(device));
    return cat({a.grad(), b.grad()});
  };
  EXPECT_TRUE(matches(gradients(kCUDA), gradients(kCPU)));
}

TEST(GpuProduct, NanAndInfinityStayInTheirRowAndColumn) {
  detail::gpu::forget_uses();
  const Tensor a = small_integers({33, 17});
  const Tensor b = small_integers({17, 35});
  a[32][16] = kNaN;
  b[16][34] = kInf;
  b[3][0] = -kInf;
  EXPECT_TRUE(multiplies(a, b));
}

TEST(GpuProduct, EpiloguesFollowTheBias) {
  const Tensor a = randn({9, 7});
  const Tensor b = randn({7, 11});
  for (const Tensor& bias : {Tensor(), randn({11})}) {
    const Tensor sums = linear(a, b.t(), bias);
    const Tensor result = empty_like(sums).to(kCUDA);
    const Tensor addend = bias.defined() ? bias.to(kCUDA) : bias;
    run(multiply_with<Epilogue::kRelu>, a.to(kCUDA), b.to(kCUDA), addend, result);
    EXPECT_TRUE(matches(result, relu(sums), 1e-5));
    run(multiply_with<Epilogue::kGelu>, a.to(kCUDA), b.to(kCUDA), addend, result);
    EXPECT_TRUE(matches(result, gelu(sums, "tanh"), 1e-5));
  }
}

TEST(GpuProduct, WritesAResultWithAnyStrides) {
  const Tensor a = small_integers({9, 7});
  const Tensor b = small_integers({7, 11});
  const Tensor room = zeros({11, 20}).to(kCUDA);
  for (const Tensor& result : {room.narrow(0, 0, 9).narrow(1, 1, 11), room.narrow(1, 0, 9).t()}) {
    run(multiply_with<Epilogue::kNone>, a.to(kCUDA), b.to(kCUDA), {}, result);
    EXPECT_TRUE(matches(result, mm(a, b)));
  }
}

TEST(GpuProduct, RunsOnSeveralThreadsAndDevices) {
  const Tensor a = small_integers({9, 14});
  const Tensor b = small_integers({14, 10});
  std::vector<std::jthread> threads;
  for (const int index : {0, 0, 1, 1}) {
    threads.emplace_back([&, index] {
      for (int i = 0; i < 5; ++i) EXPECT_TRUE(multiplies(a, b, Device(kCUDA, index)));
    });
  }
}

TEST(GpuProduct, UsesTheLibraryOnlyIfItIsEnabled) {
  const bool is_enabled = detail::cuda::libraries_enabled();
  const CallCount products("cublasLtMatmul");
  EXPECT_TRUE(multiplies(3, 4, 5));
  EXPECT_EQ(products(), is_enabled ? 1 : 0);
  const char* disabled = "KEEN_CUDA_LIBRARIES is 0";
  EXPECT_THAT(detail::cuda::describe_libraries(),
              testing::ElementsAre(HasSubstr(is_enabled ? "libcublasLt.so" : disabled),
                                   HasSubstr(is_enabled ? "cuDNN: 9." : disabled)));
}

TEST(PlanCache, DropsWhatWasUsedLongestAgo) {
  struct Plan {
    Plan(int key, std::vector<int>* made) { made->push_back(key); }
  };
  detail::cuda::PlanCache<int, Plan, 2> cache;
  std::vector<int> made;
  for (const int key : {1, 2, 1, 3, 1, 2}) cache.find(key, &made);
  EXPECT_THAT(made, testing::ElementsAre(1, 2, 3, 2));
}

using CublasLtPath = VendorTest;

TEST_F(CublasLtPath, ASecondProductIsOneCallAndNothingElse) {
  const Tensor x = small_integers({2, 20, 20}).to(kCUDA);
  const Tensor a = x.narrow(1, 1, 6).narrow(2, 2, 7).transpose(1, 2);
  const Tensor b = x[0].narrow(0, 0, 6).expand({2, 6, 20});
  const long waits = keen_sim_waits();
  const CallCount plans("cublasLtMatmulAlgoGetHeuristic");
  const CallCount kernels("cuLaunchKernel");
  bmm(a, b);
  const long checking = kernels();
  EXPECT_GT(checking, 0);
  const CallCount products("cublasLtMatmul");
  bmm(a, b);
  EXPECT_EQ(products(), 1);
  EXPECT_EQ(plans(), 1);
  EXPECT_EQ(kernels(), checking);
  EXPECT_EQ(keen_sim_waits(), waits);
}

TEST_F(CublasLtPath, ACachedPlanTakesTheNewBias) {
  const Tensor x = small_integers({4, 5});
  const Tensor biases = small_integers({2, 64});
  const Tensor on_device = biases.to(kCUDA);
  for (const int row : {0, 1}) {
    EXPECT_TRUE(matches(linear(x.to(kCUDA), x.to(kCUDA), on_device[row].narrow(0, 0, 4)),
                        linear(x, x, biases[row].narrow(0, 0, 4))));
  }
}

TEST_F(CublasLtPath, Tf32IsUsedOnlyWhileItIsAllowed) {
  const Tensor a = full({16, 16}, 1 + 0x1p-13).to(kCUDA);
  const Tensor identity = eye(16).to(kCUDA);
  EXPECT_TRUE(matches(mm(a, identity), a));
  set_allow_tf32(true);
  EXPECT_TRUE(matches(mm(a, identity), ones({16, 16})));
  EXPECT_TRUE(matches(mm(a.to(kFloat64), identity.to(kFloat64)), a.to(kFloat64)));
  set_allow_tf32(false);
  EXPECT_TRUE(matches(mm(a, identity), a));
}

TEST_F(CublasLtPath, WhatIsDeclinedGoesToTheTwinAndIsNotAskedAgain) {
  int64_t m = 21;
  for (const char* function : {"cublasLtMatmulAlgoGetHeuristic", "cublasLtMatmul"}) {
    const FailingCalls declining(function, CUBLAS_STATUS_NOT_SUPPORTED);
    const CallCount calls(function);
    ++m;
    EXPECT_TRUE(multiplies(m, 6, 7));
    EXPECT_TRUE(multiplies(m, 6, 7));
    EXPECT_EQ(calls(), 1);
  }
}

TEST_F(CublasLtPath, NoAlgorithmOrNoRoomForItsWorkspaceMeansTheTwin) {
  const CallCount products("cublasLtMatmul");
  for (const int found : {0, 1}) {
    const Interposed greedy(cublaslt().cublasLtMatmulAlgoGetHeuristic, [found](auto real,
                                                                               auto... arguments) {
      const cublasStatus_t status = real(arguments...);
      const std::tuple all(arguments...);
      std::get<cublasLtMatmulHeuristicResult_t*>(all)->workspaceSize = found * (size_t{1} << 40);
      *std::get<int*>(all) = found;
      return status;
    });
    EXPECT_TRUE(multiplies(31 + found, 6, 7));
  }
  EXPECT_EQ(products(), 0);
}

TEST_F(CublasLtPath, WhatTheHeuristicCallsInvalidGoesToTheTwin) {
  const FailingCalls refusing("cublasLtMatmulAlgoGetHeuristic", CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_TRUE(multiplies(29, 6, 1));
}

TEST_F(CublasLtPath, GetsTheCachesMemoryWhenItHasNone) {
  empty({1 << 20}, kCUDA);
  const FailingCalls failing("cublasLtMatmul", CUBLAS_STATUS_ALLOC_FAILED, 1);
  const CallCount products("cublasLtMatmul");
  EXPECT_TRUE(multiplies(28, 6, 7));
  EXPECT_EQ(products(), 2);
  EXPECT_LT(memory_stats(kCUDA).cached_bytes, 1 << 22);
}

TEST_F(CublasLtPath, AStreamHasAHandleOfItsOwn) {
  check_new_stream("cublasLtCreate", CUBLAS_STATUS_NOT_INITIALIZED,
                   [] { return multiplies(3, 4, 5); });
}

TEST_F(CublasLtPath, AnyOtherFailureNamesTheCallAndTheStatus) {
  int64_t m = 41;
  for (const char* function : {"cublasLtMatmulDescCreate", "cublasLtMatrixLayoutCreate",
                               "cublasLtMatmulPreferenceSetAttribute",
                               "cublasLtMatmulAlgoGetHeuristic", "cublasLtMatmul"}) {
    const FailingCalls failing(function, CUBLAS_STATUS_INTERNAL_ERROR, 1);
    ++m;
    EXPECT_ERROR(kDevice, fmt::format("{} failed with CUBLAS_STATUS_INTERNAL_ERROR", function),
                 multiplies(m, 6, 7));
    EXPECT_TRUE(multiplies(m, 6, 7));
  }
}

/// Multiplies what cuBLASLt gives by `factor`.
auto scale_products(float factor) {
  return Interposed(cublaslt().cublasLtMatmul,
                    [factor](auto real, auto handle, auto operation, const void*, auto... rest) {
                      return real(handle, operation, &factor, rest...);
                    });
}

TEST_F(CublasLtPath, TheFirstUseSaysWhichElementIsWrong) {
  const Tensor a = zeros({3, 4});
  const Tensor b = zeros({4, 5});
  a[2][1] = 3;
  b[1][3] = 4;
  const auto wrong = scale_products(1.5);
  EXPECT_ERROR(
      kDevice,
      "matmul: on cuda:0, cuBLASLt's float32 product of [3, 4] with the strides [4, 1] and [4, 5] "
      "with the strides [5, 1] without a bias differs from Keen's own by more than rounding "
      "explains: the element [2, 3] is off by 6 from about 12. Please report this; "
      "KEEN_CUDA_LIBRARIES=0",
      multiplies(a, b));
  EXPECT_ERROR(kDevice, "on cuda:1", multiplies(a, b, "cuda:1"));
}

TEST_F(CublasLtPath, TheFirstUseSeesASmallErrorBesideANan) {
  const Tensor a = randn({20, 64});
  a[0][0] = kNaN;
  const auto wrong = scale_products(1.001F);
  EXPECT_ERROR(kDevice, "differs from Keen's own", multiplies(a, randn({64, 20})));
}

TEST_F(CublasLtPath, TheFirstUseSeesAWrongLongSumAndANanFromNowhere) {
  for (const float factor : {0.0F, std::nanf("")}) {
    detail::gpu::forget_uses();
    const auto wrong = scale_products(factor);
    EXPECT_ERROR(kDevice, "differs from Keen's own",
                 multiplies(randn({4, 20000}), randn({20000, 4})));
  }
}

TEST_F(CublasLtPath, TheFirstUseAllowsForRounding) {
  for (const Dtype dtype : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
    // In float16, the first underflows and the last overflows.
    for (const double scale : {1e-4, 1.0, 100.0}) {
      for (const bool tf32 : {false, true}) {
        detail::gpu::forget_uses();
        set_allow_tf32(tf32);
        const Tensor x = (randn({12, 200}) * scale).to(dtype).to(kCUDA);
        EXPECT_NO_THROW(linear(x, x, x[0].narrow(0, 0, 12)).cpu()) << dtype << " at " << scale;
      }
    }
  }
}

}  // namespace
}  // namespace keen::test
