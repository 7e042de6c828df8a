#pragma once

#include <keen/graph/graph.h>

#include <string>

namespace keen {

struct OnnxExportOptions {
  /// From 17 to 27. A later one has more ops, and an earlier one runs in more places.
  int64_t opset = 20;
  /// Puts the weights beside the model, in its path plus ".data". Past 2 GB that is always done.
  bool external_data = false;
};

/// Writes a model that has passed ONNX's checker, with the graph's names and dynamic sizes. If ops
/// have no translation, one error lists them with their places, and nothing is written. ONNX has no
/// state, so the graph may write to neither its inputs nor its weights.
void onnx_export(const Graph& graph, const std::string& path,
                 const OnnxExportOptions& options = {});

}  // namespace keen
