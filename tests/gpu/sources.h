#pragma once

// For the tests that give a vendor's real compiler the kernels that tests on the simulator have
// left in a folder. That needs no GPU, and nothing is run.

#include <keen/device/environment.h>
#include <keen/device/kernel_cache.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <thread>

#include "tests/expect.h"

namespace keen::test {

using SourceFiles = std::set<std::filesystem::path>;

/// Those in KEEN_TEST_SOURCES, or in a folder below it.
inline SourceFiles kernel_sources(size_t least, const std::string& below = "") {
  SourceFiles files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(
           detail::environment("KEEN_TEST_SOURCES") + '/' + below, error))
    files.insert(entry);
  EXPECT_GE(files.size(), least) << "the tests on the simulator must run first";
  return files;
}

/// "map" for keen_map_kernel-1234.cu.
inline std::string template_of(const std::filesystem::path& file) {
  const std::string name = file.filename();
  return name.substr(5, name.rfind("_kernel-") - 5);
}

inline SourceFiles one_of_each_template(const SourceFiles& files) {
  std::map<std::string, std::filesystem::path> templates;
  for (const auto& file : files) templates[template_of(file)] = file;
  SourceFiles chosen;
  for (const auto& [name, file] : templates) chosen.insert(file);
  return chosen;
}

struct Compilation {
  std::filesystem::path file;
  /// Of the compiler and its options, for the cache.
  std::string identity;
  std::function<std::string(const std::string& name, const std::string& source)> compile;
};

/// Each must give machine code. Those that have done so before are not repeated.
inline void compile_all(const std::vector<Compilation>& jobs) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < jobs.size(); i = next++) {
      std::ostringstream source;
      source << std::ifstream(jobs[i].file).rdbuf();
      const std::string name = template_of(jobs[i].file),
                        key = jobs[i].identity + '\n' + source.str();
      try {
        std::optional<std::string> image = detail::read_cached_kernel(name, key);
        if (!image) {
          image = jobs[i].compile(name, source.str());
          detail::write_cached_kernel(name, key, *image);
        }
        EXPECT_TRUE(image->starts_with("\177ELF")) << jobs[i].file;
      } catch (const Error& error) {
        ADD_FAILURE() << jobs[i].file << ": " << error.what();
      }
    }
  };
  std::vector<std::jthread> threads(std::max(1U, std::thread::hardware_concurrency()));
  for (std::jthread& thread : threads) thread = std::jthread(work);
  std::cout << jobs.size() << " compilations\n";
}

}  // namespace keen::test
