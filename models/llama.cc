#include <keen/models/llama.h>

#include <keen/keen.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace keen::models {
namespace {

double frequency(const LlamaOptions& o, int64_t pair) {
  return std::pow(o.rope_base, -2.0 * static_cast<double>(pair) / static_cast<double>(o.head_size));
}

/// Llama 3 slows only the pairs that turn less than a few times over the context that it was
/// trained on.
std::vector<double> rope_divisors(const Config& rope, const LlamaOptions& o) {
  const char* key = rope.contains("rope_type") ? "rope_type" : "type";
  const auto kind = rope.get<std::string>(key, "default");
  if (kind != "default" && kind != "linear" && kind != "llama3") rope.refuse(key);
  auto divisors = rope.get("divisors", std::vector<double>(o.head_size / 2, 1));
  if (std::ssize(divisors) != o.head_size / 2 || std::ranges::min(divisors) <= 0)
    rope.refuse("divisors");
  for (int64_t pair = 0; pair < o.head_size / 2 && kind != "default"; ++pair) {
    double kept = 0;
    if (kind == "llama3") {
      const double turns = rope.positive("original_max_position_embeddings") * frequency(o, pair) /
                           (2 * std::numbers::pi);
      const auto few = rope.get<double>("low_freq_factor");
      const auto many = rope.get<double>("high_freq_factor");
      kept = turns <= few ? 0 : turns >= many ? 1 : (turns - few) / (many - few);
    }
    divisors[pair] /= (1 - kept) / rope.positive("factor") + kept;
  }
  return divisors;
}

LlamaOptions options_of(const Config& config) {
  config.require<std::string>("model_type", "llama");
  config.require<std::string>("hidden_act", "silu");
  const Config rope =
      config[config.contains("rope_parameters") ? "rope_parameters" : "rope_scaling"];
  const int64_t heads = config.size("num_attention_heads");
  LlamaOptions options{
      .vocabulary = config.size("vocab_size"),
      .context = config.size("max_position_embeddings"),
      .width = config.size("hidden_size"),
      .layers = config.size("num_hidden_layers", 1000),
      .heads = heads,
      .key_value_heads = config.get("num_key_value_heads", heads),
      .head_size = config.get("head_dim", config.size("hidden_size") / heads),
      .hidden = config.size("intermediate_size"),
      .eps = config.positive("rms_norm_eps", 1e-6),
      .rope_base = rope.positive("rope_theta", config.positive("rope_theta", 10000.0)),
      .attention_bias = config.get("attention_bias", false),
      .mlp_bias = config.get("mlp_bias", false),
      .attention_dropout = config.get("attention_dropout", 0.0),
      .ties_embedding = config.get("tie_word_embeddings", false),
      .end_tokens = config.get<std::vector<int64_t>>("eos_token_id", {}),
      .device = kMeta};
  if (options.key_value_heads < 1 || heads % options.key_value_heads != 0)
    config.refuse("num_key_value_heads");
  if (options.head_size < 2 || options.head_size > 1 << 16 || options.head_size % 2 != 0)
    config.refuse(config.contains("head_dim") ? "head_dim" : "num_attention_heads");
  options.rope_divisors = rope_divisors(rope, options);
  return options;
}

}  // namespace

Llama::Rotation::Rotation(const LlamaOptions& o, const Tensor& positions) {
  // The first of a pair turns back, so that both are x * cosine + partner * sine.
  std::vector<float> speeds(o.head_size);
  for (int64_t pair = 0; pair < o.head_size / 2; ++pair) {
    const auto speed = static_cast<float>(frequency(o, pair) /
                                          (o.rope_divisors.empty() ? 1 : o.rope_divisors.at(pair)));
    speeds[pair] = -speed;
    speeds[pair + o.head_size / 2] = speed;
  }
  const Tensor angles = positions.unsqueeze(1).unsqueeze(2) * tensor(speeds).to(positions.device());
  cosines_ = cos(angles);
  sines_ = sin(angles);
}

