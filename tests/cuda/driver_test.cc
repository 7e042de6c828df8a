// Finding the driver, compiling, and calls that fail. What is settled once in a process is tried in
// a new one.

#include <cuda.h>
#include <keen/device/cuda/compiler.h>
#include <keen/ops/cuda/libraries.h>

#include <filesystem>
#include <map>

#include "tests/cuda/simulator/control.h"
#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

namespace fs = std::filesystem;
using Variables = std::map<std::string, std::string>;

/// Runs `body` in a new process with these variables, where an empty one is unset. It must print
/// something that matches `pattern`, or throw it.
void expect_in_new_process(const Variables& variables, const std::string& pattern,
                           const std::function<std::string()>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    // No other GPU is to be the best device.
    for (const char* name : {"KEEN_HIP_PATH", "KEEN_OPENCL_PATH"}) setenv(name, "/nowhere", 1);
    for (const auto& [name, value] : variables)
      value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
    try {
      std::cerr << body();
    } catch (const Error& error) {
      std::cerr << error.what();
    }
    std::exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), pattern);
}

std::string use_cuda() {
  return fmt::format("best {}, sum {}", best_device(), (ones({3}, kCUDA) + 1).sum().item());
}
std::string survey() {
  return fmt::format("{} card(s), best {}\n{}", device_count(kCUDA), best_device(),
                     describe_devices());
}

fs::path simulator() { return std::getenv("KEEN_CUDA_PATH"); }

/// A folder that the new process knows by the same name, as it runs the test from its start.
class SharedFolder {
 public:
  SharedFolder() {
    if (std::getenv(kVariable) == nullptr) setenv(kVariable, own_.emplace().path().c_str(), 1);
  }
  SharedFolder(const SharedFolder&) = delete;
  SharedFolder& operator=(const SharedFolder&) = delete;
  ~SharedFolder() { unsetenv(kVariable); }

  static fs::path path() { return std::getenv(kVariable); }
  /// Whether this is the first process, which alone should change the folder.
  bool is_own() const { return own_.has_value(); }

  void link(const std::string& library, const fs::path& folder) const {
    if (!is_own()) return;
    fs::create_directories(path() / folder);
    fs::create_symlink(simulator() / library, path() / folder / library);
  }

 private:
  static constexpr char kVariable[] = "KEEN_TEST_FOLDER";
  std::optional<Folder> own_;
};

TEST(CudaDriver, DescribesItsCards) {
  EXPECT_THAT(survey(), testing::ContainsRegex(
                            "^2 card.s., best cuda:0\ncpu: .*\ncuda driver: 13.*\nnvrtc: "
                            "13.*\ncuda:0: .*capability 9.0.*kernels for sm_90\ncuda:1: "));
  EXPECT_ERROR(kDevice, "cuda:2 is not available: the driver sees 2 card(s)",
               ones({1}, Device("cuda:2")));
}

TEST(CudaDriver, SaysThatThereIsNone) {
  const SharedFolder folder;
  const Variables nothing{{"KEEN_CUDA_PATH", SharedFolder::path()}};
  expect_in_new_process(nothing,
                        "^0 card.s., best cpu\ncpu: .*\ncuda: not available: NVIDIA's driver is "
                        "missing.*no libcuda.so.1 in KEEN_CUDA_PATH",
                        survey);
  expect_in_new_process(nothing, "cuda:0 is not available: NVIDIA's driver is missing", use_cuda);
}

TEST(CudaDriver, SaysWhyALibraryIsOfNoUse) {
  const SharedFolder folder;
  if (folder.is_own()) {
    fs::create_directories(SharedFolder::path() / "damaged");
    std::ofstream(SharedFolder::path() / "damaged/libcuda.so.1") << "no library";
  }
  folder.link("libcuda.so.1", "alone");
  expect_in_new_process({{"KEEN_CUDA_PATH", SharedFolder::path() / "damaged"}},
                        "libcuda.so.1 cannot be loaded: .*damaged", use_cuda);
  expect_in_new_process(
      {{"KEEN_CUDA_PATH", SharedFolder::path() / "alone"}},
      "cuda:0: .*not available: Keen compiles its kernels with NVRTC, but there is no libnvrtc",
      survey);
}

