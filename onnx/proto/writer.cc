#include <keen/core/version.h>
#include <keen/io/elements.h>
#include <keen/onnx/proto/messages.h>
#include <onnx/checker.h>
#include <unistd.h>

#include <filesystem>
#include <set>

namespace keen::detail::onnx {
namespace {

/// Shape inference reads the values of small tensors, so those stay in the model.
constexpr size_t kMostInlineBytes = 1024;
/// So that a runtime can map each tensor.
constexpr size_t kAlignment = 4096;

void describe(pb::TensorProto& message, const Tensor& tensor) {
  message.set_data_type(static_cast<int>(code_of(tensor.dtype())));
  for (const int64_t size : tensor.sizes()) message.add_dims(size);
}

void fill_elements(pb::TensorProto& message, const Tensor& tensor) {
  std::string& bytes = *message.mutable_raw_data();
  bytes.reserve(byte_count(tensor));
  ElementReader reader("onnx_export", tensor);
  for (std::string_view next = reader.next(); !next.empty(); next = reader.next()) bytes += next;
}

void fill_value(pb::ValueInfoProto& message, const Declared& value) {
  message.set_name(value.name);
  if (value.dtype) fill_type(*message.mutable_type(), value);
}

/// All but the initializers.
void fill_graph(pb::GraphProto& message, const ModelGraph& graph, const std::string& name) {
  message.set_name(name);
  for (const Declared& input : graph.inputs) fill_value(*message.add_input(), input);
  for (const Declared& output : graph.outputs) fill_value(*message.add_output(), output);
  for (const ModelNode& node : graph.nodes) fill_node(*message.add_node(), node);
}

void fill_attribute(pb::AttributeProto& message, const NodeAttribute& attribute) {
  using Proto = pb::AttributeProto;
  message.set_name(attribute.name);
  if (attribute.graph != nullptr) {
    message.set_type(Proto::GRAPH);
    return fill_graph(*message.mutable_g(), *attribute.graph, attribute.name);
  }
  constexpr std::array kTypes{Proto::INT,    Proto::FLOAT,   Proto::STRING, Proto::INTS,
                              Proto::FLOATS, Proto::STRINGS, Proto::TENSOR};
  message.set_type(kTypes.at(attribute.value.index()));
  std::visit(
      [&]<class T>(const T& value) {
        if constexpr (std::same_as<T, int64_t>) {
          message.set_i(value);
        } else if constexpr (std::same_as<T, double>) {
          message.set_f(static_cast<float>(value));
        } else if constexpr (std::same_as<T, std::string>) {
          message.set_s(value);
        } else if constexpr (std::same_as<T, Tensor>) {
          describe(*message.mutable_t(), value);
          fill_elements(*message.mutable_t(), value);
        } else if constexpr (std::same_as<T, std::vector<int64_t>>) {
          for (const int64_t each : value) message.add_ints(each);
        } else if constexpr (std::same_as<T, std::vector<double>>) {
          for (const double each : value) message.add_floats(static_cast<float>(each));
        } else {
          for (const std::string& each : value) message.add_strings(each);
        }
      },
      attribute.value);
}

void collect_domains(const pb::GraphProto& graph, std::set<std::string>& domains) {
  for (const pb::NodeProto& node : graph.node()) {
    domains.insert(node.domain());
    for (const pb::AttributeProto& attribute : node.attribute())
      collect_domains(attribute.g(), domains);
  }
}

/// The oldest that has the opset's types, since a runtime refuses a version that it does not know.
int64_t ir_version(int64_t opset) {
  constexpr std::array kFirstOpsets{19, 21, 23, 24, 25};
  return 8 + std::ranges::count_if(kFirstOpsets, [&](int first) { return first <= opset; });
}

/// The weights stand in as inputs, so that neither their size nor their place matters.
void check(const FileName& name, pb::ModelProto model,
           const std::vector<const Initializer*>& weights) {
  for (const Initializer* weight : weights) {
    std::vector<DeclaredSize> sizes;
    for (const int64_t size : weight->value.sizes()) sizes.push_back({size});
    fill_value(*model.mutable_graph()->add_input(), {weight->name, weight->value.dtype(), sizes});
  }
  try {
    pb::checker::check_model(model, /*full_check=*/true);
  } catch (const std::exception& error) {
    name.fail("ONNX's checker refuses the model, so nothing was written: {}", error.what());
  }
}

/// Returns the size of the file.
size_t write_external(pb::TensorProto& message, const Tensor& tensor, AtomicFile& data,
                      size_t size) {
  const std::string gap(-size % kAlignment, '\0');
  data.write(gap);
  write_elements(data, tensor);
  message.set_data_location(pb::TensorProto::EXTERNAL);
  for (const auto& [key, value] :
       {std::pair{"location", std::filesystem::path(data.path).filename().string()},
        {"offset", std::to_string(size + gap.size())},
        {"length", std::to_string(byte_count(tensor))}}) {
    pb::StringStringEntryProto& entry = *message.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return size + gap.size() + byte_count(tensor);
}

}  // namespace

void fill_type(pb::TypeProto& message, const Declared& value) {
  auto& type = *message.mutable_tensor_type();
  type.set_elem_type(static_cast<int>(code_of(value.dtype.value_or(kFloat32))));
  if (!value.sizes) return;
  auto& shape = *type.mutable_shape();
  for (const DeclaredSize& size : *value.sizes) {
    auto& dim = *shape.add_dim();
    if (size.value) dim.set_dim_value(*size.value);
    if (!size.name.empty()) dim.set_dim_param(size.name);
  }
}

void fill_node(pb::NodeProto& message, const ModelNode& node) {
  const size_t colons = node.op.rfind("::");
  if (colons != std::string::npos) message.set_domain(node.op.substr(0, colons));
  message.set_op_type(colons != std::string::npos ? node.op.substr(colons + 2) : node.op);
  message.set_name(node.name);
  for (const std::string& input : node.inputs) message.add_input(input);
  for (const std::string& output : node.outputs) message.add_output(output);
  for (const NodeAttribute& attribute : node.attributes)
    fill_attribute(*message.add_attribute(), attribute);
}

void write_model(const FileName& name, const ModelGraph& graph, int64_t opset, bool external_data) {
  pb::ModelProto model;
  model.set_ir_version(ir_version(opset));
  model.set_producer_name("Keen");
  model.set_producer_version(KEEN_VERSION);
  fill_graph(*model.mutable_graph(), graph, "main");
  std::set<std::string> domains{""};
  collect_domains(model.graph(), domains);
  for (const std::string& domain : domains) {
    pb::OperatorSetIdProto& entry = *model.add_opset_import();
    entry.set_domain(domain);
    entry.set_version(domain.empty() ? opset : 1);
  }
  const auto add = [&](const Initializer& initializer) -> pb::TensorProto& {
    pb::TensorProto& message = *model.mutable_graph()->add_initializer();
    message.set_name(initializer.name);
    describe(message, initializer.value);
    return message;
  };

  std::vector<const Initializer*> weights;
  size_t bytes = 0;
  for (const Initializer& each : graph.initializers) {
    if (byte_count(each.value) <= kMostInlineBytes) {
      fill_elements(add(each), each.value);
    } else {
      weights.push_back(&each);
      bytes += byte_count(each.value) + kMostInlineBytes;
    }
  }
  check(name, model, weights);

  AtomicFile file(name);
  std::optional<AtomicFile> data;
  if (!weights.empty() && (external_data || bytes + model.ByteSizeLong() > INT32_MAX))
    data.emplace(FileName{name.op, name.path + ".data"});
  size_t size = 0;
  for (const Initializer* weight : weights) {
    if (data) {
      size = write_external(add(*weight), weight->value, *data, size);
    } else {
      fill_elements(add(*weight), weight->value);
    }
  }
  if (!model.SerializeToFileDescriptor(file.descriptor())) name.fail_to("write it");
  // A full disk may show only now, and must show before the old model loses its data.
  if (data && fsync(file.descriptor()) != 0) name.fail_to("write it");
  if (data) data->commit();
  file.commit();
}

}  // namespace keen::detail::onnx
