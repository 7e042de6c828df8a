#include <keen/models/vocabularies.h>

#include <keen/io/limits.h>
#include <keen/models/gguf_models.h>

namespace keen::detail {
namespace {

using models::Config;

constexpr const char* kOp = "Tokenizer";
constexpr const char* kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kDigit = R"(\p{N})";

/// The steps of a stage, which is one step or a sequence of them under `key`.
std::vector<Config> steps_of(const FileName& file, const Config& stage, const std::string& key) {
  if (!stage.contains("type")) return {};
  if (stage.get<std::string>("type") != "Sequence") return {stage};
  std::vector<Config> steps = stage.items(key);
  if (steps.size() > limits::kTokenizerSteps)
    file.fail("it has {} {}, and the limit is {}", steps.size(), key, limits::kTokenizerSteps);
  return steps;
}

void read_splits(const Config& root, Vocabulary& vocabulary) {
  bool is_in_bytes = false;
  for (const Config& step : steps_of(vocabulary.file, root["pre_tokenizer"], "pretokenizers")) {
    const auto type = step.get<std::string>("type");
    if (is_in_bytes) step.refuse("type");
    if (type == "ByteLevel") {
      is_in_bytes = true;
      if (step.get("add_prefix_space", true)) vocabulary.splits.emplace_back();
      if (step.get("use_regex", true)) vocabulary.splits.emplace_back(kGpt2Words);
    } else if (type == "Digits") {
      vocabulary.splits.push_back(kDigit +
                                  std::string(step.get("individual_digits", false) ? "" : "+"));
    } else if (type == "Split") {
      step.require<std::string>("behavior", "Isolated");
      const auto expression = step["pattern"].get<std::string>("Regex");
      if (!expression.empty()) vocabulary.splits.push_back(expression);
    } else {
      step.refuse("type");
    }
  }
  if (!is_in_bytes)
    vocabulary.file.fail(
        "it has no ByteLevel step, and Keen reads only byte-level BPE, not SentencePiece's");
}

void read_surroundings(const Config& root, Vocabulary& vocabulary) {
  for (const Config& step : steps_of(vocabulary.file, root["post_processor"], "processors")) {
    if (step.get<std::string>("type") == "ByteLevel") continue;
    step.require<std::string>("type", "TemplateProcessing");
    std::vector<int64_t>* side = &vocabulary.before;
    for (const Config& part : step.items("single")) {
      if (part.contains("Sequence")) {
        side = &vocabulary.after;
        continue;
      }
      const auto ids = step["special_tokens"][part["SpecialToken"].get<std::string>("id")]
                           .get<std::vector<int64_t>>("ids");
      side->insert(side->end(), ids.begin(), ids.end());
      if (side->size() > limits::kTemplateTokens)
        vocabulary.file.fail("its template adds over {} tokens", limits::kTemplateTokens);
    }
  }
}

}  // namespace

Vocabulary read_tokenizer_json(const std::string& path) {
  const Config root = Config::from_file(path);
  Vocabulary vocabulary{{kOp, path}};
  if (!root.contains("model"))
    vocabulary.file.fail("it has no \"model\", so it is no tokenizer.json");
  const Config model = root["model"];
  model.require<std::string>("type", "BPE");
  read_splits(root, vocabulary);
  for (const Config& step : steps_of(vocabulary.file, root["normalizer"], "normalizers"))
    step.refuse("type");
  read_surroundings(root, vocabulary);
  model.require<std::string>("continuing_subword_prefix", "");
  model.require<std::string>("end_of_word_suffix", "");
  model.require("dropout", 0.0);

  const Config ids = model["vocab"];
  for (const std::string& token : ids.keys())
    vocabulary.tokens.push_back({ids.get<int64_t>(token), token});
  if (vocabulary.tokens.empty()) vocabulary.file.fail("its vocabulary is empty");
  for (const Config& token : root.items("added_tokens")) {
    for (const char* flag : {"single_word", "lstrip", "rstrip"}) token.require(flag, false);
    vocabulary.tokens.push_back({token.get<int64_t>("id"), token.get<std::string>("content"), true,
                                 token.get("special", false)});
  }
  vocabulary.merges = model.get<std::vector<std::string>>("merges");
  vocabulary.takes_whole_pieces = model.get("ignore_merges", false);
  if (model.contains("unk_token")) {
    model.require("fuse_unk", false);
    vocabulary.unknown = model.get<std::string>("unk_token");
  }
  return vocabulary;
}

Vocabulary vocabulary_of_gguf(const std::string& name, const StateDict& file) {
  constexpr int64_t kControl = 3;
  constexpr int64_t kUserDefined = 4;
  const Config own = gguf_settings(name, file, "tokenizer.ggml.");
  Vocabulary vocabulary{{kOp, name}};
  if (own.get<std::string>("model") != "gpt2") own.refuse("model");
  // The file has only a name for the way to split.
  const auto way = own.get<std::string>("pre", "gpt-2");
  const bool is_llama3 = way == "llama-bpe" || way == "llama3" || way == "llama-v3";
  if (way != "gpt-2" && way != "smollm" && !is_llama3) own.refuse("pre");
  if (way == "smollm") vocabulary.splits.emplace_back(kDigit);
  vocabulary.splits.emplace_back(is_llama3 ? kLlama3Words : kGpt2Words);
  vocabulary.takes_whole_pieces = is_llama3;
  if (own.get("add_bos_token", is_llama3)) vocabulary.before = {own.get<int64_t>("bos_token_id")};
  if (own.get("add_eos_token", false)) vocabulary.after = {own.get<int64_t>("eos_token_id")};

  auto tokens = own.get<std::vector<std::string>>("tokens");
  auto types = own.get<std::vector<int64_t>>("token_type", {});
  types.resize(tokens.size());
  for (int64_t id = 0; id < std::ssize(tokens); ++id) {
    vocabulary.tokens.push_back({id, std::move(tokens[id]),
                                 types[id] == kControl || types[id] == kUserDefined,
                                 types[id] == kControl});
  }
  vocabulary.merges = own.get<std::vector<std::string>>("merges");
  return vocabulary;
}

}  // namespace keen::detail
