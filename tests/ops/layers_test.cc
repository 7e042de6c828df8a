// Norms, attention and resizing, where they are easiest to get wrong.

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(RmsNorm, StaysOnTheTape) {
  const Tensor x = leaf({3, 4});
  rms_norm(x, {2}, {}, 0).sum().backward();
  EXPECT_TRUE(holds(x.grad(), {0.045255, -0.033941}, 1e-6));
}

TEST(Norms, LoseNothingToALargeMean) {
  const Tensor x = (arange(4096) % 2 * 2 + 9999).to(kFloat32);
  const Tensor expected = x - 10000;
  EXPECT_TRUE(matches(layer_norm(x, {4096}, {}, {}, 0), expected, 1e-6));
  EXPECT_TRUE(matches(group_norm(x.view({1, 2, -1}), 1, {}, {}, 0).flatten(), expected, 1e-6));
  EXPECT_TRUE(
      matches(batch_norm(x.view({-1, 1}), {}, {}, {}, {}, true, 0.1, 0).flatten(), expected, 1e-6));
  EXPECT_TRUE(matches(batch_norm(x.view({2, 1, -1}), {}, {}, {}, {}, true, 0.1, 0).flatten(),
                      expected, 1e-6));
}

TEST(BatchNorm, NeedsSeveralValuesAChannelOnlyInTraining) {
  const Tensor x = tensor({{3.0, 5.0}});
  const Tensor mean = ones({2});
  const Tensor variance = full({2}, 4.0);
  EXPECT_ERROR(
      kShape,
      "batch_norm: training needs more than one value for each channel, but the input is [1, 2]",
      batch_norm(x, {}, {}, mean, variance, true));
  EXPECT_ERROR(kShape, "instance_norm: training needs more", instance_norm(ones({4, 2, 1})));
  EXPECT_ERROR(kValue, "outside training", batch_norm(x, {}, {}, {}, {}, false));
  EXPECT_TRUE(holds(batch_norm(x, {}, {}, mean, variance, false, 0.1, 0), {1, 2}));
  EXPECT_TRUE(holds(cat({mean, variance}), {1, 1, 4, 4}));
}

TEST(Norms, OfNarrowFloatsTakeWideWeightsAndDoNotOverflow) {
  const Tensor weight = ones({2}).requires_grad_();
  const Tensor y = layer_norm(tensor({-60000.0, 60000.0}, kFloat16), {2}, weight);
  y.sum().backward();
  EXPECT_TRUE(matches(y, tensor({-1.0, 1.0}, kFloat16)));
  EXPECT_TRUE(matches(weight.grad(), tensor({-1.0, 1.0}), 1e-6));
}

/// In plain ops. `allowed` must leave every query a key.
Tensor plain_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& allowed) {
  const int64_t sharing = q.size(1) / k.size(1);
  const Tensor scores = matmul(q, k.repeat_interleave(sharing, 1).mT()) / std::sqrt(q.size(-1));
  return matmul(scores.masked_fill(~allowed, -kInf).softmax(-1), v.repeat_interleave(sharing, 1));
}

TEST(Attention, IsTheSameAcrossTilesAndSharedHeads) {
  manual_seed(0);
  for (const int64_t shared : {1, 2, 4}) {
    for (const bool causal : {false, true}) {
      const std::vector x{(randn({1, 4, 300, 8}, kFloat64) * 4).requires_grad_(),
                          randn({1, shared, 530, 8}, kFloat64).requires_grad_(),
                          randn({1, shared, 530, 3}, kFloat64).requires_grad_()};
      // Half of the queries see nothing in their first tile.
      const Tensor mask = ((rand({300, 530}) < 0.7) &
                           ((arange(530) >= 256) | (arange(300).unsqueeze(1) % 2 == 0))) |
                          eye(530, kBool).slice(0, 0, 300);
      const Tensor actual = scaled_dot_product_attention(
          x[0], x[1], x[2], {.attn_mask = mask, .is_causal = causal, .enable_gqa = true});
      const Tensor expected = plain_attention(x[0], x[1], x[2], causal ? mask.tril() : mask);
      EXPECT_TRUE(matches(actual, expected, 1e-12));
      const GradOptions options{.grad_outputs = {randn_like(actual)}};
      const std::vector<Tensor> gradients = grad(actual, x, options);
      const std::vector<Tensor> wanted = grad(expected, x, options);
      for (size_t i = 0; i < x.size(); ++i)
        EXPECT_TRUE(matches(gradients[i], wanted[i], 1e-11)) << i;
    }
  }
}

