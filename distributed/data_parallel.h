#pragma once

#include <keen/distributed/group.h>
#include <keen/nn/module.h>

#include <memory>

namespace keen {
namespace detail {
class Replica;
}

namespace distributed {

struct DataParallelOptions {
  Group group = world();
  /// About how much gradient goes into one all-reduce.
  int64_t bucket_bytes = 25 << 20;
  /// Whether the module's batch norms take their statistics from all ranks' items.
  bool sync_batch_norm = false;
};

/// While it lives, every backward() that reaches a parameter of the module leaves all ranks with
/// the mean of their gradients. A parameter that no rank has used keeps its grad().
///
/// It starts all ranks from rank 0's weights, and throws on all if their modules differ. It also
/// moves default_generator() to a place that is this rank's own, so that dropout differs. The
/// module must stay where it is, and outlive it.
class DataParallel {
 public:
  explicit DataParallel(nn::Module& module, const DataParallelOptions& options = {});
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;
  ~DataParallel();

  /// Gives all ranks rank 0's parameters and buffers. Unsynchronised batch norms need it before a
  /// validation that the ranks share.
  void broadcast_state() const;

 private:
  friend class NoSyncGuard;

  std::shared_ptr<detail::Replica> replica_;
};

/// Until the end of the scope, backward() only adds to this rank's gradients. The first one after
/// it averages the sums.
class NoSyncGuard {
 public:
  explicit NoSyncGuard(const DataParallel& parallel);
  NoSyncGuard(const NoSyncGuard&) = delete;
  NoSyncGuard& operator=(const NoSyncGuard&) = delete;
  ~NoSyncGuard();

 private:
  std::shared_ptr<detail::Replica> replica_;
  bool was_syncing_;
};

}  // namespace distributed
}  // namespace keen