Tensor Llama::Rotation::operator()(const Tensor& x) const {
  const Tensor partners = x.unflatten(3, {2, x.size(3) / 2}).flip(3);
  return addcmul(x * cosines_, partners.flatten(3), sines_).to(x.dtype());
}

Llama::Attention::Attention(const LlamaOptions& o)
    : q_proj(o.width, o.heads * o.head_size, {o.attention_bias, o.device}),
      k_proj(o.width, o.key_value_heads * o.head_size, {o.attention_bias, o.device}),
      v_proj(o.width, o.key_value_heads * o.head_size, {o.attention_bias, o.device}),
      o_proj(o.heads * o.head_size, o.width, {o.attention_bias, o.device}),
      head_size(o.head_size),
      dropout(o.attention_dropout) {}

Tensor Llama::Attention::forward(const Tensor& x, const Rotation& rotate,
                                 nn::KVCache* cache) const {
  const auto heads = [&](const Tensor& y) {
    return y.unflatten(2, {y.size(2) / head_size, head_size});
  };
  const Tensor query = rotate(heads(q_proj(x))).transpose(1, 2);
  const Tensor key = rotate(heads(k_proj(x))).transpose(1, 2);
  const Tensor value = heads(v_proj(x)).transpose(1, 2);
  return o_proj(causal_attention(query, key, value, cache, is_training() ? dropout : 0));
}

Llama::Mlp::Mlp(const LlamaOptions& o)
    : gate_proj(o.width, o.hidden, {o.mlp_bias, o.device}),
      up_proj(o.width, o.hidden, {o.mlp_bias, o.device}),
      down_proj(o.hidden, o.width, {o.mlp_bias, o.device}) {}

Tensor Llama::Mlp::forward(const Tensor& x) const {
  return down_proj(silu(gate_proj(x)) * up_proj(x));
}

Llama::Block::Block(const LlamaOptions& o)
    : input_layernorm(o.width, {.eps = o.eps, .device = o.device}),
      post_attention_layernorm(o.width, {.eps = o.eps, .device = o.device}),
      self_attn(o),
      mlp(o) {}

Tensor Llama::Block::forward(const Tensor& x, const Rotation& rotate, nn::KVCache* cache) const {
  const Tensor y = x + self_attn(input_layernorm(x), rotate, cache);
  return y + mlp(post_attention_layernorm(y));
}

Llama::Llama(const LlamaOptions& options)
    : options_(options),
      embed_tokens(options.vocabulary, options.width, {.device = options.device}),
      norm(options.width, {.eps = options.eps, .device = options.device}),
      lm_head(options.width, options.vocabulary,
              {.bias = false, .device = options.ties_embedding ? kMeta : options.device}) {
  for (int64_t i = 0; i < options.layers; ++i) layers.emplace_back(options);
  if (options.ties_embedding) lm_head.weight = embed_tokens.weight;
  for (const auto& [name, parameter] : named_parameters()) {
    if (parameter.dim() == 2) nn::init::normal_(parameter, 0, 0.02);
    if (name.ends_with("bias")) nn::init::zeros_(parameter);
  }
}

Llama::Llama(const Pretrained& files) : Llama(options_of(files.config())) {
  StateDict weights;
  for (const auto& [key, tensor] : files.weights()) {
    if (!key.ends_with("rotary_emb.inv_freq"))
      weights[key.starts_with("model.") ? key.substr(6) : key] = tensor;
  }
  files.assign(*this, std::move(weights));
}

Tensor Llama::features(const Tensor& ids, Cache* cache) const {
  const int64_t start = begin(ids, cache, layers.size());
  const Rotation rotate(options_, arange(start, start + ids.sym_size(1), ids.device()));
  Tensor x = embed_tokens(ids);
  for (size_t i = 0; i < layers.size(); ++i)
    x = layers[i](x, rotate, cache != nullptr ? &(*cache)[i] : nullptr);
  return norm(x);
}

}  // namespace keen::models
