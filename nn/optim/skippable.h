#pragma once

#include <keen/nn/optim/optimizer.h>

namespace keen::detail {

/// A rule's update that its kernel can skip, so that the host need not know whether it did.
struct SkippableUpdate {
  /// `skip` is a 0-d bool, or undefined.
  std::function<void(const optim::GroupStep& step, const Tensor& skip)> update;

  void operator()(const optim::GroupStep& step) const { update(step, {}); }
};

}  // namespace keen::detail
