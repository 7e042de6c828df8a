#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keen::models {

/// A model's settings, as its config.json has them. One that is null counts as missing. Errors name
/// the file and the key.
class Config {
 public:
  static Config from_file(const std::string& path);
  /// `origin` is what errors call it.
  static Config from_text(std::string_view json, const std::string& origin = "the config");

  bool contains(const std::string& key) const;
  std::vector<std::string> keys() const;
  /// T is bool, int64_t, double, std::string, or a std::vector of one of the last three, for which
  /// a lone value counts as a list of one. Throws if the setting is missing, or of another kind.
  template <class T>
  T get(const std::string& key) const;
  template <class T>
  T get(const std::string& key, T fallback) const {
    return contains(key) ? get<T>(key) : fallback;
  }
  /// A whole number from 1 to `most`.
  int64_t size(const std::string& key, int64_t most = int64_t{1} << 30) const;
  /// A number above 0, which must be there unless there is a `fallback`.
  double positive(const std::string& key, std::optional<double> fallback = {}) const;
  /// The settings within one, which are none if it is missing.
  Config operator[](const std::string& key) const;
  /// The same for each item of a list.
  std::vector<Config> items(const std::string& key) const;

  /// Throws if the setting is there and is not `supported`.
  template <class T>
  void require(const std::string& key, T supported) const {
    if (get<T>(key, supported) != supported) refuse(key);
  }
  /// Throws that Keen does not support this value of the setting.
  [[noreturn]] void refuse(const std::string& key) const;

 private:
  struct Node;

  explicit Config(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  std::shared_ptr<const Node> node_;
};

}  // namespace keen::models
