#pragma once

// A suite with Anywhere in its name runs on the CPU, and again on the simulated GPU.

#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {

using Tensors = std::vector<Tensor>;

inline int64_t setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? std::stoll(text) : otherwise;
}

inline Device test_device() {
  const char* name = std::getenv("KEEN_TEST_DEVICE");  // NOLINT(concurrency-mt-unsafe)
  return name != nullptr ? Device(name) : Device();
}

/// Saved as text, loaded, saved in the binary format and loaded again. Without whole
/// kernels, it has the bits of eager code on a GPU too.
inline Graph through_files(Graph graph, bool whole_kernels = false) {
  const Folder folder;
  for (const char* name : {"/graph.mlir", "/graph.keen"}) {
    graph.save(folder.path() + name);
    graph = Graph::load(folder.path() + name,
                        {.passes = {.whole_kernels = whole_kernels, .verify = true}});
  }
  return graph;
}

inline testing::AssertionResult all_match(const Tensors& got, const Tensors& expected,
                                          double tolerance = 0) {
  if (got.size() != expected.size())
    return testing::AssertionFailure()
           << "there are " << got.size() << " tensors, not " << expected.size();
  for (size_t i = 0; i < got.size(); ++i) {
    if (auto result = matches(got[i], expected[i], tolerance); !result)
      return result << ", in tensor " << i;
  }
  return testing::AssertionSuccess();
}

/// The names of the kernels that one call runs, with a + between those that are fused.
template <class Call>
std::vector<std::string> kernels_of(const Call& call) {
  Profile profile;
  call();
  std::vector<std::string> names;
  for (const ProfileRow& row : profile.by_op()) names.insert(names.end(), row.calls, row.name);
  return names;
}

}  // namespace keen::test
