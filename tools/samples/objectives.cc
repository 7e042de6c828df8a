// Losses and distances.

#include "tools/samples/samples.h"

namespace keen::test {
namespace {

const Input kMatrix{{kN, kM}};
const Input kShares = probabilities({kN, kM});
const Input kWeights = constant(positive({kM}));

Input signs(Index sizes) { return constant(patterned(std::move(sizes), Pattern::kSigns)); }

void add_regression(const Rows& add) {
  add("mse_loss", {kMatrix, kMatrix}, OF(mse_loss(a, b)));
  add("l1_loss", {kMatrix, kMatrix}, OF(l1_loss(a, b, {.reduction = kSum})));
  add("huber_loss huber", {kMatrix, kMatrix}, OF(huber_loss(a, b, {.delta = 1.5})));
  add("smooth_l1_loss", {kMatrix, kMatrix},
      OF(smooth_l1_loss(a, b, {.reduction = kNone, .beta = 0.5})));
  add("smooth_l1_loss", {kMatrix, kMatrix},
      OF(smooth_l1_loss(a, b, {.reduction = kSum, .beta = 0})));
  add("poisson_nll_loss", {kMatrix, positive({kN, kM})}, OF(poisson_nll_loss(a, b)));
  add("poisson_nll_loss", {positive({kN, kM}), positive({kN, kM})},
      OF(poisson_nll_loss(a, b, {.log_input = false, .full = true, .reduction = kNone})));
  add("poisson_nll_loss", {positive({kN, kM}), positive({kN, kM})},
      OF(poisson_nll_loss(a, b, {.log_input = false, .eps = 0.5, .reduction = kSum})));
  add("gaussian_nll_loss", {kMatrix, kMatrix, positive({kN, kM})}, OF(gaussian_nll_loss(a, b, c)));
  add("gaussian_nll_loss", {kMatrix, kMatrix, constant(positive({kN}))},
      OF(gaussian_nll_loss(a, b, c, {.full = true, .eps = 1, .reduction = kNone})));
}

void add_classification(const Rows& add) {
  const Input labels = places({kN}, kM);
  add("binary_cross_entropy", {kShares, kShares}, OF(binary_cross_entropy(a, b)));
  add("binary_cross_entropy", {kShares, kShares, kWeights},
      OF(binary_cross_entropy(a, b, {.weight = c, .reduction = kNone})));
  add("binary_cross_entropy_with_logits", {kMatrix, kShares},
      OF(binary_cross_entropy_with_logits(a, b)));
  add("binary_cross_entropy_with_logits", {kMatrix, kShares, kWeights, kWeights},
      OF(binary_cross_entropy_with_logits(a, b,
                                          {.weight = c, .reduction = kSum, .pos_weight = d})));
  add("soft_margin_loss", {kMatrix, signs({kN, kM})}, OF(soft_margin_loss(a, b)));
  add("soft_margin_loss", {kMatrix, signs({kN, kM})},
      OF(soft_margin_loss(a, b, {.reduction = kSum})));
  add("kl_div", {kMatrix, kShares}, OF(kl_div(a, b, {.reduction = kBatchMean})));
  add("kl_div", {kMatrix, kMatrix}, OF(kl_div(a, b, {.reduction = kNone, .log_target = true})));
  add("nll_loss", {kMatrix, labels}, OF(nll_loss(a, b)));
  add("nll_loss", {{{kN, kM, 3}}, places({kN, 3}, kM), kWeights},
      OF(nll_loss(a, b, {.weight = c, .ignore_index = 1})));
  add("cross_entropy", {kMatrix, labels}, OF(cross_entropy(a, b)));
  add("cross_entropy", {{{kM}}, places({}, kM)}, OF(cross_entropy(a, b, {.reduction = kSum})));
  add("cross_entropy", {kMatrix, labels, kWeights},
      OF(cross_entropy(a, b, {.weight = c, .ignore_index = 2, .label_smoothing = 0.25})));
  add("cross_entropy", {{{kN, kM, kM}}, places({kN, kM}, kM)},
      OF(cross_entropy(a, b, {.ignore_index = 0, .reduction = kNone})));
  add("cross_entropy", {kMatrix, kShares, kWeights},
      OF(cross_entropy(a, b, {.weight = c, .label_smoothing = 0.125})));
}

void add_distances(const Rows& add) {
  add("cosine_similarity", {kMatrix, kMatrix}, OF(cosine_similarity(a, b)));
  // As in PyTorch, the gradient of a vector shorter than eps is not that of finite differences.
  add("cosine_similarity", {{{kM, kN}}, {{kM, kN}}}, OF(cosine_similarity(a, b, 0, 2.5)), kHeavy);
  add("pairwise_distance", {kMatrix, {{kM}}}, OF(pairwise_distance(a, b)));
  add("pairwise_distance", {kMatrix, kMatrix}, OF(pairwise_distance(a, b, 3, 0.25, true)));
  add("margin_ranking_loss", {{{kN}}, {{kN}}, signs({kN})},
      OF(margin_ranking_loss(a, b, c, {.margin = 0.5})));
  add("margin_ranking_loss", {{{kN}}, {{kN}}, signs({kN})},
      OF(margin_ranking_loss(a, b, c, {.margin = 1.5, .reduction = kSum})));
  add("cosine_embedding_loss", {kMatrix, kMatrix, signs({kN})},
      OF(cosine_embedding_loss(a, b, c, {.margin = -0.3, .reduction = kNone})));
  add("hinge_embedding_loss", {kMatrix, signs({kN, kM})}, OF(hinge_embedding_loss(a, b)));
  add("hinge_embedding_loss", {kMatrix, signs({kN, kM})},
      OF(hinge_embedding_loss(a, b, {.margin = 0.5, .reduction = kNone})));
  add("triplet_margin_loss", {kMatrix, kMatrix, kMatrix},
      OF(triplet_margin_loss(a, b, c, {.swap = true, .reduction = kNone})));
  // With a large eps, a distance depends on the order of its two points.
  add("triplet_margin_loss", {kMatrix, kMatrix, kMatrix},
      OF(triplet_margin_loss(
          a, b, c, {.margin = 2.5, .p = 3, .eps = 0.25, .swap = true, .reduction = kNone})));
  add("triplet_margin_loss", {kMatrix, kMatrix, kMatrix},
      OF(triplet_margin_loss(a, b, c, {.margin = 4.125, .p = 1, .eps = 0.25})));
}

}  // namespace

void add_objective_samples(Samples& samples) {
  for (const auto add : {add_regression, add_classification, add_distances}) add({samples, kSums});
}

}  // namespace keen::test
