#include <keen/graph/executable.h>

#include <absl/cleanup/cleanup.h>
#include <keen/device/modes.h>
#include <keen/device/queue.h>
#include <keen/device/queues.h>
#include <keen/dispatch/modes.h>
#include <keen/dispatch/writes.h>
#include <keen/graph/passes.h>
#include <keen/graph/replay.h>
#include <keen/ops/primitives/copies.h>

#include <keen/dispatch/tracing.h>
#include <algorithm>

namespace keen::detail::ir {
namespace {

/// For as many sizes and threads.
constexpr size_t kMostRunners = 64;
/// Each has an arena that it keeps.
constexpr int64_t kMostGpuRunners = 8;

Program optimised(Program program, const Passes& passes) {
  optimise(program, passes);
  return program;
}

Program lowered(Program program, const Passes& passes) {
  lower(program, passes);
  return program;
}

bool share_memory(const Header& a, const Header& b) {
  return a.storage == b.storage || may_overlap(a, b);
}

}  // namespace

Executable::Executable(Program program, const Passes& passes)
    : passes_(passes),
      program_(optimised(std::move(program), passes)),
      body_(split(lowered(program_, passes))),
      runners_(body_, passes, is_fixed_) {
  const std::vector<uint32_t> uses = count_uses(body_);
  for (const ValueId input : body_.inputs) is_used_.push_back(uses[input] != 0);
  watch_captures();
  refresh();
}

Program Executable::split(Program lowered) {
  const Memory memory(lowered);
  is_fixed_ = fixed_values(lowered, memory);
  setup_.values = lowered.values;
  setup_.captures = lowered.captures;
  std::ranges::copy_if(lowered.instructions, std::back_inserter(setup_.instructions),
                       &Instruction::is_fixed);
  Program body = std::move(lowered);
  std::erase_if(body.instructions, [](const Instruction& call) { return call.is_fixed; });
  for (const Instruction& instruction : body.instructions) {
    // It is worked out in each run, from weights that nothing watches.
    for (const ValueId result : instruction.results)
      is_fixed_[result] =
          is_fixed_[result] && instruction.is_view() && is_fixed_[instruction.inputs[0]];
  }
  const std::vector<uint32_t> uses = count_uses(body);
  std::erase_if(body.captures, [&](const Capture& capture) { return uses[capture.value] == 0; });
  // A view of a live tensor is as live as that.
  std::vector<Capture::Kind> kinds(uses.size(), Capture::kOwned);
  for (const Capture& capture : setup_.captures) kinds[capture.root] = capture.kind;
  for (const Instruction& instruction : setup_.instructions) {
    for (const ValueId result : instruction.results) {
      if (uses[result] == 0) continue;
      setup_.outputs.push_back(result);
      body.captures.push_back({result, memory.roots[result], {}, kinds[memory.roots[result]]});
    }
  }
  return body;
}

void Executable::watch_captures() {
  const Memory memory(program_);
  const Memory of_setup(setup_);
  std::vector<bool> is_source(body_.values.size());
  for (const Instruction& instruction : setup_.instructions) {
    for (const ValueId input : instruction.inputs) {
      if (!instruction.is_view()) is_source[of_setup.roots[input]] = true;
    }
  }
  for (const ValueId weight : runners_.packed_values())
    is_source[runners_.memory().roots[weight]] = true;
  for (const Capture& capture : program_.captures) {
    const Storage* storage = header_of(capture.tensor).storage;
    const bool is_written = memory.is(capture.value, Memory::kWritten);
    if (capture.kind == Capture::kOwned) {
      has_state_ = has_state_ || is_written;
      continue;
    }
    captured_.emplace_back(storage, is_written);
    if (is_source[capture.root]) sources_.emplace_back(storage, 0);
  }
  std::ranges::sort(captured_);
}

void Executable::refresh() const {
  const NoGradGuard no_grad;
  const Untraced untraced;
  const std::vector<Tensor> results = replay(setup_, {}, {});
  const std::span<Capture> derived = std::span(body_.captures).last(results.size());
  for (size_t i = 0; i < results.size(); ++i) derived[i].tensor = results[i];
  for (auto& [storage, version] : sources_) version = storage->version;
  runners_.mark_packed_stale();
  // A GPU's have the old addresses in their graphs.
  if (runners_.device() != Device()) idle_.clear();
}

std::optional<size_t> Executable::find_alias(std::span<const Tensor> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!uses(i)) continue;
    const Header& input = header_of(inputs[i]);
    const bool is_written = writes(i);
    const auto capture = std::ranges::lower_bound(captured_, input.storage, {},
                                                  &decltype(captured_)::value_type::first);
    if (capture != captured_.end() && capture->first == input.storage &&
        (is_written || capture->second))
      return i;
    for (size_t other = 0; is_written && other < inputs.size(); ++other) {
      if (other != i && uses(other) && share_memory(input, header_of(inputs[other]))) return i;
    }
  }
  return std::nullopt;
}

