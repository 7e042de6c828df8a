#pragma once

#include <keen/keen.h>

namespace bench {

struct GptSizes {
  int64_t width;
  int64_t heads;
  int64_t length;
  int64_t vocabulary;
  size_t blocks;
  /// As in GPT-2, the embedding scores the tokens too, and the GELU is that with tanh.
  bool is_gpt2;
};

/// A transformer from tokens [batch, length] to scores [batch * length, kVocabulary], for a length
/// up to kLength.
template <GptSizes kSizes>
struct Transformer : keen::nn::Module {
  static constexpr int64_t kWidth = kSizes.width;
  static constexpr int64_t kHeads = kSizes.heads;
  static constexpr int64_t kLength = kSizes.length;
  static constexpr int64_t kVocabulary = kSizes.vocabulary;

  struct Block : Module {
    keen::nn::LayerNorm norm1{kWidth}, norm2{kWidth};
    keen::nn::Linear qkv{kWidth, 3 * kWidth}, out{kWidth, kWidth};
    keen::nn::Linear up{kWidth, 4 * kWidth}, down{4 * kWidth, kWidth};
    KEEN_MODULE(norm1, norm2, qkv, out, up, down)

    keen::Tensor forward(keen::Tensor x) {
      const auto heads = qkv(norm1(x)).unflatten(2, {3 * kHeads, -1}).transpose(1, 2).chunk(3, 1);
      const auto y =
          scaled_dot_product_attention(heads[0], heads[1], heads[2], {.is_causal = true});
      x = x + out(y.transpose(1, 2).flatten(2));
      return x + down(gelu(up(norm2(x)), kSizes.is_gpt2 ? "tanh" : "none"));
    }
  };

  keen::nn::Parameter tokens{keen::zeros({kVocabulary, kWidth})};
  keen::nn::Parameter positions{keen::zeros({kLength, kWidth})};
  std::vector<Block> blocks = std::vector<Block>(kSizes.blocks);
  keen::nn::LayerNorm norm{kWidth};
  std::optional<keen::nn::Linear> head =
      kSizes.is_gpt2 ? std::nullopt : std::optional(keen::nn::Linear(kWidth, kVocabulary));
  KEEN_MODULE(tokens, positions, blocks, norm, head)

  keen::Tensor forward(const keen::Tensor& text) {
    keen::Tensor x = embedding(tokens, text) + positions.narrow(0, 0, text.sym_size(1));
    for (Block& block : blocks) x = block(x);
    return (head ? (*head)(norm(x)) : linear(norm(x), tokens)).flatten(0, 1);
  }
};

/// That of gpt_step.
using Gpt = Transformer<GptSizes{128, 4, 128, 256, 4, false}>;
/// GPT-2 of 124 million parameters, with no dropout. That of keen::models would bring libcurl into
/// the bundle.
using Gpt2 = Transformer<GptSizes{768, 12, 1024, 50257, 12, true}>;

}  // namespace bench
