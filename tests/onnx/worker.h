#pragma once

#include <keen/keen.h>

namespace keen::test {

/// A function, with inputs at which to trace it and at which to compare it afterwards.
struct ExportCase {
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> function;
  std::vector<std::vector<Tensor>> inputs;
  std::vector<DynamicSize> dynamic;
};

/// "cnn", "resnet", "lstm", "gru", "gpt" or "control".
ExportCase network_case(const std::string& name);

/// The text of docs/onnx-ops.md.
std::string op_table();

}  // namespace keen::test