TEST(CudaDriver, FindsLibrariesInAToolkitAndInPipsLayout) {
  const SharedFolder folder;
  folder.link("libcuda.so.1", "toolkit/lib64");
  folder.link("libnvrtc.so.13", "toolkit/lib");
  expect_in_new_process({{"KEEN_CUDA_PATH", ""}, {"CUDA_HOME", SharedFolder::path() / "toolkit"}},
                        "best cuda:0, sum 6", use_cuda);

  if (folder.is_own()) {
    fs::create_directories(SharedFolder::path() / "venv/bin");
    std::ofstream(SharedFolder::path() / "venv/bin/python3") << "";
    fs::create_directories(SharedFolder::path() /
                           "venv/lib/python3.12/site-packages/nvidia/cu13/lib");
    fs::copy(
        simulator() / "libnvrtc.so.13",
        SharedFolder::path() / "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libonly_here.so");
  }
  const auto find = [] {
    return detail::cuda::Library({"libonly_here.so"}).path() +
           detail::cuda::Library({"libnowhere.so"}).problem();
  };
  expect_in_new_process({{"KEEN_CUDA_PATH", ""}, {"PATH", SharedFolder::path() / "venv/bin"}},
                        "nvidia/cu13/lib/libonly_here.sothere is no libnowhere.so in CUDA_HOME",
                        find);
}

TEST(CudaDriver, DoesWithoutACudnnThatLacksItsCublas) {
  const SharedFolder folder;
  for (const char* library : {"libcuda.so.1", "libnvrtc.so.13", "libcudnn.so.9"})
    folder.link(library, "some");
  expect_in_new_process(
      {{"KEEN_CUDA_PATH", SharedFolder::path() / "some"}, {"KEEN_CUDA_LIBRARIES", ""}},
      "cuDNN: Keen's own kernels stand in .it needs cuBLASLt.*gives 9", [] {
        const Tensor x = ones({1, 1, 3, 3}, kCUDA);
        return fmt::format("{} gives {}", detail::cuda::describe_libraries().back(),
                           conv2d(x, x).item());
      });
}

TEST(CudaDriver, NamesASymbolThatIsMissing) {
  detail::cuda::Library library({"libcuda.so.1"});
  EXPECT_EQ(library.require("cuNoSuchThing"), nullptr);
  EXPECT_THAT(library.problem(), testing::HasSubstr("too old: it has no cuNoSuchThing"));
}

TEST(CudaDriver, SaysThatThereIsNoCard) {
  expect_in_new_process({{"KEEN_SIM_DEVICES", "0"}},
                        "not available: cuInit failed with CUDA_ERROR_NO_DEVICE", use_cuda);
}

TEST(CudaDriver, GivesANewerCardPtxAndRefusesAnOlder) {
  expect_in_new_process({{"KEEN_SIM_ARCH", "130"}}, "kernels for compute_12.*sum 6",
                        [] { return survey() + use_cuda(); });
  expect_in_new_process({{"KEEN_SIM_ARCH", "35"}}, "too old for this NVRTC", use_cuda);
}

TEST(CudaDriver, GivesExactBlocksAndKeepsNoneWithTheCacheOff) {
  expect_in_new_process({{"KEEN_CUDA_CACHE", "0"}}, "sum 6, 12 used, 0 cached", [] {
    const Tensor x = ones({3}).cuda();
    const std::string used = use_cuda();
    return fmt::format("{}, {} used, {} cached", used, memory_stats(kCUDA).bytes_in_use,
                       memory_stats(kCUDA).cached_bytes);
  });
}

TEST(CudaDriver, SaysAtExitThatADeviceHasFailed) {
  expect_in_new_process({}, "cuda:0 could not finish its work: .*CUDA_ERROR_ILLEGAL_ADDRESS", [] {
    ones({2}, kCUDA);
    keen_sim_fail("cuEventSynchronize", 0, -1, CUDA_ERROR_ILLEGAL_ADDRESS);
    return "";
  });
}

TEST(CudaDriver, FinishesAtExitWhatStreamsOfTheCpuAndTheGpuHaveQueued) {
  expect_in_new_process({}, "both have finished", [] {
    static std::atomic<int> finished = 0;
    const Stream worker(kCPU), side(kCUDA);
    const Tensor x = (StreamGuard(side), ones({64}, kCUDA) * 2);
    const Tensor y = (StreamGuard(worker), ones({300, 300}).matmul(ones({300, 300})));
    for (const Stream* stream : {&worker, &side}) {
      stream->enqueue([] {
        if (++finished == 2) std::cerr << "both have finished";
      });
    }
    return "";
  });
}

