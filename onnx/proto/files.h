#pragma once

// Models to and from files, through the ONNX library.

#include <keen/io/file.h>
#include <keen/onnx/model.h>

#include <map>
#include <span>

namespace keen::detail::onnx {

/// The model's own functions are inlined, and each standard node has passed its schema. It lets go
/// of the file before it makes the tensors.
ModelGraph read_model(std::shared_ptr<MappedFile> file);

/// The standard's function body for a node with these inputs, of which any may be undefined.
ModelGraph function_body(const ModelNode& node, std::span<const Tensor> inputs);

/// The standard ops of the newest opset, and whether each has a function body.
std::map<std::string, bool> standard_ops();

/// Runs ONNX's full checker first.
void write_model(const FileName& name, const ModelGraph& graph, int64_t opset, bool external_data);

}  // namespace keen::detail::onnx
