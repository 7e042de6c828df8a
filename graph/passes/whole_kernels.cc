// A run of a GPU's small tasks becomes one kernel, which has a block for each row if the rows are
// independent, and else one block in all.
//
// Costs are counted in the multiplications that one thread does in a row, and a launch is worth
// kLaunch of them. A task joins only if it then costs no more than the launches that it saves: a
// larger one is better off with the whole device, and with the kernel that was tuned for it.

#include <keen/core/geometry.h>
#include <keen/device/card.h>
#include <keen/device/drivers.h>
#include <keen/device/modes.h>
#include <keen/graph/gpu/whole_task.h>
#include <keen/ops/gpu/fused_map.h>

#include <algorithm>

namespace keen::detail::ir {
namespace {

constexpr int64_t kLaunch = 512;
/// The cost of a step that folds nothing. It is far more than such a step takes, since it saves
/// less than a launch: a fused map would have had it for nothing.
constexpr int64_t kElement = 32;
/// The cost of a term for which neighbouring threads read far apart.
constexpr int64_t kScattered = 4;
constexpr int64_t kLeastThreads = 32;
/// So that all blocks run at once.
constexpr int64_t kRowsOfMultiprocessor = 32;
/// More would take too long to compile.
constexpr size_t kMostSteps = 1024;

using Forms = std::vector<std::optional<gpu::Lowered>>;

/// Nothing if it must have a kernel of its own.
std::optional<gpu::Lowered> lower_task(const Schedule& s, const Task& task, size_t& next_array) {
  const Instruction& call = *task.instruction;
  if (!task.device.is_gpu() || task.control) return std::nullopt;
  std::vector<gpu::Located> inputs;
  std::vector<gpu::Located> results;
  const auto locate = [&](ValueId value, bool may_be_on_host, std::vector<gpu::Located>& list) {
    const Tensor& x = s.values[value];
    const ValueId anchor = s.anchors[value];
    list.push_back({x, anchor, s.offsets[value] / x.element_size()});
    return x.numel() > 0 && !is_storage_only(x.dtype()) && x.dtype() == s.values[anchor].dtype() &&
           (!x.is_cpu() || may_be_on_host);
  };
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const ValueId input = call.inputs[i];
    const bool is_number = s.values[s.anchors[input]].numel() == 1 && !call.writes(i);
    if (!locate(input, is_number || call.op->needs_on_host(task.attributes.data(), i), inputs))
      return std::nullopt;
  }
  for (const ValueId result : call.in_place ? std::vector{call.inputs[0]} : call.results) {
    if (!locate(result, false, results)) return std::nullopt;
  }
  std::optional<gpu::Lowered> lowered =
      gpu::lower(*call.op, task.attributes.data(), inputs, results, next_array);
  if (lowered) next_array += lowered->temporaries;
  return lowered;
}

/// Of one block's share of a step.
int64_t cost_of(const gpu::Step& step, int64_t rows, const hardware::Properties& card) {
  const int64_t count = gpu::count_of(step.sizes);
  const int64_t turns = std::max(divide_up(count, gpu::kThreads),
                                 divide_up(rows * std::max(count, kLeastThreads),
                                           int64_t{card.multiprocessors} * gpu::kThreads));
  if (step.folded == 0) return turns * kElement;
  const auto is_scattered = [&](const gpu::Place& place) {
    return !step.sizes.empty() && place.strides[step.sizes.size() - 1] > 1;
  };
  const bool scatters = std::ranges::any_of(std::span(step.reads).first(step.folded), is_scattered);
  return turns * gpu::count_of(step.inner) * (scatters ? kScattered : 1);
}

/// Follows the steps of a run, to find where blocks, or two names of one storage, would race.
class Races {
 public:
  Races(const Schedule& schedule, const Memory& memory, int64_t rows)
      : s_(schedule), memory_(memory), rows_(rows) {}

  /// A step that would race is followed too, which only makes undivided() more cautious.
  bool would_race(const gpu::Step& step) {
    return std::ranges::any_of(step.reads, [&](const auto& x) { return races(step, x, false); }) ||
           std::ranges::any_of(step.writes, [&](const auto& x) { return races(step, x, true); });
  }

  std::span<const size_t> undivided() const { return undivided_; }
  size_t outside_arrays() const { return outside_arrays_; }

 private:
  struct Use {
    int64_t row_stride;
    bool is_divided = true;
    bool is_written = false;
  };

