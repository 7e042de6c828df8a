#include <keen/models/pattern.h>

#include <absl/strings/str_replace.h>
#include <keen/io/json.h>
#include <keen/io/utf8.h>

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

}  // namespace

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
    const size_t valid = utf8_start(text).size();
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