TEST(CudaDriver, BoundsItsCache) {
  expect_in_new_process({}, "bounded", [] {
    size_t most = 0;
    for (int64_t mebibytes = 16; mebibytes <= 64; ++mebibytes) {
      empty({mebibytes << 20}, {kUInt8, kCUDA});
      most = std::max(most, memory_stats(kCUDA).cached_bytes);
    }
    // Twice the highest use, 256 MiB, and the block that went over.
    return most <= size_t{2 * 64 + 256 + 64} << 20 ? "bounded" : "it grew";
  });
}

TEST(KernelCache, ServesANewProcessAndSurvivesDamage) {
  const SharedFolder folder;
  const Variables cache{{"KEEN_KERNEL_CACHE", SharedFolder::path() / "new"}};
  const auto compile = [] {
    const Tensor x = full({}, 2.0, kCUDA);
    return fmt::format("{} with {} compiled", x.item(), keen_sim_calls("nvrtcCompileProgram"));
  };
  const auto damage = [&](const std::function<void(const fs::path&)>& how) {
    if (!folder.is_own()) return;
    for (const fs::directory_entry& entry : fs::directory_iterator(SharedFolder::path() / "new"))
      how(entry);
  };
  expect_in_new_process(cache, "2 with 1 compiled", compile);
  expect_in_new_process(cache, "2 with 0 compiled", compile);
  damage([](const fs::path& file) { std::fstream(file).seekp(-100, std::ios::end) << "damage"; });
  expect_in_new_process(cache, "2 with 1 compiled", compile);
  damage([](const fs::path& file) { fs::resize_file(file, 50); });
  expect_in_new_process(cache, "2 with 1 compiled", compile);
  expect_in_new_process({{"KEEN_KERNEL_CACHE", "/dev/null/unwritable"}}, "2 with 1 compiled",
                        compile);
}

TEST(CudaCompiler, ReportsItsLog) {
  const detail::cuda::Compiler compiler(13000);
  const std::string source =
      "#define KERNEL extern \"C\" __global__ void\nKERNEL broken(int x) {\n  "
      "missing_function();\n}\n";
  EXPECT_ERROR(kDevice, "cannot compile the kernel broken for sm_90",
               compiler.compile("broken", source, "sm_90"));
  EXPECT_ERROR(kDevice, "missing_function", compiler.compile("broken", source, "sm_90"));
  keen_sim_fail("nvrtcCreateProgram", 0, 1, NVRTC_ERROR_OUT_OF_MEMORY);
  EXPECT_ERROR(kDevice, "nvrtcCreateProgram failed with NVRTC_ERROR_OUT_OF_MEMORY",
               compiler.compile("broken", source, "sm_90"));
  EXPECT_THAT(detail::cuda::Compiler(12080).library().problem(),
              testing::HasSubstr("no libnvrtc.so.12 in"));
}

TEST(CudaDriver, NamesEachCallThatFailsAndGoesOn) {
  const auto work = [] {
    const Stream side(kCUDA);
    side.enqueue([] {});
    const Event start = side.record();
    const Tensor x = (StreamGuard(side), arange(4, kFloat32).cuda() * 2);
    EXPECT_TRUE(holds((x + 1).to("cuda:1"), {1, 3, 5, 7}));
    start.elapsed_time(side.record());
  };
  work();
  for (const char* call :
       {"cuCtxGetCurrent", "cuCtxSetCurrent", "cuMemAlloc", "cuMemHostAlloc", "cuMemcpyHtoDAsync",
        "cuMemcpyDtoHAsync", "cuMemcpyPeerAsync", "cuLaunchKernel", "cuLaunchHostFunc",
        "cuStreamWaitEvent", "cuEventCreate", "cuEventRecord", "cuEventSynchronize",
        "cuEventElapsedTime"}) {
    synchronize(kCUDA);
    empty_cache(kCUDA);
    const size_t used = memory_stats(kCUDA).bytes_in_use;
    keen_sim_fail(call, 0, 1, CUDA_ERROR_UNKNOWN);
    EXPECT_ERROR(kDevice, std::string(call) + " failed with CUDA_ERROR_UNKNOWN", work());
    work();
    EXPECT_EQ(memory_stats(kCUDA).bytes_in_use, used) << call;
  }
  keen_sim_fail("cuLaunchKernel", 0, 1, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_ERROR(kDevice, "full: cuLaunchKernel failed with CUDA_ERROR_ILLEGAL_ADDRESS",
               full({2}, 1, kCUDA));
}

}  // namespace
}  // namespace keen::test
