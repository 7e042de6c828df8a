#include <keen/models/gpt2.h>

#include <keen/keen.h>

#include <cmath>

namespace keen::models {
namespace {

Gpt2Options options_of(const Config& config) {
  config.require<std::string>("model_type", "gpt2");
  config.require<std::string>("activation_function", "gelu_new");
  config.require("scale_attn_weights", true);
  config.require("scale_attn_by_inverse_layer_idx", false);
  const int64_t width = config.size("n_embd");
  if (width % config.size("n_head") != 0) config.refuse("n_head");
  return {.vocabulary = config.size("vocab_size"),
          .context = config.size("n_positions"),
          .width = width,
          .layers = config.size("n_layer", 1000),
          .heads = config.size("n_head"),
          .hidden = config.get("n_inner", 4 * width),
          .eps = config.positive("layer_norm_epsilon", 1e-5),
          .embedding_dropout = config.get("embd_pdrop", 0.1),
          .attention_dropout = config.get("attn_pdrop", 0.1),
          .residual_dropout = config.get("resid_pdrop", 0.1),
          .ties_embedding = config.get("tie_word_embeddings", true),
          .end_tokens = config.get<std::vector<int64_t>>("eos_token_id", {}),
          .device = kMeta};
}

}  // namespace

Gpt2::Attention::Attention(const Gpt2Options& o)
    : c_attn(o.width, 3 * o.width, {.device = o.device}),
      c_proj(o.width, o.width, {.device = o.device}),
      heads(o.heads),
      dropout(o.attention_dropout) {}

Tensor Gpt2::Attention::forward(const Tensor& x, nn::KVCache* cache) const {
  const Tensor all = c_attn(x).unflatten(2, {3, heads, x.size(2) / heads}).permute({2, 0, 3, 1, 4});
  return c_proj(causal_attention(all[0], all[1], all[2], cache, is_training() ? dropout : 0));
}

Gpt2::Mlp::Mlp(const Gpt2Options& o)
    : c_fc(o.width, o.hidden.value_or(4 * o.width), {.device = o.device}),
      c_proj(o.hidden.value_or(4 * o.width), o.width, {.device = o.device}) {}

Tensor Gpt2::Mlp::forward(const Tensor& x) const { return c_proj(gelu(c_fc(x), "tanh")); }

Gpt2::Block::Block(const Gpt2Options& o)
    : ln_1(o.width, {.eps = o.eps, .device = o.device}),
      ln_2(o.width, {.eps = o.eps, .device = o.device}),
      attn(o),
      mlp(o),
      dropout(o.residual_dropout) {}

Tensor Gpt2::Block::forward(const Tensor& x, nn::KVCache* cache) const {
  const Tensor y = x + keen::dropout(attn(ln_1(x), cache), dropout, is_training());
  return y + keen::dropout(mlp(ln_2(y)), dropout, is_training());
}

Gpt2::Gpt2(const Gpt2Options& options)
    : options_(options),
      wte(options.vocabulary, options.width, {.device = options.device}),
      wpe(options.context, options.width, {.device = options.device}),
      ln_f(options.width, {.eps = options.eps, .device = options.device}),
      lm_head(options.width, options.vocabulary,
              {.bias = false, .device = options.ties_embedding ? kMeta : options.device}) {
  for (int64_t i = 0; i < options.layers; ++i) h.emplace_back(options);
  if (options.ties_embedding) lm_head.weight = wte.weight;
  for (const auto& [name, parameter] : named_parameters()) {
    // What adds to the residual stream starts smaller, so that its size does not grow with the
    // depth.
    const double terms =
        name.ends_with("c_proj.weight") ? 2.0 * static_cast<double>(options.layers) : 1;
    if (parameter.dim() == 2) nn::init::normal_(parameter, 0, 0.02 / std::sqrt(terms));
    if (name.ends_with("bias")) nn::init::zeros_(parameter);
  }
}

Gpt2::Gpt2(const Pretrained& files) : Gpt2(options_of(files.config())) {
  StateDict weights;
  for (const auto& [key, tensor] : files.weights()) {
    const std::string name = key.starts_with("transformer.") ? key.substr(key.find('.') + 1) : key;
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias"))
      continue;  // Causal masks.
    weights[name] = name.starts_with("h.") && tensor.dim() == 2 ? tensor.t().contiguous() : tensor;
  }
  files.assign(*this, std::move(weights));
}

Tensor Gpt2::features(const Tensor& ids, Cache* cache) const {
  const int64_t start = begin(ids, cache, h.size());
  Tensor x = wte(ids) + wpe(arange(start, start + ids.sym_size(1), ids.device()));
  x = dropout(x, options_.embedding_dropout, is_training());
  for (size_t i = 0; i < h.size(); ++i) x = h[i](x, cache != nullptr ? &(*cache)[i] : nullptr);
  return ln_f(x);
}

}  // namespace keen::models
