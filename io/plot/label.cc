#include <keen/io/plot/label.h>

#include <algorithm>
#include <array>
#include <bit>
#include <clocale>
#include <cwchar>

namespace keen::detail::plot {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

struct Decoded {
  char32_t character = kReplacement;
  size_t bytes = 1;
};

Decoded first_of(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  char32_t character = lead & (0xFF >> (bytes + 1));
  for (const unsigned char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xC0) != 0x80) return {};
    character = character << 6 | (byte & 0x3F);
  }
  // XML has neither surrogates nor U+FFFE and U+FFFF.
  if (character < kLeast[bytes] || character > 0x10FFFF || character >> 11 == 0xD800 >> 11 ||
      (character | 1) == 0xFFFF) {
    return {};
  }
  return {character, bytes};
}

int width_of(char32_t character) {
  // wcwidth() knows no more than ASCII in a program that has not set its locale.
  static auto* const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (utf8 == nullptr) return 1;
  auto* const earlier = uselocale(utf8);
  const int width = wcwidth(static_cast<wchar_t>(character));
  uselocale(earlier);
  return width < 0 ? 1 : width;
}

}  // namespace

std::string cleaned(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [character, bytes] = first_of(text);
    const bool is_control = character < ' ' || (character >= 0x7F && character < 0xA0);
    result += is_control ? " " : character == kReplacement ? "\uFFFD" : text.substr(0, bytes);
    text.remove_prefix(bytes);
  }
  return result;
}

std::vector<std::string> cleaned(std::vector<std::string> texts) {
  for (std::string& text : texts) text = cleaned(text);
  return texts;
}

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  for (; !text.empty(); text.remove_prefix(first_of(text).bytes))
    characters += first_of(text).character;
  return characters;
}

int width_of(std::string_view text) {
  int width = 0;
  for (const char32_t character : characters_of(text)) width += width_of(character);
  return width;
}

int widest(const std::vector<std::string>& texts) {
  int width = 0;
  for (const std::string& text : texts) width = std::max(width, width_of(text));
  return width;
}

std::string clipped(std::string_view text, int width) {
  size_t end = 0;
  while (end < text.size()) {
    const auto [character, bytes] = first_of(text.substr(end));
    width -= width_of(character);
    if (width < 0) break;
    end += bytes;
  }
  return std::string(text.substr(0, end));
}

}  // namespace keen::detail::plot