TEST(Attention, GivesZerosAndFiniteGradientsForAQueryThatSeesNothing) {
  for (const Tensor& mask :
       {tensor({{true, true}, {false, false}}), tensor({{0.0, 0.0}, {-kInf, -kInf}}),
        leaf({{0, 0}, {-kInf, -kInf}})}) {
    for (const bool create_graph : {false, true}) {
      const Tensor x = ones({2, 2}).requires_grad_();
      const Tensor y = scaled_dot_product_attention(x, x, x, {.attn_mask = mask});
      EXPECT_TRUE(holds(y, {1, 1, 0, 0}));
      EXPECT_TRUE(
          holds(grad(y.sum(), {x}, {.create_graph = create_graph})[0], {0.5, 0.5, 0.5, 0.5}));
    }
  }
}

TEST(Attention, HasTheGradientOfItsResultUnderAHugeFiniteMask) {
  const Tensor v = leaf({{1}, {3}});
  const Tensor y = scaled_dot_product_attention(zeros({1, 1}), zeros({2, 1}), v,
                                                {.attn_mask = full({1, 2}, -1e30)});
  EXPECT_TRUE(holds(y, {2}));
  EXPECT_TRUE(holds(grad(y, {v})[0], {0.5, 0.5}));
}

TEST(Attention, DropsTheSameWeightsInEveryTileOfBothPasses) {
  const Tensor v = eye(300, kFloat64).requires_grad_();
  const Tensor weights = scaled_dot_product_attention(
      randn({100, 2}, kFloat64), randn({300, 2}, kFloat64), v, {.dropout_p = 0.25});
  EXPECT_NEAR((weights == 0).mean(kFloat64).item<double>(), 0.25, 0.02);
  for (const bool create_graph : {false, true}) {
    const Tensor dv =
        grad(weights.sum(), {v}, {.retain_graph = true, .create_graph = create_graph})[0];
    EXPECT_TRUE(matches(dv.select(1, 0), weights.sum(0), 1e-12));
  }
}

TEST(Attention, LaysItsResultOutAsTheQuery) {
  const Tensor split = randn({2, 70, 3, 8}).transpose(1, 2);
  const Tensor dense = split.contiguous();
  const Tensor result = scaled_dot_product_attention(split, dense, dense);
  const Tensor expected = scaled_dot_product_attention(dense, dense, dense);
  EXPECT_TRUE(result.transpose(1, 2).is_contiguous());
  EXPECT_TRUE(expected.is_contiguous());
  EXPECT_TRUE(result.equal(expected));
}

TEST(Attention, TakesMemoryLinearInTheLength) {
  constexpr int64_t kLength = 2048;
  const Tensor x = randn({1, 1, kLength, 4}).requires_grad_();
  const Tensor padding = ones({kLength}, kBool).expand({kLength, kLength});
  reset_peak_memory();
  const size_t before = memory_stats().bytes_in_use;
  scaled_dot_product_attention(x, x, x, {.attn_mask = padding, .dropout_p = 0.1, .is_causal = true})
      .sum()
      .backward();
  // Even one byte for each pair of positions would be four times this.
  EXPECT_LT(memory_stats().peak_bytes - before, kLength * kLength / 4);
}

TEST(Rope, MakesScoresDependOnlyOnDistance) {
  const Tensor q = randn({1, 8});
  const Tensor k = randn({1, 8});
  const auto score = [&](int64_t at) {
    return (rope(q, {.offset = at + 5}) * rope(k, {.offset = at})).sum();
  };
  EXPECT_TRUE(matches(score(1'000'000), score(0), 1e-5));
  EXPECT_TRUE(holds(rope(tensor({{1.0, 0.0}}), {.offset = 1}), {std::cos(1), std::sin(1)}, 1e-7));
}

TEST(TripletMarginLoss, AddsEpsToEachDifference) {
  const Tensor one = ones({1, 1});
  EXPECT_TRUE(holds(triplet_margin_loss(one * 0, one, -one, {.eps = 0.25}), {1 + 0.75 - 1.25}));
}

