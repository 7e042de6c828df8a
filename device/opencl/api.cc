#include <keen/device/opencl/api.h>

#include <keen/core/fail.h>
#include <keen/device/environment.h>

namespace keen::detail::opencl {
namespace {

std::vector<std::string> usual_folders() {
  std::vector<std::string> folders{""};
  if (const std::string conda = environment("CONDA_PREFIX"); !conda.empty())
    folders.push_back(conda + "/lib");
  return folders;
}

/// Of those that need no fault in Keen.
std::string name_of(cl_int status) {
#define KEEN_NAME(code) \
  case code: return #code
  switch (status) {
    KEEN_NAME(CL_DEVICE_NOT_AVAILABLE);
    KEEN_NAME(CL_COMPILER_NOT_AVAILABLE);
    KEEN_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    KEEN_NAME(CL_OUT_OF_RESOURCES);
    KEEN_NAME(CL_OUT_OF_HOST_MEMORY);
    KEEN_NAME(CL_BUILD_PROGRAM_FAILURE);
    KEEN_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    KEEN_NAME(CL_INVALID_BINARY);
    KEEN_NAME(CL_INVALID_COMMAND_QUEUE);
    KEEN_NAME(CL_INVALID_WORK_GROUP_SIZE);
    default: return fmt::format("the code {}", status);
  }
#undef KEEN_NAME
}

}  // namespace

constinit const Search kSearch{"KEEN_OPENCL_PATH", &usual_folders,
                               "the loader's path or CONDA_PREFIX"};

const Api& api() {
  // Never destroyed: tensors in statics free their memory after this file's statics have ended.
  static const auto* const table = new Api;
  return *table;
}

void throw_failure(cl_int status, const char* function) {
  const bool lacks_memory =
      status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
  fail(lacks_memory ? ErrorKind::kMemory : ErrorKind::kDevice, "opencl", "{} failed with {}",
       function, name_of(status));
}

}  // namespace keen::detail::opencl
