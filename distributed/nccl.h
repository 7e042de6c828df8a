#pragma once

#include <keen/distributed/ranks.h>

#include <functional>
#include <span>

namespace keen::detail {

/// The connection among a group's GPUs.
class GpuLink {
 public:
  virtual ~GpuLink() = default;
  /// Enqueues the call on the stream whose kernel is running. Returns a function, for any thread,
  /// that tells whether it has finished, and throws if the connection has broken.
  virtual std::function<bool()> enqueue(const CollectiveOp& call, const Tensor& x,
                                        const Tensor& result) = 0;
};

/// For a kernel on `device`, on all ranks. `broadcast` replaces bytes by those of rank 0.
std::unique_ptr<GpuLink> start_nccl(const Ranks& ranks, Device device,
                                    const std::function<void(std::span<char>)>& broadcast);

/// The file that NCCL was loaded from, with every symbol. Throws if there is none.
std::string nccl_path();

}  // namespace keen::detail
