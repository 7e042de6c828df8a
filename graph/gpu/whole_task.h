#pragma once

#include <keen/graph/schedule.h>
#include <keen/ops/gpu/whole_kernel.h>

namespace keen::detail::ir {

/// Tasks as the steps of one kernel. An array has the number of the value that is its anchor, or a
/// higher one than any value if it is a step's temporary.
struct Stretch {
  TaskRange tasks;
  Dtype type;
  int64_t rows;
  std::span<const gpu::Step> steps;
  /// Arrays that blocks do not divide among themselves, and so cannot be in shared memory.
  std::span<const size_t> undivided;
};

/// A task that could take the place of a stretch.
class WholeTask {
 public:
  /// Nothing if the kernel would be too large.
  static std::optional<WholeTask> make(const Schedule& schedule, const Stretch& stretch,
                                       const hardware::Properties& card);

  const gpu::WholeKernel& kernel() const;
  /// Leaves with the schedule what the task points to.
  Task add_to(Schedule& schedule) const;

 private:
  struct Parts;
  static const Op kOp;
  static void run(const Launch& launch);

  std::shared_ptr<Parts> parts_;
};

}  // namespace keen::detail::ir
