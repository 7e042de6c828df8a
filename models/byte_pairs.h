#pragma once

#include <keen/io/file.h>
#include <keen/models/pattern.h>

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

namespace keen::detail {

/// A tokenizer as its file gives it. Tokens and merges are spelt in GPT-2's alphabet, which has a
/// printable character for each byte.
struct Vocabulary {
  struct Entry {
    int64_t id;
    std::string text;
    /// It is found in the text before that is split, and is spelt plainly.
    bool is_added = false;
    bool is_special = false;
  };

  FileName file;
  std::vector<Entry> tokens = {};
  /// Two tokens with a space between, the first to be joined first.
  std::vector<std::string> merges = {};
  /// Each splits the pieces that those before it have made. An empty one puts a space before each
  /// piece that starts with none.
  std::vector<std::string> splits = {};
  /// A piece that is a token is not merged.
  bool takes_whole_pieces = false;
  /// For a byte that has no token.
  std::optional<std::string> unknown = {};
  /// What goes round every text.
  std::vector<int64_t> before = {};
  std::vector<int64_t> after = {};
};

/// The same, ready to use.
class BytePairs {
 public:
  struct Token {
    std::string bytes;
    bool exists = false;
    bool is_special = false;
  };

  explicit BytePairs(const Vocabulary& vocabulary);

  /// Appends the ids.
  void encode(std::string_view text, bool finds_special, std::vector<int64_t>& ids) const;
  std::optional<int64_t> id_of(std::string_view bytes) const;

  /// By id.
  std::vector<Token> tokens;
  std::vector<int64_t> before;
  std::vector<int64_t> after;

 private:
  struct Merge {
    int32_t rank;
    int32_t id;
  };

  void split(std::string_view text, size_t step, std::vector<int64_t>& ids) const;
  void merge(std::string_view piece, std::vector<int64_t>& ids) const;

  std::unordered_map<std::string, int32_t> ids_;
  /// By the two ids.
  std::unordered_map<uint64_t, Merge> merges_;
  std::vector<std::optional<Pattern>> splits_;
  /// -1 for none.
  std::array<int32_t, 256> byte_ids_{};
  /// By their first byte, the longest first.
  std::array<std::vector<int32_t>, 256> added_;
  bool takes_whole_pieces_;
};

}  // namespace keen::detail
