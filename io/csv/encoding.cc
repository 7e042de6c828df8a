// iconv could convert, but it is a library of its own under conda and loads modules at run time
// under glibc, and finding the encoding, which is most of the work, would remain.

#include <keen/io/csv/encoding.h>

#include <keen/io/utf8.h>

#include <algorithm>
#include <array>

namespace keen::detail::csv {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

int64_t line_after(std::string_view text) {
  return 1 + std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

void append_beyond_ascii(std::string& text, char32_t code) {
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> more | code >> (6 * more));
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

/// It differs from Latin-1 only where that has control codes, so it serves for both.
std::string from_windows_1252(std::string_view bytes) {
  constexpr std::u16string_view kFrom0x80 = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(kFrom0x80.size() == 32);
  std::string text;
  text.reserve(bytes.size() + bytes.size() / 8);
  for (const char byte : bytes) {
    const auto code = static_cast<unsigned char>(byte);
    if (code < 0x80) {
      text += byte;
    } else {
      append_beyond_ascii(text, code < 0xA0 ? kFrom0x80[code - 0x80] : code);
    }
  }
  return text;
}

std::string from_utf16(const MappedFile& file, bool is_big_endian) {
  const std::string_view bytes = file.bytes();
  const auto unit = [&](size_t at) -> char32_t {
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return is_big_endian ? first << 8 | second : second << 8 | first;
  };
  if (bytes.size() % 2 != 0) file.fail("the file is cut short: it ends inside a UTF-16 character");
  std::string text;
  text.reserve(bytes.size() / 2);
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code < 0x80) {
      text += static_cast<char>(code);
      continue;
    }
    if (code >= 0xD800 && code < 0xE000) {
      at += 2;
      const char32_t low = at < bytes.size() ? unit(at) : 0;
      if (code >= 0xDC00 || low < 0xDC00 || low >= 0xE000) {
        file.fail("line {}: the text is not UTF-16; set .encoding", line_after(text));
      }
      code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    append_beyond_ascii(text, code);
  }
  return text;
}

/// Empty for bytes that are UTF-8 or Windows-1252.
std::string_view evident_encoding(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  if (bytes.starts_with("\x1F\x8B")) file.fail("the file is gzipped; unpack it first");
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\xD0\xCF\x11\xE0")) {
    file.fail("the file is a workbook or an archive, not text; save the sheet as CSV");
  }
  if (bytes.starts_with(kUtf8Mark)) return "utf-8";
  if (bytes.starts_with("\xFF\xFE")) return "utf-16le";
  if (bytes.starts_with("\xFE\xFF")) return "utf-16be";
  // With no mark, UTF-16 shows in the zero byte that each digit and separator has.
  std::array<size_t, 2> zeros{};
  const size_t count = std::min<size_t>(bytes.size(), 4096);
  for (size_t i = 0; i < count; ++i) zeros[i % 2] += bytes[i] == 0 ? 1 : 0;
  if (zeros[1] > count / 8 + 4 * zeros[0]) return "utf-16le";
  if (zeros[0] > count / 8 + 4 * zeros[1]) return "utf-16be";
  return "";
}

void refuse_zero_bytes(const FileName& file, std::string_view text) {
  const size_t zero = text.find('\0');
  if (zero == std::string_view::npos) return;
  file.fail(
      "line {}: there is a zero byte, so the file is damaged, not text, or in another .encoding",
      line_after(text.substr(0, zero)));
}

}  // namespace

std::string_view decode(const MappedFile& file, std::string_view encoding, std::string& converted) {
  const std::string name = lowered(encoding.empty() ? evident_encoding(file) : encoding);
  std::string_view text = file.bytes();
  if (name == "utf-16le" || name == "utf-16be") {
    text = converted = from_utf16(file, name == "utf-16be");
  } else if (name == "windows-1252" || name == "latin-1") {
    text = converted = from_windows_1252(text);
  } else if (!name.empty() && name != "utf-8") {
    fail(
        ErrorKind::kValue, file.op,
        "expected utf-8, utf-16le, utf-16be, windows-1252 or latin-1 for .encoding, but got \"{}\"",
        encoding);
  } else if (const std::string_view valid = utf8_start(text); valid.size() < text.size()) {
    refuse_zero_bytes(file, text);
    // Windows-1252 is hardly ever valid UTF-8 by chance, so a file with both has been mixed or cut.
    if (!name.empty() || !std::ranges::all_of(valid, is_ascii)) {
      file.fail("line {}: the byte {:#x} is not UTF-8; save the file again, or set .encoding",
                line_after(valid), static_cast<unsigned char>(text[valid.size()]));
    }
    text = converted = from_windows_1252(text);
  }
  refuse_zero_bytes(file, text);
  if (text.starts_with(kUtf8Mark)) text.remove_prefix(kUtf8Mark.size());
  return text;
}

std::string lowered(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return result;
}

}  // namespace keen::detail::csv
