#include <keen/graph/gpu/whole_task.h>

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <bit>

namespace keen::detail::ir {

/// The task's attributes are the address of this.
struct WholeTask::Parts {
  gpu::WholeKernel kernel;
  Device device;
  /// Its inputs are the kernel's, and then those of any update, with the rate standing in for all
  /// that are not on the host. The kernel's tensors are its own inputs and then the results.
  Instruction call;
  size_t own_inputs = 0;
  std::vector<bool> is_written = {};
  const Op* update = nullptr;
  std::vector<uint64_t> update_attributes = {};
};

namespace {

using Array = gpu::WholeKernel::Array;

/// Gives `call` as inputs and results the arrays that have to be in the device's memory.
std::map<size_t, Array> sort_arrays(const Schedule& s, const Stretch& stretch, Instruction& call) {
  std::map<size_t, Array> arrays;
  std::vector<ValueId> made;
  for (size_t at = stretch.tasks.first; at <= stretch.tasks.last; ++at) {
    for (const ValueId result : s.tasks[at].instruction->results)
      arrays[made.emplace_back(result)] = {Array::kInternal, s.values[result].dtype()};
  }
  const auto add = [&](const gpu::Place& place) {
    const auto [entry, is_new] =
        arrays.try_emplace(place.array, Array{Array::kInternal, stretch.type});
    if (!is_new || place.array >= s.values.size()) return;
    const Tensor& x = s.values[place.array];
    entry->second = {x.is_cpu() ? Array::kNumber : Array::kArgument, x.dtype(), call.inputs.size()};
    call.inputs.push_back(place.array);
  };
  for (const gpu::Step& step : stretch.steps) {
    std::ranges::for_each(step.reads, add);
    std::ranges::for_each(step.writes, add);
  }
  for (const ValueId value : made) {
    const Home& home = s.homes[value];
    if (home.kind == Home::kArena && home.dies <= stretch.tasks.last &&
        std::ranges::count(stretch.undivided, value) == 0)
      continue;
    arrays[value] = {Array::kArgument, s.values[value].dtype(),
                     call.inputs.size() + call.results.size()};
    call.results.push_back(value);
  }
  return arrays;
}

}  // namespace

constinit const Op WholeTask::kOp = [] {
  Op op;
  op.name = "whole kernel";
  op.attribute_bytes = sizeof(void*);
  op.writes = [](const void* attributes, size_t input) -> bool {
    return (*static_cast<const Parts* const*>(attributes))->is_written[input];
  };
  return op;
}();

std::optional<WholeTask> WholeTask::make(const Schedule& schedule, const Stretch& stretch,
                                         const hardware::Properties& card) {
  const std::span tasks =
      std::span(schedule.tasks)
          .subspan(stretch.tasks.first, stretch.tasks.last - stretch.tasks.first + 1);
  Instruction call{
      .op = &kOp, .attributes = {}, .inputs = {}, .origin = tasks[0].instruction->origin};
  const auto rule_of = [](const Task& task) { return gpu::update_rule_of(*task.instruction->op); };
  const auto update = std::ranges::find_if(tasks, rule_of);
  std::optional<gpu::WholeKernel> kernel =
      gpu::WholeKernel::write({.type = stretch.type,
                               .rows = stretch.rows,
                               .steps = stretch.steps,
                               .arrays = sort_arrays(schedule, stretch, call),
                               .update = update != tasks.end() ? rule_of(*update) : nullptr},
                              card);
  if (!kernel) return std::nullopt;

  WholeTask task;
  task.parts_ =
      std::make_shared<Parts>(Parts{*std::move(kernel), tasks[0].device, std::move(call)});
  Parts& parts = *task.parts_;
  parts.call.attributes = {std::bit_cast<uint64_t>(&parts)};
  parts.own_inputs = parts.call.inputs.size();
  for (size_t i = 0; i < parts.own_inputs; ++i) parts.is_written.push_back(parts.kernel.writes(i));
  if (update == tasks.end()) return task;
  const std::vector<ValueId>& operands = update->instruction->inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool is_on_host = schedule.values[operands[i]].is_cpu();
    parts.call.inputs.push_back(operands[is_on_host ? i : size_t{kRate}]);
    parts.is_written.push_back(is_on_host && update->instruction->writes(i));
  }
  parts.update = update->instruction->op;
  parts.update_attributes = update->attributes;
  return task;
}

const gpu::WholeKernel& WholeTask::kernel() const { return parts_->kernel; }

Task WholeTask::add_to(Schedule& schedule) const {
  parts_->kernel.keep();
  schedule.additions.push_back(parts_);
  return {&parts_->call, parts_->call.attributes, parts_->device, &run};
}

void WholeTask::run(const Launch& launch) {
  const Parts& parts = *attributes_of<const Parts*>(launch);
  absl::InlinedVector<const Tensor*, 16> tensors;
  absl::InlinedVector<const Tensor*, 16> of_update;
  for (size_t i = 0; i < launch.inputs.size(); ++i)
    (i < parts.own_inputs ? tensors : of_update).push_back(&launch.inputs[i]);
  for (const Tensor& result : launch.results) tensors.push_back(&result);
  if (parts.update == nullptr) return parts.kernel.launch(tensors, nullptr);
  const Launch update{*parts.update, parts.update_attributes.data(), Inputs(of_update), {}};
  parts.kernel.launch(tensors, &update);
}

}  // namespace keen::detail::ir
