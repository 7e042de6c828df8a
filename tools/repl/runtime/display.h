#pragma once

// How the REPL shows a value. cling compiles the templates for each new type, so all that is the
// same for every type is in libkeen_repl.so.

#include <keen/keen.h>

#include <memory>
#include <optional>
#include <ranges>
#include <sstream>
#include <string>
#include <tuple>
#include <typeinfo>
#include <vector>

namespace keen {

/// Prints what the headers say of a function, a class or a method: help("conv2d").
void help(std::string_view name = "");

namespace detail::repl {

inline constexpr size_t kMostItemsShown = 100;

/// A field, or an element with no name.
struct Item {
  std::string name;
  std::string text;
};

std::string name_of(const std::type_info& type);
/// On one line if they are short, and else each on its own. `more` were left out.
std::string listed(std::string_view opening, const std::vector<Item>& items,
                   std::string_view closing, size_t more = 0);
std::string text_of_number(long long value);
std::string text_of_number(unsigned long long value);
std::string text_of_number(float value);
std::string text_of_number(double value);
std::string text_of_address(const void* address);
std::string literal_of(std::string_view text, char quote);
std::string text_of_state(const StateDict& state);
std::string text_of_module(const nn::Module& module);
std::string text_of_graph(const Graph& graph);
/// With a line for the dtype, the shape, the device and the gradient.
std::string text_in_full(const Tensor& tensor);
void print_line(const std::string& text);

/// `(expression), Shown()` shows the value, and compiles for a void expression too.
struct Shown {};

// These hide Keen's, to which a vector would convert, so that only a type's own are found.
void to_string(Shown);
void operator<<(Shown, Shown);

template <class T>
concept HasToString = requires(const T& value) {
  { to_string(value) } -> std::same_as<std::string>;
};

template <class T>
std::string text_of(const T& value);

/// Takes the calls of clang's __builtin_dump_struct, which knows the names of an aggregate's
/// fields.
class Fields {
 public:
  template <class... Args>
  void operator()(const char* format, const Args&... arguments) {
    if constexpr (sizeof...(Args) == 4) {
      add_value(format, arguments...);
    } else if constexpr (sizeof...(Args) == 3) {
      add_name(arguments...);
    } else {
      punctuate(format);
    }
  }

  std::string text(const std::type_info& type) const;

 private:
  template <class Value>
  void add_value(const char* format, const char* /*indent*/, const char* /*type*/, const char* name,
                 const Value& value) {
    // A field that printf has no format for comes by its address.
    if constexpr (std::is_pointer_v<Value> && !std::is_void_v<std::remove_pointer_t<Value>>) {
      if (std::string_view(format).ends_with("*%p\n")) return add(name, text_of(*value));
    }
    add(name, text_of(value));
  }
  void add_name(const char* indent, const char* type, const char* name);
  void add(const char* name, std::string text);
  void punctuate(std::string_view format);

  struct Level {
    std::string name;
    std::vector<Item> items;
  };
  std::string next_name_;
  std::vector<Level> levels_ = {{}};
};

template <class Range>
std::string text_of_range(const Range& range) {
  std::vector<Item> items;
  size_t more = 0;
  for (const auto& element : range) {
    if (items.size() == kMostItemsShown)
      ++more;
    else if constexpr (requires { typename Range::mapped_type; })
      items.push_back({text_of(element.first), text_of(element.second)});
    else
      items.push_back({"", text_of<std::ranges::range_value_t<Range>>(element)});
  }
  return listed("{", items, "}", more);
}

// NOLINTBEGIN(bugprone-branch-clone): the order of the tests matters.
template <class T>
std::string text_of(const T& value) {
  using std::derived_from;
  using std::is_same_v;
  if constexpr (derived_from<T, Tensor>) {
    return to_string(value);
  } else if constexpr (derived_from<T, nn::Module>) {
    return text_of_module(value);
  } else if constexpr (derived_from<T, StateDict>) {
    return text_of_state(value);
  } else if constexpr (is_same_v<T, Graph>) {
    return text_of_graph(value);
  } else if constexpr (is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (is_same_v<T, char>) {
    return literal_of({&value, 1}, '\'');
  } else if constexpr (std::is_integral_v<T>) {
    return text_of_number(
        static_cast<std::conditional_t<std::is_signed_v<T>, long long, unsigned long long>>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    return text_of_number(
        static_cast<std::conditional_t<is_same_v<T, float>, float, double>>(value));
  } else if constexpr (std::is_null_pointer_v<T>) {
    return "nullptr";
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    if constexpr (std::is_pointer_v<T>) {
      if (value == nullptr) return "nullptr";
    }
    return literal_of(value, '"');
  } else if constexpr (std::is_function_v<T> || std::is_function_v<std::remove_pointer_t<T>>) {
    return "<" + name_of(typeid(T)) + ">";
  } else if constexpr (std::is_pointer_v<T>) {
    return text_of_address(value);
  } else if constexpr (requires { value.has_value(), *value; }) {
    return value.has_value() ? text_of(*value) : "nullopt";
  } else if constexpr (requires {
                         typename T::element_type;
                         value.get();
                         text_of(*value);
                       }) {
    return value ? text_of(*value) : "nullptr";
  } else if constexpr (fmt::is_formattable<T>::value && !std::ranges::range<T>) {
    return fmt::format("{}", value);
  } else if constexpr (HasToString<T>) {
    return to_string(value);
  } else if constexpr (std::is_array_v<T>) {
    return text_of_range(value);
  } else if constexpr (requires(std::ostream& out) { operator<<(out, value); }) {
    std::ostringstream out;
    out << value;
    return out.str();
  } else if constexpr (std::ranges::forward_range<const T>) {
    // Reading any other kind, such as a pipeline, would change it.
    return text_of_range(value);
  } else if constexpr (requires {
                         std::tuple_size<T>::value;
                         std::get<0>(value);
                       }) {
    return std::apply(
        [](const auto&... all) { return listed("{", {Item{"", text_of(all)}...}, "}"); }, value);
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(typeid(T)) + "(" + text_of_number(static_cast<long long>(value)) + ")";
#ifdef __clang__
  } else if constexpr (std::is_aggregate_v<T> && !std::is_union_v<T>) {
    Fields fields;
    __builtin_dump_struct(&value, fields);
    return fields.text(typeid(T));
#endif
  } else {
    return "<" + name_of(typeid(T)) + ">";
  }
}
// NOLINTEND(bugprone-branch-clone)

template <class T>
void operator,(const T& value, Shown /*shown*/) {
  if constexpr (std::derived_from<T, Tensor>) {
    print_line(text_in_full(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    // Such as a summary or a profile.
    print_line(value.find('\n') == std::string::npos ? text_of(value) : value);
  } else if constexpr (std::derived_from<T, std::ostream>) {
    print_line("");
  } else if constexpr (!std::is_same_v<T, Figure>) {
    print_line(text_of(value));
  }
}

}  // namespace detail::repl
}  // namespace keen
