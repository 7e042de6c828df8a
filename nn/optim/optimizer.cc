#include <keen/nn/optim/optimizer.h>

#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/dispatch/tracing.h>
#include <keen/nn/optim/skippable.h>
#include <keen/nn/optim/state.h>
#include <keen/ops/creation.h>

#include <algorithm>
#include <set>

namespace keen {

struct detail::OptimizerGroup {
  optim::UpdateRule rule;
  Tensor lr;
  Tensor initial_lr;
  Tensor momentum;
  bool has_buffer = false;
  /// A state has all the group's moments, or none if its parameter has always been frozen.
  std::vector<optim::ParamState> states = {};
  /// Kept from step to step only for its memory.
  std::vector<const optim::ParamState*> ready = {};
  /// Shared by an optimiser's groups. It counts the changes after which a step takes other tensors.
  std::shared_ptr<uint64_t> layout = {};

  size_t moment_count() const { return rule.moments.size() + (has_buffer ? 1 : 0); }

  /// Makes the moments that are missing, and brings all to where the parameter now is.
  void prepare(optim::ParamState& state) const {
    const Untraced untraced;
    for (Tensor& moment : state.moments) follow(moment, state.param);
    while (state.moments.size() < moment_count()) {
      const double value = state.moments.size() < rule.moments.size() ? rule.initial_value : 0;
      state.moments.push_back(full_like(state.param, value, state_options(state.param)));
    }
  }

  /// Moments are made before the first step, so that no step allocates.
  void prepare_all() {
    for (optim::ParamState& state : states) {
      if (state.param.requires_grad() || !state.moments.empty()) prepare(state);
    }
  }

  void set_momentum(double value) {
    if (value != 0 && rule.momentum_buffer && !has_buffer) {
      has_buffer = true;
      ++*layout;
      prepare_all();
    }
    momentum.fill_(value);
  }

  std::string moment_key(const std::string& prefix, size_t moment) const {
    return prefix + (moment < rule.moments.size() ? rule.moments[moment] : "momentum_buffer");
  }

  /// How many moments `saved` should have under this parameter's prefix, by those that it has.
  size_t saved_moments(const StateDict& saved, const std::string& prefix) const {
    const size_t named = rule.moments.size();
    if (rule.momentum_buffer && saved.contains(moment_key(prefix, named))) return named + 1;
    for (size_t i = 0; i < named; ++i) {
      if (saved.contains(moment_key(prefix, i))) return named;
    }
    // Only a parameter that never took a step may have none.
    const std::string key = prefix + "step";
    const bool is_readable = saved.contains(key) && saved[key].defined() && saved[key].dim() == 0 &&
                             !saved[key].device().is_meta();
    return is_readable && saved[key].item<double>() == 0 ? 0 : named;
  }
};

namespace optim {
namespace {

using detail::check_setting;
using detail::fail;
using Group = detail::OptimizerGroup;

constexpr char kExtra[] = "extra.";

class LayoutGuard final : public detail::Guard {
 public:
  explicit LayoutGuard(std::weak_ptr<const uint64_t> layout) : layout_(std::move(layout)) {}
  bool seal() override {
    const auto layout = layout_.lock();
    if (layout != nullptr) sealed_ = *layout;
    return layout != nullptr;
  }
  const char* change() const override {
    const auto layout = layout_.lock();
    if (layout == nullptr) return "an optimiser was replaced";
    return *layout == sealed_ ? nullptr : "an optimiser has other groups or moments";
  }

