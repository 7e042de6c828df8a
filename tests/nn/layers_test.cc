// What tests/interop cannot compare with PyTorch: errors, caches, traces and Keen's own choices.

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(BatchNorm, NeedsSeveralValuesAChannelOnlyInTraining) {
  nn::BatchNorm1d norm(2, {.eps = 0});
  EXPECT_ERROR(kShape, "BatchNorm1d", norm(ones({1, 2})));
  EXPECT_TRUE(holds(norm.num_batches_tracked, {0}));
  norm.eval();
  EXPECT_TRUE(holds(norm(tensor({{1.0, 2.0}})), {1, 2}));
}

TEST(BatchNorm, CountsACheckpointedBatchOnce) {
  const nn::BatchNorm1d norm(1);
  checkpoint([&](const Tensor& x) { return norm(x).square(); }, leaf({{1}, {3}})).sum().backward();
  EXPECT_TRUE(holds(norm.running_mean, {0.2}, 1e-7));
  EXPECT_TRUE(holds(norm.num_batches_tracked, {1}));
}

TEST(Dropout, DropsElementsOrWholeChannelsOnlyInTraining) {
  manual_seed(0);
  nn::Dropout drop({.p = 0.75});
  const Tensor y = drop(ones({4000}));
  EXPECT_TRUE(((y == 0) | (y == 4)).all().item<bool>());
  EXPECT_NEAR(y.mean().item<double>(), 1, 0.1);
  drop.eval();
  EXPECT_TRUE(holds(drop(ones({2})), {1, 1}));
  for (const Tensor& x : {ones({40, 3, 3}), ones({5, 8, 3, 3})}) {
    const Tensor sums = nn::Dropout2d()(x).sum({-2, -1});
    EXPECT_TRUE(((sums == 0) | (sums == 18)).all().item<bool>());
    EXPECT_TRUE(holds(stack({sums.min(), sums.max()}), {0, 18}));
  }
}

TEST(Layers, NameWhatIsWrong) {
  const Tensor x = ones({3, 2, 4});
  EXPECT_ERROR(kIndex, "-1", nn::Embedding(3, 2)(tensor({-1})));
  EXPECT_ERROR(kIndex, "padding_idx 3", nn::Embedding(3, 2, {.padding_idx = 3}));
  EXPECT_ERROR(kIndex, "10", nn::CrossEntropyLoss()(ones({1, 10}), tensor({10})));
  EXPECT_ERROR(kDtype, "Linear", nn::Linear(2, 2, {.dtype = kInt32}));
  EXPECT_ERROR(kValue, "\"mirror\"", nn::Conv1d(2, 2, 3, {.padding_mode = "mirror"}));
  EXPECT_ERROR(kValue, "stride 1", nn::Conv2d(2, 2, 3, {.stride = 2, .padding = "same"}));
  EXPECT_ERROR(kShape, "BatchNorm2d: the input [3, 2, 4]", nn::BatchNorm2d(2)(x));
  EXPECT_ERROR(kShape, "expected 3 channels", nn::InstanceNorm1d(3)(x));
  EXPECT_ERROR(kValue, "5 channels into 2 groups", nn::GroupNorm(2, 5));
  EXPECT_ERROR(kShape, "LSTM: expected an input [length, batch, 5]", nn::LSTM(5, 2)(x));
  EXPECT_ERROR(kShape, "state of shape [1, 2, 6]", nn::GRU(4, 6)(x, ones({2, 6})));
  EXPECT_ERROR(kValue, "but got 4", nn::GRU(4, 6)(x, {}, tensor({1, 4})));
  EXPECT_ERROR(kShape, "lengths of shape [2]", nn::GRU(4, 6)(x, {}, tensor({1})));
  EXPECT_ERROR(kDtype, "GRU", nn::GRU(4, 6)(x.to(kFloat64)));
  EXPECT_ERROR(kValue, "\"gelu\"", nn::RNN(4, 6, {.nonlinearity = "gelu"}));
  EXPECT_ERROR(kValue, "4 features into 3 heads", nn::MultiheadAttention(4, 3));
  EXPECT_ERROR(kShape, "a value for each key", nn::MultiheadAttention(4, 2)(x, x, x.slice(0, 1)));
  EXPECT_ERROR(kShape, "key_padding_mask of shape [2, 3]",
               nn::MultiheadAttention(4, 2)(x, x, x, {.key_padding_mask = ones({3, 2}, kBool)}));
}