  bool races(const gpu::Step& step, const gpu::Place& place, bool writes) {
    const auto [entry, is_new] = uses_.try_emplace(place.array, Use{place.row_stride});
    Use& use = entry->second;
    use.is_written = use.is_written || writes;
    const gpu::RowPart part{rows_, place.row_stride};
    const auto within_plane = [&](int64_t distance) { return part.within_plane(distance); };
    if (rows_ > 1 && use.is_divided &&
        (part.pitch != use.row_stride || part.pitch == 0 ||
         gpu::furthest(step, place, within_plane) >= part.pitch)) {
      use.is_divided = false;
      undivided_.push_back(place.array);
    }
    if (use.is_written && !use.is_divided) return true;
    if (place.array >= s_.values.size() || s_.homes[place.array].kind != Home::kOutside)
      return false;
    std::vector<const Use*>& names = by_root_[memory_.roots[place.array]];
    if (is_new) {
      names.push_back(&use);
      ++outside_arrays_;
    }
    return names.size() > 1 && std::ranges::any_of(names, &Use::is_written);
  }

  const Schedule& s_;
  const Memory& memory_;
  int64_t rows_;
  std::map<size_t, Use> uses_;
  std::map<ValueId, std::vector<const Use*>> by_root_;
  std::vector<size_t> undivided_;
  size_t outside_arrays_ = 0;
};

struct Pass {
  const Schedule& schedule;
  const Memory& memory;
  const hardware::Properties& card;
  const Forms& forms;
};

/// The tasks from one on that could share a kernel with so many rows.
class Run {
 public:
  struct Choice {
    WholeTask task;
    size_t length;
    int64_t gain;
  };

  Run(const Pass& pass, size_t first, int64_t rows)
      : pass_(pass), first_(first), rows_(rows), races_(pass.schedule, pass.memory, rows) {
    for (size_t at = first; at < pass.forms.size() && has_room(); ++at) {
      const std::optional<gpu::Lowered>& form = pass.forms[at];
      if (!form || !admit(*pass.schedule.tasks[at].instruction, *form)) break;
    }
  }

  /// About as many of them as fit, if those are at least two.
  std::optional<Choice> longest() const {
    for (size_t length = ends_.size(); length > 1; length -= std::max<size_t>(1, length / 8)) {
      const End& end = ends_[length - 1];
      const Stretch stretch{.tasks = {first_, first_ + length - 1},
                            .type = type_,
                            .rows = rows_,
                            .steps = std::span(steps_).first(end.steps),
                            .undivided = races_.undivided()};
      if (std::optional<WholeTask> task = WholeTask::make(pass_.schedule, stretch, pass_.card))
        return Choice{*std::move(task), length, end.gain};
    }
    return std::nullopt;
  }

 private:
  /// The totals up to the end of a task.
  struct End {
    size_t steps;
    int64_t gain;
  };

  /// No kernel could go much further, and to follow the run there would take quadratic time.
  bool has_room() const {
    return steps_.size() < kMostSteps && folds_ < 2 * gpu::WholeKernel::kMostLoops &&
           races_.outside_arrays() < gpu::Kernel::kMostParameters;
  }

  bool admit(const Instruction& call, const gpu::Lowered& form) {
    const bool updates = gpu::update_rule_of(*call.op) != nullptr;
    // The launch takes all its numbers from the host before an update has counted its step.
    const auto may_be_a_count = [&](ValueId input) {
      return pass_.schedule.values[input].is_cpu() && pass_.memory.is(input, Memory::kWritten);
    };
    if ((!ends_.empty() && form.type != type_) ||
        (has_update_ && (updates || std::ranges::any_of(call.inputs, may_be_a_count))))
      return false;
    int64_t gain = form.launches * kLaunch;
    for (const gpu::Step& whole : form.steps) {
      std::optional<gpu::Step> step = gpu::share_of_row(whole, rows_);
      if (!step) return false;
      gain -= cost_of(*step, rows_, pass_.card);
      if (gain < 0 || races_.would_race(*step)) return false;
      folds_ += step->folded > 0 ? 1 : 0;
      steps_.push_back(*std::move(step));
    }
    type_ = form.type;
    has_update_ = has_update_ || updates;
    ends_.push_back({steps_.size(), gain + (ends_.empty() ? 0 : ends_.back().gain)});
    return true;
  }

