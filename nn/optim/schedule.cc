// As in PyTorch, the step, exponential, linear and cosine formulas scale the rate that they find,
// so that they combine with each other and with set_lr(). The others start from the initial rate.

#include <keen/nn/optim/schedule.h>

#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/nn/optim/state.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace keen {

namespace optim {

PerGroup::PerGroup(double value) : values_{value} {}
PerGroup::PerGroup(std::initializer_list<double> values) : values_(values) {}
PerGroup::PerGroup(std::vector<double> values) : values_(std::move(values)) {}

namespace {

using detail::check_setting;
using detail::check_that;
using detail::fail;
using Formula = detail::ScheduleFormula;
using Point = detail::SchedulePoint;

std::string key_of(size_t group, const char* member) {
  return fmt::format("groups.{}.{}", group, member);
}

void check_count(const char* op, const char* what, int64_t value, int64_t least = 1) {
  if (value >= least) return;
  fail(ErrorKind::kValue, op, "expected a {} {}, but got {}",
       least == 1 ? "positive" : "non-negative", what, value);
}

double value_for(size_t group, const PerGroup& setting, const char* op, const char* what) {
  const std::vector<double>& values = setting.values();
  if (values.size() == 1) return values[0];
  if (group < values.size()) return values[group];
  fail(ErrorKind::kValue, op, "{} has {} values, and none for group {}", what, values.size(),
       group);
}

void check_per_group(const char* op, const char* what, const PerGroup& setting,
                     const Optimizer& optimizer) {
  const size_t count = setting.values().size();
  if (count != 1 && count != optimizer.num_param_groups()) {
    fail(ErrorKind::kValue, op, "expected one {} or one for each of {} groups, but got {}", what,
         optimizer.num_param_groups(), count);
  }
  for (const double value : setting.values()) check_setting(op, what, value);
}

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

/// Goes from 1 at 0 to 0 at 1.
double half_cosine(double x) { return (1 + std::cos(std::numbers::pi * x)) / 2; }

Formula formula_of(const StepLROptions& o) {
  check_count("StepLR", "step_size", o.step_size);
  check_setting("StepLR", "gamma", o.gamma);
  return [o](Point& p) {
    if (p.step > 0 && p.step % o.step_size == 0) p.lr *= o.gamma;
  };
}

Formula formula_of(const MultiStepLROptions& o) {
  for (const int64_t milestone : o.milestones)
    check_count("MultiStepLR", "milestone", milestone, 0);
  check_setting("MultiStepLR", "gamma", o.gamma);
  return [o](Point& p) { p.lr *= std::pow(o.gamma, std::ranges::count(o.milestones, p.step)); };
}

Formula formula_of(const ExponentialLROptions& o) {
  check_that(o.gamma > 0 && std::isfinite(o.gamma), "ExponentialLR", "a positive gamma", o.gamma);
  return [o](Point& p) {
    if (p.step > 0) p.lr *= o.gamma;
  };
}

Formula formula_of(const LinearLROptions& o) {
  check_that(o.start_factor > 0 && o.start_factor <= 1, "LinearLR",
             "a start_factor above 0 and at most 1", o.start_factor);
  check_that(o.end_factor >= 0 && o.end_factor <= 1, "LinearLR", "an end_factor from 0 to 1",
             o.end_factor);
  check_count("LinearLR", "total_iters", o.total_iters, 0);
  const auto factor = [o](int64_t step) {
    if (step >= o.total_iters) return o.end_factor;
    return std::lerp(o.start_factor, o.end_factor, ratio(step, o.total_iters));
  };
  return [factor, last = o.total_iters](Point& p) {
    if (p.step <= last) p.lr *= factor(p.step) / (p.step == 0 ? 1 : factor(p.step - 1));
  };
}

Formula formula_of(const CosineAnnealingLROptions& o) {
  check_count("CosineAnnealingLR", "T_max", o.T_max);
  check_setting("CosineAnnealingLR", "eta_min", o.eta_min);
  return [o](Point& p) {
    if (p.step == 0) return;
    const double before = half_cosine(ratio(p.step - 1, o.T_max));
    // At the bottom there is no height left to scale.
    const double span = before == 0 ? p.initial_lr - o.eta_min : (p.lr - o.eta_min) / before;
    p.lr = std::max(0.0, o.eta_min + span * half_cosine(ratio(p.step, o.T_max)));
  };
}

Formula formula_of(const CosineAnnealingWarmRestartsOptions& o) {
  constexpr char kName[] = "CosineAnnealingWarmRestarts";
  check_count(kName, "T_0", o.T_0);
  check_count(kName, "T_mult", o.T_mult);
  check_setting(kName, "eta_min", o.eta_min);
  return [o](Point& p) {
    auto step = static_cast<double>(o.T_mult == 1 ? p.step % o.T_0 : p.step);
    auto length = static_cast<double>(o.T_0);
    while (step >= length) {
      step -= length;
      length *= static_cast<double>(o.T_mult);
    }
    p.lr = std::lerp(o.eta_min, p.initial_lr, half_cosine(step / length));
  };
}

template <class... Group>
Formula formula_of(std::function<double(int64_t, Group...)> lr_lambda) {
  if (!lr_lambda) fail(ErrorKind::kValue, "LambdaLR", "the function is empty");
  return [lr_lambda = std::move(lr_lambda)](Point& p) {
    p.lr = p.initial_lr * lr_lambda(p.step, static_cast<Group>(p.group)...);
  };
}

int64_t total_steps_of(const OneCycleLROptions& o) {
  if (o.total_steps != 0 || (o.epochs == 0 && o.steps_per_epoch == 0)) {
    check_count("OneCycleLR", "total_steps", o.total_steps);
    return o.total_steps;
  }
  check_count("OneCycleLR", "epochs", o.epochs);
  check_count("OneCycleLR", "steps_per_epoch", o.steps_per_epoch);
  return std::min(o.epochs, INT64_MAX / o.steps_per_epoch) * o.steps_per_epoch;
}

Formula formula_of(const OneCycleLROptions& o, const Optimizer& optimizer) {
  static constexpr char kName[] = "OneCycleLR";
  check_per_group(kName, "max_lr", o.max_lr, optimizer);
  check_per_group(kName, "base_momentum", o.base_momentum, optimizer);
  check_per_group(kName, "max_momentum", o.max_momentum, optimizer);
  for (const double max_lr : o.max_lr.values())
    check_that(max_lr > 0, kName, "a positive max_lr", max_lr);
  check_that(o.pct_start >= 0 && o.pct_start <= 1, kName, "pct_start from 0 to 1", o.pct_start);
  check_that(o.div_factor > 0, kName, "a positive div_factor", o.div_factor);
  check_that(o.final_div_factor > 0, kName, "a positive final_div_factor", o.final_div_factor);
  detail::check_choice(kName, "anneal_strategy", o.anneal_strategy, {"cos", "linear"});
  return [o, total = total_steps_of(o), is_linear = o.anneal_strategy == "linear"](Point& p) {
    if (p.step > total)
      fail(ErrorKind::kValue, kName, "stepped more often than total_steps, which is {}", total);
    const auto last = static_cast<double>(total - 1);
    const double peak = o.pct_start * (last + 1) - 1;
    const double now = std::min(static_cast<double>(p.step), last);
    /// From 1 at the step `top` to 0 at `bottom`.
    const auto height = [&](double top, double bottom) {
      const double distance = top != bottom ? (now - top) / (bottom - top) : 0;
      return is_linear ? 1 - distance : half_cosine(distance);
    };
    const double max_lr = value_for(p.group, o.max_lr, kName, "max_lr");
    const double first_lr = max_lr / o.div_factor;
    const double last_lr = first_lr / o.final_div_factor;
    double closeness = 0;
    if (now <= peak || (o.three_phase && now <= 2 * peak)) {
      closeness = height(peak, now <= peak ? 0 : 2 * peak);
      p.lr = std::lerp(first_lr, max_lr, closeness);
    } else if (o.three_phase) {
      p.lr = std::lerp(last_lr, first_lr, height(2 * peak, last));
    } else {
      closeness = height(peak, last);
      p.lr = std::lerp(last_lr, max_lr, closeness);
    }
    if (!o.cycle_momentum) return;
    p.momentum = std::lerp(value_for(p.group, o.max_momentum, kName, "max_momentum"),
                           value_for(p.group, o.base_momentum, kName, "base_momentum"), closeness);
  };
}

constexpr char kPlateau[] = "ReduceLROnPlateau";

}  // namespace

LRScheduler::LRScheduler(const char* name, Optimizer& optimizer, Formula formula,
                         bool sets_momentum)
    : name_(name),
      optimizer_(&optimizer),
      formula_(std::move(formula)),
      sets_momentum_(sets_momentum) {
  move_to(0, formula_ ? formula_ : [](Point& /*point*/) {});
}

LRScheduler::LRScheduler(const LRScheduler& other) = default;
LRScheduler& LRScheduler::operator=(const LRScheduler& other) = default;
LRScheduler::~LRScheduler() = default;

void LRScheduler::move_to(int64_t step, const Formula& formula) {
  // All values are worked out and checked before any is set.
  points_.clear();
  for (size_t group = 0; group < optimizer_->num_param_groups(); ++group) {
    const bool is_new = group >= initial_lrs_.size();
    Point point{.group = group,
                .initial_lr = is_new ? optimizer_->initial_lr(group) : initial_lrs_[group],
                .lr = optimizer_->lr(group)};
    for (; is_new && formula_ && point.step < step; ++point.step) formula_(point);
    point.step = step;
    formula(point);
    check_setting(name_, "lr", point.lr);
    if (point.momentum) optimizer_->check_momentum(*point.momentum, group);
    points_.push_back(point);
  }
  initial_lrs_.resize(points_.size());
  for (const Point& point : points_) {
    initial_lrs_[point.group] = point.initial_lr;
    optimizer_->set_scheduled_lr(point.lr, point.group);
    if (point.momentum) optimizer_->set_momentum(*point.momentum, point.group);
  }
  step_ = step;
}

void LRScheduler::step() {
  detail::refuse_in_trace(name_, "step the schedule outside it");
  if (!formula_) fail(ErrorKind::kValue, name_, "step() needs the metric");
  move_to(step_ + 1, formula_);
}

StateDict LRScheduler::state_dict() const {
  StateDict state = detail::state_of_kind(name_);
  state["last_epoch"] = detail::saved_count(step_);
  for (size_t group = 0; group < initial_lrs_.size(); ++group) {
    state[key_of(group, "lr")] = detail::saved_number(optimizer_->lr(group));
    state[key_of(group, "initial_lr")] = detail::saved_number(initial_lrs_[group]);
    if (sets_momentum_)
      state[key_of(group, "momentum")] = detail::saved_number(optimizer_->momentum(group));
  }
  return state;
}

/// A state lacks the groups that were added since the schedule's last step.
size_t LRScheduler::saved_groups(const StateDict& state) const {
  size_t count = 1;
  while (count < optimizer_->num_param_groups() && state.contains(key_of(count, "lr"))) ++count;
  return count;
}

void LRScheduler::check_state_dict(const StateDict& state) const {
  const size_t groups = saved_groups(state);
  StateDict expected = state_dict();
  for (const char* member : {"lr", "initial_lr", "momentum"}) {
    if (!expected.contains(key_of(0, member))) continue;
    for (size_t group = 1; group < optimizer_->num_param_groups(); ++group) {
      expected.erase(key_of(group, member));
      if (group < groups) expected[key_of(group, member)] = expected[key_of(0, member)];
    }
  }
  detail::check_saved(name_, expected, state);
  for (size_t group = 0; sets_momentum_ && group < groups; ++group)
    optimizer_->check_momentum(state[key_of(group, "momentum")].item<double>(), group);
}

void LRScheduler::load_state_dict(const StateDict& state) {
  check_state_dict(state);
  step_ = state["last_epoch"].item<int64_t>();
  initial_lrs_.resize(saved_groups(state));
  for (size_t group = 0; group < initial_lrs_.size(); ++group) {
    initial_lrs_[group] = state[key_of(group, "initial_lr")].item<double>();
    optimizer_->set_scheduled_lr(state[key_of(group, "lr")].item<double>(), group);
    if (sets_momentum_)
      optimizer_->set_momentum(state[key_of(group, "momentum")].item<double>(), group);
  }
}

StepLR::StepLR(Optimizer& optimizer, const StepLROptions& options)
    : LRScheduler("StepLR", optimizer, formula_of(options)) {}

MultiStepLR::MultiStepLR(Optimizer& optimizer, const MultiStepLROptions& options)
    : LRScheduler("MultiStepLR", optimizer, formula_of(options)) {}

ExponentialLR::ExponentialLR(Optimizer& optimizer, const ExponentialLROptions& options)
    : LRScheduler("ExponentialLR", optimizer, formula_of(options)) {}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options)
    : LRScheduler("LinearLR", optimizer, formula_of(options)) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, const CosineAnnealingLROptions& options)
    : LRScheduler("CosineAnnealingLR", optimizer, formula_of(options)) {}

