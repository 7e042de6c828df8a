#pragma once

// The optimisers that step from one gradient, by PyTorch's formulas. Each has a second
// add_param_group(), for a group that takes none of its options from the optimiser.

#include <keen/nn/optim/optimizer.h>

namespace keen::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

/// Stochastic gradient descent.
class SGD : public Optimizer {
 public:
  explicit SGD(const ParamGroups& params, const SGDOptions& options = {});
  using Optimizer::add_param_group;
  void add_param_group(std::vector<Tensor> params, const SGDOptions& options);
};

/// How much a step keeps of the running mean of the gradients, and of that of their squares.
struct Betas {
  double first = 0.9;
  double second = 0.999;
};

struct AdamOptions {
  double lr = 1e-3;
  Betas betas = {};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
};

/// Adam, whose weight decay is added to the gradient.
class Adam : public Optimizer {
 public:
  explicit Adam(const ParamGroups& params, const AdamOptions& options = {});
  using Optimizer::add_param_group;
  void add_param_group(std::vector<Tensor> params, const AdamOptions& options);
};

struct AdamWOptions {
  double lr = 1e-3;
  Betas betas = {};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;
};

/// Adam, with a weight decay that shrinks the parameter directly.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const ParamGroups& params, const AdamWOptions& options = {});
  using Optimizer::add_param_group;
  void add_param_group(std::vector<Tensor> params, const AdamWOptions& options);
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;  ///< How much of the mean square a step keeps.
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;  ///< Divides by the deviation, and not by the root mean square.
  bool maximize = false;
};

/// Divides the gradient by its running root mean square.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(const ParamGroups& params, const RMSpropOptions& options = {});
  using Optimizer::add_param_group;
  void add_param_group(std::vector<Tensor> params, const RMSpropOptions& options);
};

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  bool maximize = false;
};

/// Divides the gradient by the root of the sum of all its squares so far.
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const ParamGroups& params, const AdagradOptions& options = {});
  using Optimizer::add_param_group;
  void add_param_group(std::vector<Tensor> params, const AdagradOptions& options);
};

struct MuonOptions {
  /// Each Newton-Schulz step maps a singular value s to a s + b s^3 + c s^5.
  struct Coefficients {
    double a = 3.4445;
    double b = -4.7750;
    double c = 2.0315;
  };

  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  Coefficients ns_coefficients = {};
  double eps = 1e-7;
  int64_t ns_steps = 5;
  /// How the rate grows with the shape: "original", "match_rms_adamw" or "spectral_unclamped".
  std::string adjust_lr_fn = "original";
};

/// Steps along the momentum, made nearly orthogonal in bfloat16. It takes only matrices.
class Muon : public Optimizer {
 public:
  explicit Muon(const ParamGroups& params, const MuonOptions& options = {});
  using Optimizer::add_param_group;
  void add_param_group(std::vector<Tensor> params, const MuonOptions& options);
};

}  // namespace keen::optim
