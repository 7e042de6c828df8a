#include <keen/graph/runners.h>

#include <keen/core/counters.h>
#include <keen/core/logging.h>
#include <keen/graph/control/interpreter.h>
#include <keen/graph/cpu/runner.h>
#include <keen/graph/executable.h>
#include <keen/graph/gpu/plan.h>

#include <fmt/ranges.h>
#include <keen/core/format.h>

namespace keen::detail::ir {
namespace {

std::optional<Device> one_device_of(const Program& program) {
  Device found;
  for (const Tensor& value : program.values) {
    if (value.is_cpu() || value.device() == found) continue;
    if (!found.is_cpu() || !value.device().is_gpu()) return std::nullopt;
    found = value.device();
  }
  return found;
}

}  // namespace

Runners::Runners(const Program& program, const Passes& passes, const std::vector<bool>& is_fixed)
    : program_(program), passes_(passes), memory_(program), device_(one_device_of(program)) {
  std::map<std::tuple<const Op*, ValueId, std::string>, std::shared_ptr<PackedWeight>> by_use;
  for (const Instruction& call : program.instructions) {
    for (const auto& region : call.regions) {
      if (passes.plan_memory)
        regions_[region.get()] = std::make_unique<const Executable>(*region, passes);
    }
    if (!passes.prepack_weights || device_ != Device() || !packs_weight(*call.op) ||
        !is_fixed[call.inputs[1]])
      continue;
    std::shared_ptr<PackedWeight>& weight = by_use[{call.op, call.inputs[1], attribute_key(call)}];
    if (weight == nullptr) weight = std::make_shared<PackedWeight>();
    weights_[&call] = weight;
  }
}

Runners::~Runners() = default;

std::vector<ValueId> Runners::packed_values() const {
  std::vector<ValueId> values;
  values.reserve(weights_.size());
  for (const auto& [call, weight] : weights_) values.push_back(call->inputs[1]);
  return values;
}

void Runners::mark_packed_stale() const {
  for (const auto& [call, weight] : weights_) weight->mark_stale();
}

std::optional<Schedule> Runners::schedule(std::span<const Binding> bindings) const {
  std::optional<Schedule> schedule =
      device_ ? Schedule::make(program_, memory_, bindings) : std::nullopt;
  if (!schedule) return std::nullopt;
  for (Task& task : schedule->tasks) {
    const Instruction* call = task.instruction;
    if (const auto found = weights_.find(call); found != weights_.end())
      task.weight = found->second.get();
    if (call->regions.empty()) continue;
    task.control = [this, call,
                    sizes = std::vector(bindings.begin(), bindings.end())](const Launch& launch) {
      std::vector<Tensor> operands;
      operands.reserve(launch.inputs.size());
      for (size_t i = 0; i < launch.inputs.size(); ++i) operands.push_back(launch.inputs[i]);
      const std::vector<Tensor> results = run_regions(
          *call, std::move(operands), sizes, [&](size_t region, std::span<const Tensor> inputs) {
            std::vector<Tensor> outputs;
            regions_.at(call->regions[region].get())->run(inputs, sizes, outputs);
            return outputs;
          });
      for (size_t i = 0; i < results.size(); ++i) launch.results[i].copy_(results[i]);
    };
  }
  if (device_ == Device()) {
    fuse_tiles(*schedule, memory_,
               {passes_.fuse_elementwise, passes_.fuse_epilogues, passes_.fuse_reductions});
  } else {
    // Sizes are written into such a kernel, and a program may come with ever new ones.
    constexpr int kMostCompilingPlans = 8;
    if (passes_.whole_kernels && device_ &&
        make_whole_kernels(*schedule, memory_, *device_, compiling_plans_ < kMostCompilingPlans))
      ++compiling_plans_;
    if (passes_.fuse_elementwise) fuse_kernels(*schedule);
  }
  return schedule;
}

std::unique_ptr<Runner> Runners::make(std::span<const Binding> bindings) const {
  std::optional<Schedule> made = schedule(bindings);
  if (!made || !device_) return nullptr;
  count(Counter::kGraphPlans);
  if (logs(LogLevel::kInfo)) {
    std::vector<LogField> fields{{"device", to_string(*device_)},
                                 {"kernels", std::to_string(made->tasks.size())}};
    for (const auto& [symbol, value] : bindings)
      fields.push_back({to_string(symbol), to_string(value)});
    write_log(LogLevel::kInfo, "plan", std::move(fields));
  }
  if (device_->is_cpu()) {
    std::function<Schedule()> again;
    if (passes_.overlap_branches) {
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it has been made once.
      again = [this, sizes = std::vector(bindings.begin(), bindings.end())] {
        return schedule(sizes).value();
      };
    }
    return std::make_unique<CpuRunner>(program_, memory_, *std::move(made), std::move(again));
  }
  try {
    return std::make_unique<GpuPlan>(program_, memory_, *std::move(made), *device_,
                                     passes_.capture);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kMemory) throw;
    write_log(LogLevel::kWarning, "capture",
              {{"device", to_string(*device_)}, {"error", error.what()}});
    return nullptr;
  }
}

}  // namespace keen::detail::ir
