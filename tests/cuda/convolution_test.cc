// Run as it is, this tests cuDNN's path, and with KEEN_CUDA_LIBRARIES=0, Keen's own kernels.

#include <keen/ops/cuda/convolution_plan.h>

#include <cstdlib>
#include <thread>

#include "tests/cuda/vendor.h"

namespace keen::test {
namespace {

using detail::cuda::cudnn;

struct Case {
  Shape x;
  Shape weight;
  Conv2dOptions options = {};
  Dtype dtype = kFloat32;
};

/// Keen's own kernels are exact on integers, but not every engine of cuDNN's is.
double tolerance(Dtype dtype = kFloat32) {
  return detail::cuda::libraries_enabled() ? 4 * detail::gpu::epsilon_of(dtype) : 0;
}

/// Compares the result and both gradients with the CPU's.
testing::AssertionResult convolves(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                   const Conv2dOptions& options = {}, Device device = kCUDA) {
  const Tensor seed = small_integers(conv2d(x, weight, bias, options).sym_sizes(), x.dtype());
  const auto passes = [&](Device where) {
    const Tensor a = x.to(where).detach().requires_grad_();
    const Tensor b = weight.to(where).detach().requires_grad_();
    const Tensor y = conv2d(a, b, bias.defined() ? bias.to(where) : bias, options);
    y.backward(seed.to(where));
    return std::array{y.detach(), a.grad(), b.grad()};
  };
  const auto expected = passes(kCPU);
  const auto actual = passes(device);
  for (size_t i = 0; i < actual.size(); ++i) {
    if (auto same = matches(actual[i], expected[i], tolerance(x.dtype())); !same)
      return same << " of pass " << i;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult convolves(const Case& c, Device device = kCUDA) {
  return convolves(small_integers(c.x, c.dtype), small_integers(c.weight, c.dtype),
                   small_integers({c.weight[0]}, c.dtype), c.options, device);
}

TEST(GpuConvolution, TakesEveryDtype) {
  for (const Dtype dtype : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
    EXPECT_TRUE(convolves({{2, 5, 6, 7}, {8, 5, 3, 2}, {.padding = 1}, dtype})) << dtype;
  }
}

TEST(GpuConvolution, TakesEveryStrideWithEveryDilation) {
  for (const int64_t stride : {1, 2, 3, 4, 20}) {
    for (const int64_t dilation : {1, 2, 3, 6}) {
      const Conv2dOptions options{
          .stride = {stride, 2}, .padding = {4, 1}, .dilation = {dilation, 1}};
      EXPECT_TRUE(convolves({{2, 5, 13, 5}, {3, 5, 4 - dilation / 6, 3}, options}))
          << stride << ", " << dilation;
      const Conv2dOptions turned{
          .stride = {1, stride}, .padding = {0, 2}, .dilation = {2, dilation}};
      EXPECT_TRUE(convolves({{1, 2, 4, 14}, {3, 2, 2, 3}, turned})) << stride << ", " << dilation;
    }
  }
}

TEST(GpuConvolution, TakesGroups) {
  EXPECT_TRUE(convolves({{2, 18, 7, 6}, {21, 6, 3, 3}, {.stride = 2, .padding = 1, .groups = 3}}));
  EXPECT_TRUE(convolves({{3, 6, 11, 12}, {6, 1, 3, 3}, {.padding = 1, .groups = 6}}));
  EXPECT_TRUE(convolves({{2, 4, 5, 5}, {8, 1, 2, 2}, {.stride = 2, .groups = 4}}));
}

TEST(GpuConvolution, FillsSeveralTilesAndSplitsLongSums) {
  EXPECT_TRUE(convolves({{3, 35, 11, 9}, {37, 35, 3, 3}, {.padding = 1}}));
  EXPECT_TRUE(convolves({{2, 1, 70, 70}, {2, 1, 3, 3}}));
  EXPECT_TRUE(convolves({{2, 66, 32, 33}, {67, 66, 1, 1}}));
}

TEST(GpuConvolution, TakesEmptySizes) {
  EXPECT_TRUE(convolves({{0, 3, 5, 5}, {4, 3, 3, 3}}));
  EXPECT_TRUE(convolves({{2, 0, 5, 5}, {4, 0, 3, 3}}));
  EXPECT_TRUE(convolves({{2, 3, 5, 5}, {0, 3, 3, 3}}));
}

TEST(GpuConvolution, TakesAPaddingAndAStrideNearTheLimit) {
  EXPECT_TRUE(convolves({{1, 2, 3, 3},
                         {2, 2, 2, 2},
                         {.stride = {INT32_MAX, 1}, .padding = {INT32_MAX, 0}},
                         kFloat64}));
}

TEST(GpuConvolution, TakesAnyStridesAndOffsets) {
  const auto result = [](const Tensor& data) {
    const Tensor x = data.narrow(0, 1, 240).view({2, 5, 6, 4}).permute({0, 3, 1, 2});
    const Tensor weight =
        data.narrow(0, 3, 192).view({4, 4, 3, 4}).slice(3, {}, {}, 2).transpose(0, 1);
    return conv2d(x, weight, data.slice(0, 0, 12, 3));
  };
  const Tensor data = small_integers({300});
  EXPECT_TRUE(matches(result(data.to(kCUDA)), result(data), tolerance()));
}

TEST(GpuConvolution, ANanReachesOnlyTheWindowsThatHoldIt) {
  detail::gpu::forget_uses();
  const Tensor x = small_integers({2, 6, 7, 7});
  x[1][5][6][6] = kNaN;
  x[0][0][3][3] = kInf;
  EXPECT_TRUE(convolves(x, small_integers({12, 3, 3, 3}), {}, {.stride = 2, .groups = 2}));
}

TEST(GpuConvolution, RunsOnSeveralThreadsAndDevices) {
  std::vector<std::jthread> threads;
  for (const int index : {0, 0, 1, 1}) {
    threads.emplace_back(
        [index] { EXPECT_TRUE(convolves({{2, 5, 6, 6}, {8, 5, 3, 3}}, Device(kCUDA, index))); });
  }
}

class CudnnPath : public VendorTest {
 protected:
  void TearDown() override {
    unsetenv("KEEN_CUDNN_WORKSPACE");
    VendorTest::TearDown();
  }

  /// Of a shape that has no plan yet.
  static Case new_case() {
    static int64_t width = 20;
    return {{2, 8, 4, ++width}, {8, 8, 3, 3}};
  }
};

TEST_F(CudnnPath, PlansAreCached) {
  const Case c = new_case();
  EXPECT_TRUE(convolves(c));
  const CallCount descriptors("cudnnBackendCreateDescriptor");
  const CallCount runs("cudnnBackendExecute");
  EXPECT_TRUE(convolves(c));
  EXPECT_EQ(runs(), 3);
  // The addresses of each run.
  EXPECT_EQ(descriptors(), 3);
}

TEST_F(CudnnPath, AnEngineThatDeclinesGivesWayToTheNext) {
  const FailingCalls declining("cudnnBackendExecute", CUDNN_STATUS_NOT_SUPPORTED_SHAPE, 1);
  const CallCount runs("cudnnBackendExecute");
  EXPECT_TRUE(convolves(new_case()));
  EXPECT_EQ(runs(), 4);
}

TEST_F(CudnnPath, AnEngineThatFailsByItselfGivesWayToo) {
  for (const cudnnStatus_t status :
       {CUDNN_STATUS_BAD_PARAM, CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED,
        CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED,
        CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED}) {
    const FailingCalls failing("cudnnBackendExecute", status, 1);
    const CallCount runs("cudnnBackendExecute");
    EXPECT_TRUE(convolves(new_case()));
    EXPECT_EQ(runs(), 4) << status;
  }
}

TEST_F(CudnnPath, WhatIsDeclinedGoesToTheTwinAndIsNotAskedAgain) {
  for (const char* function :
       {"cudnnBackendSetAttribute", "cudnnBackendFinalize", "cudnnBackendExecute"}) {
    const FailingCalls declining(function, CUDNN_STATUS_NOT_SUPPORTED);
    const Case c = new_case();
    EXPECT_TRUE(convolves(c));
    const CallCount calls(function);
    EXPECT_TRUE(convolves(c));
    EXPECT_EQ(calls(), 0) << function;
  }
}

TEST_F(CudnnPath, AStreamHasAHandleOfItsOwn) {
  check_new_stream("cudnnCreate", CUDNN_STATUS_NOT_INITIALIZED,
                   [] { return convolves({{2, 5, 6, 6}, {8, 5, 3, 3}}); });
}

TEST_F(CudnnPath, AnyOtherFailureNamesTheCallAndTheStatus) {
  for (const char* function :
       {"cudnnBackendCreateDescriptor", "cudnnBackendSetAttribute", "cudnnBackendFinalize",
        "cudnnBackendGetAttribute", "cudnnBackendExecute"}) {
    const FailingCalls failing(function, CUDNN_STATUS_INTERNAL_ERROR, 1);
    const Case c = new_case();
    EXPECT_ERROR(kDevice, fmt::format("{} failed with CUDNN_STATUS_INTERNAL_ERROR", function),
                 convolves(c));
    EXPECT_TRUE(convolves(c));
  }
}

/// Gives every engine this note, and no other.
auto note_engines(cudnnBackendNumericalNote_t note) {
  return Interposed(cudnn().cudnnBackendGetAttribute,
                    [note](auto real, auto descriptor, auto name, auto type, auto most,
                           int64_t* count, void* values) {
                      if (name != CUDNN_ATTR_ENGINE_NUMERICAL_NOTE)
                        return real(descriptor, name, type, most, count, values);
                      *count = 1;
                      *static_cast<cudnnBackendNumericalNote_t*>(values) = note;
                      return CUDNN_STATUS_SUCCESS;
                    });
}

TEST_F(CudnnPath, AnEngineThatLosesPrecisionIsNeverUsed) {
  set_allow_tf32(true);
  const CallCount runs("cudnnBackendExecute");
  for (const auto note : {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                          CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}) {
    const auto noted = note_engines(note);
    EXPECT_TRUE(convolves(new_case()));
  }
  EXPECT_EQ(runs(), 0);
}

TEST_F(CudnnPath, TensorCoresTakeFloat32OnlyWhileTf32IsAllowed) {
  const auto noted = note_engines(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  const Case c = new_case();
  for (const bool allowed : {false, true, false}) {
    set_allow_tf32(allowed);
    const CallCount runs("cudnnBackendExecute");
    conv2d(randn(c.x).to(kCUDA), randn(c.weight).to(kCUDA)).cpu();
    EXPECT_EQ(runs(), allowed ? 1 : 0);
  }
  const CallCount runs("cudnnBackendExecute");
  conv2d(randn(c.x, kFloat16).to(kCUDA), randn(c.weight, kFloat16).to(kCUDA)).cpu();
  EXPECT_EQ(runs(), 1);
}

TEST_F(CudnnPath, TheDeterministicModeLeavesOutOtherEngines) {
  const auto noted = note_engines(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  const Case c = new_case();
  const CallCount runs("cudnnBackendExecute");
  EXPECT_TRUE(convolves(c));
  EXPECT_EQ(runs(), 3);
  set_deterministic(true);
  EXPECT_TRUE(convolves(c));
  EXPECT_EQ(runs(), 3);
}

/// Makes the next plans ask for at least these workspaces, and the rest for the last one.
auto ask_for_workspaces(std::vector<int64_t> sizes) {
  return Interposed(
      cudnn().cudnnBackendGetAttribute,
      [sizes, next = std::make_shared<size_t>()](auto real, auto descriptor, auto name, auto type,
                                                 auto most, int64_t* count, void* values) {
        const cudnnStatus_t status = real(descriptor, name, type, most, count, values);
        if (name != CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) return status;
        auto& bytes = *static_cast<int64_t*>(values);
        bytes = std::max(bytes, sizes[std::min((*next)++, sizes.size() - 1)]);
        return status;
      });
}

TEST_F(CudnnPath, AWorkspaceMayReachTheLimitButNotPassIt) {
  setenv("KEEN_CUDNN_WORKSPACE", "3", 1);
  for (const int64_t excess : {0, 1}) {
    const auto asking = ask_for_workspaces({(3 << 20) + excess});
    const CallCount runs("cudnnBackendExecute");
    EXPECT_TRUE(convolves(new_case()));
    EXPECT_EQ(runs(), excess == 0 ? 3 : 0);
  }
  setenv("KEEN_CUDNN_WORKSPACE", "1G", 1);
  EXPECT_ERROR(kValue, R"(MiB in KEEN_CUDNN_WORKSPACE, but got "1G")", convolves(new_case()));
}

TEST_F(CudnnPath, AWorkspaceThatCannotBeHadMeansTheNextEngineOrTheTwin) {
  setenv("KEEN_CUDNN_WORKSPACE", "2000000", 1);
  constexpr int64_t kTooMuch = int64_t{1} << 40;
  for (const int64_t next : {int64_t{1} << 20, kTooMuch}) {
    const auto asking = ask_for_workspaces({kTooMuch, next});
    const CallCount runs("cudnnBackendExecute");
    EXPECT_TRUE(convolves(new_case()));
    EXPECT_EQ(runs(), next == kTooMuch ? 0 : 3);
  }
}

/// Multiplies what new plans give by `factor`.
auto scale_results(float factor) {
  return Interposed(
      cudnn().cudnnBackendSetAttribute,
      [factor](auto real, auto descriptor, auto name, auto type, auto count, const void* values) {
        const bool is_alpha = type == CUDNN_TYPE_FLOAT && *static_cast<const float*>(values) == 1;
        return real(descriptor, name, type, count, is_alpha ? &factor : values);
      });
}

TEST_F(CudnnPath, TheFirstUseOfEachPassSaysWhichElementIsWrong) {
  const Tensor x = zeros({2, 3, 4, 51});
  const Tensor weight = zeros({5, 3, 2, 2});
  const Tensor y = zeros({2, 5, 3, 50});
  x[1][2][3][7] = 3;
  weight[4][2][1][0] = 4;
  y[1][4][2][7] = 2;
  const auto wrong = scale_results(1.5);
  EXPECT_ERROR(kDevice,
               "conv2d: on cuda:0, cuDNN's float32 result for the input [2, 3, 4, 51], the weight "
               "[5, 3, 2, 2], no "
               "bias, the stride [1, 1], the padding [0, 0], the dilation [1, 1] and 1 group(s) "
               "differs from "
               "Keen's own by more than rounding explains: the element [1, 4, 2, 7] is off by 6 "
               "from about 12",
               conv2d(x.to(kCUDA), weight.to(kCUDA)).cpu());
  EXPECT_ERROR(kDevice, "the element [1, 2, 3, 7] is off by 4 from about 8",
               conv_transpose2d(y.to(kCUDA), weight.to(kCUDA)).cpu());
  const detail::Conv2dWeightGradOp op{{1, 0, 1, 1, weight.sym_sizes()}};
  EXPECT_ERROR(kDevice, "the element [4, 2, 1, 0] is off by 3 from about 6",
               detail::call(op, x.to(kCUDA), y.to(kCUDA)).cpu());
}

TEST_F(CudnnPath, TheFirstUseAllowsATransformMoreErrorButNotAny) {
  const auto run = [](cudnnBackendNumericalNote_t note, float factor) {
    detail::gpu::forget_uses();
    const auto noted = note_engines(note);
    const auto wrong = scale_results(factor);
    const Case c = new_case();
    return conv2d(small_integers(c.x).to(kCUDA), small_integers(c.weight).to(kCUDA)).cpu();
  };
  EXPECT_ERROR(kDevice, "differs from Keen's own",
               run(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP, 1.0002F));
  EXPECT_NO_THROW(run(CUDNN_NUMERICAL_NOTE_WINOGRAD, 1.0002F));
  EXPECT_ERROR(kDevice, "differs from Keen's own", run(CUDNN_NUMERICAL_NOTE_FFT, 1.01F));
}

}  // namespace
}  // namespace keen::test
