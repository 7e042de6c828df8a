#include "tests/fuzz/mutators.h"

#include <array>
#include <cmath>
#include <optional>
#include <ranges>
#include <vector>

#include "tests/fuzz/scratch.h"

namespace keen::fuzz {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

struct Field {
  uint64_t tag;
  /// Without its length.
  std::string value;

  uint64_t type() const { return tag % 8; }
};

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return {};
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

/// None if the bytes are no message.
std::vector<Field> fields_of(std::string_view bytes) {
  std::vector<Field> fields;
  while (!bytes.empty()) {
    Field& field = fields.emplace_back(Field{take_varint(bytes).value_or(0), {}});
    std::optional<uint64_t> length;
    if (field.type() == kVarint || field.type() == kBytes) length = take_varint(bytes);
    if (field.type() == kFixed32 || field.type() == kFixed64)
      length = field.type() == kFixed32 ? 4 : 8;
    if (field.tag < 8 || !length) return {};
    if (field.type() == kVarint) {
      field.value = varint(*length);
      continue;
    }
    if (*length > bytes.size()) return {};
    field.value = bytes.substr(0, *length);
    bytes.remove_prefix(*length);
  }
  return fields;
}

int64_t some_integer(std::mt19937& random) {
  constexpr std::array<int64_t, 8> kLarge{INT32_MAX,        INT32_MIN,        int64_t{1} << 32,
                                          int64_t{1} << 40, int64_t{1} << 62, -(int64_t{1} << 62),
                                          INT64_MAX,        INT64_MIN};
  return random() % 3 == 0 ? kLarge[random() % kLarge.size()]
                           : static_cast<int64_t>(random() % 12) - 3;
}

void change_value(Field& field, std::mt19937& random) {
  constexpr std::array kReals{0.F, -1.F, 0.5F, 1e-30F, 1e30F, INFINITY, NAN};
  const int64_t integer = some_integer(random);
  std::string& value = field.value;
  if (field.type() == kVarint) {
    value = varint(integer);
  } else if (!value.empty() && value.size() % 8 == 0 && random() % 3 != 0) {
    value.replace(random() % value.size() / 8 * 8, 8, bytes_of(integer));
  } else if (!value.empty() && value.size() % 4 == 0) {
    value.replace(random() % value.size() / 4 * 4, 4, bytes_of(kReals[random() % kReals.size()]));
  } else {
    value = random() % 2 == 0 ? "" : value + varint(integer);
  }
}

}  // namespace

std::string with_a_field_changed(const std::string& message, std::mt19937& random) {
  std::vector<Field> fields = fields_of(message);
  if (fields.empty()) return message;
  // By their sizes, or nearly all changes would be to the model's version and its producer.
  std::vector<double> sizes;
  sizes.reserve(fields.size());
  for (const Field& field : fields) sizes.push_back(static_cast<double>(field.value.size() + 8));
  const auto chosen =
      fields.begin() + std::discrete_distribution(sizes.begin(), sizes.end())(random);
  const size_t choice = random() % 16;
  if (chosen->value.size() < 100 && choice == 0) {
    fields.erase(chosen);
  } else if (chosen->value.size() < 100 && choice == 1) {
    fields.insert(chosen, Field(*chosen));
  } else if (chosen->type() == kBytes && !fields_of(chosen->value).empty()) {
    chosen->value = with_a_field_changed(chosen->value, random);
  } else {
    change_value(*chosen, random);
  }
  std::string bytes;
  for (const Field& field : fields)
    bytes += varint(field.tag) + (field.type() == kBytes ? varint(field.value.size()) : "") +
             field.value;
  return bytes;
}

std::string with_a_number_changed(const std::string& text, std::mt19937& random) {
  constexpr const char* kDigits = "0123456789";
  std::vector<std::string_view> numbers;
  for (size_t at = 1; (at = text.find_first_of(kDigits, at)) != std::string::npos;) {
    const auto number = std::string_view(text).substr(at, text.find_first_not_of(kDigits, at) - at);
    if (std::string_view(" -<x[(").find(text[at - 1]) != std::string::npos)
      numbers.push_back(number);
    at += number.size();
  }
  if (numbers.empty()) return text;
  const std::string_view chosen = numbers[random() % numbers.size()];
  const bool changes_all = random() % 2 == 0;
  const std::string other = std::to_string(some_integer(random));
  std::string changed = text;
  for (const std::string_view number : std::views::reverse(numbers)) {
    if (changes_all ? number == chosen : number.data() == chosen.data())
      changed.replace(number.data() - text.data(), number.size(), other);
  }
  return changed;
}

}  // namespace keen::fuzz
