#pragma once

#include <string>
#include <vector>

#include "tools/repl/runtime/engine.h"

namespace keen::detail::repl {

/// In order, the names that the last word of `text` may become: members after `.`, `->` or `::`,
/// and else the user's names and Keen's.
std::vector<std::string> completions(Interpreter& interpreter, const std::string& text);

}  // namespace keen::detail::repl
