#include <keen/models/tokenizer.h>

#include <absl/strings/ascii.h>
#include <keen/io/utf8.h>
#include <keen/models/gguf_models.h>
#include <keen/models/vocabularies.h>

#include <algorithm>

namespace keen::models {

using detail::BytePairs;
using detail::fail;

Tokenizer Tokenizer::from_file(const std::string& path) {
  return detail::as_op("Tokenizer", [&] {
    return Tokenizer(std::make_shared<BytePairs>(detail::read_tokenizer_json(path)));
  });
}

Tokenizer Tokenizer::from_pretrained(const std::string& name, const HubOptions& options) {
  if (!detail::names_gguf_file(name)) return from_file(hub_file(name, "tokenizer.json", options));
  return detail::as_op("Tokenizer", [&] {
    return Tokenizer(std::make_shared<BytePairs>(
        detail::vocabulary_of_gguf(name, detail::open_gguf(name, options.revision))));
  });
}

std::vector<int64_t> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  std::vector<int64_t> ids;
  if (options.add_special_tokens) ids = pairs_->before;
  pairs_->encode(text, options.parse_special_tokens, ids);
  if (options.add_special_tokens) ids.insert(ids.end(), pairs_->after.begin(), pairs_->after.end());
  return ids;
}

std::string Tokenizer::decode(const std::vector<int64_t>& ids, const DecodeOptions& options) const {
  std::string text;
  for (const int64_t id : ids) {
    if (id < 0 || id >= size() || !pairs_->tokens[id].exists)
      fail(ErrorKind::kIndex, "decode", "{} is the id of none of the {} tokens", id, size());
    if (!options.skip_special_tokens || !pairs_->tokens[id].is_special)
      text += pairs_->tokens[id].bytes;
  }
  return text;
}

std::vector<int64_t> Tokenizer::encode_chat(const std::vector<ChatMessage>& messages) const {
  std::vector<int64_t> ids;
  const auto mark = [&](const char* token) { pairs_->encode(token, true, ids); };
  const auto say = [&](const std::string& text) { pairs_->encode(text, false, ids); };
  const bool is_llama3 = id_of("<|start_header_id|>").has_value();
  if (!is_llama3 && !id_of("<|im_start|>")) {
    fail(ErrorKind::kValue, "encode_chat",
         "this tokenizer has the special tokens of neither ChatML nor Llama 3, so its model was "
         "not trained to chat in a form that Keen knows");
  }
  const auto open_turn = [&](const std::string& role, const std::string& content) {
    mark(is_llama3 ? "<|start_header_id|>" : "<|im_start|>");
    if (!is_llama3) return say(role + "\n" + content);
    say(role);
    mark("<|end_header_id|>");
    say("\n\n" + std::string(absl::StripAsciiWhitespace(content)));
  };
  if (is_llama3) mark("<|begin_of_text|>");
  for (const auto& [role, content] : messages) {
    open_turn(role, content);
    mark(is_llama3 ? "<|eot_id|>" : "<|im_end|>\n");
  }
  open_turn("assistant", "");
  return ids;
}

int64_t Tokenizer::size() const { return std::ssize(pairs_->tokens); }

std::optional<int64_t> Tokenizer::id_of(std::string_view text) const { return pairs_->id_of(text); }

std::string TextStream::add(int64_t id) {
  // A model's embedding is often padded past its vocabulary.
  if (id < tokenizer_.size()) held_ += tokenizer_.decode({id}, {.skip_special_tokens = true});
  return take(3);
}

std::string TextStream::take(size_t most_held) {
  std::string text;
  while (true) {
    const size_t valid = detail::utf8_start(held_).size();
    text.append(held_, 0, valid);
    held_.erase(0, valid);
    const auto continues = [](char byte) { return (byte & 0xC0) == 0x80; };
    if (held_.empty() ||
        (held_.size() <= most_held && std::all_of(held_.begin() + 1, held_.end(), continues)))
      return text;
    text += "\xEF\xBF\xBD";
    held_.erase(0, 1);
  }
}

}  // namespace keen::models
