#include <keen/graph/compile.h>

#include <absl/cleanup/cleanup.h>
#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/dispatch/backward.h>
#include <keen/dispatch/modes.h>
#include <keen/graph/executable.h>
#include <keen/graph/signature.h>
#include <keen/graph/tracer.h>
#include <keen/graph/watched.h>
#include <keen/ops/creation.h>
#include <keen/ops/draws.h>
#include <keen/ops/generator.h>

#include <keen/core/counters.h>
#include <keen/core/logging.h>
#include <algorithm>

namespace keen::detail {
namespace {

using ir::GradientSlot;

constexpr const char* kOp = "compile";

/// Stands for the tape that an eager result would have, and that backward() has used up.
constinit const Op kSpentTape = [] {
  Op op;
  op.name = "compiled function";
  op.derive = [](const void* /*attributes*/, Backward& /*backward*/) {
    fail(ErrorKind::kAutograd, "backward",
         "this result of a compiled function has no tape, since the function has run its own "
         "backward pass; do this one inside it too, or detach() the result");
  };
  return op;
}();

/// Differs whenever the leaf has other hooks, since no number is given twice. 0 if it has none.
uint64_t state_of_hooks(const Leaf& leaf) {
  if (leaf.extras == nullptr || leaf.extras->hooks.empty()) return 0;
  return uint64_t{leaf.extras->hooks.back().number} << 32 | leaf.extras->hooks.size();
}

/// One trace, and all that must hold for it to stand for the function.
class Entry {
 public:
  Entry(ir::Recording recording, const std::vector<Tensor>& arguments, const Passes& passes)
      : needs_eager(recording.needs_eager),
        executable_(std::move(recording.program), passes),
        gradients_(std::move(recording.gradients)),
        guards_(std::move(recording.guards)),
        results_(std::move(recording.results)),
        watched_(recording.handles.begin(), recording.handles.end()) {
    for (const Tensor& argument : arguments) requires_grad_.push_back(argument.requires_grad());
    for (const GradientSlot& slot : gradients_) {
      const Leaf& leaf = leaf_in(slot, arguments);
      leaves_.push_back({state_of_hooks(leaf), leaf.gathers});
    }
    const auto is_default = [](const Tensor& handle) {
      return handle.is_same(state_of(default_generator()));
    };
    if (const auto found = std::ranges::find_if(recording.handles, is_default);
        found != recording.handles.end()) {
      default_generator_ = &header_of(*found);
    }
  }

  const ir::Program& program() const { return executable_.program(); }
  /// Then it will never fit again.
  bool is_stale() const { return std::ranges::any_of(watched_, &ir::Watched::is_gone); }

  /// What keeps it from serving this call, or nothing. Then it is ready to run.
  std::string obstacle(const std::vector<Tensor>& arguments) {
    inputs_.clear();
    bindings_.clear();
    absl::Cleanup let_go = [&] { inputs_.clear(); };
    if (is_grad_enabled() != was_grad_enabled_) return "gradients were turned on or off";
    if (thread_state.autocast != autocast_) return "there is another Autocast";
    if (arguments.size() != requires_grad_.size()) return "there is another number of inputs";
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (std::string cause = take(arguments[i]); !cause.empty()) return cause;
      if (arguments[i].requires_grad() != requires_grad_[i])
        return fmt::format("whether input {} requires a gradient has changed", i);
    }
    if (std::ranges::any_of(watched_, &ir::Watched::has_other_mode))
      return "a captured tensor was frozen or thawed";
    if (default_generator_ != nullptr &&
        default_generator_ != &header_of(state_of(default_generator())))
      return "there is another default generator";
    for (const auto& guard : guards_) {
      if (const char* change = guard->change()) return change;
    }
    for (size_t i = 0; i < gradients_.size(); ++i) {
      const Leaf& leaf = leaf_in(gradients_[i], arguments);
      if (leaf.grad.defined() != gradients_[i].had_gradient)
        return leaf.grad.defined() ? "a leaf has a gradient now" : "a leaf has no gradient now";
      if (state_of_hooks(leaf) != leaves_[i].hooks) return "a leaf has other hooks";
      if (leaf.gathers != leaves_[i].gathers) return "a leaf was frozen or thawed";
      if (leaf.grad.defined() &&
          (!take(leaf.grad).empty() || (leaf.grad.requires_grad() && needs_eager == nullptr))) {
        return "a gradient has another layout, or a history";
      }
    }
    std::move(let_go).Cancel();
    return {};
  }

