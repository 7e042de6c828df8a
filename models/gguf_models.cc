#include <keen/models/gguf_models.h>

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>
#include <keen/io/files.h>
#include <keen/io/formats.h>
#include <keen/io/json.h>
#include <keen/models/hub.h>
#include <keen/ops/packed.h>
#include <keen/ops/quantization.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

namespace keen::detail {
namespace {

using models::Config;

constexpr const char* kDivisors = "rope_freqs.weight";

nlohmann::json llama_config(const Config& own, const StateDict& file) {
  const auto width = own.get<int64_t>("embedding_length");
  const auto heads = own.get<int64_t>("attention.head_count");
  if (heads < 1) own.refuse("attention.head_count");
  const auto head_size = own.get<int64_t>("attention.key_length", width / heads);
  own.require<int64_t>("rope.dimension_count", head_size);
  own.require<int64_t>("expert_count", 0);
  nlohmann::json rope{{"rope_theta", own.get<double>("rope.freq_base", 10000)}};
  const double factor = own.get("rope.scaling.factor", own.get("rope.scale_linear", 0.0));
  const auto scaling = own.get<std::string>("rope.scaling.type", factor != 0 ? "linear" : "none");
  if (scaling != "none") {
    rope["rope_type"] = scaling;
    rope["factor"] = factor != 0 ? factor : 1;
  }
  if (file.contains(kDivisors)) rope["divisors"] = file[kDivisors].to_vector<double>();
  return {{"hidden_size", width},
          {"intermediate_size", own.get<int64_t>("feed_forward_length")},
          {"num_hidden_layers", own.get<int64_t>("block_count")},
          {"num_attention_heads", heads},
          {"num_key_value_heads", own.get<int64_t>("attention.head_count_kv", heads)},
          {"head_dim", head_size},
          {"max_position_embeddings", own.get<int64_t>("context_length")},
          {"rms_norm_eps", own.get<double>("attention.layer_norm_rms_epsilon")},
          {"attention_bias", file.contains("blk.0.attn_q.bias")},
          {"mlp_bias", file.contains("blk.0.ffn_up.bias")},
          {"rope_parameters", rope}};
}

nlohmann::json gpt2_config(const Config& own) {
  return {{"n_embd", own.get<int64_t>("embedding_length")},
          {"n_inner", own.get<int64_t>("feed_forward_length")},
          {"n_layer", own.get<int64_t>("block_count")},
          {"n_head", own.get<int64_t>("attention.head_count")},
          {"n_positions", own.get<int64_t>("context_length")},
          {"layer_norm_epsilon", own.get<double>("attention.layer_norm_epsilon")}};
}

std::string llama_name(const std::string& name) {
  if (name == "output.weight") return "lm_head.weight";
  return "model." + absl::StrReplaceAll(name, {{"token_embd", "embed_tokens"},
                                               {"output_norm", "norm"},
                                               {"blk", "layers"},
                                               {"attn_norm", "input_layernorm"},
                                               {"ffn_norm", "post_attention_layernorm"},
                                               {"attn_q", "self_attn.q_proj"},
                                               {"attn_k", "self_attn.k_proj"},
                                               {"attn_v", "self_attn.v_proj"},
                                               {"attn_output", "self_attn.o_proj"},
                                               {"ffn_gate", "mlp.gate_proj"},
                                               {"ffn_up", "mlp.up_proj"},
                                               {"ffn_down", "mlp.down_proj"}});
}

std::string gpt2_name(const std::string& name) {
  if (name == "output.weight") return "lm_head.weight";
  return absl::StrReplaceAll(name, {{"token_embd", "wte"},
                                    {"position_embd", "wpe"},
                                    {"output_norm", "ln_f"},
                                    {"blk", "h"},
                                    {"attn_norm", "ln_1"},
                                    {"ffn_norm", "ln_2"},
                                    {"attn_qkv", "attn.c_attn"},
                                    {"attn_output", "attn.c_proj"},
                                    {"ffn_up", "mlp.c_fc"},
                                    {"ffn_down", "mlp.c_proj"}});
}

/// GGUF has the two rows of a rotary pair side by side, and Hugging Face half a head apart.
Tensor with_pairs_apart(const Tensor& rows, int64_t head_size) {
  if (rows.dim() == 0 || head_size % 2 != 0 || rows.size(0) % head_size != 0) return rows;
  if (rows.is_quantized()) {
    const Packed& packed = packed_of(rows);
    return from_packed_bytes(with_pairs_apart(packed.bytes, head_size), packed.rows.quantization(),
                             rows.sizes(), rows.dtype());
  }
  return rows.unflatten(0, {rows.size(0) / head_size, head_size / 2, 2})
      .transpose(1, 2)
      .contiguous()
      .view(rows.sizes());
}

}  // namespace

bool names_gguf_file(const std::string& name) {
  std::error_code ignored;
  if (has_extension(name, ".gguf")) return !std::filesystem::is_directory(name, ignored);
  // A program may well be named after its model.
  return std::filesystem::is_regular_file(name, ignored) && ::access(name.c_str(), X_OK) != 0;
}

StateDict open_gguf(const std::string& name, const std::string& revision) {
  std::error_code ignored;
  const size_t first = name.find('/');
  const size_t second = name.find('/', first + 1);
  const bool is_path = first == 0 || second == std::string::npos ||
                       std::filesystem::exists(name.substr(0, first), ignored);
  const std::string path =
      is_path ? name
              : models::hub_file(name.substr(0, second), name.substr(second + 1), {revision});
  StateDict file = load(path);
  if (!file.metadata("general.architecture"))
    FileName{"Pretrained", path}.fail(
        "it is no GGUF model; for any other, give the folder that has its config.json");
  return file;
}

Config gguf_settings(const std::string& name, const StateDict& file, const std::string& prefix) {
  std::vector<std::string> members;
  for (const auto& [key, value] : file.metadata()) {
    if (!key.starts_with(prefix)) continue;
    members.push_back(mended_json_string(key.substr(prefix.size())) + ":" +
                      (nlohmann::json::accept(value) ? value : mended_json_string(value)));
  }
  return Config::from_text(fmt::format("{{{}}}", fmt::join(members, ",")),
                           fmt::format("{}, under {}", name, in_quotes(prefix)));
}

Config config_of_gguf(const std::string& name, const StateDict& file) {
  const Config general = gguf_settings(name, file, "general.");
  const auto kind = general.get<std::string>("architecture");
  if (kind != "llama" && kind != "gpt2") general.refuse("architecture");
  if (!file.contains("token_embd.weight"))
    FileName{"Pretrained", name}.fail("it has no tensor \"token_embd.weight\"");
  const Config own = gguf_settings(name, file, kind + ".");
  nlohmann::json config = kind == "llama" ? llama_config(own, file) : gpt2_config(own);
  config["model_type"] = kind;
  config["vocab_size"] = file["token_embd.weight"].size(0);
  config["tie_word_embeddings"] = !file.contains("output.weight");
  for (const char* end : {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id"}) {
    if (const auto id = file.metadata(end))
      config["eos_token_id"].push_back(std::strtoll(id->c_str(), nullptr, 10));
  }
  return Config::from_text(config.dump(), name);
}

StateDict weights_of_gguf(const StateDict& file, const Config& config) {
  const bool is_llama = file.metadata("general.architecture") == "llama";
  StateDict weights;
  for (const auto& [name, tensor] : file) {
    if (name == kDivisors) continue;
    // Hugging Face's GPT-2 has the matrices of its blocks as [in, out].
    const bool is_turned = !is_llama && name.starts_with("blk.") && tensor.dim() == 2;
    const bool is_rotated =
        is_llama && (absl::StrContains(name, ".attn_q.") || absl::StrContains(name, ".attn_k."));
    weights[is_llama ? llama_name(name) : gpt2_name(name)] =
        is_turned    ? tensor.t()
        : is_rotated ? with_pairs_apart(tensor, config.size("head_dim"))
                     : tensor;
  }
  return weights;
}

}  // namespace keen::detail
