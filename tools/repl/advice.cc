#include "tools/repl/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "tools/repl/help.h"

namespace keen::detail::repl {
namespace {

constexpr const char* kAssignInstead =
    "note: this declares a new variable. To change the one that exists, leave the type out.\n";

bool has_name(const std::string& text, const std::string& name, const char* after = "\\b") {
  return std::ranges::all_of(name, is_in_name) &&
         std::regex_search(text, std::regex("(^|[^\\w.:])" + name + after));
}

}  // namespace

std::string advice_on_errors(const Statement& statement, const std::string& messages,
                             const std::set<std::string>& names) {
  const auto says = [&](const char* text) { return messages.find(text) != std::string::npos; };
  if (says("own initializ")) return kAssignInstead;
  if (says("capture-default"))
    return "note: the prompt's variables are globals, which [=] cannot copy; name them, as in [x, "
           "y]\n";
  if (says("redefinition") && statement.kind != Statement::kDirective)
    return "note: to change a member, declare its whole class again\n";
  if (!says("call operator") && !says("is not a function") && !says("no matching function") &&
      !says("no viable conversion")) {
    return "";
  }
  for (const std::string& name : names) {
    if (has_name(statement.text, name, "\\(") && has_help(name))
      return fmt::format("note: your {0} hides any other; write keen::{0}\n", name);
  }
  return "";
}

std::string advice_on_exception(const Statement& declaration, const std::set<std::string>& names) {
  // In `Tensor x = relu(x)`, the x on the right is the new one.
  const auto& tokens = declaration.outer_tokens;
  const auto sign = std::ranges::find(tokens, "=");
  if (sign == tokens.begin() || sign == tokens.end() || !names.contains(sign[-1])) return "";
  const auto names_it = [&](const std::string& token) { return has_name(token, sign[-1]); };
  return std::any_of(sign, tokens.end(), names_it) ? kAssignInstead : "";
}

std::string advice_on_success(const Statement& declaration) {
  const auto& tokens = declaration.outer_tokens;
  if (declaration.is_main()) return "note: main() runs it\n";
  if (tokens.size() < 2 || !tokens[tokens[0] == "const" ? 1 : 0].ends_with("Guard")) return "";
  return fmt::format(
      "note: this guard lasts until the REPL ends. For less, write {{ {}; ... }}{}\n",
      declaration.text,
      declaration.text.find("NoGrad") == std::string::npos
          ? ""
          : "; AutoGradMode again(true); undoes this one");
}

}  // namespace keen::detail::repl
