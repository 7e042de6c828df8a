#pragma once

// help(), from the comments of the public headers.

#include <string>
#include <string_view>

namespace keen::detail::repl {

/// `folder` has keen/keen.h. The headers are read when they are first needed.
void set_help_headers(std::string folder);

bool has_help(std::string_view name);

}  // namespace keen::detail::repl
