#pragma once

#include <keen/core/tensor.h>
#include <keen/io/state_dict.h>

#include <optional>
#include <vector>

namespace keen::nn {
class Module;
}

namespace keen::optim {

struct WeightAverageOptions {
  /// How much of the average an update keeps (EMA). Without it, all updates count equally (SWA).
  std::optional<double> decay = {};
  /// Also averages a module's persistent floating-point buffers. The module must then stay where it
  /// is, and outlive the average.
  bool use_buffers = false;
};

/// Running averages of weights, in at least float32. They follow weights that Module::to() moves or
/// converts. A quantised weight is its own average.
class WeightAverage {
 public:
  explicit WeightAverage(std::vector<Tensor> weights, const WeightAverageOptions& options = {});
  explicit WeightAverage(const nn::Module& module, const WeightAverageOptions& options = {});
  WeightAverage(const WeightAverage&) = delete;
  WeightAverage& operator=(const WeightAverage&) = delete;
  WeightAverage(WeightAverage&& other) noexcept;
  WeightAverage& operator=(WeightAverage&& other) noexcept;
  ~WeightAverage();

  /// Takes the weights in as they are now. The first update replaces the averages, which until then
  /// are the weights that the constructor saw.
  void update();
  /// How many updates there have been.
  int64_t n_averaged() const;
  /// In the order of the weights, with any buffers last.
  const std::vector<Tensor>& averages() const { return averages_; }
  /// Overwrites the weights with their averages for good. AverageGuard does so for a while.
  void copy_to_weights() const;

  /// The live count and averages, with Optimizer's rules for checking and loading.
  StateDict state_dict() const;
  void check_state_dict(const StateDict& state) const;
  void load_state_dict(const StateDict& state);

 private:
  friend class AverageGuard;

  /// Looks the buffers up again, since a module may assign new tensors to them.
  void find_buffers() const;

  std::optional<double> decay_;
  const nn::Module* module_ = nullptr;
  size_t first_buffer_ = 0;
  mutable std::vector<Tensor> weights_;
  std::vector<Tensor> averages_;
  Tensor count_;
  int guards_ = 0;
};

/// Puts the averages into the weights until the end of the scope, and then the weights back, bit
/// for bit. Meanwhile update() throws.
class AverageGuard {
 public:
  explicit AverageGuard(WeightAverage& average);
  AverageGuard(const AverageGuard&) = delete;
  AverageGuard& operator=(const AverageGuard&) = delete;
  /// Throws if a device fails to put a weight back, unless another exception is on its way.
  ~AverageGuard() noexcept(false);

 private:
  WeightAverage& average_;
  std::vector<Tensor> originals_;
};

}  // namespace keen::optim
