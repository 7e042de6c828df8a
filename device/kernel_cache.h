#pragma once

// Compiled kernels on disk, in KEEN_KERNEL_CACHE, or else in kernels/ under KEEN_CACHE or
// ~/.cache/keen. Processes may share it. It is only a cache: whatever goes wrong there is a miss.
// Past 1 GiB, the entries that were used longest ago are removed.

#include <optional>
#include <string>

namespace keen::detail {

/// `name` is an identifier that starts with "keen_". `key` is all that the image depends on. An
/// entry holds its key, so two never pass for each other, and a checksum.
std::optional<std::string> read_cached_kernel(const std::string& name, const std::string& key);
void write_cached_kernel(const std::string& name, const std::string& key, const std::string& image);

/// Writes the source to the folder KEEN_KERNEL_SOURCES, if that is set, for people to read.
void save_kernel_source(const std::string& name, const std::string& source);

}  // namespace keen::detail
