#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace keen::test {

/// A Python with PyTorch, NumPy, safetensors, TensorBoard, Pillow, transformers and gguf, or null.
inline const char* python() {
  return std::getenv("KEEN_PYTHON");  // NOLINT(concurrency-mt-unsafe)
}

/// Whether the script of that name in this folder succeeds. It prints its own complaints.
inline testing::AssertionResult runs(const std::string& script,
                                     const std::vector<std::string>& arguments) {
  std::string command =
      "'" + std::string(python()) + "' -B '" KEEN_TESTS_DIR "/interop/" + script + "'";
  for (const std::string& argument : arguments) command += " '" + argument + "'";
  // NOLINTNEXTLINE(concurrency-mt-unsafe,bugprone-command-processor)
  if (std::system(command.c_str()) == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << command << " failed";
}

}  // namespace keen::test

#define KEEN_NEEDS_PYTHON()              \
  if (::keen::test::python() == nullptr) \
  GTEST_SKIP() << "there is no Python to compare with; ./run conformance installs one"
