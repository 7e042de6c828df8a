#include <keen/distributed/mpi/library.h>

#include <absl/strings/str_split.h>
#include <dlfcn.h>
#include <keen/core/fail.h>
#include <keen/device/environment.h>
#include <keen/distributed/mpi/watchdog.h>

#include <chrono>
#include <filesystem>
#include <thread>

namespace keen::detail::mpi {
namespace {

/// That of Open MPI 3 to 5.
constexpr const char* kLibrary = "libmpi.so.40";

/// The library must be the launcher's own, so one beside mpirun comes before the loader's path.
bool load() {
  std::vector<std::string> files;
  for (const auto folder : absl::StrSplit(environment("PATH"), ':', absl::SkipEmpty())) {
    std::error_code missing;
    const auto launcher = std::filesystem::canonical(std::string(folder) + "/mpirun", missing);
    if (missing) continue;
    files.push_back(launcher.parent_path().parent_path() / "lib" / kLibrary);
    break;
  }
  files.emplace_back(kLibrary);
  // A program that is linked to MPI has chosen already.
  if (dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world") != nullptr) return true;
  for (const std::string& file : files) {
    // Its plug-ins look its symbols up globally.
    if (dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr) return true;
  }
  fail(ErrorKind::kDevice, "world",
       "Open MPI cannot be loaded: {}; put its mpirun on PATH, or its library on LD_LIBRARY_PATH",
       dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps the message for each thread.
}

}  // namespace

void* symbol(const char* name) {
  [[maybe_unused]] static const bool is_loaded = load();
  void* address = dlsym(RTLD_DEFAULT, name);
  if (address == nullptr) fail(ErrorKind::kDevice, "world", "{} has no {}", kLibrary, name);
  return address;
}

void check(int status, const char* function) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  reinterpret_cast<decltype(&MPI_Error_string)>(symbol("MPI_Error_string"))(status, text, &length);
  end_job(fmt::format("{} has failed: {}", function, text));
}

void wait_for(std::span<MPI_Request> requests) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  for (;;) {
    int is_done = 0;
    KEEN_MPI(MPI_Testall, static_cast<int>(requests.size()), requests.data(), &is_done,
             MPI_STATUSES_IGNORE);
    if (is_done != 0) return;
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited < 500us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 32, 2ms));
    }
  }
}

}  // namespace keen::detail::mpi
