#include <keen/graph/gpu/plan.h>

#include <absl/cleanup/cleanup.h>
#include <absl/container/inlined_vector.h>
#include <keen/core/counters.h>
#include <keen/core/logging.h>
#include <keen/device/modes.h>
#include <keen/dispatch/profiling.h>
#include <keen/dispatch/writes.h>
#include <keen/graph/cancellation.h>
#include <keen/graph/constants.h>
#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/copy_many.h>
#include <keen/ops/gpu/kernel.h>

#include <algorithm>
#include <map>

namespace keen::detail::ir {
namespace {

/// Copying more takes the device longer than a launch takes the host.
constexpr int64_t kMostCopied = int64_t{4} << 20;
/// With fewer tasks, the two launches that copy would eat the gain.
constexpr size_t kLeastTasks = 4;
constexpr int64_t kAlignment = 256;

constinit const Op kCopies = [] {
  Op op;
  op.name = "graph copies";
  return op;
}();

struct GraphLaunch {
  const GpuGraph* graph;
  size_t written;
};

constinit const Op kGraphLaunch = [] {
  Op op;
  op.name = "captured graph";
  op.writes = [](const void* attributes, size_t input) {
    return input < static_cast<const GraphLaunch*>(attributes)->written;
  };
  return op;
}();

void copy_all(GpuQueue& queue, const std::vector<const Tensor*>& from, std::span<const Tensor> to) {
  if (!from.empty()) queue.submit(&gpu::copy_many, {kCopies, &kCopies, Inputs(from), to}, kCopies);
}

}  // namespace

GpuPlan::GpuPlan(const Program& program, const Memory& memory, Schedule schedule, Device device,
                 bool captures)
    : program_(program),
      schedule_(std::move(schedule)),
      device_(device),
      anchors_(schedule_.values.size()) {
  for (const Capture& capture : program.captures) anchors_[capture.value] = capture.tensor;
  // What the host computes from constants and sizes alone is computed now.
  const std::vector<bool> varies = varying_on_host(memory);
  std::erase_if(schedule_.tasks, [&](const Task& task) {
    const std::vector<ValueId>& results = task.instruction->results;
    if (!task.device.is_cpu() || results.empty() || varies[results[0]]) return false;
    for (const ValueId result : results) anchors_[result] = schedule_.allocate(result);
    with_launch(task, [&](const Launch& launch) {
      current_queue(kCPU).submit(task.kernel, launch, launch.op);
    });
    return true;
  });
  schedule_.number_tasks();
  const hardware::Properties& card = queue().properties();
  captures = captures && card.has_graphs && gpu::takes_tables(card) &&
             schedule_.tasks.size() >= kLeastTasks;
  choose_homes(memory, captures);
  lay_out_arena();

  for (size_t at = 0; at < schedule_.tasks.size(); ++at) {
    const Task& task = schedule_.tasks[at];
    const bool can = captures && can_capture(task, varies);
    if (segments_.empty() || segments_.back().can_be_captured != can)
      segments_.push_back({{at, at}, can});
    segments_.back().tasks.last = at;
    for (size_t i = 0; i < task.instruction->inputs.size(); ++i) {
      const ValueId anchor = schedule_.anchors[task.instruction->inputs[i]];
      if (task.instruction->writes(i) && schedule_.homes[anchor].kind == Home::kOutside)
        writes_.emplace_back(anchor, task.instruction->op);
    }
  }
  for (Segment& segment : segments_)
    segment.can_be_captured = segment.can_be_captured && segment.tasks.first != segment.tasks.last;
}

/// For each value that is no view, whether it is on the host and may differ from run to run.
std::vector<bool> GpuPlan::varying_on_host(const Memory& memory) const {
  std::vector<bool> varies(schedule_.values.size());
  for (const ValueId input : program_.inputs) varies[input] = true;
  for (const Capture& capture : program_.captures)
    varies[capture.value] =
        capture.kind != Capture::kOwned || memory.is(capture.value, Memory::kWritten);
  for (const Task& task : schedule_.tasks) {
    const Instruction& call = *task.instruction;
    const bool is_constant =
        task.device.is_cpu() && !task.control && !call.op->is(kCustom) && !call.writes_any() &&
        std::ranges::none_of(
            call.inputs, [&](ValueId input) -> bool { return varies[schedule_.anchors[input]]; }) &&
        std::ranges::none_of(call.results, [&](ValueId result) {
          return memory.is(result, Memory::kWritten | Memory::kReturned);
        });
    for (const ValueId result : call.results) varies[result] = !is_constant;
  }
  return varies;
}

void GpuPlan::choose_homes(const Memory& memory, bool copies) {
  const auto is_small = [&](ValueId value) {
    return copies && !schedule_.values[value].is_cpu() && schedule_.bytes_of(value) <= kMostCopied;
  };
  for (size_t i = 0; i < program_.inputs.size(); ++i) {
    const ValueId input = program_.inputs[i];
    if (schedule_.homes[input].born != SIZE_MAX && is_small(input) &&
        !memory.is(input, Memory::kWritten))
      copied_inputs_.push_back(i);
  }
  for (const Task& task : schedule_.tasks) {
    for (const ValueId result : task.instruction->results) {
      Home& home = schedule_.homes[result];
      if (home.kind == Home::kResult && is_small(result)) {
        home.kind = Home::kArena;
        home.dies = schedule_.tasks.size();
        copied_results_.push_back(result);
      } else if (home.kind == Home::kResult || schedule_.values[result].is_cpu()) {
        home.kind = Home::kResult;
        fresh_.push_back(result);
      }
    }
  }
}

void GpuPlan::lay_out_arena() {
  int64_t bytes = plan_memory(schedule_, kAlignment);
  std::vector<std::pair<ValueId, int64_t>> places;
  for (const size_t i : copied_inputs_) {
    const ValueId input = program_.inputs[i];
    places.emplace_back(
        input, std::exchange(
                   bytes, bytes + divide_up(schedule_.bytes_of(input), kAlignment) * kAlignment));
  }
  for (const Task& task : schedule_.tasks) {
    for (const ValueId result : task.instruction->results) {
      if (schedule_.homes[result].kind == Home::kArena)
        places.emplace_back(result, schedule_.homes[result].place);
    }
  }
  arena_ = allocate_tensor(Shape{bytes + 1}, kUInt8, device_);
  for (const auto& [value, place] : places)
    anchors_[value] = placed(header_of(arena_), header_of(schedule_.values[value]), place);
}

bool GpuPlan::can_capture(const Task& task, const std::vector<bool>& varies) const {
  const Instruction& call = *task.instruction;
  const auto is_steady = [&](ValueId value) {
    const ValueId anchor = schedule_.anchors[value];
    const Tensor& like = schedule_.values[value];
    return anchors_[anchor].defined() && (!like.is_cpu() || (like.dim() == 0 && !varies[anchor]));
  };
  return task.device == device_ && !task.control && !call.op->is(kCustom) &&
         std::ranges::all_of(call.inputs, is_steady) &&
         std::ranges::all_of(call.results, is_steady);
}

GpuQueue& GpuPlan::queue() const { return static_cast<GpuQueue&>(current_queue(device_)); }

template <class Use>
void GpuPlan::with_launch(const Task& task, const Use& use) const {
  const Instruction& call = *task.instruction;
  absl::InlinedVector<Tensor, 8> tensors;
  for (const auto* values : {&call.inputs, &call.results}) {
    for (const ValueId value : *values)
      tensors.push_back(schedule_.view_of(value, anchors_[schedule_.anchors[value]]));
  }
  if (call.in_place) tensors.push_back(Tensor(tensors[0]));
  absl::InlinedVector<const Tensor*, 8> inputs;
  for (size_t i = 0; i < call.inputs.size(); ++i) inputs.push_back(&tensors[i]);
  try {
    use(Launch{*call.op, task.attributes.data(), Inputs(inputs),
               std::span(tensors).subspan(inputs.size())});
  } catch (Error& error) {
    call.locate(error);
    throw;
  }
}

int64_t GpuPlan::launch_each(TaskRange tasks) const {
  int64_t most = 0;
  for (size_t at = tasks.first; at <= tasks.last; ++at) {
    const Task& task = schedule_.tasks[at];
    stop_if_cancelled();
    with_launch(task, [&](const Launch& launch) {
      if (task.control) return task.control(launch);
      std::optional<Span> span;
      if (is_profiling()) span.emplace(SpanRecord::kNode, launch.op.name, task.device);
      const gpu::Temporaries counted;
      current_queue(task.device).submit(task.kernel, launch, launch.op);
      most = std::max(most, counted.bytes());
      if (!span) return;
      span->stop();
      span->add_work(launch);
    });
  }
  return most;
}

void GpuPlan::capture(Segment& segment) {
  struct Recording {
    const GpuPlan* plan;
    TaskRange tasks;
  };
  const Recording recording{this, segment.tasks};
  const Kernel enqueue_all = [](const Launch& whole) {
    const auto& [plan, tasks] = attributes_of<Recording>(whole);
    for (const Task& task :
         std::span(plan->schedule_.tasks).subspan(tasks.first, tasks.last - tasks.first + 1)) {
      const gpu::Temporaries taken(plan->scratch_);
      plan->with_launch(task, task.kernel);
    }
  };
  segment.graph = queue().capture(enqueue_all, {kGraphLaunch, &recording, Inputs({}), {}});
  count(Counter::kGpuCaptures);

  std::map<const Tensor*, bool> is_written{{&arena_, true}, {&scratch_, true}};
  for (size_t at = segment.tasks.first; at <= segment.tasks.last; ++at) {
    const Instruction& call = *schedule_.tasks[at].instruction;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const Tensor& anchor = anchors_[schedule_.anchors[call.inputs[i]]];
      if (!anchor.is_cpu() && !anchor.is_alias_of(arena_)) is_written[&anchor] |= call.writes(i);
    }
  }
  segment.touched.clear();
  for (const bool wanted : {true, false}) {
    for (const auto& [tensor, written] : is_written) {
      if (written == wanted) segment.touched.push_back(tensor);
    }
    if (wanted) segment.written = segment.touched.size();
  }
}

