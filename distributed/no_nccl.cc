// Stands in for nccl.cc in a build that has no nccl.h, or no CUDA.

#include <keen/core/fail.h>
#include <keen/distributed/nccl.h>

namespace keen::detail {

std::string nccl_path() {
  fail(ErrorKind::kDevice, "nccl", "Keen was built without nccl.h; see docs/distributed.md");
}

std::unique_ptr<GpuLink> start_nccl(const Ranks& /*ranks*/, Device /*device*/,
                                    const std::function<void(std::span<char>)>& /*broadcast*/) {
  nccl_path();
  return nullptr;
}

}  // namespace keen::detail
