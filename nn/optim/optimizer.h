#pragma once

// What all optimisers share: groups of parameters, their rates, and state that can be saved.

#include <keen/core/tensor.h>
#include <keen/io/state_dict.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace keen::detail {
struct OptimizerGroup;
}

namespace keen::optim {

/// Parameters with settings of their own. A setting that is left out is the optimiser's.
struct ParamGroup {
  std::vector<Tensor> params = {};
  std::optional<double> lr = {};
  std::optional<double> momentum = {};  ///< For Adam, the first beta.
  std::optional<double> weight_decay = {};
};

/// What an optimiser is given: tensors, which make one group, or groups.
struct ParamGroups {
  ParamGroups();
  ParamGroups(std::vector<Tensor> params);
  ParamGroups(std::initializer_list<Tensor> params);
  ParamGroups(std::vector<ParamGroup> groups);
  ParamGroups(std::initializer_list<ParamGroup> groups);

  std::vector<ParamGroup> groups;
};

/// A parameter, and what is kept for it.
struct ParamState {
  Tensor param;
  /// A 0-d int64, which starts at 0. A rule of your own finds it on the CPU. A rule that needs the
  /// count raises it.
  Tensor step;
  /// Like the parameter, but at least float32.
  std::vector<Tensor> moments;
};

/// One group's share of a step.
struct GroupStep {
  const Tensor& lr;        ///< A 0-d float64 on the CPU, which goes with tensors on any device.
  const Tensor& momentum;  ///< Likewise.
  double weight_decay;
  /// The parameters that have a gradient and are not frozen. There is at least one.
  std::span<const ParamState* const> states;
};

/// What sets one kind of optimiser apart, with a group's settings.
struct UpdateRule {
  double lr = 1e-3;
  /// Left out, as is the weight decay, if the rule has none.
  std::optional<double> momentum = {};
  std::optional<double> weight_decay = {};
  /// The names of the tensors to keep for each parameter, and the value that they start with.
  std::vector<std::string> moments = {};
  double initial_value = 0;
  /// Whether one more follows them, from when the momentum is first not 0.
  bool momentum_buffer = false;
  /// Updates the parameters and their moments in place. Gradients are off.
  std::function<void(const GroupStep&)> update = {};
  /// If given, it sees each new group and each new momentum, and throws to refuse them.
  std::function<void(const ParamGroup&)> check = {};
};

/// Updates parameters from their gradients. It follows those that Module::to() moves or converts.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  virtual ~Optimizer();

  /// Updates every parameter that has a gradient and is not frozen.
  virtual void step();
  /// The same after `closure`, which computes the gradients and returns the loss. Returns that.
  virtual Tensor step(const std::function<Tensor()>& closure);
  /// Makes the gradients undefined, which frees them, or else fills them with zeros.
  void zero_grad(bool set_to_none = true) const;

  /// Its parameters must be floating-point leaves that the optimiser does not have yet.
  virtual void add_param_group(const ParamGroup& group);
  size_t num_param_groups() const;
  /// Those of all groups, or of one.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  std::vector<Tensor> parameters(size_t group) const;

  /// The rate that the next step will use.
  double lr(size_t group = 0) const;
  /// Sets the rate of every group, or of one.
  void set_lr(double lr);
  void set_lr(double lr, size_t group);
  /// How much of the running mean of the gradients a step keeps: Adam's first beta.
  double momentum(size_t group = 0) const;
  void set_momentum(double momentum);
  void set_momentum(double momentum, size_t group);

  /// The live rates, momenta, counts and moments. Other settings come from the program.
  StateDict state_dict() const;
  /// Throws unless `state` is from an optimiser of this kind, with groups of the same shapes.
  void check_state_dict(const StateDict& state) const;
  /// Checks, and then copies. If the check throws, nothing has changed.
  void load_state_dict(const StateDict& state);

 protected:
  /// `name` is the kind, in errors and in the state, and must be a literal. There must be at least
  /// one parameter.
  Optimizer(const char* name, const ParamGroups& params, UpdateRule rule);

  /// Adds a group that follows another rule than the constructor's.
  void add_group(const ParamGroup& group, UpdateRule rule);

  /// Live tensors to save and load beside the moments. Their keys get the prefix `extra.`.
  virtual StateDict extra_state() const;

 private:
  friend class GradScaler;
  friend class LRScheduler;

  /// This class's step(). Given a 0-d bool, it needs a SkippableUpdate in every group.
  void step_unless(const Tensor& skip);
  /// Makes the moments that step() would, so that state_dict() has all that it will write to.
  void prepare_step();

  // For extra state whose keys vary: tensors shaped as those of `given` must be, and the loading.
  virtual StateDict expected_extra_state(const StateDict& given) const;
  virtual void load_extra_state(const StateDict& given);

  const detail::OptimizerGroup& group_at(size_t group) const;
  void check_momentum(double momentum, size_t group) const;
  /// The rate that the program last gave. A schedule starts from it, and leaves it alone.
  double initial_lr(size_t group) const;
  void set_scheduled_lr(double lr, size_t group);

  const char* name_;
  UpdateRule rule_;
  std::vector<detail::OptimizerGroup> groups_;
  std::vector<Tensor> parameters_;
};

}  // namespace keen::optim
