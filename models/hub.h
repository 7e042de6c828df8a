#pragma once

#include <string>
#include <vector>

namespace keen::models {

struct HubOptions {
  /// A branch, a tag or a commit.
  std::string revision = "main";
};

/// The path of a model's file. `name` is a folder, or a repository on Hugging Face such as
/// "openai-community/gpt2", whose file is downloaded to the cache that Python's libraries use. A
/// download shows its progress on stderr, and goes on from where an earlier one stopped. Without a
/// network it gives what is in the cache, or throws and says where to put the file.
std::string hub_file(const std::string& name, const std::string& file,
                     const HubOptions& options = {});

/// The same for the first of `files` that the model has.
std::string first_hub_file(const std::string& name, const std::vector<std::string>& files,
                           const HubOptions& options = {});

/// The cache's folder, by HF_HUB_CACHE, HF_HOME or XDG_CACHE_HOME.
std::string hub_cache_folder();

}  // namespace keen::models
