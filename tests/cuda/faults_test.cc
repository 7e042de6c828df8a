// Each call that some work makes to the driver fails in turn.

#include <cuda.h>

#include <map>

#include "tests/cuda/simulator/control.h"
#include "tests/io/files.h"

namespace keen::test {
namespace {

/// Not those that destroy a handle or end a capture, which a real driver does even as it reports an
/// error. functions_test.cc has those that load a kernel.
constexpr std::array kCalls{"cuCtxGetCurrent",
                            "cuMemAlloc",
                            "cuMemFree",
                            "cuMemHostAlloc",
                            "cuMemFreeHost",
                            "cuMemcpyHtoDAsync",
                            "cuMemcpyDtoHAsync",
                            "cuMemcpyDtoDAsync",
                            "cuLaunchKernel",
                            "cuEventCreate",
                            "cuEventRecord",
                            "cuEventQuery",
                            "cuEventSynchronize",
                            "cuStreamWaitEvent",
                            "cuStreamBeginCapture",
                            "cuGraphInstantiateWithFlags",
                            "cuGraphLaunch",
                            "cublasLtMatmul"};

constexpr int kCublasExecutionFailed = 13;

/// Keen answers a lack of memory by emptying its cache and trying again, which is another path.
std::vector<int> codes_for(std::string_view call) {
  if (call == "cublasLtMatmul") return {kCublasExecutionFailed};
  if (call == "cuCtxGetCurrent") return {CUDA_ERROR_UNKNOWN};
  return {CUDA_ERROR_UNKNOWN, CUDA_ERROR_OUT_OF_MEMORY};
}

long live(const char* create, const char* destroy) {
  return keen_sim_successes(create) - keen_sim_successes(destroy);
}

/// What Keen still has of the driver's once it has given back all that it can.
std::map<std::string, long> holdings() {
  synchronize(kCUDA);
  empty_cache(kCUDA);
  return {{"bytes in tensors", static_cast<long>(memory_stats(kCUDA).bytes_in_use)},
          {"blocks", live("cuMemAlloc", "cuMemFree")},
          {"pinned blocks", live("cuMemHostAlloc", "cuMemFreeHost")},
          {"graphs", live("cuStreamEndCapture", "cuGraphDestroy")},
          {"executable graphs", live("cuGraphInstantiateWithFlags", "cuGraphExecDestroy")}};
}

class CudaFaults : public FilesTest {
 protected:
  void SetUp() override {
    manual_seed(0);
    // A capture that fails is a warning.
    usual_ = set_log_sink([](const LogRecord& /*record*/) {});
  }
  void TearDown() override { set_log_sink(usual_); }

  /// `work` starts from the host's tensors, and returns one of the host's. Each of `needed` must be
  /// among the calls that it makes.
  static void fail_each_call(const std::function<Tensor(Device)>& work,
                             const std::vector<std::string>& needed) {
    const Tensor expected = work(kCPU);
    const auto is_right = [&] {
      const Tensor result = work(kCUDA);
      empty_cache(kCUDA);
      return matches(result, expected, 1e-4);
    };
    ASSERT_TRUE(is_right());
    const auto before = holdings();
    const long events = live("cuEventCreate", "cuEventDestroy");
    std::map<std::string, long> counts;
    for (const char* call : kCalls) counts[call] = -keen_sim_calls(call);
    ASSERT_TRUE(is_right());
    for (const char* call : kCalls) counts[call] += keen_sim_calls(call);
    for (const std::string& call : needed) EXPECT_GT(counts[call], 0) << call;

    for (const char* call : kCalls) {
      for (const int code : codes_for(call)) {
        for (int skip = 0; skip < counts[call]; ++skip) {
          SCOPED_TRACE(fmt::format("call {} of {} returns {}", skip, call, code));
          keen_sim_fail(call, skip, 1, code);
          try {
            EXPECT_TRUE(is_right());
          } catch (const Error& error) {
            EXPECT_TRUE(error.kind() == ErrorKind::kDevice || error.kind() == ErrorKind::kMemory)
                << error.what();
          }
          keen_sim_fail(call, 0, 0, 0);
          ASSERT_EQ(holdings(), before);
          ASSERT_TRUE(is_right());
        }
      }
    }
    // A stream keeps as many as have been under way at once.
    EXPECT_LE(live("cuEventCreate", "cuEventDestroy"), events + 8);
  }

