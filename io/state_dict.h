#pragma once

#include <keen/core/tensor.h>

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace keen {

/// Tensors by name, in the order in which they were added. It holds handles: the tensors of a
/// module's state_dict() are the module's own. Adding an entry leaves references to others valid.
class StateDict {
 public:
  using Entry = std::pair<const std::string, Tensor>;
  using Metadata = std::vector<std::pair<std::string, std::string>>;

  StateDict();
  StateDict(std::initializer_list<Entry> entries);
  StateDict(const StateDict& other);
  StateDict(StateDict&& other) noexcept;
  StateDict& operator=(StateDict other) noexcept;
  ~StateDict();

  /// Adds an undefined tensor if there is none of that name.
  Tensor& operator[](std::string_view name);
  const Tensor& operator[](std::string_view name) const { return at(name); }
  /// Throws if there is none of that name.
  const Tensor& at(std::string_view name) const;
  Tensor& at(std::string_view name);
  bool contains(std::string_view name) const;
  /// Returns whether there was one.
  bool erase(std::string_view name);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  std::vector<std::string> keys() const;
  auto begin() { return entries_.begin(); }
  auto end() { return entries_.end(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  /// Adds or replaces the entries and the metadata of `other`, with `prefix` before their names.
  void update(const StateDict& other, std::string_view prefix = "");
  /// The entries and the metadata whose names start with `prefix`, without it.
  StateDict under(std::string_view prefix) const;

  /// Text that a safetensors file keeps beside its tensors.
  const Metadata& metadata() const { return metadata_; }
  std::optional<std::string> metadata(std::string_view key) const;
  void set_metadata(std::string_view key, std::string_view value);

 private:
  std::list<Entry> entries_;
  /// Its keys are those of the entries, which never move.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_name_;
  Metadata metadata_;
  std::unordered_map<std::string, size_t> metadata_places_;
};

/// How a given state differs from the one that is expected, by key.
struct StateDifferences {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

namespace detail {

/// Throws one error that lists every key of `given` that is missing, unexpected, undefined or of
/// another shape than in `expected`. Unless `strict`, the first two kinds are returned instead.
StateDifferences check_state(std::string_view op, const StateDict& expected, const StateDict& given,
                             bool strict = true);

}  // namespace detail
}  // namespace keen
