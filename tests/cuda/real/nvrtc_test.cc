#include <fmt/ranges.h>
#include <keen/device/cuda/compiler.h>

#include "tests/gpu/sources.h"

namespace keen::test {
namespace {

const std::vector<std::string> kRefuseSpills{"--ptxas-options=--warn-on-spills",
                                             "--ptxas-options=--warning-as-error"};

class Nvrtc : public testing::Test {
 protected:
  void SetUp() override {
    if (!compiler_.library().usable()) GTEST_SKIP() << compiler_.library().problem();
  }

  Compilation job(const std::filesystem::path& file, const std::string& target,
                  const std::vector<std::string>& options = {}) const {
    return {file, fmt::format("{} {}", compiler_.identity(target), fmt::join(options, " ")),
            [this, target, options](const std::string& name, const std::string& source) {
              return compiler_.compile(name, source, target, options);
            }};
  }

  detail::cuda::Compiler compiler_{13000};
};

TEST_F(Nvrtc, CompilesEveryKernelForAnH100AndSpillsNoRegistersInThoseBoundByMemory) {
  std::vector<Compilation> jobs;
  for (const auto& file : kernel_sources(200)) {
    const std::string name = template_of(file);
    const auto begins = [&](const char* start) { return name.starts_with(start); };
    const bool is_bound_by_memory = std::ranges::any_of(
        std::array{"map", "reduce", "softmax", "row_norm", "batch_norm"}, begins);
    jobs.push_back(
        job(file, "sm_90", is_bound_by_memory ? kRefuseSpills : std::vector<std::string>()));
  }
  compile_all(jobs);
}

TEST_F(Nvrtc, CompilesEachTemplateForOtherCards) {
  std::vector<Compilation> jobs;
  for (const auto& file : one_of_each_template(kernel_sources(200))) {
    for (const char* target : {"sm_75", "sm_80", "sm_120"}) jobs.push_back(job(file, target));
  }
  compile_all(jobs);
}

TEST_F(Nvrtc, NoticesASpill) {
  // 100 values that all live at once, in the 64 registers that 1024 threads leave each.
  const std::string source =
      R"(extern "C" __global__ void __launch_bounds__(1024) spills(volatile float* x) {
    float held[100];
    _Pragma("unroll") for (int i = 0; i < 100; ++i) held[i] = x[i];
    _Pragma("unroll") for (int i = 0; i < 100; ++i) x[i] = held[99 - i];
  })";
  EXPECT_NO_THROW(compiler_.compile("spills", source, "sm_90"));
  EXPECT_ERROR(kDevice, "spilled", compiler_.compile("spills", source, "sm_90", kRefuseSpills));
}

TEST_F(Nvrtc, GivesPtxForACardThatItDoesNotKnow) {
  EXPECT_EQ(compiler_.target_for(90), "sm_90");
  const std::string target = compiler_.target_for(990);
  EXPECT_THAT(target, testing::StartsWith("compute_"));
  EXPECT_THAT(compiler_.compile("nothing", "extern \"C\" __global__ void nothing() {}", target),
              testing::HasSubstr(".entry nothing"));
}

}  // namespace
}  // namespace keen::test
