#pragma once

#include <keen/onnx/model.h>

namespace keen::detail::onnx {

/// The tensor of a Constant node, or null.
const Tensor* constant_of(const ModelNode& node);

/// Finds the runs of nodes that exporters write where their opset lacks an op, and puts that op in
/// their place: a layer norm, GELU, and a product with its bias.
void fuse_patterns(ModelGraph& graph);

}  // namespace keen::detail::onnx
