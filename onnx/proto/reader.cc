#include <keen/dispatch/thread_state.h>
#include <keen/onnx/proto/messages.h>
#include <onnx/defs/schema.h>
#include <onnx/shape_inference/attribute_binder.h>

#include <filesystem>
#include <fstream>
#include <set>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace keen::detail::onnx {
namespace {

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

const pb::OpSchema* schema_of(const std::string& op, int64_t opset) {
  return pb::OpSchemaRegistry::Schema(op, static_cast<int>(opset));
}

bool has_function(const pb::OpSchema& schema) {
  // A body is made for tensors only.
  if (schema.Name() == "SequenceMap") return false;
  return schema.HasFunction() || schema.HasContextDependentFunction();
}

/// The pages of a mapping would stay in memory beside the message, so only a pipe's bytes are taken
/// from there.
bool parse(const MappedFile& file, pb::ModelProto& model) {
  std::error_code error;
  if (file.path.starts_with("/dev/") || !std::filesystem::is_regular_file(file.path, error))
    return model.ParseFromArray(file.data(), static_cast<int>(file.bytes().size()));
  std::ifstream stream(file.path, std::ios::binary);
  return model.ParseFromIstream(&stream);
}

constexpr const char* kExpanded = "functions, once expanded,";

/// What the readers of a model's graphs and functions share.
struct Context {
  const pb::FunctionProto* called_by(const pb::NodeProto& node) const {
    const auto found = functions.find({node.domain(), node.op_type(), node.overload()});
    return found != functions.end() ? found->second : nullptr;
  }

  limits::Allowance allowance;
  /// The model's own. The library's inliner would lose the defaults of their attributes.
  std::map<std::array<std::string, 3>, const pb::FunctionProto*> functions = {};
  DataFiles data_files = {};
  int64_t calls = 0;
  int depth = 0;
};

/// Takes the bytes of a call's attributes, which `given` has by name, for each use in a body.
template <class Body>
void take_uses(const Body& body, const std::map<std::string, size_t>& given,
               limits::Allowance& allowance) {
  for (const pb::NodeProto& node : body.node()) {
    for (const pb::AttributeProto& attribute : node.attribute()) {
      if (const auto found = given.find(attribute.ref_attr_name()); found != given.end())
        allowance.take(found->second, kExpanded);
      if (attribute.has_g()) take_uses(attribute.g(), given, allowance);
      for (const pb::GraphProto& graph : attribute.graphs()) take_uses(graph, given, allowance);
    }
  }
}

/// A copy of the function, with the call's attributes in their places.
pb::FunctionProto bound_to(pb::NodeProto& call, const pb::FunctionProto& function,
                           limits::Allowance& allowance) {
  allowance.take(sizeof(function) + function.ByteSizeLong(), kExpanded);
  std::map<std::string, size_t> given;
  for (const pb::AttributeProto& attribute : call.attribute())
    given[attribute.name()] += attribute.ByteSizeLong();
  for (const pb::AttributeProto& usual : function.attribute_proto()) {
    if (given.try_emplace(usual.name(), usual.ByteSizeLong()).second) *call.add_attribute() = usual;
  }
  take_uses(function, given, allowance);
  pb::FunctionProto bound = function;
  pb::internal::AttributeBinder::BindAttributes(call, bound);
  return bound;
}

/// Gives every value of a function's body its name in the caller's graph.
void rename(ModelGraph& body, const std::map<std::string, std::string>& arguments,
            const std::string& prefix, limits::Allowance& allowance) {
  const auto update = [&](std::string& name) {
    const auto found = arguments.find(name);
    allowance.take(found != arguments.end() ? found->second.size() : prefix.size(), kExpanded);
    name = found != arguments.end() ? found->second : name.empty() ? name : prefix + name;
  };
  for (Declared& input : body.inputs) update(input.name);
  for (Declared& output : body.outputs) update(output.name);
  for (Initializer& each : body.initializers) update(each.name);
  for (ModelNode& node : body.nodes) {
    std::ranges::for_each(node.inputs, update);
    std::ranges::for_each(node.outputs, update);
    for (const NodeAttribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) rename(*attribute.graph, arguments, prefix, allowance);
    }
  }
}

/// Empties messages into Keen's structs.
class Reader {
 public:
  template <class Message>
  Reader(const FileName& file, const Message& owner, Context& context)
      : file_(file), context_(context) {
    for (const auto& each : owner.opset_import())
      opsets_[is_standard(each.domain()) ? "" : each.domain()] = each.version();
  }

  int64_t opset(const std::string& domain = "") const {
    const auto found = opsets_.find(domain);
    return found != opsets_.end() ? found->second : 0;
  }

