#include "tests/onnx/models.h"

#include <onnx/checker.h>
#include <onnx/defs/parser.h>

#include <fstream>

namespace keen::test {

std::string model_bytes(int opset, const std::string& text) {
  const std::string whole =
      R"(<ir_version: 10, opset_import: ["own" : 1, "" : )" + std::to_string(opset) + "]>\n" + text;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser(whole.c_str()).Parse(model);
  if (!status.IsOK()) throw std::invalid_argument(status.ErrorMessage());
  return model.SerializeAsString();
}

std::string with_external_data(const std::string& bytes, const std::string& location,
                               const std::string& offset) {
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes)) throw std::invalid_argument("not a model");
  onnx::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(0);
  tensor.clear_float_data();
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair{"location", location}, {"offset", offset}}) {
    auto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return model.SerializeAsString();
}

ModelFacts facts_of(const std::string& path) {
  onnx::checker::check_model(path);
  onnx::ModelProto model;
  std::ifstream file(path, std::ios::binary);
  if (!model.ParseFromIstream(&file)) throw std::invalid_argument("not a model");
  ModelFacts facts{model.opset_import(0).version(), {}, {}};
  for (const auto& node : model.graph().node()) facts.ops.push_back(node.op_type());
  for (const auto* values : {&model.graph().input(), &model.graph().output()}) {
    for (const auto& value : *values) {
      std::string& text = facts.values.emplace_back(value.name());
      for (const auto& dim : value.type().tensor_type().shape().dim())
        text += " " + (dim.has_dim_value() ? std::to_string(dim.dim_value()) : dim.dim_param());
    }
  }
  return facts;
}

}  // namespace keen::test
