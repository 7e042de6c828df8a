#include "tests/fuzz/targets.h"

#include <cstdlib>

namespace keen::fuzz {

Targets all_targets() {
  Targets targets;
  for (const auto add :
       {add_tensor_file_targets, add_text_targets, add_graph_targets, add_call_target})
    add(targets);
  return targets;
}

bool accepts(const Target& target, const std::string& bytes) {
  try {
    target.run(bytes);
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kMemory) report(error.what());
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