  ModelGraph read(pb::GraphProto& message, bool is_outermost) const {
    if (message.sparse_initializer_size() > 0) file_.fail("sparse initializers are not supported");
    ModelGraph graph;
    std::set<std::string> given;
    for (pb::TensorProto& tensor : *message.mutable_initializer()) {
      given.insert(tensor.name());
      graph.initializers.push_back(
          {tensor.name(), take_tensor(file_, tensor, context_.data_files)});
    }
    // Older files list their weights among the inputs too.
    for (const pb::ValueInfoProto& input : message.input()) {
      if (!given.contains(input.name())) graph.inputs.push_back(read(input, is_outermost));
    }
    for (const pb::ValueInfoProto& output : message.output())
      graph.outputs.push_back(read(output, is_outermost));
    for (pb::NodeProto& node : *message.mutable_node()) add(graph, node);
    return graph;
  }

  /// A call of one of the model's functions adds its body.
  void add(ModelGraph& graph, pb::NodeProto& call) const {
    const pb::FunctionProto* found = context_.called_by(call);
    if (found == nullptr) return graph.nodes.push_back(read(call));
    const ScopedValue deeper(context_.depth, context_.depth + 1);
    if (context_.depth > limits::kOnnxDepth)
      file_.fail("its functions cannot be expanded: the calls of {} are nested over {} deep",
                 call.op_type(), limits::kOnnxDepth);
    if (call.input_size() > found->input_size() || call.output_size() > found->output_size())
      file_.fail("a call of the function {} has too many inputs or outputs", call.op_type());
    const std::string prefix = fmt::format("{}#{}/", call.op_type(), ++context_.calls);
    pb::FunctionProto function = bound_to(call, *found, context_.allowance);
    context_.allowance.take(sizeof(ModelNode) * call.output_size(), kExpanded);

    const Reader reader(file_, function, context_);
    ModelGraph body;
    for (pb::NodeProto& node : *function.mutable_node()) reader.add(body, node);
    for (const std::string& output : function.output()) body.outputs.push_back({output});
    std::map<std::string, std::string> arguments;
    for (int i = 0; i < function.input_size(); ++i)
      arguments[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    rename(body, arguments, prefix, context_.allowance);
    std::ranges::move(body.nodes, std::back_inserter(graph.nodes));
    for (int i = 0; i < call.output_size(); ++i)
      graph.nodes.push_back({.op = "Identity",
                             .inputs = {body.outputs[i].name},
                             .outputs = {call.output(i)},
                             .opset = opset()});
  }

 private:
  ModelNode read(pb::NodeProto& message) const {
    context_.allowance.take(sizeof(ModelNode), "nodes");
    if (is_standard(message.domain())) message.clear_domain();
    ModelNode node{.op = message.domain().empty() ? message.op_type()
                                                  : message.domain() + "::" + message.op_type(),
                   .inputs = {message.input().begin(), message.input().end()},
                   .outputs = {message.output().begin(), message.output().end()},
                   .name = message.name(),
                   .opset = opset(message.domain())};
    // The caller lists such ops together.
    if (!message.domain().empty()) return node;
    if (node.opset < kOldestImport || node.opset > kNewestOpset) {
      file_.fail("opset {} is not supported, only {} to {}; ONNX's version_converter changes it",
                 node.opset, kOldestImport, kNewestOpset);
    }
    const pb::OpSchema* schema = schema_of(node.op, node.opset);
    if (schema == nullptr) file_.fail("there is no op {} in opset {}", node.op, node.opset);
    try {
      // Verify() would refuse an op that is only deprecated, which other runtimes still run.
      if (!schema->Deprecated()) schema->Verify(message);
    } catch (const std::exception& error) {
      file_.fail("{} of opset {}: {}", node.op, node.opset, error.what());
    }
    node.has_function = has_function(*schema);
    for (pb::AttributeProto& attribute : *message.mutable_attribute())
      node.attributes.push_back(read(node, attribute));
    for (const auto& [name, described] : schema->attributes()) {
      if (!described.default_value.has_name() ||
          std::ranges::count(node.attributes, name, &NodeAttribute::name) != 0)
        continue;
      pb::AttributeProto copy = described.default_value;
      node.attributes.emplace_back(read(node, copy)).is_default = true;
    }
    return node;
  }

  NodeAttribute read(const ModelNode& node, pb::AttributeProto& message) const {
    using Proto = pb::AttributeProto;
    const auto with = [&](auto value) { return NodeAttribute{{message.name(), std::move(value)}}; };
    switch (message.type()) {
      case Proto::INT: return with(message.i());
      case Proto::FLOAT: return with(double{message.f()});
      case Proto::STRING: return with(message.s());
      case Proto::INTS:
        return with(std::vector<int64_t>(message.ints().begin(), message.ints().end()));
      case Proto::FLOATS:
        return with(std::vector<double>(message.floats().begin(), message.floats().end()));
      case Proto::STRINGS:
        return with(std::vector<std::string>(message.strings().begin(), message.strings().end()));
      case Proto::TENSOR:
        return with(take_tensor(file_, *message.mutable_t(), context_.data_files));
      case Proto::GRAPH: {
        const ScopedValue deeper(context_.depth, context_.depth + 1);
        if (context_.depth > limits::kOnnxDepth)
          file_.fail("its subgraphs are nested over {} deep", limits::kOnnxDepth);
        return {{message.name(), {}},
                std::make_shared<ModelGraph>(read(*message.mutable_g(), false))};
      }
      default:
        file_.fail("the attribute {} of {} of opset {} is a {}, which is not supported",
                   message.name(), node.op, node.opset,
                   std::string(Proto::AttributeType_Name(message.type())));
    }
  }

  /// A subgraph's types follow from what it is given.
  Declared read(const pb::ValueInfoProto& message, bool needs_type) const {
    Declared value{message.name()};
    if (!needs_type) return value;
    if (!message.type().has_tensor_type())
      file_.fail("\"{}\" is no tensor, and other inputs and outputs are not supported", value.name);
    const auto& type = message.type().tensor_type();
    value.dtype = dtype_of(type.elem_type());
    if (!value.dtype)
      file_.fail("\"{}\" has the type {}, which is not supported", value.name,
                 type_name(type.elem_type()));
    if (!type.has_shape()) return value;
    if (static_cast<size_t>(type.shape().dim_size()) > kMaxRank)
      file_.fail("\"{}\" has more than {} dimensions", value.name, kMaxRank);
    std::vector<DeclaredSize>& sizes = value.sizes.emplace();
    for (const auto& dim : type.shape().dim()) {
      // Some exporters write -1 for a size that is not known.
      sizes.push_back(dim.has_dim_value() && dim.dim_value() >= 0
                          ? DeclaredSize{dim.dim_value()}
                          : DeclaredSize{{}, dim.dim_param()});
    }
    return value;
  }

  const FileName& file_;
  Context& context_;
  std::map<std::string, int64_t> opsets_;
};

}  // namespace

