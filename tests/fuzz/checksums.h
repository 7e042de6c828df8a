#pragma once

// A checksum would shield the code behind it from nearly every change, so these make it right
// again.

#include <string>

namespace keen::fuzz {

/// With the length and the checksum of a .keen file's header.
std::string mended_graph(std::string bytes);

/// With the checksum of each member that the archive's directory leads to.
std::string mended_zip(std::string bytes);

std::string gzipped(const std::string& bytes);

}  // namespace keen::fuzz
