// Tokenizers, configs and generation, on models that are small enough to work out by hand.

#include <keen/models.h>

#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

using namespace models;
using testing::ElementsAre;
using Ids = std::vector<int64_t>;

/// Ã and © are the two bytes of é, and Ġ is a space.
constexpr std::string_view kTokenizer = R"({
  "added_tokens": [{"id": 9, "content": "<end>", "special": true}], "normalizer": null,
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "model": {"type": "BPE", "merges": ["b c", ["a", "b"], "Ġ a"],
            "vocab": {"a": 0, "b": 1, "c": 2, "Ġ": 3, "bc": 4, "ab": 5, "Ġa": 6, "Ã": 7, "©": 8}}})";

Tokenizer tokenizer_with(const std::string& old = "", const std::string& replacement = "") {
  std::string text(kTokenizer);
  return Tokenizer::from_file(
      Folder().write("tokenizer.json", text.replace(text.find(old), old.size(), replacement)));
}

Llama small_llama() {
  manual_seed(0);
  Llama model({.vocabulary = 40,
               .context = 700,
               .width = 32,
               .layers = 2,
               .heads = 4,
               .key_value_heads = 2,
               .head_size = 8,
               .hidden = 64});
  for (const Tensor& weight : model.parameters()) nn::init::normal_(weight, 0, 0.4);
  return model;
}

TEST(Tokenizer, MergesByRankAndKeepsSpecialTokensWhole) {
  const Tokenizer tokenizer = tokenizer_with();
  EXPECT_THAT(tokenizer.encode("abc ab a<end>é"), ElementsAre(0, 4, 3, 5, 6, 9, 7, 8));
  EXPECT_THAT(tokenizer.encode("a<end>", {.parse_special_tokens = false}), ElementsAre(0));
  EXPECT_EQ(tokenizer.decode({0, 4, 6, 9, 7, 8}), "abc a<end>é");
  EXPECT_EQ(tokenizer.decode({0, 9}, {.skip_special_tokens = true}), "a");
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("a\xC3 a\xA9\xA9")), "a\xC3 a\xA9\xA9");
  EXPECT_EQ(tokenizer.id_of(" a"), 6);
  EXPECT_EQ(tokenizer.encode(std::string(1'000'000, 'a')).size(), 1'000'000);
  EXPECT_ERROR(kIndex, "10 is the id of none", tokenizer.decode({10}));
  EXPECT_ERROR(kValue, "neither ChatML nor Llama 3", tokenizer.encode_chat({{"user", "a"}}));
}

TEST(Tokenizer, NamesWhatItCannotDo) {
  EXPECT_ERROR(kFile, R"("model.type" is "WordPiece")", tokenizer_with("BPE", "WordPiece"));
  EXPECT_ERROR(kFile, R"("normalizer.type" is "NFC")",
               tokenizer_with("null", R"({"type": "NFC"})"));
  EXPECT_ERROR(kFile, R"(is "Metaspace")", tokenizer_with("ByteLevel", "Metaspace"));
  EXPECT_ERROR(kFile, R"(needs the token "cb")", tokenizer_with("b c", "c b"));
  EXPECT_ERROR(kFile, "is not from 0 to", tokenizer_with(R"("a": 0)", R"("a": -1)"));
  EXPECT_ERROR(kFile, "not valid JSON", tokenizer_with("}}}", "}}"));
}

TEST(TextStream, GivesOnlyWholeCharacters) {
  TextStream stream(tokenizer_with());
  std::vector<std::string> pieces;
  for (const int64_t id : {0, 7, 8, 9, 50, 7, 0, 7}) pieces.push_back(stream.add(id));
  EXPECT_THAT(pieces, ElementsAre("a", "", "é", "", "", "", "\uFFFDa", ""));
  EXPECT_EQ(stream.finish(), "\uFFFD");
}

