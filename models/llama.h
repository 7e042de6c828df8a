#pragma once

#include <keen/models/language_model.h>
#include <keen/nn/layers/normalization.h>

namespace keen::models {

/// By default the sizes of SmolLM2-135M.
struct LlamaOptions {
  int64_t vocabulary = 49152;
  int64_t context = 8192;
  int64_t width = 576;
  int64_t layers = 30;
  int64_t heads = 9;
  int64_t key_value_heads = 3;
  int64_t head_size = 64;
  int64_t hidden = 1536;
  double eps = 1e-5;
  double rope_base = 100000;
  /// What each pair's frequency is divided by, for a longer context. None by default.
  std::vector<double> rope_divisors = {};
  bool attention_bias = false;
  bool mlp_bias = false;
  double attention_dropout = 0;
  bool ties_embedding = true;
  std::vector<int64_t> end_tokens = {};
  Device device = {};
};

/// Llama 2 and 3, SmolLM and their like, with Hugging Face's names less the leading "model.".
class Llama : public LanguageModel {
  LlamaOptions options_;

 public:
  /// The rotary embedding of some positions, which all layers share.
  class Rotation {
   public:
    Rotation(const LlamaOptions& options, const Tensor& positions);
    /// Turns x [batch, length, heads, size].
    Tensor operator()(const Tensor& x) const;

   private:
    Tensor cosines_, sines_;
  };

  struct Attention : nn::Module {
    explicit Attention(const LlamaOptions& options);
    nn::Linear q_proj, k_proj, v_proj, o_proj;
    KEEN_MODULE(q_proj, k_proj, v_proj, o_proj)
    Tensor forward(const Tensor& x, const Rotation& rotate, nn::KVCache* cache) const;
    int64_t head_size;
    double dropout;
  };

  struct Mlp : nn::Module {
    explicit Mlp(const LlamaOptions& options);
    nn::Linear gate_proj, up_proj, down_proj;
    KEEN_MODULE(gate_proj, up_proj, down_proj)
    Tensor forward(const Tensor& x) const;
  };

  struct Block : nn::Module {
    explicit Block(const LlamaOptions& options);
    nn::RMSNorm input_layernorm, post_attention_layernorm;
    Attention self_attn;
    Mlp mlp;
    KEEN_MODULE(self_attn, mlp, input_layernorm, post_attention_layernorm)
    Tensor forward(const Tensor& x, const Rotation& rotate, nn::KVCache* cache) const;
  };

  /// With random weights.
  explicit Llama(const LlamaOptions& options);
  explicit Llama(const Pretrained& files);
  /// Such as "HuggingFaceTB/SmolLM2-135M-Instruct": see Pretrained.
  static Llama from_pretrained(const std::string& name, const PretrainedOptions& options = {}) {
    return Llama(Pretrained(name, options));
  }

  nn::Embedding embed_tokens;
  std::vector<Block> layers;
  nn::RMSNorm norm;
  nn::Linear lm_head;
  KEEN_MODULE(embed_tokens, layers, norm, lm_head)

  Tensor features(const Tensor& ids, Cache* cache) const override;
  Tensor logits(const Tensor& features) const override { return lm_head(features); }
  int64_t context_length() const override { return options_.context; }
  std::vector<int64_t> end_tokens() const override { return options_.end_tokens; }
};

}  // namespace keen::models