 private:
  std::weak_ptr<const uint64_t> layout_;
  uint64_t sealed_ = 0;
};

/// Tells this thread's trace, if there is one, that what it records depends on the groups.
void note_use(const std::vector<Group>& groups) {
  detail::TraceListener* trace = detail::trace_listener();
  if (trace == nullptr || groups.empty() || !trace->wants_guard(groups.data())) return;
  trace->add_guard(std::make_unique<LayoutGuard>(groups.front().layout));
  // Unlike grad(), this also shows the trace a parameter that has never required a gradient.
  for (const Group& group : groups) {
    for (const ParamState& state : group.states) {
      if (!state.param.requires_grad()) state.param.mutable_grad();
    }
  }
}

std::string prefix_of(size_t group, size_t param) {
  return fmt::format("groups.{}.params.{}.", group, param);
}

void check_parameters(const char* op, const std::vector<Tensor>& present,
                      const std::vector<Tensor>& added) {
  std::set<const detail::Header*> seen;
  for (const Tensor& parameter : present) seen.insert(&detail::header_of(parameter));
  for (size_t i = 0; i < added.size(); ++i) {
    const char* fault = nullptr;
    if (!added[i].defined()) {
      fault = "is undefined";
    } else if (!added[i].is_floating_point()) {
      fault = "is not floating-point";
    } else if (!added[i].is_leaf()) {
      fault = "is the result of an op and would never get a gradient; call requires_grad_() last";
    } else if (!seen.insert(&detail::header_of(added[i])).second) {
      fault = present.empty() ? "is in the list twice" : "is in the optimiser already";
    }
    if (fault == nullptr) continue;
    fail(ErrorKind::kValue, op, "parameter {}{} {}", i, present.empty() ? "" : " of a later group",
         fault);
  }
}

void override_setting(const char* op, const char* what, std::optional<double>& setting,
                      std::optional<double> value) {
  if (value && !setting) fail(ErrorKind::kValue, op, "it has no {}", what);
  if (value) setting = value;
}

/// All of the state but the moments and what is extra.
StateDict numbers_of(const char* kind, const std::vector<Group>& groups) {
  StateDict state = detail::state_of_kind(kind);
  for (size_t g = 0; g < groups.size(); ++g) {
    const Group& group = groups[g];
    state[fmt::format("groups.{}.lr", g)] = group.lr;
    state[fmt::format("groups.{}.initial_lr", g)] = group.initial_lr;
    if (group.rule.momentum) state[fmt::format("groups.{}.momentum", g)] = group.momentum;
    for (size_t i = 0; i < group.states.size(); ++i)
      state[prefix_of(g, i) + "step"] = group.states[i].step;
  }
  return state;
}

}  // namespace

ParamGroups::ParamGroups() = default;
ParamGroups::ParamGroups(std::vector<Tensor> params) { groups.push_back({std::move(params)}); }
ParamGroups::ParamGroups(std::initializer_list<Tensor> params)
    : ParamGroups(std::vector<Tensor>(params)) {}
ParamGroups::ParamGroups(std::vector<ParamGroup> groups) : groups(std::move(groups)) {}
ParamGroups::ParamGroups(std::initializer_list<ParamGroup> groups) : groups(groups) {}

Optimizer::Optimizer(const char* name, const ParamGroups& params, UpdateRule rule)
    : name_(name), rule_(std::move(rule)) {
  for (const ParamGroup& group : params.groups) add_group(group, rule_);
  if (parameters_.empty()) fail(ErrorKind::kValue, name, "there are no parameters to optimise");
}

Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::add_param_group(const ParamGroup& group) { add_group(group, rule_); }

void Optimizer::add_group(const ParamGroup& group, UpdateRule rule) {
  detail::refuse_in_trace(name_, "make the optimiser and its groups before it");
  check_parameters(name_, parameters_, group.params);
  rule.lr = group.lr.value_or(rule.lr);
  override_setting(name_, "momentum", rule.momentum, group.momentum);
  override_setting(name_, "weight_decay", rule.weight_decay, group.weight_decay);
  if (rule.check) rule.check({group.params, rule.lr, rule.momentum, rule.weight_decay});
  const double lr = rule.lr;
  const double momentum = rule.momentum.value_or(0);
  check_setting(name_, "lr", lr);
  check_setting(name_, "momentum", momentum);
  check_setting(name_, "weight_decay", rule.weight_decay.value_or(0));

  Group added{std::move(rule), detail::saved_number(lr), detail::saved_number(lr),
              detail::saved_number(0)};
  added.layout = groups_.empty() ? std::make_shared<uint64_t>() : groups_.front().layout;
  ++*added.layout;
  for (const Tensor& param : group.params) added.states.push_back({param, zeros({}, kInt64), {}});
  added.ready.reserve(added.states.size());
  added.set_momentum(momentum);
  added.prepare_all();
  // Both lists grow, or neither does.
  parameters_.reserve(parameters_.size() + group.params.size());
  groups_.push_back(std::move(added));
  parameters_.insert(parameters_.end(), group.params.begin(), group.params.end());
}

size_t Optimizer::num_param_groups() const { return groups_.size(); }

const Group& Optimizer::group_at(size_t group) const {
  if (group >= groups_.size())
    fail(ErrorKind::kIndex, name_, "there is no group {} among {}", group, groups_.size());
  return groups_[group];
}

std::vector<Tensor> Optimizer::parameters(size_t group) const {
  std::vector<Tensor> found;
  for (const ParamState& state : group_at(group).states) found.push_back(state.param);
  return found;
}

double Optimizer::lr(size_t group) const { return group_at(group).lr.item<double>(); }

double Optimizer::initial_lr(size_t group) const {
  return group_at(group).initial_lr.item<double>();
}

void Optimizer::set_scheduled_lr(double lr, size_t group) {
  check_setting(name_, "lr", lr);
  group_at(group).lr.fill_(lr);
}

void Optimizer::set_lr(double lr, size_t group) {
  set_scheduled_lr(lr, group);
  groups_[group].initial_lr.fill_(lr);
}

void Optimizer::set_lr(double lr) {
  for (size_t group = 0; group < groups_.size(); ++group) set_lr(lr, group);
}

double Optimizer::momentum(size_t group) const { return group_at(group).momentum.item<double>(); }

void Optimizer::check_momentum(double momentum, size_t group) const {
  const UpdateRule& rule = group_at(group).rule;
  if (!rule.momentum) fail(ErrorKind::kValue, name_, "it has no momentum");
  if (rule.check) rule.check({.momentum = momentum});
  check_setting(name_, "momentum", momentum);
}

void Optimizer::set_momentum(double momentum, size_t group) {
  check_momentum(momentum, group);
  groups_[group].set_momentum(momentum);
}

void Optimizer::set_momentum(double momentum) {
  for (size_t group = 0; group < groups_.size(); ++group) set_momentum(momentum, group);
}

void Optimizer::zero_grad(bool set_to_none) const {
  note_use(groups_);
  for (const Tensor& parameter : parameters_) {
    if (!parameter.grad().defined()) continue;
    parameter.mutable_grad() = set_to_none ? Tensor() : parameter.grad().detach().zero_();
  }
}

void Optimizer::step() { step_unless({}); }

void Optimizer::prepare_step() {
  for (Group& group : groups_) group.prepare_all();
}

void Optimizer::step_unless(const Tensor& skip) {
  note_use(groups_);
  const NoGradGuard no_grad;
  const detail::Uncast uncast;
  // State that is missing is made for all groups before any parameter changes.
  for (Group& group : groups_) {
    if (!group.rule.update) fail(ErrorKind::kValue, name_, "its rule has no update");
    group.ready.clear();
    for (ParamState& state : group.states) {
      if (!detail::has_gradient(state.param)) continue;
      group.prepare(state);
      if (const Device home = skip.defined() ? state.param.device() : kCPU;
          state.step.device() != home) {
        const detail::Untraced untraced;
        state.step = state.step.to(home);
      }
      group.ready.push_back(&state);
    }
  }
  for (const Group& group : groups_) {
    if (group.ready.empty()) continue;
    const GroupStep share{group.lr, group.momentum, group.rule.weight_decay.value_or(0),
                          group.ready};
    detail::as_op(name_, [&] {
      if (!skip.defined()) return group.rule.update(share);
      group.rule.update.target<detail::SkippableUpdate>()->update(share, skip);
    });
  }
}

Tensor Optimizer::step(const std::function<Tensor()>& closure) {
  if (!closure) fail(ErrorKind::kValue, name_, "the closure is empty");
  const AutoGradMode recording(true);
  Tensor loss = closure();
  step();
  return loss;
}

StateDict Optimizer::extra_state() const { return {}; }

StateDict Optimizer::expected_extra_state(const StateDict& /*given*/) const {
  return extra_state();
}

void Optimizer::load_extra_state(const StateDict& given) {
  detail::copy_saved(extra_state(), given);
}

StateDict Optimizer::state_dict() const {
  StateDict state = numbers_of(name_, groups_);
  for (size_t g = 0; g < groups_.size(); ++g) {
    for (size_t i = 0; i < groups_[g].states.size(); ++i) {
      const std::vector<Tensor>& moments = groups_[g].states[i].moments;
      for (size_t m = 0; m < moments.size(); ++m)
        state[groups_[g].moment_key(prefix_of(g, i), m)] = moments[m];
    }
  }
  state.update(extra_state(), kExtra);
  return state;
}

void Optimizer::check_state_dict(const StateDict& state) const {
  StateDict expected = numbers_of(name_, groups_);
  for (size_t g = 0; g < groups_.size(); ++g) {
    const Group& group = groups_[g];
    for (size_t i = 0; i < group.states.size(); ++i) {
      const std::string prefix = prefix_of(g, i);
      for (size_t m = 0, count = group.saved_moments(state, prefix); m < count; ++m)
        expected[group.moment_key(prefix, m)] = group.states[i].param;
    }
  }
  expected.update(expected_extra_state(state.under(kExtra)), kExtra);
  detail::check_saved(name_, expected, state);
  for (size_t g = 0; g < groups_.size(); ++g) {
    if (groups_[g].rule.momentum)
      check_momentum(state[fmt::format("groups.{}.momentum", g)].item<double>(), g);
  }
}

void Optimizer::load_state_dict(const StateDict& state) {
  detail::refuse_in_trace(name_, "load the state before it");
  check_state_dict(state);
  const NoGradGuard no_grad;
  // All that may run out of memory comes before the first change.
  std::vector<std::vector<Tensor>> planned;
  StateDict targets = numbers_of(name_, groups_);
  for (size_t g = 0; g < groups_.size(); ++g) {
    for (size_t i = 0; i < groups_[g].states.size(); ++i) {
      const std::string prefix = prefix_of(g, i);
      const Tensor& param = groups_[g].states[i].param;
      std::vector<Tensor>& moments = planned.emplace_back(groups_[g].states[i].moments);
      moments.resize(groups_[g].saved_moments(state, prefix));
      for (size_t m = 0; m < moments.size(); ++m) {
        if (!moments[m].defined()) moments[m] = empty_like(param, detail::state_options(param));
        detail::follow(moments[m], param);
        targets[groups_[g].moment_key(prefix, m)] = moments[m];
      }
    }
  }
  load_extra_state(state.under(kExtra));
  detail::copy_saved(targets, state);

  auto moments = planned.begin();
  for (Group& group : groups_) {
    const bool had_buffer = group.has_buffer;
    group.has_buffer = group.rule.momentum_buffer && group.momentum.item<double>() != 0;
    for (ParamState& kept : group.states) {
      kept.moments = std::move(*moments++);
      if (kept.moments.size() > group.rule.moments.size()) group.has_buffer = true;
    }
    if (group.has_buffer != had_buffer) ++*group.layout;
    group.prepare_all();
  }
}

}  // namespace optim
}  // namespace keen