ModelGraph read_model(std::shared_ptr<MappedFile> file) {
  const FileName name = *file;
  if (file->bytes().empty()) name.fail("the file is empty");
  if (file->bytes().size() > INT32_MAX)
    name.fail("it has over 2 GiB, which is the limit of ONNX; put its weights in external data");
  Context context{limits::Allowance(name, file->bytes().size())};
  pb::ModelProto model;
  if (!parse(*file, model) || !model.has_graph())
    name.fail("it is not an ONNX model, or it is damaged or cut short");
  file.reset();
  if (model.opset_import_size() == 0) name.fail("it names no opset, so it may be cut short");
  if (model.training_info_size() > 0) name.fail("training_info is not supported");
  for (const pb::FunctionProto& each : model.functions())
    context.functions[{each.domain(), each.name(), each.overload()}] = &each;
  const Reader reader(name, model, context);
  ModelGraph graph = reader.read(*model.mutable_graph(), /*is_outermost=*/true);
#ifdef __GLIBC__
  // The message's copies of the weights have left holes among the tensors.
  pb::ModelProto().Swap(&model);
  malloc_trim(0);
#endif
  return graph;
}

ModelGraph function_body(const ModelNode& node, std::span<const Tensor> inputs) {
  const FileName name{"onnx_import", "the function " + node.op};
  const pb::OpSchema& schema = *schema_of(node.op, node.opset);
  pb::NodeProto call;
  fill_node(call, node);
  pb::FunctionProto function;
  if (schema.HasContextDependentFunction()) {
    std::vector<pb::TypeProto> types(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined()) continue;
      std::vector<DeclaredSize> sizes(inputs[i].dim());
      for (size_t dim = 0; dim < sizes.size(); ++dim) {
        if (const Dim size = sizes_of(inputs[i])[dim]; !size.is_symbolic())
          sizes[dim].value = size.value();
      }
      fill_type(types[i], {"", inputs[i].dtype(), sizes});
    }
    bool is_built = false;
    try {
      is_built = schema.BuildContextDependentFunction(
          pb::FunctionBodyBuildContextImpl(call, types), function,
          schema.context_dependent_function_opset_versions().back());
    } catch (const std::exception& error) {
      fail(ErrorKind::kValue, name.op, "{}", error.what());
    }
    if (!is_built)
      fail(ErrorKind::kValue, name.op,
           "the standard does not define it for these inputs and attributes");
  } else {
    function = *schema.GetFunction(schema.function_opset_versions().back());
  }
  pb::internal::AttributeBinder::BindAttributes(call, function);

  Context context{limits::Allowance(name, 0)};
  const Reader reader(name, function, context);
  ModelGraph body;
  for (const std::string& input : function.input()) body.inputs.push_back({input});
  for (size_t i = 0; i < node.outputs.size(); ++i)
    body.outputs.push_back({node.outputs[i].empty() ? "" : function.output(static_cast<int>(i))});
  for (pb::NodeProto& each : *function.mutable_node()) reader.add(body, each);
  return body;
}

std::map<std::string, bool> standard_ops() {
  std::map<std::string, bool> ops;
  for (const pb::OpSchema& any : pb::OpSchemaRegistry::get_all_schemas()) {
    const pb::OpSchema* schema =
        is_standard(any.domain()) ? schema_of(any.Name(), kNewestOpset) : nullptr;
    if (schema != nullptr) ops[schema->Name()] = has_function(*schema);
  }
  return ops;
}

}  // namespace keen::detail::onnx