void GpuPlan::take_inputs(std::span<const Tensor> inputs) {
  std::vector<const Tensor*> from;
  std::vector<Tensor> to;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& anchor = anchors_[program_.inputs[i]];
    if (std::ranges::binary_search(copied_inputs_, i)) {
      from.push_back(&inputs[i]);
      to.push_back(anchor);
    } else {
      anchor = inputs[i];
    }
  }
  for (const ValueId value : fresh_) anchors_[value] = schedule_.allocate(value);
  for (const auto& [anchor, op] : writes_) begin_write(*op, header_of(anchors_[anchor]));
  copy_all(queue(), from, to);
}

void GpuPlan::give_outputs(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) {
  std::vector<const Tensor*> from;
  std::vector<Tensor> copies;
  for (const ValueId value : copied_results_) {
    from.push_back(&anchors_[value]);
    copies.push_back(schedule_.allocate(value));
  }
  copy_all(queue(), from, copies);
  const auto whole = [&](ValueId anchor) -> const Tensor& {
    const size_t copy = std::ranges::find(copied_results_, anchor) - copied_results_.begin();
    if (copy < copies.size()) return copies[copy];
    const size_t input = std::ranges::find(program_.inputs, anchor) - program_.inputs.begin();
    return input < inputs.size() ? inputs[input] : anchors_[anchor];
  };
  for (const ValueId value : program_.outputs)
    outputs.push_back(
        value == kNoValue ? Tensor() : schedule_.view_of(value, whole(schedule_.anchors[value])));
}

