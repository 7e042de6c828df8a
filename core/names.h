#pragma once

#include <string_view>

namespace keen::detail {

/// Takes the first name off the text of a macro's arguments: "a" from "a, b".
constexpr std::string_view take_name(std::string_view& names) {
  const size_t end = names.find_first_of(", ");
  const std::string_view name = names.substr(0, end);
  const size_t next = names.find_first_not_of(", ", end);
  names.remove_prefix(next == std::string_view::npos ? names.size() : next);
  return name;
}

}  // namespace keen::detail
