#pragma once

#include <keen/autograd/handover.h>
#include <keen/distributed/group.h>

namespace keen::detail {

/// What the passes of one DataParallel share.
struct Averaging {
  enum State : uint8_t {
    kIdle,
    kBusy,
    /// A pass has thrown after some of its buckets had left.
    kOutOfStep,
  };

  distributed::Group group;
  int64_t bucket_bytes;
  /// Whether derivatives make calls of their own, on another group.
  bool has_other_calls;
  State state = kIdle;
};

/// Averages the gradients of one backward pass over the ranks, each bucket as soon as it may leave.
std::unique_ptr<GradientTaker> average_in_buckets(Averaging& averaging,
                                                  const std::vector<Tensor>& parameters,
                                                  const LeafTurns& reached);

}  // namespace keen::detail