void GpuPlan::run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) {
  const absl::Cleanup let_go = [&] {
    for (const ValueId value : fresh_) anchors_[value] = Tensor();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!std::ranges::binary_search(copied_inputs_, i)) anchors_[program_.inputs[i]] = Tensor();
    }
  };
  take_inputs(inputs);
  const Modes modes{is_deterministic(), allows_tf32()};
  // A profile is to show each task. And before a capture the kernels run once as they are, so that
  // all are compiled and planned, and it is known what room they need.
  const bool uses_graphs = captured_under_ == modes && !is_profiling();
  int64_t scratch_bytes = 0;
  for (const Segment& segment : segments_) {
    if (uses_graphs && segment.graph != nullptr) {
      stop_if_cancelled();
      const GraphLaunch attributes{segment.graph.get(), segment.written};
      queue().submit(
          [](const Launch& launch) { attributes_of<GraphLaunch>(launch).graph->launch(); },
          {kGraphLaunch, &attributes, Inputs(segment.touched), {}}, kGraphLaunch);
    } else if (const int64_t bytes = launch_each(segment.tasks); segment.can_be_captured) {
      scratch_bytes = std::max(scratch_bytes, bytes);
    }
  }
  give_outputs(inputs, outputs);
  if (std::exchange(captured_under_, modes) == modes) return;
  for (Segment& segment : segments_) segment.graph = nullptr;
  try {
    scratch_ = allocate_tensor(Shape{scratch_bytes + 1}, kUInt8, device_);
    for (Segment& segment : segments_) {
      if (segment.can_be_captured) capture(segment);
    }
  } catch (const std::exception& error) {
    // The run has had its effects, and must not throw now.
    write_log(LogLevel::kWarning, "capture",
              {{"device", to_string(device_)}, {"error", error.what()}});
  }
}

}  // namespace keen::detail::ir
