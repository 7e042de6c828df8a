#pragma once

#include <functional>
#include <optional>
#include <string>

namespace keen::detail::repl {

/// Calls `work` in a copy of this process, which it may damage as it likes, and returns its result.
/// Nothing if the copy died; it throws std::system_error if there can be none.
std::optional<std::string> in_child(const std::function<std::string()>& work);

}  // namespace keen::detail::repl
