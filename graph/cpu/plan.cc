#include <keen/graph/cpu/plan.h>

#include <absl/cleanup/cleanup.h>
#include <keen/device/one_thread.h>
#include <keen/device/parallel.h>
#include <keen/dispatch/profiling.h>
#include <keen/dispatch/writes.h>
#include <keen/graph/cancellation.h>

#include <algorithm>

namespace keen::detail::ir {

void Plan::Base::move_to(void* start) {
  // The pool mostly gives the same blocks again, and weights stay where they are.
  if (std::exchange(now, start) == start) return;
  for (const auto& [pointer, offset] : pointers)
    *pointer = start != nullptr ? static_cast<char*>(start) + offset : nullptr;
}

Plan::Plan(const Program& program, Schedule schedule, const std::vector<Stage>& stages)
    : program_(program),
      schedule_(std::move(schedule)),
      anchor_index_(schedule_.values.size(), UINT32_MAX) {
  for (const Stage& stage : stages) {
    for (size_t at = stage.tasks.first; at <= stage.tasks.last; ++at)
      schedule_.tasks[at].stage = stage.tasks;
  }
  arena_bytes_ = plan_memory(schedule_, kBlockAlignment);
  const auto add_anchor = [&](ValueId value) {
    anchor_index_[value] = static_cast<uint32_t>(anchors_.size());
    anchors_.push_back({value});
  };
  for (const ValueId input : program.inputs) add_anchor(input);
  for (const Capture& capture : program.captures) add_anchor(capture.value);
  for (ValueId value = 0; value < schedule_.values.size(); ++value) {
    if (schedule_.homes[value].kind == Home::kResult) add_anchor(value);
  }
  for (const ValueId output : program.outputs) {
    if (output != kNoValue) anchors_[anchor_index_[schedule_.anchors[output]]].is_returned = true;
  }

  // There are pointers into the steps, so they must never move.
  steps_.reserve(schedule_.tasks.size());
  for (size_t at = 0; at < schedule_.tasks.size(); at = schedule_.tasks[at].group.last + 1)
    add_step(schedule_.tasks[at].group);
  add_forks(stages);
  // A kernel finds its addresses in the headers.
  std::vector<bool> needs_header(schedule_.values.size());
  for (const Task& task : schedule_.tasks) {
    const Instruction& call = *task.instruction;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const ValueId anchor = schedule_.anchors[call.inputs[i]];
      if (call.writes(i) && schedule_.homes[anchor].kind == Home::kOutside)
        anchors_[anchor_index_[anchor]].writer = call.op;
    }
    for (const auto* values : {&call.inputs, &call.results}) {
      for (const ValueId value : *values)
        needs_header[value] = needs_header[value] || task.loop == nullptr;
    }
  }
  for (ValueId value = 0; value < needs_header.size(); ++value) {
    if (needs_header[value]) point(header_of(schedule_.values[value]).data, value);
  }
}

void Plan::point(void*& pointer, ValueId value) {
  const ValueId anchor = schedule_.anchors[value];
  const Home& home = schedule_.homes[anchor];
  const int64_t offset = schedule_.offsets[value];
  pointer = nullptr;
  if (home.kind == Home::kArena) {
    arena_.pointers.emplace_back(&pointer, home.place + offset);
  } else if (home.kind != Home::kTile) {
    anchors_[anchor_index_[anchor]].base.pointers.emplace_back(&pointer, offset);
  }
}

void Plan::add_loop(const Task& task, TileRun& tiles) {
  const std::vector<ValueId>& inputs = task.instruction->inputs;
  tiles.count = schedule_.values[task.result()].numel();
  tiles.element_bytes = schedule_.values[task.result()].element_size();
  TileRun::Step& step =
      tiles.steps.emplace_back(TileRun::Step{task.loop, task.repeated, inputs.size()});
  const auto describe = [&](TileRun::Array& array, ValueId value) {
    point(array.start, value);
    const Home& home = schedule_.homes[schedule_.anchors[value]];
    if (home.kind == Home::kTile) array.tile = static_cast<uint8_t>(home.place + 1);
  };
  describe(step.result, task.result());
  for (size_t i = 0; i < inputs.size(); ++i) {
    step.operands.at(i) = {.is_repeated = (task.repeated >> i & 1) != 0,
                           .spread = task.spreads.at(i)};
    describe(step.operands.at(i), inputs[i]);
  }
}

void Plan::add_step(TaskRange group) {
  const std::span<const Task> tasks =
      std::span(schedule_.tasks).subspan(group.first, group.last - group.first + 1);
  Step& step = steps_.emplace_back(Step{.first_task = static_cast<uint32_t>(group.first)});
  if (const Task& task = tasks[0]; tasks.size() == 1 && task.loop != nullptr &&
                                   schedule_.values[task.result()].numel() < 2 * kGrain) {
    step.loop = task.loop;
    step.count = schedule_.values[task.result()].numel();
    step.repeated = task.repeated;
    point(step.result, task.result());
    for (size_t i = 0; i < task.instruction->inputs.size(); ++i)
      point(step.operands.at(i), task.instruction->inputs[i]);
    return;
  }
  Work& work = works_.emplace_back();
  step.work = &work;
  work.tiles.steps.reserve(
      std::ranges::count_if(tasks, [](const Task& task) { return task.loop != nullptr; }));
  for (const Task& task : tasks) {
    if (task.loop != nullptr) {
      add_loop(task, work.tiles);
      continue;
    }
    const Instruction& call = *task.instruction;
    work.task = &task;
    work.reduces = !work.tiles.steps.empty();
    for (const ValueId input : call.inputs) work.inputs.push_back(&schedule_.values[input]);
    for (const ValueId result : call.results) work.results.push_back(schedule_.values[result]);
    if (call.in_place) work.results.push_back(*work.inputs[0]);
  }
}

