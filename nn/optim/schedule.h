#pragma once

#include <keen/nn/optim/optimizer.h>

namespace keen::optim {

struct OneCycleLROptions {
  double max_lr = 0;
  int64_t total_steps = 0;
  double pct_start = 0.3;  ///< The fraction of the steps in which the rate rises.
  bool cycle_momentum = true;
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  double div_factor = 25;         ///< max_lr over the first rate.
  double final_div_factor = 1e4;  ///< The first rate over the last.
};

/// Raises the learning rate to a peak and lowers it again, along two half cosines, while the
/// momentum does the opposite. It sets the first values at once. The optimiser must outlive it.
class OneCycleLR {
 public:
  OneCycleLR(Optimizer& optimizer, const OneCycleLROptions& options);

  /// Sets the values for the next step. Call it after each step of the optimiser, at most
  /// total_steps times.
  void step();

 private:
  void apply() const;

  Optimizer* optimizer_;
  OneCycleLROptions options_;
  int64_t step_ = 0;
};

}  // namespace keen::optim
