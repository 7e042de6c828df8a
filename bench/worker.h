#pragma once

// One side of the comparison: a process that sets workloads up and times them as the driver asks.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace bench {

/// What one run does. Bytes are those that must cross the memory's bus.
struct Work {
  double flops = 0;
  double bytes = 0;
};

struct Instance {
  /// Does the work `count` times.
  std::function<void(int64_t count)> run;
  /// Does it on the fresh instance, and returns numbers that every side must agree on.
  std::function<std::vector<float>()> result;
  /// Unless the side counts it.
  Work work = {};
};

/// A side may offer a workload in several variants. A peer's fastest counts, and each of Keen's.
struct Workload {
  std::string name;
  std::string variant;
  std::function<Instance()> make;
};

struct Side {
  std::vector<Workload> workloads;
  /// The most bytes of tensors and workspaces in use at once during the given work.
  std::function<int64_t(const std::function<void()>&)> peak_bytes;
  /// Counts what the given run does.
  std::function<Work(const std::function<void()>&)> count_work = {};
};

/// `count` numbers from [-scale, scale), the same on every side.
std::vector<float> random_values(int64_t count, uint32_t seed, float scale = 1);

/// Answers the driver's requests on standard input until it ends.
int serve(const Side& side);

}  // namespace bench
