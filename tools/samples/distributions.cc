// Random ops, whose results must have the distribution that PyTorch's have.

#include "tools/samples/samples.h"

namespace keen::test {

void add_distribution_samples(Samples& samples) {
  const Rows add{samples, kRandom | kConstant};
  const Input matrix{{kN, kM}};
  const Input weights{{6}, 0.1, 3};
  add("rand", {matrix}, OF(rand(a.sizes(), {.device = a.device()})));
  add("randn", {matrix}, OF(randn(a.sizes(), {.device = a.device()})));
  add("rand_like", {matrix}, OF(rand_like(a)));
  add("randn_like", {matrix}, OF(randn_like(a)));
  add("randint", {matrix}, OF(randint(-3, 8, a.sizes(), {.device = a.device()})));
  add("randint_like", {matrix}, OF(randint_like(a, 5)));
  add("randint_like", {matrix}, OF(randint_like(a, 2, 9)));
  add("randperm", {matrix}, OF(randperm(a.numel(), {.device = a.device()}).diff()));
  samples.back().invariant = [](const Tensor& steps) {
    const Tensor order = pad(steps.cumsum(0), {1, 0});
    return signs_of_a_shuffle(order - order.min());
  };
  add("uniform", {matrix}, OF(empty_like(a).uniform_(-1, 3)));
  add("normal", {matrix}, OF(empty_like(a).normal_(1, 0.5)));
  add("normal", {matrix, positive({kN, kM})}, OF((normal(a, b) - a) / b));
  add("exponential", {matrix}, OF(empty_like(a).exponential_(2.5)));
  add("random", {matrix}, OF(empty_like(a).random_(2, 9)));
  add("bernoulli", {probabilities({kN, kM})}, OF(bernoulli(a) * a));
  add("bernoulli", {matrix}, OF(empty_like(a).bernoulli_(0.3)));
  add("bernoulli", {matrix}, OF(a.bernoulli(0.25) + empty_like(a).random_(3)));
  add("multinomial", {weights, matrix}, OF(multinomial(a, b.numel(), true)));
  add("multinomial", {weights, {{kN, 6}}}, OF(multinomial(a.expand_as(b), 1)));
  add("multinomial", {weights, {{kN, 6}}}, OF(multinomial(a.expand_as(b), 3).diff().select(1, 1)));
  add("dropout", {matrix}, OF(dropout(a, 0.3, true)));
  add("dropout", {matrix}, OF(dropout_(a.clone(), 0.6, true)));
  add("feature_dropout", {{{kN, 4, 3}}}, OF(feature_dropout(a, 0.3, true).sum(2)));
  add("scaled_dot_product_attention", {{{kN, 1, 4, 4}}},
      OF(scaled_dot_product_attention(a, a, ones_like(a), {.dropout_p = 0.3}).select(3, 0)));
}

}  // namespace keen::test
