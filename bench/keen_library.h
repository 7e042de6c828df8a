#pragma once

#include <keen/keen.h>

#include "worker.h"

namespace bench {

/// The `Library` of workloads.h.
struct Keen {
  using Tensor = keen::Tensor;
  using Inference = keen::NoGradGuard;
  static Tensor from(const std::vector<float>& values, const std::vector<int64_t>& sizes) {
    return keen::tensor(values).view(sizes).clone();
  }
  static std::vector<float> values(const Tensor& tensor) {
    return tensor.detach().to(keen::kFloat32).to_vector<float>();
  }
};

inline Work count_work(const std::function<void()>& run) {
  // Less than this may stay in a cache.
  constexpr double kLeastBytes = 64e6;
  keen::Profile profile;
  run();
  Work work;
  for (const keen::ProfileRow& op : profile.by_op()) {
    work.flops += op.flops;
    if (op.bytes >= kLeastBytes * static_cast<double>(op.calls)) work.bytes += op.bytes;
  }
  return work;
}

}  // namespace bench
