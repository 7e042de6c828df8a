#pragma once

#include <keen/models/language_model.h>
#include <keen/nn/layers/normalization.h>

namespace keen::models {

/// By default that of 124 million parameters.
struct Gpt2Options {
  int64_t vocabulary = 50257;
  int64_t context = 1024;
  int64_t width = 768;
  int64_t layers = 12;
  int64_t heads = 12;
  std::optional<int64_t> hidden = {};  ///< Four times the width by default.
  double eps = 1e-5;
  double embedding_dropout = 0.1;
  double attention_dropout = 0.1;
  double residual_dropout = 0.1;
  bool ties_embedding = true;
  std::vector<int64_t> end_tokens = {50256};
  Device device = {};
};

/// Its members have Hugging Face's names, but each matrix is a Linear's, [out, in].
class Gpt2 : public LanguageModel {
  Gpt2Options options_;

 public:
  struct Attention : nn::Module {
    explicit Attention(const Gpt2Options& options);
    nn::Linear c_attn, c_proj;
    KEEN_MODULE(c_attn, c_proj)
    Tensor forward(const Tensor& x, nn::KVCache* cache) const;
    int64_t heads;
    double dropout;
  };

  struct Mlp : nn::Module {
    explicit Mlp(const Gpt2Options& options);
    nn::Linear c_fc, c_proj;
    KEEN_MODULE(c_fc, c_proj)
    Tensor forward(const Tensor& x) const;
  };

  struct Block : nn::Module {
    explicit Block(const Gpt2Options& options);
    nn::LayerNorm ln_1, ln_2;
    Attention attn;
    Mlp mlp;
    KEEN_MODULE(ln_1, attn, ln_2, mlp)
    Tensor forward(const Tensor& x, nn::KVCache* cache) const;
    double dropout;
  };

  /// With random weights.
  explicit Gpt2(const Gpt2Options& options);
  explicit Gpt2(const Pretrained& files);
  /// Such as "openai-community/gpt2": see Pretrained.
  static Gpt2 from_pretrained(const std::string& name, const PretrainedOptions& options = {}) {
    return Gpt2(Pretrained(name, options));
  }

  nn::Embedding wte, wpe;
  std::vector<Block> h;
  nn::LayerNorm ln_f;
  nn::Linear lm_head;
  KEEN_MODULE(wte, wpe, h, ln_f, lm_head)

  Tensor features(const Tensor& ids, Cache* cache) const override;
  Tensor logits(const Tensor& features) const override { return lm_head(features); }
  int64_t context_length() const override { return options_.context; }
  std::vector<int64_t> end_tokens() const override { return options_.end_tokens; }
};

}  // namespace keen::models