TEST(Arguments, OfLayersAreChecked) {
  const Tensor x = ones({1, 4, 3, 3});
  EXPECT_ERROR(kShape,
               "layer_norm: the input [1, 4, 3, 3] does not end in the normalized_shape [4]",
               layer_norm(x, {4}));
  EXPECT_ERROR(kValue, "4 channels of [1, 4, 3, 3] into 3 groups", group_norm(x, 3));
  EXPECT_ERROR(kShape, "set enable_gqa",
               scaled_dot_product_attention(x, x.slice(1, 2), x.slice(1, 2)));
  EXPECT_ERROR(kShape, "which does not divide",
               scaled_dot_product_attention(x, x.slice(1, 1), x.slice(1, 1), {.enable_gqa = true}));
  EXPECT_ERROR(kShape, "even number of the 3 features", rope(x));
  EXPECT_ERROR(kValue, "either a size or a scale_factor", interpolate(x, {}));
  EXPECT_ERROR(kValue, "but got \"cubic\"", interpolate(x, {.size = 2, .mode = "cubic"}));
  EXPECT_ERROR(kShape, "the mode linear is for a 3-d input",
               interpolate(x, {.size = 2, .mode = "linear"}));
  EXPECT_ERROR(kValue, "needs a stride of 1", conv2d(x, x, {}, {.stride = 2, .padding = "same"}));
  EXPECT_ERROR(kValue, "output_padding from 0 to below the stride 2",
               conv_transpose2d(x, ones({4, 1, 1, 1}), {}, {.stride = 2, .output_padding = 2}));
  EXPECT_ERROR(kShape, "conv3d: a kernel that reaches over a depth of 5",
               conv3d(x, ones({1, 1, 5, 1, 1})));
}

double flops_of(Profile& profile, const std::string& op) {
  double total = 0;
  for (const ProfileRow& row : profile.by_op()) total += row.name == op ? row.flops : 0;
  return total;
}

TEST(Flops, OfAttentionAreThoseOfItsProductsAndHalfOfThemIfCausal) {
  for (const bool causal : {false, true}) {
    const Tensor query = ones({2, 3, 5, 4}).requires_grad_();
    Profile profile;
    scaled_dot_product_attention(query, ones({2, 3, 7, 4}), ones({2, 3, 7, 6}),
                                 {.is_causal = causal})
        .sum()
        .backward();
    const double for_each_feature = (causal ? 1 : 2) * (2 * 3 * 5 * 7);
    EXPECT_EQ(flops_of(profile, "attention"), for_each_feature * (4 + 6));
    EXPECT_EQ(flops_of(profile, "attention_grad"), for_each_feature * (3 * 4 + 2 * 6));
  }
}

TEST(Flops, OfRecurrentAndQuantisedLayersAreThoseOfTheirProducts) {
  const nn::LSTM lstm(2, 3);
  const Tensor weight = quantize(ones({5, 32}), Quantization::kQ4_0);
  Profile profile;
  lstm(ones({7, 5, 2})).output.sum().backward();
  linear(ones({3, 32}), weight);
  for (const char* op : {"recurrent", "recurrent_grad"})
    EXPECT_EQ(flops_of(profile, op), 2 * 7 * 5 * (4 * 3) * 3) << op;
  EXPECT_EQ(flops_of(profile, "quantized_matmul"), 2 * 3 * 5 * 32);
}

TEST(Interpolate, ScalesADynamicSizeByAWholeFactorOrAnExactFraction) {
  const Graph graph = trace(
      [](const Tensor& x) {
        return std::vector{interpolate(x, {.scale_factor = 2}),
                           interpolate(x, {.scale_factor = 1.5})};
      },
      {ones({1, 1, 4})}, {.dynamic = {{.dim = 2, .name = "length"}}});
  const std::vector<Tensor> results = graph.run({arange(3.0).view({1, 1, 3})});
  EXPECT_TRUE(holds(results[0], {0, 0, 1, 1, 2, 2}));
  EXPECT_TRUE(holds(results[1], {0, 0, 1, 2}));
}

}  // namespace
}  // namespace keen::test
