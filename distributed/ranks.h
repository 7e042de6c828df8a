#pragma once

// What a Group names, and the settings of the job.

#include <keen/device/stream.h>
#include <keen/distributed/collective.h>

#include <atomic>
#include <optional>
#include <vector>

namespace keen::detail {

/// The connection among a group's processes.
class Link {
 public:
  virtual ~Link() = default;
  /// The kernel of a call, on row-major tensors of either kind of device.
  virtual void run(const CollectiveOp& call, const Tensor& x, const Tensor& result) = 0;
  /// Gives `part` its link. All ranks call it, and those of one part with the same `colour`.
  virtual void split(int64_t colour, Ranks& part) = 0;
};

/// Never destroyed, since the tape and graphs refer to it by its id.
struct Ranks {
  int64_t size() const { return std::ssize(members); }
  /// Made at its first use. Throws for a second GPU.
  const Stream& stream_on(Device device);

  /// The same on all its ranks, and that of no other group of theirs.
  int64_t id = 0;
  int64_t rank = 0;
  /// Their ranks in the world.
  std::vector<int> members = {0};
  /// This process's number among those on its machine.
  int64_t local_rank = 0;
  /// Null in a group of one.
  std::unique_ptr<Link> link;
  std::optional<Stream> host_stream;
  std::optional<Stream> gpu_stream;
  /// Every traced call writes it, so that a graph keeps them all, in their order.
  Tensor trace_token;
  /// The same processes with streams of their own, for gradients.
  Ranks* twin = nullptr;
};

Ranks& add_ranks(Ranks ranks);
/// Throws if this process has no such group, as for a graph that another job has saved.
Ranks& ranks_with(int64_t id);
/// One that no group of this process has, nor any later one.
int64_t unused_group_id();

/// Makes `world` that of the launcher's job. Throws if MPI cannot be started.
void join_job(Ranks& world);

struct JobSettings {
  std::atomic<double> timeout;
  std::atomic<bool> checks;
};
JobSettings& job_settings();

}  // namespace keen::detail
