#include <keen/io/state_dict.h>

#include <fmt/ranges.h>
#include <keen/core/fail.h>

#include <algorithm>

namespace keen {

StateDict::StateDict() = default;
StateDict::StateDict(StateDict&& other) noexcept = default;
StateDict::~StateDict() = default;

StateDict::StateDict(std::initializer_list<Entry> entries) {
  for (const auto& [name, tensor] : entries) {
    if (contains(name)) detail::fail(ErrorKind::kValue, "StateDict", "\"{}\" is given twice", name);
    (*this)[name] = tensor;
  }
}

StateDict::StateDict(const StateDict& other) { update(other); }

StateDict& StateDict::operator=(StateDict other) noexcept {
  entries_.swap(other.entries_);
  by_name_.swap(other.by_name_);
  metadata_.swap(other.metadata_);
  metadata_places_.swap(other.metadata_places_);
  return *this;
}

bool StateDict::contains(std::string_view name) const { return by_name_.contains(name); }

Tensor& StateDict::operator[](std::string_view name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second->second;
  std::list<Entry> added{{std::string(name), Tensor()}};
  by_name_.emplace(added.front().first, added.begin());
  entries_.splice(entries_.end(), added);
  return entries_.back().second;
}

const Tensor& StateDict::at(std::string_view name) const {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second->second;
  if (empty())
    detail::fail(ErrorKind::kValue, "StateDict", "there is no \"{}\": it is empty", name);
  std::vector<std::string> names = keys();
  std::ranges::sort(names);
  detail::fail(ErrorKind::kValue, "StateDict",
               "there is no \"{}\" among the {} keys; the next in order is \"{}\"", name, size(),
               *std::lower_bound(names.begin(), names.end() - 1, name));
}

Tensor& StateDict::at(std::string_view name) {
  return const_cast<Tensor&>(std::as_const(*this).at(name));
}

bool StateDict::erase(std::string_view name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return false;
  const auto entry = found->second;
  by_name_.erase(found);
  entries_.erase(entry);
  return true;
}

std::vector<std::string> StateDict::keys() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const Entry& entry : entries_) names.push_back(entry.first);
  return names;
}

void StateDict::update(const StateDict& other, std::string_view prefix) {
  if (&other == this) return update(StateDict(other), prefix);
  for (const auto& [name, tensor] : other) (*this)[std::string(prefix) + name] = tensor;
  for (const auto& [key, value] : other.metadata_) set_metadata(std::string(prefix) + key, value);
}

StateDict StateDict::under(std::string_view prefix) const {
  StateDict part;
  for (const auto& [name, tensor] : entries_) {
    if (name.starts_with(prefix)) part[name.substr(prefix.size())] = tensor;
  }
  for (const auto& [key, value] : metadata_) {
    if (key.starts_with(prefix)) part.set_metadata(key.substr(prefix.size()), value);
  }
  return part;
}

std::optional<std::string> StateDict::metadata(std::string_view key) const {
  const auto found = metadata_places_.find(std::string(key));
  if (found == metadata_places_.end()) return std::nullopt;
  return metadata_[found->second].second;
}

void StateDict::set_metadata(std::string_view key, std::string_view value) {
  Metadata::value_type pair(key, value);
  if (metadata_.size() == metadata_.capacity()) metadata_.reserve(2 * metadata_.size() + 1);
  const auto [place, is_new] = metadata_places_.try_emplace(pair.first, metadata_.size());
  if (is_new) metadata_.emplace_back();
  metadata_[place->second].swap(pair);
}

StateDifferences detail::check_state(std::string_view op, const StateDict& expected,
                                     const StateDict& given, bool strict) {
  StateDifferences differences;
  std::vector<std::string> misshapen;
  for (const auto& [name, tensor] : expected) {
    if (!given.contains(name)) {
      differences.missing_keys.push_back(name);
    } else if (!given[name].defined()) {
      misshapen.push_back(fmt::format("{} is undefined", name));
    } else if (given[name].sizes() != tensor.sizes()) {
      misshapen.push_back(
          fmt::format("{} is {}, not {}", name, given[name].sizes(), tensor.sizes()));
    }
  }
  for (const auto& [name, tensor] : given) {
    if (!expected.contains(name)) differences.unexpected_keys.push_back(name);
  }

  std::string faults;
  const auto report = [&](const char* kind, const std::vector<std::string>& keys, const char* gap) {
    if (!keys.empty()) faults += fmt::format("\n  {}: {}", kind, fmt::join(keys, gap));
  };
  if (strict) {
    report("missing", differences.missing_keys, ", ");
    report("unexpected", differences.unexpected_keys, ", ");
  }
  report("misshapen", misshapen, "; ");
  if (faults.empty()) return differences;
  fail(misshapen.empty() ? ErrorKind::kValue : ErrorKind::kShape, op,
       "the state does not fit, and nothing was changed:{}", faults);
}

}  // namespace keen
