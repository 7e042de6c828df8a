#pragma once

#include <keen/graph/cpu/plan.h>
#include <keen/graph/runner.h>

namespace keen::detail::ir {

/// A Plan that times its second and third run, and is then made again if branches should overlap.
class CpuRunner final : public Runner {
 public:
  /// `again` makes one more such schedule. If it is empty, nothing overlaps.
  CpuRunner(const Program& program, const Memory& memory, Schedule schedule,
            std::function<Schedule()> again);

  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) override;

 private:
  void start_timing(int threads);
  void choose_stages();

  const Program& program_;
  const Memory& memory_;
  std::function<Schedule()> again_;
  std::unique_ptr<Plan> plan_;
  bool has_stages_ = false;
  /// With this many threads, since a kernel's choice to use them depends on that.
  int runs_ = 0;
  int threads_ = 0;
  /// Empty once nothing is left to decide.
  std::vector<Cost> costs_;
};

}  // namespace keen::detail::ir
