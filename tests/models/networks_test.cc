// Models under the names that others give their weights: GGUF's and torchvision's.

#include <keen/models.h>

#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

using namespace models;

template <class... Numbers>
std::string bytes_of(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
}

std::string text(const std::string& value) { return bytes_of(uint64_t{value.size()}) + value; }

std::string entry(const std::string& key, int value) { return text(key) + bytes_of(4U, value); }
std::string entry(const std::string& key, float value) { return text(key) + bytes_of(6U, value); }
std::string entry(const std::string& key, const char* value) {
  return text(key) + bytes_of(8U) + text(value);
}

/// The tensors are float32 or Q8_0.
std::unique_ptr<LanguageModel> from_gguf(const std::vector<std::string>& entries,
                                         const StateDict& tensors) {
  const auto align = [](std::string& bytes) { bytes.resize((bytes.size() + 31) / 32 * 32); };
  std::string header = "GGUF" + bytes_of(3U, uint64_t{tensors.size()}, uint64_t{entries.size()});
  for (const std::string& each : entries) header += each;
  std::string data;
  for (const auto& [name, x] : tensors) {
    header += text(name) + bytes_of(static_cast<uint32_t>(x.dim()));
    for (int64_t dim = x.dim() - 1; dim >= 0; --dim) header += bytes_of(x.size(dim));
    header += bytes_of(x.is_quantized() ? 8U : 0U, uint64_t{data.size()});
    const auto bytes =
        (x.is_quantized() ? packed_bytes(x) : x.detach().view(kUInt8)).to_vector<uint8_t>();
    data.append(bytes.begin(), bytes.end());
    align(data);
  }
  align(header);
  return load_language_model(Folder().write("model.gguf", header + data));
}

TEST(GgufModels, OpenGpt2AndKeepItsMatricesQuantised) {
  const NoGradGuard no_grad;
  for (const bool is_tied : {true, false}) {
    Gpt2 model({.vocabulary = 10,
                .context = 6,
                .width = 32,
                .layers = 1,
                .heads = 2,
                .hidden = 64,
                .eps = 0.25,
                .ties_embedding = is_tied});
    model.eval();
    for (const Tensor& weight : model.parameters()) nn::init::normal_(weight, 0, 0.4);
    Gpt2::Block& block = model.h[0];
    block.mlp.c_fc.weight =
        nn::Parameter(quantize(block.mlp.c_fc.weight, Quantization::kQ8_0), false);
    StateDict tensors{{"token_embd.weight", model.wte.weight},
                      {"position_embd.weight", model.wpe.weight}};
    if (!is_tied) tensors["output.weight"] = model.lm_head.weight;
    const auto add = [&](const std::string& name, const auto& layer) {
      tensors[name + ".weight"] = layer.weight;
      tensors[name + ".bias"] = layer.bias;
    };
    add("blk.0.attn_norm", block.ln_1);
    add("blk.0.attn_qkv", block.attn.c_attn);
    add("blk.0.attn_output", block.attn.c_proj);
    add("blk.0.ffn_norm", block.ln_2);
    add("blk.0.ffn_up", block.mlp.c_fc);
    add("blk.0.ffn_down", block.mlp.c_proj);
    add("output_norm", model.ln_f);
    const auto opened =
        from_gguf({entry("general.architecture", "gpt2"), entry("gpt2.context_length", 6),
                   entry("gpt2.embedding_length", 32), entry("gpt2.feed_forward_length", 64),
                   entry("gpt2.block_count", 1), entry("gpt2.attention.head_count", 2),
                   entry("gpt2.attention.layer_norm_epsilon", 0.25F),
                   entry("tokenizer.ggml.eos_token_id", 7)},
                  tensors);
    const Tensor ids = randint(10, {2, 6});
    EXPECT_TRUE(matches((*opened)(ids), model(ids), 1e-4));
    EXPECT_TRUE(opened->state_dict()["h.0.mlp.c_fc.weight"].is_quantized());
    EXPECT_THAT(opened->end_tokens(), testing::ElementsAre(7));
  }
}

