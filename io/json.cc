#include <keen/io/json.h>

#include <keen/io/limits.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace keen::detail {
namespace {

using Library = nlohmann::json;

/// Takes the events of nlohmann's parser.
class Builder {
 public:
  Builder(const FileName& file, const char* what) : file_(file), what_(what) {}

  Json take() { return std::move(open_.front().items.front()); }

  bool null() { return add({}); }
  bool boolean(bool /*value*/) { return add({Json::kOther}); }
  bool number_integer(int64_t /*negative*/) { return add({Json::kOther}); }
  bool number_unsigned(uint64_t value) { return add({Json::kCount, value}); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return add({Json::kOther}); }
  bool binary(Library::binary_t& /*value*/) { return add({Json::kOther}); }
  bool string(std::string& text) { return add({.kind = Json::kText, .text = std::move(text)}); }
  bool start_array(size_t /*size*/) { return start(Json::kList); }
  bool start_object(size_t /*size*/) { return start(Json::kObject); }
  bool end_array() { return end(); }

  bool key(std::string& name) {
    key_ = std::move(name);
    return true;
  }

  bool end_object() {
    std::vector<std::string_view> keys;
    keys.reserve(open_.back().items.size());
    for (const Json& member : open_.back().items) keys.push_back(member.key);
    std::ranges::sort(keys);
    const auto twice = std::ranges::adjacent_find(keys);
    if (twice != keys.end()) file_.fail("{} has the key {} twice", what_, in_quotes(*twice));
    return end();
  }

  bool parse_error(size_t position, const std::string& /*token*/, const Library::exception& error) {
    // The library puts its codes before the cause, and raw bytes of any length after it.
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));
    const size_t dash = cause.find(" - ");
    if (dash != std::string_view::npos) {
      cause = cause.substr(dash + 3);
    } else {
      cause = cause.find("overflow") != std::string_view::npos ? "a number is too large"
                                                               : "it is empty";
    }
    file_.fail("{} is not valid JSON at its byte {}: {}", what_, position, cause);
  }

 private:
  bool add(Json value) {
    value.key = std::exchange(key_, {});
    open_.back().items.push_back(std::move(value));
    return true;
  }

  bool start(Json::Kind kind) {
    open_.push_back({.kind = kind, .key = std::exchange(key_, {})});
    return true;
  }

  bool end() {
    Json value = std::move(open_.back());
    open_.pop_back();
    key_ = std::move(value.key);
    return add(std::move(value));
  }

  const FileName& file_;
  const char* what_;
  /// The lists and objects that have not ended, after one that receives the whole.
  std::vector<Json> open_ = std::vector<Json>(1);
  std::string key_;
};

}  // namespace

const Json& Json::operator[](std::string_view name) const {
  static const Json kAbsent;
  const auto found = std::ranges::find(items, name, &Json::key);
  return kind == kObject && found != items.end() ? *found : kAbsent;
}

void check_json_limits(const FileName& file, const char* what, std::string_view text) {
  int depth = 0;
  size_t values = 1;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') is_quoted = !is_quoted;
    if (is_quoted) {
      if (c == '\\') ++i;
      continue;
    }
    const bool opens = c == '[' || c == '{';
    if (opens && ++depth > limits::kJsonDepth)
      file.fail("{} is nested over {} deep", what, limits::kJsonDepth);
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if ((opens || c == ',') && ++values > limits::kJsonValues)
      file.fail("{} has over {} values", what, limits::kJsonValues);
  }
}

Json parse_json_object(const FileName& file, const char* what, std::string_view text) {
  check_json_limits(file, what, text);
  Builder builder(file, what);
  Library::sax_parse(text.begin(), text.end(), &builder);
  Json whole = builder.take();
  if (whole.kind != Json::kObject) file.fail("{} is not a JSON object", what);
  return whole;
}

std::string json_string(const FileName& file, std::string_view text) {
  try {
    return Library(text).dump();
  } catch (const Library::type_error&) {
    file.fail("cannot write {}: it is not UTF-8", in_quotes(text));
  }
}

std::string mended_json_string(std::string_view text) {
  return Library(text).dump(-1, ' ', false, Library::error_handler_t::replace);
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 200;
  return mended_json_string(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

}  // namespace keen::detail
