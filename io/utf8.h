#pragma once

// Telling UTF-8 from other bytes.

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace keen::detail {

/// The length of the character that `text` starts with, or 0 if that is not UTF-8.
inline size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  char32_t code = lead & (0x7F >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 3> kLeast = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code < 0xE000;
  return code < kLeast[length - 2] || code > 0x10FFFF || is_surrogate ? 0 : length;
}

/// The longest start of `text` that is UTF-8.
inline std::string_view utf8_start(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    uint64_t word = ~uint64_t{0};
    if (text.size() - at >= sizeof(word)) std::memcpy(&word, &text[at], sizeof(word));
    const size_t length =
        (word & 0x8080808080808080) == 0 ? sizeof(word) : utf8_length(text.substr(at));
    if (length == 0) break;
    at += length;
  }
  return text.substr(0, at);
}

}  // namespace keen::detail
