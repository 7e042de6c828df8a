#pragma once

#include <string>
#include <vector>

namespace keen::tool {

/// Becomes tools/launch/NAME.sh of the Keen that this program is part of, or throws.
[[noreturn]] void launch(const std::string& name, const std::vector<char*>& arguments);

}  // namespace keen::tool
