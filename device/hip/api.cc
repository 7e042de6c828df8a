#include <keen/device/hip/api.h>

#include <keen/core/fail.h>
#include <keen/device/environment.h>

namespace keen::detail::hip {
namespace {

std::vector<std::string> usual_folders() {
  std::vector<std::string> folders;
  const auto add = [&](const std::string& root) {
    if (!root.empty()) folders.push_back(root + "/lib");
  };
  add(environment("ROCM_PATH"));
  folders.emplace_back();
  add("/opt/rocm");
  add(environment("CONDA_PREFIX"));
  return folders;
}

}  // namespace

constinit const Search kSearch{"KEEN_HIP_PATH", &usual_folders,
                               "ROCM_PATH, the loader's path, /opt/rocm or CONDA_PREFIX"};

const Runtime& runtime() {
  // Never destroyed: tensors in statics free their memory after this file's statics have ended.
  static const auto* const table = new Runtime;
  return *table;
}

void throw_failure(int status, const char* function) {
  fail(status == kOutOfMemory ? ErrorKind::kMemory : ErrorKind::kDevice, "hip", "{} failed with {}",
       function, runtime().hipGetErrorName(status));
}

}  // namespace keen::detail::hip