CosineAnnealingWarmRestarts::CosineAnnealingWarmRestarts(
    Optimizer& optimizer, const CosineAnnealingWarmRestartsOptions& options)
    : LRScheduler("CosineAnnealingWarmRestarts", optimizer, formula_of(options)) {}

LambdaLR::LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> lr_lambda)
    : LRScheduler("LambdaLR", optimizer, formula_of(std::move(lr_lambda))) {}

LambdaLR::LambdaLR(Optimizer& optimizer, std::function<double(int64_t, size_t)> lr_lambda)
    : LRScheduler("LambdaLR", optimizer, formula_of(std::move(lr_lambda))) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, const OneCycleLROptions& options)
    : LRScheduler("OneCycleLR", optimizer, formula_of(options, optimizer), options.cycle_momentum) {
}

Formula SequentialLR::chain(const Optimizer& optimizer, const std::vector<LRScheduler>& schedulers,
                            const std::vector<int64_t>& milestones) {
  constexpr char kName[] = "SequentialLR";
  if (schedulers.size() != milestones.size() + 1) {
    fail(ErrorKind::kValue, kName, "expected one more schedule than milestones, but got {} and {}",
         schedulers.size(), milestones.size());
  }
  std::vector<int64_t> starts{0};
  starts.insert(starts.end(), milestones.begin(), milestones.end());
  if (!std::ranges::is_sorted(starts))
    fail(ErrorKind::kValue, kName, "expected milestones that rise from 0 or more");
  std::vector<Formula> formulas;
  for (const LRScheduler& part : schedulers) {
    if (part.optimizer_ != &optimizer)
      fail(ErrorKind::kValue, kName, "schedule {} is for another optimiser", formulas.size());
    if (!part.formula_) fail(ErrorKind::kValue, kName, "it has no metric to give {}", part.name_);
    formulas.push_back(part.formula_);
  }
  return [starts, formulas](Point& p) {
    const auto part = std::ranges::upper_bound(starts, p.step) - starts.begin() - 1;
    const int64_t step = std::exchange(p.step, p.step - starts[part]);
    if (p.step == 0) p.lr = p.initial_lr;
    formulas[part](p);
    p.step = step;
  };
}

