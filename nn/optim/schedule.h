#pragma once

// Schedules of the learning rate, by PyTorch's formulas, over all of an optimiser's groups.

#include <keen/nn/optim/optimizer.h>

namespace keen::detail {

/// One group at one step. A schedule's formula turns the last step's values into this one's.
struct SchedulePoint {
  int64_t step = 0;
  size_t group = 0;
  double initial_lr = 0;
  double lr = 0;
  std::optional<double> momentum = {};
};

using ScheduleFormula = std::function<void(SchedulePoint&)>;

}  // namespace keen::detail

namespace keen::optim {

/// One number for all groups, or one for each: `0.1` or `{0.01, 0.1}`.
class PerGroup {
 public:
  PerGroup(double value);
  PerGroup(std::initializer_list<double> values);
  PerGroup(std::vector<double> values);

  const std::vector<double>& values() const { return values_; }

 private:
  std::vector<double> values_;
};

/// The base of all schedules. One sets its first rates when it is made. The optimiser must stay
/// where it is, and outlive it. A group that is added later catches up at the next step().
class LRScheduler {
 public:
  LRScheduler(const LRScheduler& other);
  LRScheduler& operator=(const LRScheduler& other);
  virtual ~LRScheduler();

  /// Sets the next rates. Call it after the optimiser's step, or after each epoch.
  void step();
  /// How often it has stepped.
  int64_t last_epoch() const { return step_; }

  /// Copies of its count, and of the optimiser's present rates. Checking and loading go as for an
  /// optimiser, and loading sets those rates, so either of the two may be loaded first.
  virtual StateDict state_dict() const;
  void check_state_dict(const StateDict& state) const;
  virtual void load_state_dict(const StateDict& state);

 protected:
  LRScheduler(const char* name, Optimizer& optimizer, detail::ScheduleFormula formula,
              bool sets_momentum = false);

 private:
  friend class SequentialLR;
  friend class ReduceLROnPlateau;

  void move_to(int64_t step, const detail::ScheduleFormula& formula);
  size_t saved_groups(const StateDict& state) const;

  const char* name_;
  Optimizer* optimizer_;
  detail::ScheduleFormula formula_;
  bool sets_momentum_;
  int64_t step_ = 0;
  std::vector<double> initial_lrs_;
  /// Kept from step to step only for its memory.
  std::vector<detail::SchedulePoint> points_;
};

struct StepLROptions {
  int64_t step_size = 0;
  double gamma = 0.1;
};

/// Multiplies the rate by gamma every step_size steps.
class StepLR : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, const StepLROptions& options);
};

struct MultiStepLROptions {
  std::vector<int64_t> milestones = {};
  double gamma = 0.1;
};

/// Multiplies the rate by gamma at each milestone.
class MultiStepLR : public LRScheduler {
 public:
  MultiStepLR(Optimizer& optimizer, const MultiStepLROptions& options);
};

struct ExponentialLROptions {
  double gamma = 0;
};

/// Multiplies the rate by gamma at every step.
class ExponentialLR : public LRScheduler {
 public:
  ExponentialLR(Optimizer& optimizer, const ExponentialLROptions& options);
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  int64_t total_iters = 5;
};

/// Scales the rate by a factor that goes along a line and then stays: a warm-up, or a decay.
class LinearLR : public LRScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});
};

struct CosineAnnealingLROptions {
  int64_t T_max = 0;
  double eta_min = 0;
};

/// Lowers the rate to eta_min in T_max steps, along half a cosine. After that it rises again.
class CosineAnnealingLR : public LRScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, const CosineAnnealingLROptions& options);
};

struct CosineAnnealingWarmRestartsOptions {
  int64_t T_0 = 0;
  int64_t T_mult = 1;
  double eta_min = 0;
};

/// Half cosines, one after another. The first has T_0 steps, and each next T_mult times as many.
class CosineAnnealingWarmRestarts : public LRScheduler {
 public:
  CosineAnnealingWarmRestarts(Optimizer& optimizer,
                              const CosineAnnealingWarmRestartsOptions& options);
};

/// Sets the rate to the initial one times `lr_lambda(step)`. The function is not saved.
class LambdaLR : public LRScheduler {
 public:
  LambdaLR(Optimizer& optimizer, std::function<double(int64_t step)> lr_lambda);
  LambdaLR(Optimizer& optimizer, std::function<double(int64_t step, size_t group)> lr_lambda);
};

struct SequentialLROptions {
  std::vector<int64_t> milestones = {};  ///< The step at which each but the first takes over.
};

/// Follows copies of other schedules in turn. Each starts from the initial rate, at its own step 0.
class SequentialLR : public LRScheduler {
 public:
  SequentialLR(Optimizer& optimizer, const std::vector<LRScheduler>& schedulers,
               const SequentialLROptions& options);

 private:
  static detail::ScheduleFormula chain(const Optimizer& optimizer,
                                       const std::vector<LRScheduler>& schedulers,
                                       const std::vector<int64_t>& milestones);
};

struct OneCycleLROptions {
  PerGroup max_lr = 0.0;    ///< One for all groups, or one for each.
  int64_t total_steps = 0;  ///< Or else the next two.
  int64_t epochs = 0;
  int64_t steps_per_epoch = 0;
  double pct_start = 0.3;               ///< The fraction of the steps in which the rate rises.
  std::string anneal_strategy = "cos";  ///< Or "linear".
  bool cycle_momentum = true;
  PerGroup base_momentum = 0.85;
  PerGroup max_momentum = 0.95;
  double div_factor = 25;         ///< max_lr over the first rate.
  double final_div_factor = 1e4;  ///< The first rate over the last.
  bool three_phase = false;       ///< Falls to the first rate as fast as it rose, and then on.
};

/// Raises the rate to a peak and lowers it again, while the momentum does the opposite. It may step
/// at most total_steps times.
class OneCycleLR : public LRScheduler {
 public:
  OneCycleLR(Optimizer& optimizer, const OneCycleLROptions& options);
};

struct ReduceLROnPlateauOptions {
  std::string mode = "min";  ///< Or "max", if a higher metric is better.
  double factor = 0.1;
  int64_t patience = 10;
  double threshold = 1e-4;             ///< What counts as better.
  std::string threshold_mode = "rel";  ///< Or "abs".
  int64_t cooldown = 0;                ///< Steps after a reduction that are not counted.
  PerGroup min_lr = 0.0;
  double eps = 1e-8;  ///< A smaller reduction is not made.
};

/// Multiplies the rate by `factor` when a metric has not improved for more than `patience` steps.
class ReduceLROnPlateau : public LRScheduler {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options = {});

  void step(double metric);
  void step(const Tensor& metric);

  StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 private:
  ReduceLROnPlateauOptions options_;
  double best_;
  int64_t num_bad_epochs_ = 0;
  int64_t cooldown_counter_ = 0;
};

}  // namespace keen::optim
