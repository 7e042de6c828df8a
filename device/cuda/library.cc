#include <keen/device/cuda/library.h>

#include <glob.h>
#include <keen/device/environment.h>

#include <filesystem>

namespace keen::detail::cuda {
namespace {

void add_matches(const std::string& pattern, std::vector<std::string>& folders) {
  glob_t matches{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only GLOB_TILDE makes it so.
  if (glob(pattern.c_str(), GLOB_ONLYDIR, nullptr, &matches) == 0) {
    folders.insert(folders.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  globfree(&matches);
}

std::vector<std::string> usual_folders() {
  std::vector<std::string> folders;
  const auto add_toolkit = [&](const std::string& root) {
    if (!root.empty()) folders.insert(folders.end(), {root + "/lib64", root + "/lib"});
  };
  add_toolkit(environment("CUDA_HOME"));
  folders.emplace_back();
  add_toolkit("/usr/local/cuda");
  // Where container runtimes mount the driver.
  add_toolkit("/usr/local/nvidia");
  add_toolkit(environment("CONDA_PREFIX"));

  std::vector<std::string> pythons{environment("VIRTUAL_ENV"), environment("CONDA_PREFIX")};
  for (const std::string& folder : split_list(environment("PATH"))) {
    std::error_code ignored;
    if (folder.starts_with('/') && std::filesystem::exists(folder + "/python3", ignored))
      pythons.push_back(folder + "/..");
  }
  if (!environment("HOME").empty()) pythons.push_back(environment("HOME") + "/.local");
  for (const std::string& root : pythons) {
    if (!root.empty()) add_matches(root + "/lib/python3*/*-packages/nvidia/*/lib", folders);
  }
  return folders;
}

constexpr Search kSearch{
    "KEEN_CUDA_PATH", &usual_folders,
    "CUDA_HOME, the loader's path, /usr/local/cuda, or the folders of conda and pip"};

}  // namespace

Library::Library(std::initializer_list<const char*> names) : detail::Library(kSearch, names) {}

}  // namespace keen::detail::cuda