SequentialLR::SequentialLR(Optimizer& optimizer, const std::vector<LRScheduler>& schedulers,
                           const SequentialLROptions& options)
    : LRScheduler("SequentialLR", optimizer, chain(optimizer, schedulers, options.milestones),
                  std::ranges::any_of(schedulers, &LRScheduler::sets_momentum_)) {}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options)
    : LRScheduler(kPlateau, optimizer, nullptr),
      options_(options),
      best_(options.mode == "min" ? HUGE_VAL : -HUGE_VAL) {
  detail::check_choice(kPlateau, "mode", options.mode, {"min", "max"});
  detail::check_choice(kPlateau, "threshold_mode", options.threshold_mode, {"rel", "abs"});
  detail::check_fraction(kPlateau, "factor", options.factor);
  check_count(kPlateau, "patience", options.patience, 0);
  check_count(kPlateau, "cooldown", options.cooldown, 0);
  check_setting(kPlateau, "threshold", options.threshold);
  check_setting(kPlateau, "eps", options.eps);
  check_per_group(kPlateau, "min_lr", options.min_lr, optimizer);
}

void ReduceLROnPlateau::step(const Tensor& metric) {
  step(detail::as_op(kPlateau, [&] { return metric.item<double>(); }));
}

void ReduceLROnPlateau::step(double metric) {
  const ReduceLROnPlateauOptions& o = options_;
  const double margin = o.mode == "min" ? -o.threshold : o.threshold;
  const double goal = o.threshold_mode == "rel" ? best_ * (1 + margin) : best_ + margin;
  const bool is_better = o.mode == "min" ? metric < goal : metric > goal;
  const int64_t bad_epochs = is_better || cooldown_counter_ > 0 ? 0 : num_bad_epochs_ + 1;
  const bool reduces = bad_epochs > o.patience;
  move_to(step_ + 1, [&](Point& p) {
    const double least = value_for(p.group, o.min_lr, kPlateau, "min_lr");
    const double reduced = std::max(p.lr * o.factor, least);
    if (reduces && p.lr - reduced > o.eps) p.lr = reduced;
  });
  if (is_better) best_ = metric;
  num_bad_epochs_ = reduces ? 0 : bad_epochs;
  cooldown_counter_ = reduces ? o.cooldown : std::max<int64_t>(cooldown_counter_ - 1, 0);
}

StateDict ReduceLROnPlateau::state_dict() const {
  StateDict state = LRScheduler::state_dict();
  state["best"] = detail::saved_number(best_);
  state["num_bad_epochs"] = detail::saved_count(num_bad_epochs_);
  state["cooldown_counter"] = detail::saved_count(cooldown_counter_);
  return state;
}

void ReduceLROnPlateau::load_state_dict(const StateDict& state) {
  LRScheduler::load_state_dict(state);
  best_ = state["best"].item<double>();
  num_bad_epochs_ = state["num_bad_epochs"].item<int64_t>();
  cooldown_counter_ = state["cooldown_counter"].item<int64_t>();
}

}  // namespace optim
}  // namespace keen
