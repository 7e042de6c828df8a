#pragma once

// Models for tests, through the ONNX library and not through Keen.

#include <cstdint>
#include <string>
#include <vector>

namespace keen::test {

/// The bytes of a model in ONNX's text syntax: `text` is its graph, and any functions. It imports
/// that opset, and version 1 of the domain "own".
std::string model_bytes(int opset, const std::string& text);

/// The same with the first initializer's elements in another file.
std::string with_external_data(const std::string& bytes, const std::string& location,
                               const std::string& offset);

/// What a file says of itself.
struct ModelFacts {
  int64_t opset;
  std::vector<std::string> ops;
  /// Inputs and outputs, as "x batch 3".
  std::vector<std::string> values;
};

/// Throws unless it passes the checker.
ModelFacts facts_of(const std::string& path);

}  // namespace keen::test
