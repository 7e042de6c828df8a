#pragma once

#include <keen/graph/options.h>
#include <keen/graph/runner.h>
#include <keen/graph/schedule.h>
#include <keen/ops/cpu/aids.h>

#include <atomic>
#include <map>

namespace keen::detail::ir {

class Executable;

/// Makes the runners of one program, and holds what they share. Any thread may use it.
class Runners {
 public:
  /// The program must outlive it. `is_fixed` says which of its values are the same in every run.
  Runners(const Program& program, const Passes& passes, const std::vector<bool>& is_fixed);
  ~Runners();

  const Memory& memory() const { return memory_; }
  /// The CPU, or the one GPU that the program uses beside it. Empty if there is no such device.
  std::optional<Device> device() const { return device_; }

  /// Null if only the dispatcher can run the program at these sizes.
  std::unique_ptr<Runner> make(std::span<const Binding> bindings) const;
  std::optional<Schedule> schedule(std::span<const Binding> bindings) const;

  /// The values that kernels keep a packed form of.
  std::vector<ValueId> packed_values() const;
  void mark_packed_stale() const;

 private:
  const Program& program_;
  Passes passes_;
  Memory memory_;
  std::optional<Device> device_;
  std::map<const Program*, std::unique_ptr<const Executable>> regions_;
  std::map<const Instruction*, std::shared_ptr<PackedWeight>> weights_;
  /// How many have needed a new whole kernel.
  mutable std::atomic<int> compiling_plans_{0};
};

}  // namespace keen::detail::ir
