#include <keen/models/config.h>

#include <keen/io/json.h>

#include <nlohmann/json.hpp>

namespace keen::models {
namespace {

using Json = nlohmann::json;

constexpr const char* kOp = "Config";

/// Whether `value` is a T, which it then gives. A list of lists of strings is read as their words,
/// with spaces between: tokenizer.json has its merges in either form.
template <class T>
bool read(const Json& value, T& result) {
  if constexpr (requires { result.emplace_back(); }) {
    if (!value.is_array()) return read(value, result.emplace_back());
    return std::ranges::all_of(value,
                               [&](const Json& item) { return read(item, result.emplace_back()); });
  } else {
    const bool fits = std::same_as<T, bool> ? value.is_boolean()
                      : std::same_as<T, int64_t>
                          ? value.is_number_integer() &&
                                !(value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX)
                      : std::same_as<T, double> ? value.is_number()
                                                : value.is_string();
    if (fits) result = value.get<T>();
    if constexpr (std::same_as<T, std::string>) {
      if (value.is_array() && value.size() == 2 && value[0].is_string() && value[1].is_string()) {
        result = value[0].get<T>() + " " + value[1].get<T>();
        return true;
      }
    }
    return fits;
  }
}

template <class T>
constexpr const char* kKind = std::same_as<T, bool>                       ? "true or false"
                              : std::same_as<T, int64_t>                  ? "a whole number"
                              : std::same_as<T, double>                   ? "a number"
                              : std::same_as<T, std::string>              ? "a string"
                              : std::same_as<T, std::vector<std::string>> ? "a list of strings"
                                                                          : "a list of numbers";

std::string shown(const Json& value) {
  if (value.is_string()) return detail::in_quotes(value.get_ref<const std::string&>());
  return value.is_array() ? "a list" : value.is_object() ? "an object" : value.dump();
}

}  // namespace

struct Config::Node {
  const Json& member(const std::string& key) const {
    static const Json kMissing;
    const auto found = value->find(key);
    return found != value->end() ? *found : kMissing;
  }

  Config within(const std::string& key, const Json& object) const {
    if (!object.is_object() && !object.is_null())
      file.fail("{} is {}, and not an object", name_of(key), shown(object));
    return Config(std::make_shared<Node>(Node{{value, &object}, file, path + key + "."}));
  }

  std::string name_of(const std::string& key) const { return detail::in_quotes(path + key); }

  /// It keeps the whole document alive.
  std::shared_ptr<const Json> value;
  detail::FileName file;
  std::string path;
};

Config Config::from_file(const std::string& path) {
  const detail::MappedFile file({kOp, path});
  if (file.bytes().starts_with("version https://git-lfs"))
    file.fail("it is a Git LFS pointer; run `git lfs pull`");
  return from_text(file.bytes(), path);
}

Config Config::from_text(std::string_view json, const std::string& origin) {
  const detail::FileName file{kOp, origin};
  detail::check_json_limits(file, "it", json);
  auto value = std::make_shared<const Json>(Json::parse(json, nullptr, /*allow_exceptions=*/false));
  if (!value->is_object()) {
    // This one says where the fault is.
    detail::parse_json_object(file, "it", json);
    file.fail("it is not a JSON object");
  }
  return Config(std::make_shared<Node>(Node{std::move(value), file, ""}));
}

bool Config::contains(const std::string& key) const { return !node_->member(key).is_null(); }

std::vector<std::string> Config::keys() const {
  std::vector<std::string> names;
  for (const auto& item : node_->value->items()) {
    if (!item.value().is_null()) names.push_back(item.key());
  }
  return names;
}

template <class T>
T Config::get(const std::string& key) const {
  const Json& value = node_->member(key);
  if (value.is_null()) node_->file.fail("it has no {}", node_->name_of(key));
  T result{};
  if (!read(value, result))
    node_->file.fail("{} is {}, and not {}", node_->name_of(key), shown(value), kKind<T>);
  return result;
}

template bool Config::get(const std::string&) const;
template int64_t Config::get(const std::string&) const;
template double Config::get(const std::string&) const;
template std::string Config::get(const std::string&) const;
template std::vector<int64_t> Config::get(const std::string&) const;
template std::vector<double> Config::get(const std::string&) const;
template std::vector<std::string> Config::get(const std::string&) const;

int64_t Config::size(const std::string& key, int64_t most) const {
  const auto value = get<int64_t>(key);
  if (value < 1 || value > most)
    node_->file.fail("{} is {}, and not from 1 to {}", node_->name_of(key), value, most);
  return value;
}

double Config::positive(const std::string& key, std::optional<double> fallback) const {
  if (fallback && !contains(key)) return *fallback;
  const auto value = get<double>(key);
  if (value <= 0) node_->file.fail("{} is {}, and not above 0", node_->name_of(key), value);
  return value;
}

Config Config::operator[](const std::string& key) const {
  return node_->within(key, node_->member(key));
}

std::vector<Config> Config::items(const std::string& key) const {
  const Json& list = node_->member(key);
  if (!list.is_array() && !list.is_null())
    node_->file.fail("{} is {}, and not a list", node_->name_of(key), shown(list));
  std::vector<Config> all;
  all.reserve(list.size());
  for (const Json& item : list)
    all.push_back(node_->within(fmt::format("{}.{}", key, all.size()), item));
  return all;
}

void Config::refuse(const std::string& key) const {
  node_->file.fail("{} is {}, which Keen does not support", node_->name_of(key),
                   shown(node_->member(key)));
}

}  // namespace keen::models