TEST(Recurrent, IgnoresWhateverThePaddingHolds) {
  const nn::LSTM lstm(2, 3, {.bidirectional = true});
  const Tensor x = randn({4, 2, 2});
  x.slice(0, 3).fill_(kNaN);
  const auto [output, state] = lstm(x, {}, tensor({3, 0}));
  const auto [alone, alone_state] = lstm(x.slice(0, 0, 3).select(1, 0));
  EXPECT_TRUE(matches(output.slice(0, 0, 3).select(1, 0), alone, 1e-6));
  EXPECT_TRUE(matches(state.c.select(1, 0), alone_state.c, 1e-6));
  EXPECT_FALSE(output[3].any().item<bool>() || output.select(1, 1).any().item<bool>());
  output.sum().backward();
  for (const Tensor& weight : lstm.parameters())
    EXPECT_TRUE(isfinite(weight.grad()).all().item<bool>());
}

TEST(Recurrent, GivesItsStateBackForNoSteps) {
  const nn::GRU gru(2, 3);
  const Tensor h = randn({1, 2, 3}).requires_grad_();
  const auto [output, state] = gru(empty({0, 2, 2}), h);
  EXPECT_EQ(output.sizes(), Ints({0, 2, 3}));
  (state * 2).sum().backward();
  EXPECT_TRUE(matches(h.grad(), full_like(h, 2)));
}

TEST(Recurrent, SharesEachStepOfALargeLayerAsItsCellWouldCompute) {
  const nn::LSTM lstm(3, 300);
  const Tensor x = randn({3, 5, 3}).requires_grad_();
  const nn::RecurrentWeights& w = lstm.weights[0];
  Tensor h = zeros({5, 300});
  Tensor c = h;
  for (const Tensor& step : x.unbind()) {
    const auto gates =
        (linear(step, w.weight_ih, w.bias_ih) + linear(h, w.weight_hh, w.bias_hh)).chunk(4, 1);
    c = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
    h = sigmoid(gates[3]) * tanh(c);
  }
  const Tensor last = lstm(x).state.h[0];
  EXPECT_TRUE(matches(last, h, 1e-5));
  EXPECT_TRUE(matches(grad(last.sum(), {x})[0], grad(h.sum(), {x})[0], 1e-5));
}

TEST(SequenceLayers, TraceWithAnOpenLengthAndBatch) {
  const nn::LSTM lstm(4, 2, {.batch_first = true, .bidirectional = true});
  const nn::TransformerEncoderLayer block(
      4, 2, {.dim_feedforward = 8, .dropout = 0, .batch_first = true});
  const auto model = [&](const Tensor& x) {
    const Tensor y = block(lstm(x).output, {.is_causal = true});
    return block.self_attn(y, y, y, {.is_causal = true}).output;
  };
  const Graph graph = trace(model, {randn({2, 10, 4})},
                            {.dynamic = {{.input = 0, .dim = 0, .name = "batch"},
                                         {.input = 0, .dim = 1, .name = "length"}}});
  const Tensor x = randn({3, 5, 4});
  EXPECT_TRUE(matches(graph.run({x})[0], model(x), 1e-5));
}