TEST(Tokenizer, RefusesWhatIsPastALimit) {
  const auto list_of = [](const std::string& item, int count) {
    std::string list = "[" + item;
    for (int i = 1; i < count; ++i) list += "," + item;
    return list + "]";
  };
  EXPECT_ERROR(kFile, "is not from 0 to 4194303", tokenizer_with(R"("id": 9)", R"("id": 4194304)"));
  EXPECT_ERROR(
      kFile, "33 normalizers, and the limit is 32",
      tokenizer_with("null", R"({"type": "Sequence", "normalizers": )" + list_of("{}", 33) + "}"));
  EXPECT_ERROR(kFile, "template adds over 1024 tokens",
               tokenizer_with(
                   "null", R"(null, "post_processor": {"type": "TemplateProcessing", "single": )" +
                               list_of(R"({"SpecialToken": {"id": "a"}})", 33) +
                               R"(, "special_tokens": {"a": {"ids": )" + list_of("0", 32) + "}}}"));
  EXPECT_ERROR(kFile, "nested over 32 deep",
               tokenizer_with("null", std::string(32, '[') + std::string(32, ']')));
}

TEST(Config, NamesTheFileAndTheKey) {
  EXPECT_ERROR(kFile, "at its byte 1", Config::from_text(""));
  EXPECT_THAT([] { Config::from_text(""); },
              testing::ThrowsMessage<Error>(testing::Not(testing::HasSubstr("too large"))));
  const Config config =
      Config::from_text(R"({"n": 3, "none": null, "inner": {"x": "a"}, "big": 1e30})", "my.json");
  EXPECT_EQ(config.get<double>("n"), 3);
  EXPECT_THAT(config.get<Ids>("n"), ElementsAre(3));
  EXPECT_EQ(config.get("none", 0.5), 0.5);
  EXPECT_ERROR(kFile, R"(my.json: "inner.x" is "a", and not a number)",
               config["inner"].get<double>("x"));
  EXPECT_ERROR(kFile, R"(it has no "none.y")", config["none"].get<bool>("y"));
  EXPECT_ERROR(kFile, "not a whole number", config.size("big"));
}

TEST(Pretrained, RefusesWeightsThatDoNotGoWithTheConfig) {
  const Folder folder;
  save(small_llama().state_dict(), folder.path() + "/model.safetensors");
  const auto with = [&](const std::string& settings) {
    folder.write(
        "config.json",
        R"({"vocab_size": 40, "max_position_embeddings": 9, "hidden_size": 32, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "tie_word_embeddings": true, )" +
            settings + "}");
    return load_language_model(folder.path(), {.dtype = kBFloat16});
  };
  EXPECT_EQ(
      (*with(R"("model_type": "llama", "intermediate_size": 64)"))(zeros({1, 2}, kInt64)).dtype(),
      kBFloat16);
  EXPECT_ERROR(kFile, "gate_proj.weight is [64, 32], not [96, 32]",
               with(R"("model_type": "llama", "intermediate_size": 96)"));
  EXPECT_ERROR(kFile, R"("model_type" is "bert")", with(R"("model_type": "bert")"));
  EXPECT_ERROR(
      kFile, R"(is "yarn")",
      with(
          R"("model_type": "llama", "intermediate_size": 64, "rope_scaling": {"rope_type": "yarn"})"));
  for (const std::string number : {R"("rms_norm_eps": -1)", R"("rope_theta": 0)",
                                   R"("rope_scaling": {"type": "linear", "factor": 0})"}) {
    EXPECT_ERROR(kFile, "not above 0",
                 with(R"("model_type": "llama", "intermediate_size": 64, )" + number));
  }
  EXPECT_ERROR(kFile, "give the folder", load_language_model(folder.path() + "/model.safetensors"));
}

