// What is kept of compiled kernels, and what goes into them.

#include <keen/ops/gpu/functions.h>

#include <cuda.h>
#include <keen/ops/gpu/written.h>

#include <regex>

#include "tests/cuda/simulator/control.h"
#include "tests/device/variable.h"
#include "tests/graph/anywhere.h"

namespace keen::test {
namespace {

namespace fs = std::filesystem;
namespace gpu = detail::gpu;

long loaded_modules() {
  return keen_sim_successes("cuModuleLoadData") - keen_sim_successes("cuModuleUnload");
}

std::string contents_of(const fs::path& file) {
  std::ifstream in(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

/// Only the kernel that was loaded last is cached. The simulator aborts if a launch that is queued
/// or captured outlives its module.
class OneFunction : public testing::Test {
 public:
  void SetUp() override {
    usual_ = gpu::set_most_functions(1);
    // So that the one is of this device.
    ones({2}, kCUDA);
  }
  void TearDown() override { gpu::set_most_functions(usual_); }

 private:
  size_t usual_ = 0;
};

TEST_F(OneFunction, OthersAreUnloadedOnlyOnceTheirLaunchesHaveRun) {
  const Tensor x = tensor({1.0, -2.0}).cuda();
  const Stream side(kCUDA);
  static_cast<void>(x + 1);
  empty_cache(kCUDA);
  const long before = loaded_modules();
  for (int i = 0; i < 3; ++i) {
    const Tensor queued = (StreamGuard(side), x.abs());
    const Tensor other = x.neg().relu();
    EXPECT_LE(loaded_modules(), before + 1);
    EXPECT_TRUE(holds(queued + other, {1, 4}));
  }
  empty_cache(kCUDA);
  EXPECT_EQ(loaded_modules(), before);
}

TEST_F(OneFunction, ACapturedGraphKeepsItsOwn) {
  const auto function = [](const Tensor& x) {
    return x.softmax(1).cumsum(0).softmax(1).cumsum(0).sum(0);
  };
  const Tensor x = randn({2, 4});
  const Tensor there = x.cuda();
  empty_cache(kCUDA);
  const long before = loaded_modules();
  {
    const Graph graph = trace(function, {there}, {.passes = {.whole_kernels = false}});
    for (int run = 0; run < 3; ++run) graph.run({there});
    empty_cache(kCUDA);
    EXPECT_GT(loaded_modules(), before);
    const long launches = keen_sim_calls("cuGraphLaunch");
    EXPECT_TRUE(matches(graph.run({there})[0], function(x), 1e-5));
    EXPECT_EQ(keen_sim_calls("cuGraphLaunch"), launches + 1);
  }
  empty_cache(kCUDA);
  EXPECT_EQ(loaded_modules(), before);
}

TEST_F(OneFunction, AFailedLoadLeavesNoModule) {
  const Tensor x = tensor({1.0, -2.0}).cuda();
  static_cast<void>(x.neg());
  empty_cache(kCUDA);
  const long before = loaded_modules();
  for (const char* call : {"cuModuleLoadData", "cuModuleGetFunction"}) {
    keen_sim_fail(call, 0, -1, CUDA_ERROR_UNKNOWN);
    EXPECT_ERROR(kDevice, call, x.abs());
    keen_sim_fail(call, 0, 0, 0);
    EXPECT_EQ(loaded_modules(), before);
  }
  EXPECT_TRUE(holds(x.abs(), {1, 2}));
}

TEST(WrittenTemplates, AreForgottenPastTheBoundUnlessHeld) {
  const auto held = gpu::written_template("test", "", "// held");
  gpu::written_template("test", "", "// idle");
  EXPECT_TRUE(gpu::has_been_written("// idle"));
  for (size_t i = 0; i < gpu::kMostWritten; ++i)
    gpu::written_template("test", "", fmt::format("// {}", i));
  EXPECT_FALSE(gpu::has_been_written("// idle"));
  EXPECT_EQ(gpu::written_template("test", "", "// held"), held);
  EXPECT_STREQ(held->body, "// held");
}

// The fixture has each kernel written again, whatever ran before.
using KernelSources = OneFunction;

TEST_F(KernelSources, HaveNoTextFromAGraphsFile) {
  const auto function = [](const Tensor& x) { return (sin(x * 0.371).abs() + cos(x)).softmax(1); };
  const Tensor x = randn({3, 11}, kCUDA);
  const Folder folder;
  const std::string path = folder.path() + "/planted.mlir";
  trace(function, {x}, {.dynamic = {{.input = 0, .name = "planted_rows"}}}).save(path);
  const std::regex names(R"re(("graph\.(input|output)".*name = "|loc\("))re");
  folder.write("planted.mlir", std::regex_replace(contents_of(path), names, "$1planted_"));

  for (const bool whole_kernels : {false, true}) {
    const Graph graph = Graph::load(path, {.passes = {.whole_kernels = whole_kernels}});
    EXPECT_THAT(graph.signature().inputs[0].name, testing::StartsWith("planted_"));
    const Folder kernels;
    const Variable cache("KEEN_KERNEL_CACHE", kernels.path());
    const Variable sources("KEEN_KERNEL_SOURCES", kernels.path());
    for (int run = 0; run < 3; ++run)
      EXPECT_TRUE(matches(graph.run({x})[0], function(x.cpu()), 1e-5));
    EXPECT_FALSE(fs::is_empty(kernels.path()));
    for (const fs::directory_entry& file : fs::directory_iterator(kernels.path())) {
      const std::string all = file.path().filename().string() + contents_of(file);
      EXPECT_EQ(all.find("planted"), std::string::npos) << file;
    }
  }
}

}  // namespace
}  // namespace keen::test
