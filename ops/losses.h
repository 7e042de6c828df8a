#pragma once

#include <keen/core/tensor.h>

namespace keen {

/// What a loss does with its value for each sample.
enum class Reduction : uint8_t { kNone, kMean, kSum, kBatchMean };

inline constexpr Reduction kNone = Reduction::kNone;
inline constexpr Reduction kMean = Reduction::kMean;
inline constexpr Reduction kSum = Reduction::kSum;
/// For kl_div(): the sum over the size of the first dimension.
inline constexpr Reduction kBatchMean = Reduction::kBatchMean;

struct MseLossOptions {
  Reduction reduction = kMean;
};

/// The squared difference. The two broadcast, so [n, 1] against [n] compares every pair.
Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options = {});

struct L1LossOptions {
  Reduction reduction = kMean;
};

/// The absolute difference.
Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossOptions& options = {});

struct HuberLossOptions {
  Reduction reduction = kMean;
  double delta = 1;
};

/// Half the squared difference up to `delta`, and a straight line from there.
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options = {});

struct SmoothL1LossOptions {
  Reduction reduction = kMean;
  double beta = 1;
};

/// huber_loss() divided by its delta, which is `beta` here.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossOptions& options = {});

struct BinaryCrossEntropyOptions {
  Tensor weight = {};  ///< Of each element; it broadcasts.
  Reduction reduction = kMean;
};

/// The cross-entropy of two probabilities of one shape, with logarithms of at least -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyOptions& options = {});

struct BinaryCrossEntropyWithLogitsOptions {
  Tensor weight = {};  ///< Of each element; it broadcasts, as does the next.
  Reduction reduction = kMean;
  Tensor pos_weight = {};  ///< Of the positive part of the target.
};

/// The cross-entropy of sigmoid(logits) and a target of the same shape, for logits of any size.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options = {});

struct SoftMarginLossOptions {
  Reduction reduction = kMean;
};

/// log(1 + exp(-target * input)), for targets of 1 and -1.
Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                        const SoftMarginLossOptions& options = {});

struct KlDivOptions {
  Reduction reduction = kMean;  ///< The divergence itself is kBatchMean.
  bool log_target = false;
};

/// target * (log(target) - input), for an input of log-probabilities.
Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

struct PoissonNllLossOptions {
  bool log_input = true;  ///< The input is the logarithm of the rate.
  bool full = false;      ///< Adds Stirling's approximation of log(target!).
  double eps = 1e-8;
  Reduction reduction = kMean;
};

/// Minus the log-likelihood of counts under Poisson distributions.
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target,
                        const PoissonNllLossOptions& options = {});

struct GaussianNllLossOptions {
  bool full = false;  ///< Adds the constant term.
  double eps = 1e-6;  ///< The least variance.
  Reduction reduction = kMean;
};

/// Minus the log-likelihood under normal distributions with the means `input`. `var` has its shape,
/// or 1 or nothing for the last size.
Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var,
                         const GaussianNllLossOptions& options = {});

struct NllLossOptions {
  Tensor weight = {};  ///< One for each class.
  int64_t ignore_index = -100;
  Reduction reduction = kMean;
};

/// Minus the log-probability of each label. The classes are dimension 1 of `input`, or its only
/// one, and `target` has the other dimensions. The mean is weighted, and leaves out ignored labels.
Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});

struct CrossEntropyOptions {
  Tensor weight = {};  ///< One for each class.
  int64_t ignore_index = -100;
  Reduction reduction = kMean;
  double label_smoothing = 0;
};

/// nll_loss() of log_softmax(). `target` may also be probabilities, with the shape of `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options = {});

}  // namespace keen