void Plan::add_forks(const std::vector<Stage>& stages) {
  const auto step_of = [&](size_t task) -> size_t {
    return std::ranges::lower_bound(steps_, task, {}, &Step::first_task) - steps_.begin();
  };
  for (const Stage& stage : stages) {
    Fork& fork = forks_.emplace_back(
        Fork{step_of(stage.tasks.first), step_of(stage.tasks.last + 1), stage.lanes});
    for (std::vector<size_t>& lane : fork.lanes)
      std::ranges::transform(lane, lane.begin(), step_of);
  }
}

void Plan::run_work(const Work& work) const {
  stop_if_cancelled();
  const Task* task = work.task;
  if (task == nullptr) return work.tiles.run();
  Aids aids{!work.reduces && !work.tiles.steps.empty() ? &work.tiles : nullptr,
            work.reduces ? &work.tiles : nullptr, task->weight};
  const Launch launch{*task->instruction->op,
                      task->attributes.data(),
                      Inputs(work.inputs),
                      work.results,
                      false,
                      &aids};
  try {
    task->kernel != nullptr ? task->kernel(launch) : task->control(launch);
  } catch (Error& error) {
    task->instruction->locate(error);
    throw;
  }
  if (aids.epilogue != nullptr) work.tiles.run();
}

void Plan::run_watched(const Step& step, std::span<Cost> costs) const {
  const TaskRange group = schedule_.tasks[step.first_task].group;
  const std::span<const Task> tasks =
      std::span(schedule_.tasks).subspan(group.first, group.last - group.first + 1);
  std::optional<Span> span;
  if (is_profiling()) {
    std::string name;
    for (const Task& task : tasks)
      name.append(name.empty() ? "" : "+").append(task.instruction->op->name);
    span.emplace(SpanRecord::kNode, lasting_text(name));
  }
  const uint64_t forks = fork_count();
  const auto start = ProfileClock::now();
  step.work != nullptr ? run_work(*step.work)
                       : step.loop(step.result, step.operands.data(), step.repeated, step.count);
  if (!costs.empty()) {
    Cost& cost = costs[group.first];
    cost.seconds =
        std::min(cost.seconds, std::chrono::duration<double>(ProfileClock::now() - start).count());
    cost.uses_threads = cost.uses_threads || fork_count() != forks;
  }
  if (!span) return;
  span->stop();
  for (const Task& task : tasks) {
    std::vector<const Tensor*> inputs;
    inputs.reserve(task.instruction->inputs.size());
    for (const ValueId input : task.instruction->inputs) inputs.push_back(&schedule_.values[input]);
    std::vector<Tensor> results;
    results.reserve(task.instruction->results.size());
    for (const ValueId result : task.instruction->results)
      results.push_back(schedule_.values[result]);
    if (task.instruction->in_place) results.push_back(*inputs[0]);
    if (!task.control)
      span->add_work({*task.instruction->op, task.attributes.data(), Inputs(inputs), results});
  }
}

void Plan::run_steps(size_t begin, size_t end, std::span<Cost> costs) const {
  const std::span<const Step> steps = std::span(steps_).subspan(begin, end - begin);
  if (!costs.empty() || is_profiling()) [[unlikely]] {
    for (const Step& step : steps) run_watched(step, costs);
    return;
  }
  for (const Step& step : steps) {
    step.loop != nullptr ? step.loop(step.result, step.operands.data(), step.repeated, step.count)
                         : run_work(*step.work);
  }
}

void Plan::run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs,
               std::span<Cost> costs) {
  const absl::Cleanup let_go = [&] {
    for (Anchor& anchor : anchors_) anchor.tensor = Tensor();
  };
  const size_t outside = inputs.size() + program_.captures.size();
  for (size_t i = 0; i < anchors_.size(); ++i) {
    Anchor& anchor = anchors_[i];
    const Tensor* tensor = &anchor.tensor;
    if (i >= outside) {
      anchor.tensor = schedule_.allocate(anchor.value);
    } else {
      tensor = i < inputs.size() ? &inputs[i] : &program_.captures[i - inputs.size()].tensor;
      if (!tensor->defined()) continue;
      if (anchor.writer != nullptr) begin_write(*anchor.writer, header_of(*tensor));
      if (anchor.is_returned) anchor.tensor = *tensor;
    }
    anchor.base.move_to(header_of(*tensor).data);
  }
  const Scratch<std::byte> arena(arena_bytes_ + 1);
  arena_.move_to(arena.data());

  size_t done = 0;
  for (const Fork& fork : forks_) {
    run_steps(std::exchange(done, fork.end), fork.begin, costs);
    run_parts(static_cast<int>(fork.lanes.size()), [&](int lane) {
      for (const size_t step : fork.lanes[lane]) run_steps(step, step + 1, costs);
    });
  }
  run_steps(done, steps_.size(), costs);
  for (const ValueId value : program_.outputs) {
    outputs.push_back(
        value == kNoValue
            ? Tensor()
            : schedule_.view_of(value, anchors_[anchor_index_[schedule_.anchors[value]]].tensor));
  }
}

}  // namespace keen::detail::ir
