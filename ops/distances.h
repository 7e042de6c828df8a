#pragma once

// How far apart vectors are, and the losses that are built on that.

#include <keen/ops/losses.h>

namespace keen {

/// The cosine of the angle between the vectors along `dim`, each taken to be at least `eps` long.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim = 1, double eps = 1e-8);
/// The `p`-norm of a - b + eps along the last dimension.
Tensor pairwise_distance(const Tensor& a, const Tensor& b, double p = 2, double eps = 1e-6,
                         bool keepdim = false);

struct MarginLossOptions {
  double margin = 0;
  Reduction reduction = kMean;
};

/// By how much `a` fails to be `margin` above `b` where the target is 1, or below it where that is
/// -1.
Tensor margin_ranking_loss(const Tensor& a, const Tensor& b, const Tensor& target,
                           const MarginLossOptions& options = {});
/// For each pair of rows, 1 - their cosine where the target is 1, and what that has above `margin`
/// where it is -1.
Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& target,
                             const MarginLossOptions& options = {});

struct HingeEmbeddingLossOptions {
  double margin = 1;
  Reduction reduction = kMean;
};

/// A distance where the target is 1, and what it lacks of `margin` where that is -1.
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target,
                            const HingeEmbeddingLossOptions& options = {});

struct TripletMarginLossOptions {
  double margin = 1;
  double p = 2;
  double eps = 1e-6;
  /// Measures `negative` from `positive` if that is the nearer.
  bool swap = false;
  Reduction reduction = kMean;
};

/// By how much `negative` fails to be `margin` further from the anchor than `positive` is.
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const TripletMarginLossOptions& options = {});

}  // namespace keen