TEST(Attention, GivesAQueryThatSeesNothingZerosAndFiniteGradients) {
  const nn::MultiheadAttention attention(4, 2);
  const Tensor x = randn({3, 2, 4}).requires_grad_();
  for (const bool need_weights : {false, true}) {
    const Tensor hidden = tensor({{1, 1, 1}, {0, 0, 1}}) == 1;
    const Tensor y = attention(x, x, x, {hidden, need_weights}).output;
    EXPECT_TRUE(matches(y.select(1, 0), zeros({3, 4})));
    EXPECT_TRUE(isfinite(grad(y.sum(), {x})[0]).all().item<bool>());
  }
}

TEST(KVCache, GivesInPiecesWhatTheWholeSequenceGives) {
  const nn::TransformerDecoder decoder({4, 2, {.dim_feedforward = 8, .dropout = 0}}, 2);
  const Tensor x = randn({12, 2, 4}).requires_grad_();
  const Tensor memory = randn({3, 2, 4});
  const Tensor padding = (arange(12) == 1).expand({2, 12});
  const Tensor whole = decoder(x, memory, {.tgt_key_padding_mask = padding, .tgt_is_causal = true});
  const auto in_pieces = [&] {
    std::vector<nn::KVCache> caches;
    std::vector<Tensor> outputs;
    int64_t end = 0;
    for (const Tensor& piece : x.split({2, 1, 1, 1, 3, 4})) {
      end += piece.size(0);
      outputs.push_back(decoder(piece, memory,
                                {.tgt_key_padding_mask = padding.slice(1, 0, end),
                                 .tgt_is_causal = true,
                                 .cache = &caches}));
    }
    EXPECT_EQ(caches.at(1).length(), 12);
    return cat(outputs);
  };
  EXPECT_TRUE(matches(grad(sin(in_pieces()).sum(), {x})[0], grad(sin(whole).sum(), {x})[0], 1e-4));
  const NoGradGuard no_grad;
  EXPECT_TRUE(matches(in_pieces(), whole, 1e-5));
}

TEST(KVCache, LetsOnlyTheQueriesHaveAGradient) {
  const nn::MultiheadAttention attention(4, 2);
  attention.requires_grad_(false);
  const Tensor queries = randn({3, 1, 4}).requires_grad_();
  const Tensor keys = randn({3, 1, 4});
  nn::KVCache cache;
  Tensor sum = zeros({});
  for (int64_t i = 0; i < 3; ++i) {
    sum = sum + attention(queries[i], keys[i], keys[i], {.cache = &cache}).output.sum();
  }
  const Tensor whole = attention(queries, keys, keys, {.is_causal = true}).output;
  EXPECT_TRUE(matches(grad(sum, {queries})[0], grad(whole.sum(), {queries})[0], 1e-5));
}

TEST(KVCache, CopiesGoOnByThemselves) {
  const auto row = [](double value) { return full({1, 1, 1, 1}, value); };
  nn::KVCache cache;
  const Tensor first = cache.append(row(1), row(1)).keys;
  nn::KVCache branch = cache;
  const Tensor kept = cache.append(row(2), row(2)).keys;
  EXPECT_TRUE(kept.is_alias_of(first));
  EXPECT_TRUE(holds(branch.append(row(3), row(3)).keys, {1, 3}));
  EXPECT_TRUE(holds(kept, {1, 2}));
  EXPECT_ERROR(kShape, "clear() it", cache.append(ones({2, 1, 1, 1}), ones({2, 1, 1, 1})));
  EXPECT_EQ(cache.length(), 2);
}