bool Executable::can_plan(std::span<const Tensor> inputs) const {
  if (!runners_.device() || !passes_.plan_memory || thread_state.forced != 0) return false;
  const auto is_unusual = [](const Tensor& x) { return x.defined() && header_of(x).has(kTraced); };
  if (std::ranges::any_of(inputs, is_unusual)) return false;
  if (!has_queues.load(std::memory_order_relaxed) || runners_.device() != Device()) return true;
  const auto is_on_streams = [](const Tensor& x) {
    return x.defined() && header_of(x).storage->is_on_streams();
  };
  return innermost_guard == nullptr && std::ranges::none_of(inputs, is_on_streams) &&
         std::ranges::none_of(body_.captures, is_on_streams, &Capture::tensor);
}

std::list<Executable::Idle> Executable::take_runner(std::span<const Binding> bindings) const {
  const bool is_on_cpu = runners_.device() == Device();
  const bool is_strict = !is_on_cpu && is_deterministic();
  const auto fits = [&](const Idle& idle) {
    return idle.is_deterministic == is_strict &&
           std::ranges::equal(idle.bindings, bindings,
                              [](Binding a, Binding b) { return same(a.value, b.value); });
  };
  std::list<Idle> taken;
  std::unique_lock lock(runners_mutex_);
  if (const auto found = std::ranges::find_if(idle_, fits); found != idle_.end()) {
    taken.splice(taken.end(), idle_, found);
  } else {
    taken.push_back({{bindings.begin(), bindings.end()}, is_strict});
  }
  // On a GPU, only sizes that come again are worth an arena.
  Idle& entry = taken.back();
  if (entry.runs > 1) return taken;
  if (entry.runs++ != (is_on_cpu ? 0 : 1)) return taken;
  const auto has_runner = [](const Idle& idle) { return idle.runner != nullptr; };
  if (!is_on_cpu && std::ranges::count_if(idle_, has_runner) >= kMostGpuRunners) return taken;
  lock.unlock();
  entry.runner = runners_.make(bindings);
  return taken;
}

void Executable::execute(std::span<const Tensor> inputs, std::span<const Binding> bindings,
                         std::vector<Tensor>& outputs) const {
  if (can_plan(inputs)) {
    std::list<Idle> taken = take_runner(bindings);
    const absl::Cleanup give_back = [&] {
      const std::scoped_lock lock(runners_mutex_);
      idle_.splice(idle_.begin(), taken);
      if (idle_.size() > kMostRunners) taken.splice(taken.end(), idle_, std::prev(idle_.end()));
    };
    if (taken.back().runner != nullptr) return taken.back().runner->run(inputs, outputs);
  }
  for (Tensor& output : replay(is_tracing() ? program_ : body_, inputs, bindings))
    outputs.push_back(std::move(output));
}

void Executable::run(std::span<const Tensor> inputs, std::span<const Binding> bindings,
                     std::vector<Tensor>& outputs) const {
  const NoGradGuard no_grad;
  std::unique_lock lock(state_mutex_, std::defer_lock);
  if (has_state_) lock.lock();
  const auto has_changed = [](const auto& source) {
    return source.first->version != source.second;
  };
  if (std::ranges::any_of(sources_, has_changed)) refresh();

  // The views were traced on these strides, which are row-major unless they were checked.
  std::vector<Tensor> arranged;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& like = program_.values[program_.inputs[i]];
    if (!uses(i)) continue;
    if (!inputs[i].is_quantized() && (inputs[i].is_contiguous() || !like.is_contiguous())) continue;
    if (arranged.empty()) arranged.assign(inputs.begin(), inputs.end());
    arranged[i] = row_major_clone(inputs[i]);
  }
  execute(arranged.empty() ? inputs : arranged, bindings, outputs);
  for (size_t i = 0; i < arranged.size(); ++i) {
    if (!arranged[i].is_same(inputs[i]) && writes(i)) inputs[i].copy_(arranged[i]);
  }
}

}  // namespace keen::detail::ir
