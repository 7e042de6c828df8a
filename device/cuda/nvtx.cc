// Ranges for NVIDIA's profilers, through the toolkit's NVTX library if there is one.

#include <keen/device/cuda/library.h>
#include <keen/device/nvtx.h>

namespace keen::detail {
namespace {

struct Nvtx {
  // Its names in CUDA 13 and in CUDA 12.
  cuda::Library library{"libnvtx3interop.so.1", "libnvToolsExt.so.1"};
  int (*push)(const char*) =
      reinterpret_cast<int (*)(const char*)>(library.require("nvtxRangePushA"));
  int (*pop)() = reinterpret_cast<int (*)()>(library.require("nvtxRangePop"));
};

/// Never destroyed, since a profile may last until the process ends.
const Nvtx& nvtx() {
  static const auto* const instance = new Nvtx;
  return *instance;
}

}  // namespace

void begin_nvtx_range(const char* name) {
  if (nvtx().library.usable()) nvtx().push(name);
}

void end_nvtx_range() {
  if (nvtx().library.usable()) nvtx().pop();
}

}  // namespace keen::detail