TEST(Init, DrawsWithTheSpreadThatEachSchemeNames) {
  manual_seed(0);
  const nn::Parameter w(empty({200, 25, 2, 2}));
  const auto spread = [](const Tensor& x) { return x.std().item<double>(); };
  EXPECT_NEAR(spread(nn::init::kaiming_normal_(w)), std::sqrt(2.0 / 100), 2e-3);
  EXPECT_NEAR(spread(nn::init::kaiming_uniform_(w, 0, "fan_out", "tanh")), 5.0 / 3 / std::sqrt(800),
              1e-3);
  EXPECT_NEAR(spread(nn::init::xavier_normal_(w, 3)), 3 * std::sqrt(2.0 / 900), 2e-3);
  EXPECT_NEAR(nn::init::xavier_uniform_(w).max().item<double>(), std::sqrt(6.0 / 900), 1e-4);
  // A half-normal distribution has the mean sqrt(2 / pi).
  EXPECT_NEAR(nn::init::trunc_normal_(w, 1, 2, 1, 99).mean().item<double>(), 1 + 2 * 0.7979, 0.03);
  EXPECT_GE(w.min().item<double>(), 1);
  EXPECT_ERROR(kValue, "over 6 deviations", nn::init::trunc_normal_(w, 0, 0.01, 1, 2));
  EXPECT_TRUE(w.is_leaf() && w.requires_grad());
  EXPECT_ERROR(kShape, "kaiming_normal_", nn::init::kaiming_normal_(ones({3})));
  EXPECT_ERROR(kValue, "\"swish\"", nn::init::calculate_gain("swish"));
}

TEST(Init, MakesOrthogonalAndIdentityMaps) {
  for (const Shape& shape : {Shape{64, 64}, Shape{3, 2, 4}, Shape{9, 4}}) {
    Tensor m = nn::init::orthogonal_(empty(shape, kFloat64), 2).flatten(1);
    if (m.size(0) > m.size(1)) m = m.t();
    EXPECT_TRUE(matches(m.mm(m.t()), 4 * eye(m.size(0), kFloat64), 1e-13));
  }
  const Tensor x = randn({1, 4, 5});
  const Tensor weight = nn::init::dirac_(empty({4, 2, 3}), 2);
  EXPECT_TRUE(matches(conv1d(x, weight, {}, {.padding = 1, .groups = 2}), x));
  EXPECT_TRUE(holds(nn::init::eye_(empty({2, 3})), {1, 0, 0, 0, 1, 0}));
}

TEST(TransformerLayer, UsesTheActivationThatItIsGiven) {
  for (const auto& [name, at_one] :
       {std::pair("relu", 1.0), std::pair("gelu", 0.8413447), std::pair("gelu_tanh", 0.8411920),
        std::pair("silu", 0.7310586)}) {
    const nn::TransformerEncoderLayer layer(
        1, 1, {.dim_feedforward = 1, .dropout = 0, .activation = name, .norm_first = true});
    for (const Tensor& weight : layer.parameters()) weight.detach().zero_();
    layer.linear1.bias.detach().fill_(1);
    layer.linear2.weight.detach().fill_(1);
    EXPECT_TRUE(holds(layer(zeros({1, 1, 1})), {at_one}, 1e-6)) << name;
  }
}

TEST(TransformerDecoder, EndsWithItsFinalNorm) {
  const nn::TransformerDecoderLayer layer(2, 1, {.dim_feedforward = 1, .norm_first = true});
  // Each layer is then the identity.
  for (const Tensor& weight : layer.parameters()) weight.detach().zero_();
  const nn::TransformerDecoder decoder(layer, 2, nn::LayerNorm(2));
  EXPECT_TRUE(holds(decoder(tensor({{{3.0, 9.0}}}), ones({1, 1, 2})), {-1, 1}, 1e-5));
  EXPECT_EQ(decoder.named_parameters().back().name, "norm.bias");
}

TEST(Sequential, IsAssignedACloneOrAPartOfItselfButNoCopy) {
  nn::Sequential net{nn::Sequential{nn::PReLU(), nn::Flatten()}, nn::Tanh()};
  net.eval();
  nn::Sequential other{nn::ReLU()};
  EXPECT_ERROR(kValue, "clone", other = net);
  EXPECT_EQ(other.size(), 1);
  other = nn::clone(net);
  EXPECT_FALSE(other.is_training());
  net.parameters()[0].detach().zero_();
  other = std::move(other.at<nn::Sequential>(0));
  EXPECT_TRUE(holds(other(tensor({{-8.0, 3.0}})), {-2, 3}));
}

}  // namespace
}  // namespace keen::test
