#include <keen/device/kernel_cache.h>

#include <fmt/format.h>
#include <keen/device/environment.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

namespace keen::detail {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMostBytes = uintmax_t{1} << 30;
/// A process lists the folder at its first write, and again whenever it has written this much.
constexpr uintmax_t kBytesBetweenTrims = kMostBytes / 16;

uLong checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string file_name(const std::string& name, const std::string& text) {
  return fmt::format("{}-{:016x}", name, std::hash<std::string>()(text));
}

/// Empty if there is no place for it.
fs::path entry_of(const std::string& name, const std::string& key) {
  for (const auto& [variable, below] : {std::pair{"KEEN_KERNEL_CACHE", ""},
                                        {"KEEN_CACHE", "kernels"},
                                        {"XDG_CACHE_HOME", "keen/kernels"},
                                        {"HOME", ".cache/keen/kernels"}}) {
    const fs::path root = environment(variable);
    if (!root.empty()) return root / below / file_name(name, key);
  }
  return {};
}

std::string trailer_of(std::string_view image) { return fmt::format("{:08x}", checksum(image)); }
constexpr size_t kTrailerBytes = 8;

/// No reader ever sees a part of it.
void write_whole(const fs::path& path, const std::string& contents) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  const fs::path draft = fmt::format("{}.{}", path.string(), gettid());
  std::ofstream file(draft, std::ios::binary);
  file << contents;
  file.close();
  if (file) fs::rename(draft, path, error);
  if (!file || error) fs::remove(draft, error);
}

/// Whether it is named as an entry is, or a draft that a killed process has left. The folder is the
/// user's choice, and may hold anything else.
bool is_own(const fs::path& file) {
  constexpr size_t kHashDigits = 16;
  const std::string stem = file.stem();
  const size_t dash = stem.find('-');
  return stem.starts_with("keen_") && dash != std::string::npos &&
         stem.size() == dash + 1 + kHashDigits &&
         stem.find_first_not_of("0123456789abcdef", dash + 1) == std::string::npos &&
         file.extension().string().find_first_not_of(".0123456789") == std::string::npos;
}

void trim(const fs::path& folder) {
  struct File {
    fs::file_time_type used;
    uintmax_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (!is_own(at->path())) continue;
    // Another process may have removed it.
    std::error_code gone;
    const uintmax_t bytes = at->file_size(gone);
    if (gone) continue;
    files.push_back({at->last_write_time(gone), bytes, at->path()});
    total += bytes;
  }
  std::ranges::sort(files, {}, &File::used);
  for (const File& file : files) {
    if (total <= kMostBytes - kBytesBetweenTrims) return;
    fs::remove(file.path, error);
    total -= file.bytes;
  }
}

}  // namespace

std::optional<std::string> read_cached_kernel(const std::string& name, const std::string& key) {
  const fs::path path = entry_of(name, key);
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string_view entry = contents.view();
  if (entry.size() <= key.size() + 1 + kTrailerBytes || !entry.starts_with(key) ||
      entry[key.size()] != '\0')
    return std::nullopt;
  const std::string_view image =
      entry.substr(key.size() + 1, entry.size() - key.size() - 1 - kTrailerBytes);
  if (!entry.ends_with(trailer_of(image))) return std::nullopt;
  std::error_code read_only;
  fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
  return std::string(image);
}

void write_cached_kernel(const std::string& name, const std::string& key,
                         const std::string& image) {
  const fs::path entry = entry_of(name, key);
  if (entry.empty()) return;
  const std::string contents = key + '\0' + image + trailer_of(image);
  write_whole(entry, contents);
  static constinit std::atomic<uintmax_t> since_trim{kBytesBetweenTrims};
  if (since_trim.fetch_add(contents.size()) < kBytesBetweenTrims) return;
  since_trim = 0;
  trim(entry.parent_path());
}

void save_kernel_source(const std::string& name, const std::string& source) {
  const fs::path folder = environment("KEEN_KERNEL_SOURCES");
  if (!folder.empty()) write_whole(folder / (file_name(name, source) + ".cu"), source);
}

}  // namespace keen::detail
