// Compiles the generated kernels with the real NVRTC, which needs no GPU. Nothing is run.

#include <dlfcn.h>
#include <keen/dispatch/op.h>
#include <keen/ops/gpu/elementwise_source.h>

#include <cstdlib>
#include <set>

#include "tests/expect.h"

namespace keen::test {
namespace {

void* open_nvrtc() {
  const char* home = std::getenv("CUDA_HOME");
  const std::string toolkit = std::string(home != nullptr ? home : "/usr/local/cuda") + "/lib64/";
  for (const std::string& folder : {toolkit, std::string()}) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      if (void* library = dlopen((folder + name).c_str(), RTLD_NOW)) return library;
    }
  }
  return nullptr;
}

class Nvrtc : public testing::Test {
 protected:
  void SetUp() override {
    if (library_ == nullptr)
      GTEST_SKIP() << "there is no NVRTC in CUDA_HOME, /usr/local/cuda or the loader's path";
  }

  /// Whether it gives machine code for an H100.
  testing::AssertionResult compiles(const std::string& source) const {
    void* program = nullptr;
    const char* const* none = nullptr;
    const char* options[] = {"--gpu-architecture=sm_90"};
    size_t code_size = 0;
    size_t log_size = 0;
    call("nvrtcCreateProgram", &program, source.c_str(), "kernel.cu", 0, none, none);
    const int status = call("nvrtcCompileProgram", program, 1, options);
    call("nvrtcGetCUBINSize", program, &code_size);
    call("nvrtcGetProgramLogSize", program, &log_size);
    std::string log(log_size, '\0');
    call("nvrtcGetProgramLog", program, log.data());
    call("nvrtcDestroyProgram", &program);
    if (status == 0 && code_size > 0) return testing::AssertionSuccess();
    return testing::AssertionFailure() << log << source;
  }

 private:
  template <class... Args>
  int call(const char* name, Args... arguments) const {
    return reinterpret_cast<int (*)(Args...)>(dlsym(library_, name))(arguments...);
  }

  void* library_ = open_nvrtc();
};

TEST_F(Nvrtc, CompilesEveryElementwiseFormula) {
  std::set<std::string> compiled;
  for (const auto& [op, dtype, text] : detail::gpu::cuda_elementwise_sources()) {
    EXPECT_TRUE(compiles(text)) << op << " in " << dtype;
    compiled.insert(op);
  }
  for (const detail::Op* op : detail::registered_ops()) {
    const bool has_formula = op->is(detail::kElementwise) && op->name != std::string("copy");
    EXPECT_EQ(compiled.contains(op->name), has_formula) << op->name;
  }
}

TEST_F(Nvrtc, RefusesBrokenSource) {
  EXPECT_FALSE(compiles("__global__ void kernel() { missing(); }"));
}

TEST(CudaSource, StatesTheFormula) {
  const auto sources = detail::gpu::cuda_elementwise_sources();
  const auto sigmoid = std::ranges::find(sources, "sigmoid", &detail::gpu::KernelSource::op);
  ASSERT_NE(sigmoid, sources.end());
  EXPECT_THAT(sigmoid->text, testing::HasSubstr("  const T v0 = -x0;\n"
                                                "  const T v1 = exp(v0);\n"
                                                "  const T v2 = (T)1 + v1;\n"
                                                "  const T v3 = (T)1 / v2;\n"
                                                "  return v3;\n"));
}

}  // namespace
}  // namespace keen::test
