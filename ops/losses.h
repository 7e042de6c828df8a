#pragma once

#include <keen/core/tensor.h>

namespace keen {

/// What a loss does with its value for each sample.
enum class Reduction : uint8_t { kNone, kMean, kSum };

inline constexpr Reduction kNone = Reduction::kNone;
inline constexpr Reduction kMean = Reduction::kMean;
inline constexpr Reduction kSum = Reduction::kSum;

struct MseLossOptions {
  Reduction reduction = kMean;
};

/// The squared difference. The two broadcast, so [n, 1] against [n] compares every pair.
Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options = {});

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
