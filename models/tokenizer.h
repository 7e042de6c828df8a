#pragma once

#include <keen/models/hub.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keen::detail {
class BytePairs;
}

namespace keen::models {

struct EncodeOptions {
  /// Those that the model wants round every text, such as Llama 3's first.
  bool add_special_tokens = true;
  /// Otherwise text that spells a special token is encoded as any other. Turn it off for text from
  /// strangers.
  bool parse_special_tokens = true;
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

struct ChatMessage {
  std::string role;  ///< "system", "user" or "assistant".
  std::string content;
};

/// Byte-level byte-pair encoding, as GPT-2, Llama 3 and SmolLM have it. It is cheap to copy, and
/// any thread may use it.
class Tokenizer {
 public:
  /// From a model's tokenizer.json, or from its GGUF file: see Pretrained.
  static Tokenizer from_pretrained(const std::string& name, const HubOptions& options = {});
  /// From a tokenizer.json. Throws if it asks for a step that Keen does not have.
  static Tokenizer from_file(const std::string& path);

  /// The text may be any bytes. As in Hugging Face's, one that has no token is left out.
  std::vector<int64_t> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// The tokens' bytes, which may end within a character. Throws for an id that is no token's.
  std::string decode(const std::vector<int64_t>& ids, const DecodeOptions& options = {}) const;

  /// The prompt that asks for the assistant's next message, in ChatML or in Llama 3's form, by
  /// which special tokens there are. No message can spell one of those.
  std::vector<int64_t> encode_chat(const std::vector<ChatMessage>& messages) const;

  /// One more than the highest id.
  int64_t size() const;
  /// That of the one token with this text.
  std::optional<int64_t> id_of(std::string_view text) const;

 private:
  explicit Tokenizer(std::shared_ptr<const detail::BytePairs> pairs) : pairs_(std::move(pairs)) {}

  std::shared_ptr<const detail::BytePairs> pairs_;
};

/// Turns tokens into text as they come, and holds back the bytes of a character until it is whole.
/// Special tokens, and ids past the vocabulary, give nothing.
class TextStream {
 public:
  explicit TextStream(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  /// The new text. It is UTF-8, with U+FFFD for each byte that can be part of no character.
  std::string add(int64_t id);
  /// The same for what is held back at the end.
  std::string finish() { return take(0); }

 private:
  std::string take(size_t most_held);

  Tokenizer tokenizer_;
  std::string held_;
};

}  // namespace keen::models
