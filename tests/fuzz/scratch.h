#pragma once

// Files in a folder of this process, which goes when it exits.

#include <string>

namespace keen::fuzz {

std::string scratch_path(const std::string& name);
/// Returns the path.
std::string write_scratch(const std::string& name, const std::string& bytes);
std::string contents(const std::string& path);

/// The bytes of the file that `save` writes to the path that it is given.
template <class Save>
std::string saved(const std::string& name, const Save& save) {
  save(scratch_path(name));
  return contents(scratch_path(name));
}

/// The numbers as they lie in memory.
template <class... Numbers>
std::string bytes_of(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
}

}  // namespace keen::fuzz
