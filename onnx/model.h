#pragma once

// An ONNX model in plain structs. Only onnx/proto sees protobuf, whose headers are slow to compile.

#include <fmt/ranges.h>
#include <keen/core/tensor.h>
#include <keen/onnx/translation.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace keen::detail::onnx {

inline constexpr int64_t kOldestImport = 9;
inline constexpr int64_t kOldestExport = 17;
/// The last whose changes the translations follow.
inline constexpr int64_t kNewestOpset = 27;

struct ModelGraph;

struct NodeAttribute : OnnxAttribute {
  /// In place of the value.
  std::shared_ptr<ModelGraph> graph = {};
  /// The file leaves it out, and the op's schema supplies it.
  bool is_default = false;
};

struct ModelNode {
  /// With "domain::" before it, unless it is a standard one.
  std::string op;
  /// An empty name leaves one out.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  std::vector<NodeAttribute> attributes = {};
  std::string name = {};
  int64_t opset = 0;
  /// The standard defines the op by others.
  bool has_function = false;
};

/// A size as a file declares it: a number, a name, or neither.
struct DeclaredSize {
  std::optional<int64_t> value = {};
  std::string name = {};
};

struct Declared {
  std::string name;
  std::optional<Dtype> dtype = {};
  std::optional<std::vector<DeclaredSize>> sizes = {};
};

struct Initializer {
  std::string name;
  Tensor value;
};

struct ModelGraph {
  std::vector<Declared> inputs;
  std::vector<Declared> outputs;
  std::vector<Initializer> initializers;
  std::vector<ModelNode> nodes;
};

/// ONNX's number for a dtype.
int64_t code_of(Dtype dtype);
/// Nothing for a type that Keen lacks.
std::optional<Dtype> dtype_of(int64_t code);
/// Such as "INT4".
std::string type_name(int64_t code);

}  // namespace keen::detail::onnx
