#include <keen/models/byte_pairs.h>

#include <keen/io/json.h>
#include <keen/io/limits.h>

#include <algorithm>
#include <queue>
#include <unordered_map>

namespace keen::detail {
namespace {

/// The bytes that a token in GPT-2's alphabet stands for. A printable byte of Latin-1 is itself
/// there, and the others follow in order from U+0100. A token with any other character is its own
/// bytes.
std::string bytes_of(std::string_view token) {
  static constexpr auto kBytes = [] {
    std::array<int16_t, 0x144> bytes{};
    bytes.fill(-1);
    for (int16_t byte = 0, next = 0x100; byte < 0x100; ++byte) {
      const bool is_printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      bytes[is_printable ? byte : next++] = byte;
    }
    return bytes;
  }();
  std::string bytes;
  for (size_t i = 0; i < token.size(); ++i) {
    size_t code = static_cast<uint8_t>(token[i]);
    if (code >= 0x80)
      code = code >> 5 == 6 && i + 1 < token.size() ? (code & 0x1F) << 6 | (token[++i] & 0x3F)
                                                    : SIZE_MAX;
    if (code >= kBytes.size() || kBytes[code] < 0) return std::string(token);
    bytes += static_cast<char>(kBytes[code]);
  }
  return bytes;
}

uint64_t pair_of(int32_t left, int32_t right) {
  return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
}

}  // namespace

BytePairs::BytePairs(const Vocabulary& vocabulary)
    : before(vocabulary.before),
      after(vocabulary.after),
      takes_whole_pieces_(vocabulary.takes_whole_pieces) {
  const FileName& file = vocabulary.file;
  for (const auto& [id, text, is_added, is_special] : vocabulary.tokens) {
    if (id < 0 || id >= limits::kTokens || text.empty())
      file.fail("the token {} is empty, or its id {} is not from 0 to {}", in_quotes(text), id,
                limits::kTokens - 1);
    if (id >= std::ssize(tokens)) tokens.resize(id + 1);
    tokens[id] = {is_added ? text : bytes_of(text), true, is_special};
    if (is_added) {
      added_[static_cast<uint8_t>(text[0])].push_back(static_cast<int32_t>(id));
    } else {
      ids_[tokens[id].bytes] = static_cast<int32_t>(id);
    }
  }
  for (std::vector<int32_t>& ids : added_)
    std::ranges::stable_sort(ids, std::greater(),
                             [&](int32_t id) { return tokens[id].bytes.size(); });

  // id_of() would go through the added tokens for each merge.
  std::unordered_map<std::string_view, int32_t> added;
  for (const std::vector<int32_t>& ids : added_) {
    for (const int32_t id : ids) added.try_emplace(tokens[id].bytes, id);
  }
  const auto find = [&](const char* user, std::string_view spelt) -> int32_t {
    const std::string bytes = bytes_of(spelt);
    if (const auto found = ids_.find(bytes); found != ids_.end()) return found->second;
    if (const auto found = added.find(bytes); found != added.end()) return found->second;
    file.fail("{} needs the token {}, which the vocabulary lacks", user, in_quotes(spelt));
  };
  for (int32_t rank = 0; const std::string& pair : vocabulary.merges) {
    const size_t space = pair.find(' ');
    if (space == std::string::npos) file.fail("the merge {} is not two tokens", in_quotes(pair));
    const std::string left = pair.substr(0, space);
    const std::string right = pair.substr(space + 1);
    merges_[pair_of(find("a merge", left), find("a merge", right))] = {
        rank++, find("a merge", left + right)};
  }
  const int32_t unknown = vocabulary.unknown ? find("unk_token", *vocabulary.unknown) : -1;
  for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
    const auto found = ids_.find(std::string(1, static_cast<char>(byte)));
    byte_ids_[byte] = found != ids_.end() ? found->second : unknown;
  }
  for (const std::string& expression : vocabulary.splits)
    splits_.push_back(expression.empty() ? std::nullopt : std::optional(Pattern(expression)));
}

std::optional<int64_t> BytePairs::id_of(std::string_view bytes) const {
  if (const auto found = ids_.find(std::string(bytes)); found != ids_.end()) return found->second;
  for (const int32_t id : added_[bytes.empty() ? 0 : static_cast<uint8_t>(bytes[0])]) {
    if (tokens[id].bytes == bytes) return id;
  }
  return std::nullopt;
}

void BytePairs::encode(std::string_view text, bool finds_special, std::vector<int64_t>& ids) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size(); at = std::max(at + 1, done)) {
    for (const int32_t id : added_[static_cast<uint8_t>(text[at])]) {
      const Token& token = tokens[id];
      if ((token.is_special && !finds_special) || !text.substr(at).starts_with(token.bytes))
        continue;
      split(text.substr(done, at - done), 0, ids);
      ids.push_back(id);
      done = at + token.bytes.size();
      break;
    }
  }
  split(text.substr(done), 0, ids);
}

void BytePairs::split(std::string_view text, size_t step, std::vector<int64_t>& ids) const {
  if (text.empty()) return;
  if (step == splits_.size()) return merge(text, ids);
  if (const std::optional<Pattern>& pattern = splits_[step])
    return pattern->split(text, [&](std::string_view piece) { split(piece, step + 1, ids); });
  split((text.starts_with(' ') ? "" : " ") + std::string(text), step + 1, ids);
}

// The tokens are a linked list, and the pairs wait in a heap, so a long word takes n log n.
void BytePairs::merge(std::string_view piece, std::vector<int64_t>& ids) const {
  if (takes_whole_pieces_) {
    if (const auto whole = ids_.find(std::string(piece)); whole != ids_.end())
      return ids.push_back(whole->second);
  }
  struct Link {
    int32_t id;
    int64_t previous;
    int64_t next;
  };
  std::vector<Link> links;
  for (const char byte : piece) {
    const int32_t id = byte_ids_[static_cast<uint8_t>(byte)];
    if (id >= 0) links.push_back({id, std::ssize(links) - 1, std::ssize(links) + 1});
  }
  const int64_t end = std::ssize(links);
  const auto merge_at = [&](int64_t left) -> const Merge* {
    if (left < 0 || links[left].next == end) return nullptr;
    const auto found = merges_.find(pair_of(links[left].id, links[links[left].next].id));
    return found != merges_.end() ? &found->second : nullptr;
  };
  using Waiting = std::pair<int32_t, int64_t>;
  std::priority_queue<Waiting, std::vector<Waiting>, std::greater<>> waiting;
  const auto offer = [&](int64_t left) {
    if (const Merge* possible = merge_at(left)) waiting.emplace(possible->rank, left);
  };
  for (int64_t left = 0; left < end; ++left) offer(left);
  while (!waiting.empty()) {
    const auto [rank, left] = waiting.top();
    waiting.pop();
    // One of the two may have been merged since.
    const Merge* chosen = merge_at(left);
    if (chosen == nullptr || chosen->rank != rank) continue;
    Link& right = links[links[left].next];
    links[left].id = chosen->id;
    links[left].next = right.next;
    if (right.next != end) links[right.next].previous = left;
    right.id = -1;
    offer(links[left].previous);
    offer(left);
  }
  for (int64_t at = 0; at != end; at = links[at].next) ids.push_back(links[at].id);
}

}  // namespace keen::detail