  /// Whether this call's tensors are related as those in the trace were not.
  bool has_alias(const std::vector<Tensor>& arguments) const {
    for (const GradientSlot& slot : gradients_) {
      if (slot.leaf != nullptr) continue;
      const Leaf& leaf = leaf_in(slot, arguments);
      // The trace gave each argument a leaf of its own, with no hooks.
      const auto is_same_leaf = [&](const GradientSlot& other) {
        return &other != &slot && &leaf_in(other, arguments) == &leaf;
      };
      if (state_of_hooks(leaf) != 0 || std::ranges::any_of(gradients_, is_same_leaf)) return true;
    }
    return executable_.find_alias(inputs_).has_value();
  }

  /// With a dynamic size the trace has a row-major input, which contiguous() or reshape() would not
  /// copy before a write.
  bool writes_to_other_layout() const {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (executable_.writes(i) && !inputs_[i].is_contiguous() &&
          program().values[program().inputs[i]].is_contiguous())
        return true;
    }
    return false;
  }

  void abandon() { inputs_.clear(); }

  std::vector<Tensor> run(const std::vector<Tensor>& arguments) {
    const absl::Cleanup let_go = [&] {
      inputs_.clear();
      outputs_.clear();
    };
    // A gradient that the function only throws away can give its memory to the new one.
    size_t input = arguments.size();
    for (const GradientSlot& slot : gradients_) {
      if (!slot.had_gradient) continue;
      if (!executable_.uses(input)) leaf_in(slot, arguments).grad = inputs_[input] = Tensor();
      ++input;
    }
    std::vector<Tensor> results;
    results.reserve(results_.size());
    outputs_.reserve(program().outputs.size());
    executable_.run(inputs_, bindings_, outputs_);

    // The gradients go first, since they must follow the writes even if a result finds no memory.
    auto output = outputs_.begin() + std::ssize(results_);
    for (const GradientSlot& slot : gradients_) {
      // A leaf that the function made for itself is gone, and its next one starts with no gradient.
      if (slot.leaf == nullptr || !slot.leaf->refs.is_one())
        leaf_in(slot, arguments).grad = std::move(*output);
      ++output;
    }
    output = outputs_.begin();
    for (const auto& [had_history, argument] : results_) {
      Tensor& result = results.emplace_back(std::move(*output++));
      if (argument) result = arguments[*argument];
      if (argument || !result.defined()) continue;
      // A pass may have dropped the view that set it apart from an input or another result.
      if (!had_history && !result.requires_grad() && header_of(result).refs.is_one()) continue;
      result = new_alias(header_of(result));
      const std::array<const Tensor*, 1> source{&source_of_tapes_};
      if (had_history)
        set_history(header_of(result), make_node(kSpentTape, &kSpentTape, Inputs(source)));
    }
    return results;
  }

  const char* const needs_eager;

 private:
  struct LeafState {
    uint64_t hooks;
    bool gathers;
  };

  static Leaf& leaf_in(const GradientSlot& slot, const std::vector<Tensor>& arguments) {
    return slot.leaf != nullptr ? static_cast<Leaf&>(*slot.leaf)
                                : leaf_of(header_of(arguments[slot.argument]));
  }

  /// Makes it the next input, or says why it cannot be.
  std::string take(const Tensor& input) {
    const size_t index = inputs_.size();
    if (auto mismatch = bind_input(program(), index, input, bindings_))
      return std::move(mismatch->cause);
    const Header& like = header_of(program().values[program().inputs[index]]);
    const bool is_dynamic = std::ranges::any_of(like.sizes(), &Dim::is_symbolic);
    if (!is_dynamic && (!ir::has_strides(input, like.strides()) ||
                        ((like.flags ^ header_of(input).flags) & (kLiteral | kRelaid)) != 0)) {
      return fmt::format("input {} has the strides {}, and had {}", index, input.strides(),
                         Shape(like.strides()));
    }
    inputs_.push_back(input);
    return {};
  }

  ir::Executable executable_;
  std::vector<GradientSlot> gradients_;
  std::vector<std::unique_ptr<Guard>> guards_;
  std::vector<ir::ResultSlot> results_;
  std::vector<ir::Watched> watched_;
  std::vector<bool> requires_grad_;
  std::vector<LeafState> leaves_;
  /// Its state, if the function draws from it. Each item of a pipeline has its own.
  const Header* default_generator_ = nullptr;
  bool was_grad_enabled_ = is_grad_enabled();
  Dtype autocast_ = thread_state.autocast;
  Tensor source_of_tapes_ = zeros({}).requires_grad_();

  // Kept from call to call only for their memory.
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<Binding> bindings_;
};

/// At a size of 0 or 1, contiguous() and reshape() may not copy where they do at any other, and a
/// later write would show it. So those two sizes get traces of their own.
std::vector<DynamicSize> from_two(std::vector<DynamicSize> dynamic,
                                  const std::vector<Tensor>& arguments) {
  for (DynamicSize& each : dynamic) {
    if (each.input < 0 || each.input >= std::ssize(arguments)) continue;
    const int64_t size = as_op(kOp, [&] { return arguments[each.input].size(each.dim); });
    if (size < each.min || size > each.max) continue;
    each.min = std::max(each.min, std::min<int64_t>(size, 2));
    if (size < 2) each.max = size;
  }
  return dynamic;
}

