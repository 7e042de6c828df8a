#include "tools/repl/completion.h"

#include <fmt/format.h>

#include <set>
#include <sstream>
#include <system_error>

#include "tools/repl/child.h"
#include "tools/repl/statements.h"

namespace keen::detail::repl {
namespace {

/// The expression or the qualified name that `text` ends with, such as `net.fc1(x)[0]`.
std::string last_operand(const std::string& text) {
  size_t start = text.size();
  for (int depth = 0; start > 0; --start) {
    const char c = text[start - 1];
    if (c == ')' || c == ']' || c == '}') {
      ++depth;
    } else if (c == '(' || c == '[' || c == '{') {
      if (depth-- == 0) break;
    } else if (c == '>' && start > 1 && text[start - 2] == '-') {
      --start;
    } else if (depth == 0 && !is_in_name(c) && c != '.' && c != ':') {
      break;
    }
  }
  return text.substr(start);
}

/// Declarations of `keen_probe` as each scope that the word after `text` may be in.
std::vector<std::string> probes_for(const std::string& text) {
  const auto as_namespace = [](std::string_view name) {
    return fmt::format("namespace keen_probe = {};", name);
  };
  const auto as_type_of = [](std::string_view value) {
    // The size is asked for so that a template's members exist.
    return fmt::format(
        "using keen_probe = std::remove_cvref_t<decltype({})>; "
        "static_assert(sizeof(keen_probe) > 0);",
        value);
  };
  const auto operand = [&](size_t sign) {
    return last_operand(text.substr(0, text.size() - sign));
  };
  if (text.ends_with(".")) return {as_type_of(operand(1))};
  if (text.ends_with("->")) return {as_type_of("*" + operand(2))};
  if (text.ends_with("::"))
    return {as_namespace(operand(2)), fmt::format("using keen_probe = {};", operand(2))};
  return {as_namespace(fmt::format("::{}", kPromptNamespace)), as_namespace("::keen")};
}

}  // namespace

std::vector<std::string> completions(Interpreter& interpreter, const std::string& text) try {
  size_t start = text.size();
  while (start > 0 && is_in_name(text[start - 1])) --start;
  std::set<std::string> found;
  for (const std::string& probe : probes_for(text.substr(0, start))) {
    std::istringstream names(in_child([&] {
                               std::string all;
                               for (const std::string& name : interpreter.names_in(fmt::format(
                                        "namespace {} {{ {} }}", kPromptNamespace, probe)))
                                 all += name + "\n";
                               return all;
                             }).value_or(""));
    for (std::string name; std::getline(names, name);) {
      const bool is_internal =
          name.starts_with('_') || name.starts_with("keen_") || name == "detail";
      if (name.starts_with(text.substr(start)) && !is_internal) found.insert(name);
    }
  }
  return {found.begin(), found.end()};
} catch (const std::system_error&) {
  return {};
}

}  // namespace keen::detail::repl
