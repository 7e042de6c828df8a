#pragma once

// The JSON of file headers. nlohmann's parser reads it, but into a tree of Keen's: its own forget
// the order of keys or take quadratic time, and let a repeated key pass.

#include <keen/io/file.h>

#include <vector>

namespace keen::detail {

struct Json {
  /// A count is a whole number from 0 to 2^64 - 1.
  enum Kind : uint8_t { kNull, kCount, kText, kList, kObject, kOther };

  /// The member of that name, or a null.
  const Json& operator[](std::string_view name) const;

  Kind kind = kNull;
  uint64_t count = 0;
  std::string text = {};
  /// Its name in the object that it is a member of.
  std::string key = {};
  std::vector<Json> items = {};
};

/// Throws if `text` is nested too deeply or has too many values. It allocates nothing, and does not
/// check the syntax.
void check_json_limits(const FileName& file, const char* what, std::string_view text);

/// Throws unless `text`, which messages call `what`, is one object with no repeated key.
Json parse_json_object(const FileName& file, const char* what, std::string_view text);

/// `text` as a JSON string. Throws unless it is UTF-8.
std::string json_string(const FileName& file, std::string_view text);

/// The same with U+FFFD for what is not.
std::string mended_json_string(std::string_view text);

/// Text from outside in quotes, for a message: escaped, mended into UTF-8, and cut if it is long.
std::string in_quotes(std::string_view text);

}  // namespace keen::detail