/// Why no trace can serve this call, or null.
const char* obstacle_to_tracing(const std::vector<Tensor>& arguments) {
  if (thread_state.detects_anomalies) return "a DetectAnomalyGuard is active";
  if (thread_state.recomputation != nullptr || is_recomputing()) return "it is inside checkpoint()";
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].defined()) fail(ErrorKind::kValue, kOp, "input {} is undefined", i);
    if (!arguments[i].is_leaf()) return "an input has a history";
    if (arguments[i].is_quantized()) return "an input is quantised; capture it instead";
  }
  return nullptr;
}

}  // namespace

struct TraceCache::State {
  /// The entry for this call, which is then the first, and ready to run.
  Entry& entry_for(const TensorFunction& function, const std::vector<Tensor>& arguments) {
    std::string cause;
    for (auto at = entries.begin(); at != entries.end();) {
      const bool is_stale = at->is_stale();
      std::string obstacle =
          is_stale ? "a captured tensor was moved or replaced" : at->obstacle(arguments);
      if (obstacle.empty()) {
        entries.splice(entries.begin(), entries, at);
        return entries.front();
      }
      if (cause.empty()) cause = std::move(obstacle);
      at = is_stale ? entries.erase(at) : std::next(at);
    }
    entries.emplace_front(ir::record(kOp, function, arguments, from_two(options.dynamic, arguments),
                                     /*is_live=*/true),
                          arguments, options.passes);
    if (std::ssize(entries) > options.cache_size) entries.pop_back();
    ++traces;
    if (!cause.empty()) reason = "traced again: " + cause;
    if (traces > 1) count(Counter::kRetraces);
    write_log(LogLevel::kInfo, "compile",
              {{"ops", std::to_string(entries.front().program().instructions.size())},
               {"reason", cause.empty() ? "the first call" : cause}});
    if (const std::string obstacle = entries.front().obstacle(arguments); !obstacle.empty()) {
      entries.pop_front();
      fail(ErrorKind::kTrace, kOp,
           "the function changes what its trace depends on, which it must leave to its caller: {}",
           obstacle);
    }
    return entries.front();
  }

  CompileOptions options;
  /// The function may call itself.
  std::recursive_mutex mutex;
  std::list<Entry> entries;
  int64_t traces = 0;
  std::string reason;
};

TraceCache::TraceCache(const CompileOptions& options) : state_(std::make_unique<State>()) {
  if (options.cache_size < 1)
    fail(ErrorKind::kValue, kOp, "expected a positive cache_size, but got {}", options.cache_size);
  state_->options = options;
}

TraceCache::TraceCache(TraceCache&& other) noexcept = default;
TraceCache& TraceCache::operator=(TraceCache&& other) noexcept = default;
TraceCache::~TraceCache() = default;

TraceCache::State& TraceCache::state() const {
  if (state_ == nullptr) fail(ErrorKind::kValue, kOp, "the compiled function was moved from");
  return *state_;
}

int64_t TraceCache::traces() const {
  const std::scoped_lock lock(state().mutex);
  return state_->traces;
}

std::string TraceCache::reason() const {
  const std::scoped_lock lock(state().mutex);
  return state_->reason;
}

std::string TraceCache::listing() const {
  const std::scoped_lock lock(state().mutex);
  return state_->entries.empty() ? "" : to_string(state_->entries.front().program());
}

std::vector<Tensor> TraceCache::call(const TensorFunction& function,
                                     const std::vector<Tensor>& arguments) const {
  if (is_tracing()) return function(arguments);
  const std::scoped_lock lock(state().mutex);
  const char* obstacle = obstacle_to_tracing(arguments);
  if (obstacle == nullptr) {
    Entry& entry = state_->entry_for(function, arguments);
    obstacle = entry.needs_eager;
    if (obstacle == nullptr && entry.writes_to_other_layout())
      obstacle = "it writes to an input that has a dynamic size and is not row-major";
    if (obstacle == nullptr && !entry.has_alias(arguments)) return entry.run(arguments);
    entry.abandon();
    if (obstacle == nullptr)
      obstacle =
          "an input has hooks, or shares a gradient or memory that is written with another tensor";
  }
  count(Counter::kEagerCalls);
  if (!state_->reason.ends_with(obstacle))
    write_log(LogLevel::kInfo, "eager", {{"reason", obstacle}});
  state_->reason.assign("ran eagerly: ").append(obstacle);
  return function(arguments);
}

}  // namespace keen::detail
