#include "tests/fuzz/targets.h"

#include <cstdlib>

namespace keen::fuzz {

Targets all_targets() {
  Targets targets;
  for (const auto add :
       {add_tensor_file_targets, add_text_targets, add_graph_targets, add_call_targets})
    add(targets);
  return targets;
}

bool is_verbose() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  static const bool is_set = std::getenv("KEEN_FUZZ_VERBOSE") != nullptr;
  return is_set;
}

bool accepts(const Target& target, const std::string& bytes) {
  try {
    target.run(bytes);
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kMemory) report(error.what());
    if (is_verbose()) fmt::print(stderr, "\nnot loaded: {}\n", error.what());
    return false;
  }
}

void touch(const Tensor& tensor) {
  if (tensor.defined() && tensor.numel() <= kMostElements) tensor.to_vector<double>();
}

void report(const std::string& finding) {
  fmt::print(stderr, "finding: {}\n", finding);
  std::abort();
}

}  // namespace keen::fuzz
