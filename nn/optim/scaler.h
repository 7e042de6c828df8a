#pragma once

#include <keen/nn/optim/optimizer.h>

#include <memory>
#include <optional>

namespace keen::optim {

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  /// How many finite steps in a row make the scale grow.
  int64_t growth_interval = 2000;
  /// Otherwise it changes nothing, so that one loop serves every precision.
  bool enabled = true;
};

/// Keeps small gradients from vanishing in float16, by scaling the loss up:
///
///   scaler.scale(loss).backward();
///   scaler.step(opt);
///   scaler.update();
///
/// A step whose gradients overflow is skipped, and the scale shrinks. All of it is decided on the
/// device, so the host never waits and compile() can trace it. bfloat16 has the range of float32,
/// and needs none.
class GradScaler {
 public:
  explicit GradScaler(const GradScalerOptions& options = {});
  GradScaler(const GradScaler&) = delete;
  GradScaler& operator=(const GradScaler&) = delete;
  GradScaler(GradScaler&& other) noexcept;
  GradScaler& operator=(GradScaler&& other) noexcept;
  ~GradScaler();

  /// The loss times the scale, in at least float32.
  Tensor scale(const Tensor& loss);
  /// Divides the optimiser's gradients by the scale, so that they can be clipped before step().
  void unscale_(Optimizer& optimizer);
  /// Unscales the gradients unless that was done, and steps unless one is not finite. An optimiser
  /// other than SGD, Adam, AdamW, RMSprop and Adagrad steps in any case and is then put back, which
  /// costs a copy of its state and, on a GPU, a wait.
  void step(Optimizer& optimizer);
  /// Sets the scale for the next step, once all optimisers have taken this one.
  void update();

  /// This one waits for the device.
  double get_scale() const;

  StateDict state_dict() const;
  void check_state_dict(const StateDict& state) const;
  void load_state_dict(const StateDict& state);

 private:
  /// What is known of one optimiser since the last update().
  struct Turn {
    const Optimizer* optimizer;
    Tensor overflowed;
    bool has_stepped = false;
    /// If it was taken in a trace, this expires with that.
    std::optional<std::weak_ptr<const void>> trace = {};
  };

  /// Moves the state to the first device other than the CPU that it meets.
  void settle_on(Device device);
  /// A trace that threw has left no step to finish.
  void drop_dead_turns();
  Turn* turn_of(const Optimizer& optimizer);

  GradScalerOptions options_;
  Tensor scale_;
  Tensor finite_steps_;
  std::vector<Turn> turns_;
};

}  // namespace keen::optim
