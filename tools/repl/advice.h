#pragma once

// Notes on where the prompt differs from a function. Each is whole lines, or nothing.

#include <set>
#include <string>

#include "tools/repl/statements.h"

namespace keen::detail::repl {

/// `names` are those that have been declared at the prompt.
std::string advice_on_errors(const Statement& statement, const std::string& messages,
                             const std::set<std::string>& names);
std::string advice_on_exception(const Statement& declaration, const std::set<std::string>& names);
std::string advice_on_success(const Statement& declaration);

}  // namespace keen::detail::repl
