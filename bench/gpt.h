#pragma once

#include <keen/keen.h>

namespace bench {

/// The transformer of gpt_step, from tokens [batch, length] to scores [batch * length,
/// kVocabulary], for a length up to kLength.
struct Gpt : keen::nn::Module {
  static constexpr int64_t kWidth = 128;
  static constexpr int64_t kHeads = 4;
  static constexpr int64_t kLength = 128;
  static constexpr int64_t kVocabulary = 256;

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
      return x + down(gelu(up(norm2(x))));
    }
  };

  keen::nn::Parameter tokens{keen::zeros({kVocabulary, kWidth})};
  keen::nn::Parameter positions{keen::zeros({kLength, kWidth})};
  std::vector<Block> blocks = std::vector<Block>(4);
  keen::nn::LayerNorm norm{kWidth};
  keen::nn::Linear head{kWidth, kVocabulary};
  KEEN_MODULE(tokens, positions, blocks, norm, head)

  keen::Tensor forward(const keen::Tensor& text) {
    keen::Tensor x = embedding(tokens, text) + positions.narrow(0, 0, text.sym_size(1));
    for (Block& block : blocks) x = block(x);
    return head(norm(x)).flatten(0, 1);
  }
};

}  // namespace bench
