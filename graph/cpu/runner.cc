#include <keen/graph/cpu/runner.h>

#include <keen/core/logging.h>
#include <keen/device/threads.h>

namespace keen::detail::ir {

CpuRunner::CpuRunner(const Program& program, const Memory& memory, Schedule schedule,
                     std::function<Schedule()> again)
    : program_(program),
      memory_(memory),
      again_(std::move(again)),
      plan_(std::make_unique<Plan>(program, std::move(schedule))) {}

void CpuRunner::run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) {
  constexpr int kRunsToDecide = 3;
  // Planning may throw, so it comes before the run has written to anything.
  if (const int threads = get_num_threads(); threads != threads_) start_timing(threads);
  if (!costs_.empty() && runs_ == kRunsToDecide) choose_stages();
  if (costs_.empty()) return plan_->run(inputs, outputs);
  // The first fills caches.
  plan_->run(inputs, outputs, runs_ == 0 ? std::span<Cost>() : costs_);
  ++runs_;
}

void CpuRunner::start_timing(int threads) {
  if (has_stages_) plan_ = std::make_unique<Plan>(program_, again_());
  has_stages_ = false;
  costs_.assign(again_ && threads > 1 ? plan_->schedule().tasks.size() : 0, {});
  threads_ = threads;
  runs_ = 0;
}

void CpuRunner::choose_stages() {
  const std::vector<Stage> stages =
      find_stages(plan_->schedule(), memory_, std::exchange(costs_, {}), threads_);
  if (stages.empty()) return;
  plan_ = std::make_unique<Plan>(program_, again_(), stages);
  has_stages_ = true;
  write_log(LogLevel::kInfo, "overlap", {{"stages", std::to_string(stages.size())}});
}

}  // namespace keen::detail::ir