 private:
  LogSink usual_;
};

TEST_F(CudaFaults, SpoilOnlyTheTrainingStepThatTheyAreIn) {
  const Tensor x = randn({3, 4}), start = randn({4, 2}), labels = tensor({0, 1, 1});
  fail_each_call(
      [&](Device device) {
        const Tensor weight = start.to(device).clone().requires_grad_();
        optim::AdamW optimizer(std::vector{weight}, {.lr = 0.1});
        cross_entropy(x.to(device).matmul(weight), labels.to(device)).backward();
        optimizer.step();
        return weight.detach().cpu();
      },
      {"cuMemAlloc", "cuMemFree", "cuLaunchKernel"});
}

TEST_F(CudaFaults, SpoilNoCompiledFunction) {
  const Tensor x = randn({2, 4});
  fail_each_call(
      [&](Device device) {
        const auto compiled = compile(
            [](const Tensor& y) { return y.softmax(1).cumsum(0).softmax(1).cumsum(0).sum(0); },
            {.passes = {.whole_kernels = false}});
        const Tensor there = x.to(device);
        Tensor result;
        for (int run = 0; run < 5; ++run) result = compiled(there);
        return result.cpu();
      },
      {"cuStreamBeginCapture", "cuGraphLaunch"});
}

TEST_F(CudaFaults, FreeNoHostMemoryThatACopyMayStillWrite) {
  const Tensor there = ones({1 << 20}, kCUDA);
  empty_cache(kCUDA);
  const auto in_use = [] { return memory_stats(kCPU).bytes_in_use; };
  const auto before = in_use();
  keen_sim_fail("cuEventSynchronize", 0, 1, CUDA_ERROR_UNKNOWN);
  EXPECT_THROW(there.cpu(), Error);
  const auto held = in_use();
  EXPECT_GE(held, before + (4 << 20));
  empty_cache(kCUDA);
  EXPECT_LE(in_use(), held - (4 << 20));
}

TEST_F(CudaFaults, LeakNothingOfAStreamThatIsHalfMade) {
  // The idle ones of earlier tests are handed out first.
  std::vector<Stream> streams;
  streams.emplace_back(kCUDA);
  const long first = keen_sim_successes("cuStreamCreate");
  while (keen_sim_successes("cuStreamCreate") == first) streams.emplace_back(kCUDA);
  const auto before = holdings();
  for (const char* call : {"cuStreamCreate", "cuMemHostAlloc", "cuMemHostGetDevicePointer"}) {
    keen_sim_fail(call, 0, 1, CUDA_ERROR_UNKNOWN);
    EXPECT_THROW(Stream{kCUDA}, Error) << call;
    EXPECT_EQ(holdings(), before) << call;
  }
  const Stream stream(kCUDA);
  EXPECT_EQ(keen_sim_successes("cuStreamCreate"), first + 2);
  const StreamGuard guard(stream);
  EXPECT_EQ(ones({3}, kCUDA).sum().item<float>(), 3);
}

TEST_F(CudaFaults, LeaveNoPartOfAFile) {
  const Tensor x = randn({2, 3});
  fail_each_call(
      [&](Device device) {
        const Tensor there = x.to(device) * 2;
        save({{"a", there}, {"b", there.t()}}, at("x.safetensors"));
        StateDict loaded = load(at("x.safetensors"));
        return loaded["a"] + loaded["b"].t();
      },
      {"cuMemcpyDtoHAsync"});
  EXPECT_THAT(listing(), testing::ElementsAre("x.safetensors"));
}

}  // namespace
}  // namespace keen::test