  const Pass& pass_;
  size_t first_;
  int64_t rows_;
  Races races_;
  Dtype type_ = kFloat32;
  bool has_update_ = false;
  size_t folds_ = 0;
  std::vector<gpu::Step> steps_;
  std::vector<End> ends_;
};

/// One, the products of the first step's outermost sizes, and the count that fills whole blocks.
std::vector<int64_t> row_counts(const gpu::Lowered& form, const hardware::Properties& card) {
  std::vector<int64_t> counts{1};
  for (const int64_t size : form.steps.empty() ? gpu::Extents() : form.steps[0].sizes) {
    if (size > 1) counts.push_back(counts.back() * size);
  }
  if (const int64_t all = counts.back(); counts.size() == 2 && all % gpu::kThreads == 0)
    counts.push_back(all / gpu::kThreads);
  std::erase_if(counts,
                [&](int64_t rows) { return rows > kRowsOfMultiprocessor * card.multiprocessors; });
  return counts;
}

std::optional<Run::Choice> choose(const Pass& pass, size_t first) {
  const std::optional<gpu::Lowered>& form = pass.forms[first];
  if (!form) return std::nullopt;
  std::optional<Run::Choice> best;
  for (const int64_t rows : row_counts(*form, pass.card)) {
    std::optional<Run::Choice> choice = Run(pass, first, rows).longest();
    if (choice && (!best || choice->gain > best->gain)) best = std::move(choice);
  }
  return best;
}

/// A fused map serves every size, and reads whole vectors.
bool suit_a_map(std::span<const Task> tasks, const gpu::WholeKernel& kernel) {
  return kernel.loops() == 1 && 2 * tasks.size() < gpu::FusedMap::kMostValues &&
         std::ranges::all_of(
             tasks,
             [](const Task& task) {
               return task.instruction->op->infer == &infer_elementwise &&
                      !task.instruction->in_place;
             });
}

/// Moves to the front what the host computes from values that no task changes, so that it parts no
/// run.
void hoist_host_tasks(Schedule& s, const Memory& memory) {
  std::vector<bool> is_ready(s.values.size());
  for (size_t value = 0; value < is_ready.size(); ++value)
    is_ready[value] = s.homes[value].kind == Home::kOutside;
  std::vector<Task> early;
  std::vector<Task> rest;
  for (Task& task : s.tasks) {
    const Instruction& call = *task.instruction;
    const bool is_early =
        task.device.is_cpu() && !task.control && !call.op->is(kCustom) &&
        std::ranges::all_of(call.inputs, [&](ValueId input) {
          return is_ready[s.anchors[input]] && !memory.is(input, Memory::kWritten);
        });
    for (const ValueId result : call.results) is_ready[result] = is_early;
    (is_early ? early : rest).push_back(std::move(task));
  }
  s.tasks = std::move(early);
  std::ranges::move(rest, std::back_inserter(s.tasks));
  s.number_tasks();
}

Forms lower_tasks(const Schedule& schedule, const hardware::Properties& card) {
  Forms forms;
  size_t next_array = schedule.values.size();
  for (const Task& task : schedule.tasks) {
    std::optional<gpu::Lowered>& form = forms.emplace_back(lower_task(schedule, task, next_array));
    if (!form) continue;
    // A size's first run has the eager kernels, whose sums go in another order.
    const bool changes_bits = std::ranges::any_of(form->steps, &gpu::Step::folded);
    if ((changes_bits && is_deterministic()) || (form->type == kFloat64 && !card.has_float64))
      form.reset();
  }
  return forms;
}

}  // namespace

bool make_whole_kernels(Schedule& schedule, const Memory& memory, Device device, bool may_compile) {
  const hardware::Properties& card = gpu_of(device).properties();
  hoist_host_tasks(schedule, memory);
  const Forms forms = lower_tasks(schedule, card);
  bool compiles = false;
  std::vector<Task> tasks;
  for (size_t at = 0; at < forms.size();) {
    const std::optional<Run::Choice> choice = choose({schedule, memory, card, forms}, at);
    const std::span run = std::span(schedule.tasks).subspan(at, choice ? choice->length : 1);
    at += run.size();
    if (!choice || suit_a_map(run, choice->task.kernel()) ||
        (!may_compile && choice->task.kernel().is_new())) {
      tasks.insert(tasks.end(), run.begin(), run.end());
      continue;
    }
    compiles = compiles || choice->task.kernel().is_new();
    tasks.push_back(choice->task.add_to(schedule));
  }
  schedule.tasks = std::move(tasks);
  schedule.number_tasks();
  return compiles;
}

}  // namespace keen::detail::ir