TEST(GgufModels, ScaleALlamasRotationAndPartItsQuantisedPairs) {
  const NoGradGuard no_grad;
  Llama model({.vocabulary = 10,
               .context = 6,
               .width = 32,
               .layers = 1,
               .heads = 2,
               .key_value_heads = 1,
               .head_size = 4,
               .hidden = 8,
               .rope_base = 10000,
               .rope_divisors = {4, 4}});
  for (const Tensor& weight : model.parameters()) nn::init::normal_(weight, 0, 0.4);
  Llama::Block& block = model.layers[0];
  Llama::Attention& attention = block.self_attn;
  // GGUF has the rows of each rotary pair side by side.
  const Tensor order = tensor({0, 2, 1, 3, 4, 6, 5, 7});
  const StateDict tensors{
      {"token_embd.weight", model.embed_tokens.weight},
      {"blk.0.attn_norm.weight", block.input_layernorm.weight},
      {"blk.0.attn_q.weight",
       quantize(attention.q_proj.weight.index_select(0, order), Quantization::kQ8_0)},
      {"blk.0.attn_k.weight", attention.k_proj.weight.index_select(0, order.slice(0, 0, 4))},
      {"blk.0.attn_v.weight", attention.v_proj.weight},
      {"blk.0.attn_output.weight", attention.o_proj.weight},
      {"blk.0.ffn_norm.weight", block.post_attention_layernorm.weight},
      {"blk.0.ffn_gate.weight", block.mlp.gate_proj.weight},
      {"blk.0.ffn_up.weight", block.mlp.up_proj.weight},
      {"blk.0.ffn_down.weight", block.mlp.down_proj.weight},
      {"output_norm.weight", model.norm.weight}};
  attention.q_proj.weight =
      nn::Parameter(quantize(attention.q_proj.weight, Quantization::kQ8_0), false);
  const Tensor ids = randint(10, {2, 6});
  const auto logits_with = [&](std::vector<std::string> entries) {
    entries.insert(
        entries.end(),
        {entry("general.architecture", "llama"), entry("llama.context_length", 6),
         entry("llama.embedding_length", 32), entry("llama.feed_forward_length", 8),
         entry("llama.block_count", 1), entry("llama.attention.head_count", 2),
         entry("llama.attention.head_count_kv", 1), entry("llama.attention.key_length", 4),
         entry("llama.attention.layer_norm_rms_epsilon", 1e-5F)});
    return (*from_gguf(entries, tensors))(ids);
  };
  const std::string factor = entry("llama.rope.scaling.factor", 4.F);
  EXPECT_TRUE(
      matches(logits_with({entry("llama.rope.scaling.type", "linear"), factor}), model(ids), 1e-4));
  EXPECT_TRUE(matches(logits_with({entry("llama.rope.scale_linear", 4.F)}), model(ids), 1e-4));
  EXPECT_TRUE(
      matches(logits_with({entry("llama.rope.scaling.type", "none"), factor}), logits_with({})));
  EXPECT_ERROR(kFile, R"(is "yarn")",
               logits_with({entry("llama.rope.scaling.type", "yarn"), factor}));
}

TEST(ResNet, HasTheWeightsOfTorchvisionsResNet50) {
  ResNet net({.blocks = {3, 4, 6, 3}, .bottleneck = true, .device = kMeta});
  int64_t count = 0;
  for (const Tensor& weight : net.parameters()) count += weight.numel();
  EXPECT_EQ(count, 25'557'032);
  const StateDict state = net.state_dict();
  EXPECT_EQ(state.size(), 320);
  EXPECT_EQ(state["layer1.0.downsample.0.weight"].sizes(), (Ints{256, 64, 1, 1}));
  EXPECT_EQ(state["layer2.0.conv1.weight"].sizes(), (Ints{128, 256, 1, 1}));
  EXPECT_EQ(state["layer3.5.conv3.weight"].sizes(), (Ints{1024, 256, 1, 1}));
  EXPECT_EQ(state["layer4.2.bn3.running_var"].sizes(), (Ints{2048}));
  // The stride is that of the 3 x 3 convolution.
  EXPECT_EQ(net.layer2[0].conv2(ones({2, 128, 56, 56}, kMeta)).sizes(), (Ints{2, 128, 28, 28}));
  EXPECT_EQ(net(ones({2, 3, 224, 224}, kMeta)).sizes(), (Ints{2, 1000}));
}

}  // namespace
}  // namespace keen::test
