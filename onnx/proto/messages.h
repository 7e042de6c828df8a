#pragma once

// What the reader and the writer need of each other.

#include <keen/io/limits.h>
#include <keen/onnx/proto/files.h>
#include <onnx/onnx_pb.h>

namespace keen::detail::onnx {

namespace pb = ::ONNX_NAMESPACE;

/// What may still be read from each file of external data, by its path. Tensors may overlap there.
using DataFiles = std::map<std::string, limits::Allowance>;

/// Takes the elements out of the message, or from the file that it names, which must be within the
/// folder of `model`.
Tensor take_tensor(const FileName& model, pb::TensorProto& message, DataFiles& files);

void fill_node(pb::NodeProto& message, const ModelNode& node);
void fill_type(pb::TypeProto& message, const Declared& value);

}  // namespace keen::detail::onnx
