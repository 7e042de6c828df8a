#include <keen/models/pattern.h>

#include <absl/strings/str_replace.h>
#include <keen/io/json.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

namespace keen::detail {
namespace {

constexpr const char* kOp = "Tokenizer";

std::string message_of(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

/// The bytes of the first character, or 0 if it is not one.
size_t character_length(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first < 0x80) return 1;
  const size_t length = std::countl_one(first);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7F >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  constexpr std::array<uint32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  return code >= kLeast[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? length
                                                                                        : 0;
}

}  // namespace

size_t valid_utf8_length(std::string_view text) {
  size_t valid = 0;
  for (size_t length = 1; valid < text.size() && length > 0; valid += length)
    length = character_length(text.substr(valid));
  return valid;
}

Pattern::Pattern(const std::string& expression) {
  // PCRE2's \s has U+180E, which Unicode's white space, and so Hugging Face's, has not.
  const std::string exact = absl::StrReplaceAll(
      expression,
      {{R"(\\)", R"(\\)"}, {R"(\s)", R"(\p{White_Space})"}, {R"(\S)", R"(\P{White_Space})"}});
  int error = 0;
  PCRE2_SIZE place = 0;
  code_ = {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(exact.data()), exact.size(),
                         PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error, &place, nullptr),
           &pcre2_code_free};
  if (code_ == nullptr)
    fail(ErrorKind::kFile, kOp, "cannot use the pattern {}: {}", in_quotes(expression),
         message_of(error));
  // If this fails, matching is only slower.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void Pattern::split(std::string_view text,
                    const std::function<void(std::string_view)>& take) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), &pcre2_match_data_free);
  if (match == nullptr) fail(ErrorKind::kMemory, kOp, "there is no memory for a match");
  const PCRE2_SIZE* range = pcre2_get_ovector_pointer(match.get());
  while (!text.empty()) {
    const size_t valid = valid_utf8_length(text);
    size_t done = 0;
    while (done < valid) {
      const auto find = [&](uint32_t flags) {
        return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), valid, done,
                           flags | PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
      };
      int found = find(0);
      if (found == PCRE2_ERROR_JIT_STACKLIMIT) found = find(PCRE2_NO_JIT);
      if (found == PCRE2_ERROR_NOMATCH) break;
      if (found < 0) fail(ErrorKind::kValue, kOp, "cannot split the text: {}", message_of(found));
      if (range[0] > done) take(text.substr(done, range[0] - done));
      take(text.substr(range[0], range[1] - range[0]));
      done = range[1];
    }
    if (done < valid) take(text.substr(done, valid - done));
    if (valid < text.size()) take(text.substr(valid, 1));
    text.remove_prefix(std::min(valid + 1, text.size()));
  }
}

}  // namespace keen::detail
