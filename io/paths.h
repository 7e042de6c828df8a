#pragma once

// The names that one file gives for another.

#include <algorithm>
#include <filesystem>
#include <string>

namespace keen::detail {

/// Whether `name` can only be of something within a folder. Links are not followed: in the hub's
/// cache, every file is a link to another folder.
inline bool stays_in_folder(const std::string& name) {
  const std::filesystem::path path(name);
  return !name.empty() && name.find('\0') == std::string::npos && path.is_relative() &&
         std::none_of(path.begin(), path.end(), [](const auto& part) { return part == ".."; });
}

}  // namespace keen::detail