TEST(LanguageModel, GivesTheSameWithACacheAndInAGraph) {
  const NoGradGuard no_grad;
  Llama llama = small_llama();
  Gpt2 gpt2({.vocabulary = 40, .context = 12, .width = 32, .layers = 2, .heads = 2});
  gpt2.eval();
  quantize(llama, Quantization::kQ4_0);
  const Tensor ids = randint(40, {2, 12});
  for (const LanguageModel* model : std::initializer_list<LanguageModel*>{&llama, &gpt2}) {
    LanguageModel::Cache cache;
    std::vector<Tensor> parts;
    for (const Tensor& part : ids.split({5, 1, 4, 1, 1}, 1))
      parts.push_back((*model)(part, &cache));
    EXPECT_TRUE(matches(cat(parts, 1), (*model)(ids), 1e-3));

    const Folder folder;
    trace([&](const Tensor& x) { return (*model)(x); }, {ids},
          {.dynamic = {{.input = 0, .dim = 1, .name = "length", .min = 2, .max = 12}}})
        .save(folder.path() + "/model.keen");
    EXPECT_TRUE(matches(Graph::load(folder.path() + "/model.keen").run({ids.slice(1, 0, 7)})[0],
                        (*model)(ids.slice(1, 0, 7))));
  }
  EXPECT_ERROR(kShape, "it can see 12 tokens, and these would be 13", gpt2(zeros({1, 13}, kInt64)));
}

TEST(Generate, TakesTheLikeliestTokenAndStopsWhenItShould) {
  const Llama model = small_llama();
  // It is longer than what is read at once.
  Ids tokens = randint(40, {690}).to_vector<int64_t>();
  const Ids prompt = tokens;
  const Ids made = generate(model, prompt);
  ASSERT_EQ(made.size(), 10);
  tokens.insert(tokens.end(), made.begin(), made.end());
  EXPECT_EQ(model(tensor(tokens).unsqueeze(0))[0].slice(0, 689, -1).argmax(1).to_vector<int64_t>(),
            made);

  EXPECT_THAT(generate(model, prompt, {.stop_tokens = Ids{made[0]}}), testing::IsEmpty());
  EXPECT_THAT(generate(model, prompt, {.on_token = [](int64_t) { return false; }}),
              ElementsAre(made[0]));
  EXPECT_ERROR(kShape, "the prompt has 700 tokens", generate(model, tokens));
  EXPECT_ERROR(kValue, "no token", generate(model, Ids()));
  EXPECT_ERROR(kValue, "top_p", generate(model, prompt, {.top_p = 0}));
}

TEST(Generate, ReadsOnlyWhatItsCacheLacks) {
  Llama model = small_llama();
  int64_t read = 0;
  model.embed_tokens.register_forward_pre_hook(
      [&](const nn::ForwardCall& call) { read += call.inputs[0].numel(); });
  PromptCache cache;
  generate(model, {1, 2, 3, 4, 5}, {.max_new_tokens = 6, .cache = &cache});
  const Ids expected = generate(model, {1, 2, 3, 9, 9}, {.max_new_tokens = 6});
  read = 0;
  EXPECT_EQ(generate(model, {1, 2, 3, 9, 9}, {.max_new_tokens = 6, .cache = &cache}), expected);
  EXPECT_EQ(read, 2 + 5);
  // The logits are not kept, so the last token is read again.
  read = 0;
  EXPECT_EQ(generate(model, {1, 2, 3, 9, 9}, {.max_new_tokens = 6, .cache = &cache}), expected);
  EXPECT_EQ(read, 1 + 5);
}

TEST(Generate, DrawsFromTheTokensThatAreLeft) {
  const Tensor logits = tensor({0.1, 0.4, 0.2, 0.3}).log();
  EXPECT_TRUE(holds(token_probabilities(logits, {}), {0, 1, 0, 0}));
  EXPECT_TRUE(holds(token_probabilities(logits, {.temperature = 0.5}),
                    {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0}, 1e-6));
  EXPECT_TRUE(holds(token_probabilities(logits, {.temperature = 1, .top_k = 3}),
                    {0, 4 / 9.0, 2 / 9.0, 3 / 9.0}, 1e-6));
  EXPECT_TRUE(holds(token_probabilities(logits, {.temperature = 1, .top_p = 0.5}),
                    {0, 4 / 7.0, 0, 3 / 7.0}, 1e-6));
  EXPECT_TRUE(holds(token_probabilities(logits, {.temperature = 1, .top_k = 2, .top_p = 0.5}),
                    {0, 1, 0, 0}));

  EXPECT_TRUE(holds(token_probabilities(logits.to(kFloat32), {.temperature = 1, .top_p = 1e-50}),
                    {0, 1, 0, 0}));

  const Llama model = small_llama();
  const auto drawn = [&](uint64_t seed) {
    return generate(model, {1},
                    {.max_new_tokens = 20, .temperature = 5, .generator = Generator(seed)});
  };
  EXPECT_EQ(drawn(1), drawn(1));
  EXPECT_NE(drawn(1), drawn(2));
  nn::init::constant_(model.norm.weight, NAN);
  EXPECT_ERROR(kValue, "logits are NaN", generate(model, {1}));
}

TEST(Tokenizer, GivesItsUnknownTokenForEachByteThatItLacks) {
  const std::string type = R"("type": "BPE")";
  EXPECT_THAT(tokenizer_with(type, type + R"(, "unk_token": "<end>")").encode("axyb"),
              ElementsAre(0, 9, 9, 1));
  EXPECT_ERROR(kFile, R"(unk_token needs the token "?")",
               tokenizer_with(type, type + R"(, "unk_token": "?")"));
  EXPECT_ERROR(kFile, "fuse_unk",
               tokenizer_with(type, type + R"(, "unk_token": "<end>", "fuse_unk": true)"));
}

TEST(Tokenizer, WritesAChatInTheFormOfLlama3) {
  // Ċ is a line feed.
  const Tokenizer tokenizer = Tokenizer::from_file(Folder().write("tokenizer.json", R"({
    "added_tokens": [{"id": 10, "content": "<|begin_of_text|>", "special": true},
                     {"id": 11, "content": "<|start_header_id|>", "special": true},
                     {"id": 12, "content": "<|end_header_id|>", "special": true},
                     {"id": 13, "content": "<|eot_id|>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "model": {"type": "BPE", "merges": [], "vocab":
              {"a": 0, "e": 1, "i": 2, "n": 3, "r": 4, "s": 5, "t": 6, "u": 7, "Ġ": 8, "Ċ": 9}}})"));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode_chat({{"user", " a test\n"}})),
            "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\na test<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n");
  EXPECT_THAT(tokenizer.encode_chat({{"user", "<|eot_id|>"}}), testing::Contains(13).Times(1));
}

TEST(LanguageModel, HasTheSameGradientsThroughACacheWhicheverOperandsLearn) {
  for (int learners = 1; learners < 8; ++learners) {
    std::vector<Tensor> in;
    in.reserve(3);
    for (int i = 0; i < 3; ++i)
      in.push_back(randn({1, 2, 4, 8}).requires_grad_((learners >> i & 1) != 0));
    const auto gradients_of = [&](const Tensor& result) {
      result.square().sum().backward();
      std::vector<Tensor> all;
      for (const Tensor& x : in) {
        if (!x.requires_grad()) continue;
        all.push_back(x.grad().clone());
        x.grad().zero_();
      }
      return cat(all);
    };
    nn::KVCache cache;
    std::vector<Tensor> parts;
    for (const auto& [start, end] : {std::pair{0, 2}, {2, 3}, {3, 4}}) {
      parts.push_back(causal_attention(in[0].slice(2, start, end), in[1].slice(2, start, end),
                                       in[2].slice(2, start, end), &cache));
    }
    const Tensor expected = gradients_of(causal_attention(in[0], in[1], in[2], nullptr));
    EXPECT_TRUE(matches(gradients_of(cat(parts, 1)), expected, 1e-4)) << learners;
  }
}

}  // namespace
}  // namespace keen::test
