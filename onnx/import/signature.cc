#include <keen/onnx/import/signature.h>

#include <keen/core/symbol.h>
#include <keen/dispatch/modes.h>
#include <keen/graph/signature.h>
#include <keen/graph/tracer.h>
#include <keen/io/state_dict.h>
#include <keen/onnx/import/unique_names.h>
#include <keen/ops/creation.h>

#include <algorithm>
#include <map>

namespace keen::detail::onnx {
namespace {

constexpr const char* kOp = "OnnxModule";

std::string describe(const Declared& value, const Setting& setting) {
  std::vector<std::string> sizes;
  for (const DeclaredSize& size : value.sizes.value_or(std::vector<DeclaredSize>()))
    sizes.push_back(size.value ? std::to_string(*size.value) : size.name.empty() ? "?" : size.name);
  return fmt::format("{}: {} [{}]", value.name, setting.dtype(value.dtype.value_or(kFloat32)),
                     fmt::join(sizes, ", "));
}

std::string describe_inputs(const Plan& plan, const Setting& setting) {
  std::vector<std::string> all;
  all.reserve(plan.inputs.size());
  for (const Declared& input : plan.inputs) all.push_back(describe(input, setting));
  return all.empty() ? "none" : fmt::format("{}", fmt::join(all, "; "));
}

bool is_anonymous(std::string_view name) {
  return name.empty() || name == "?" || name == "None" || name == "-1";
}

/// Gives the sizes that have no name of an author's one name for each dimension. False if that
/// changes nothing.
bool join_unnamed(std::vector<DynamicSize>& sizes) {
  std::map<int64_t, std::string> firsts;
  bool has_joined = false;
  for (DynamicSize& size : sizes) {
    if (!size.name.starts_with("unk__") &&
        size.name != fmt::format("input{}_dim{}", size.input, size.dim))
      continue;
    const std::string& first = firsts.try_emplace(size.dim, size.name).first->second;
    has_joined = has_joined || first != size.name;
    size.name = first;
  }
  return has_joined;
}

bool fits(const std::vector<DeclaredSize>& declared, DimSpan sizes) {
  return std::ranges::equal(declared, sizes, [](const DeclaredSize& wanted, Dim size) {
    return !wanted.value || same(*wanted.value, size);
  });
}

}  // namespace

GraphSignature signature_of(const Plan& plan, const Setting& setting) {
  GraphSignature signature;
  // What the inputs call each size whose own name no graph can have.
  std::map<std::string, std::string> renamed;
  const auto convert = [&](const Declared& value, int64_t number, bool is_input) {
    TensorSignature tensor{value.name, setting.dtype(value.dtype.value_or(kFloat32)),
                           setting.device};
    for (const DeclaredSize& size : value.sizes.value_or(std::vector<DeclaredSize>())) {
      DynamicSize dynamic{number, std::ssize(tensor.sizes), size.name};
      if (is_anonymous(size.name) || !ir::is_name_of_size(size.name) ||
          size.name.starts_with("__")) {
        // Inputs that share such a name still share the size.
        const auto twin = renamed.find(size.name);
        dynamic.name =
            twin != renamed.end()
                ? twin->second
                : fmt::format("{}{}_dim{}", is_input ? "input" : "output", number, dynamic.dim);
        if (is_input && !size.value && !is_anonymous(size.name))
          renamed.try_emplace(size.name, dynamic.name);
      }
      tensor.sizes.push_back(size.value ? Dim(*size.value)
                                        : symbol(dynamic.name, dynamic.min, dynamic.max));
      if (is_input && !size.value) signature.dynamic.push_back(dynamic);
    }
    return tensor;
  };
  for (const Declared& input : plan.inputs)
    signature.inputs.push_back(convert(input, std::ssize(signature.inputs), true));
  for (const Declared& output : plan.outputs)
    signature.outputs.push_back(convert(output, std::ssize(signature.outputs), false));
  return signature;
}

void check_inputs(const Plan& plan, const Tensors& inputs, const Setting& setting) {
  if (inputs.size() != plan.inputs.size())
    fail(ErrorKind::kValue, kOp, "got {} inputs, but the model takes {}", inputs.size(),
         describe_inputs(plan, setting));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Declared& wanted = plan.inputs[i];
    const Tensor& given = inputs[i];
    if (!given.defined()) fail(ErrorKind::kValue, kOp, "the input {} is undefined", wanted.name);
    const bool has_dtype = given.dtype() == setting.dtype(wanted.dtype.value_or(kFloat32));
    const bool has_shape = !wanted.sizes || fits(*wanted.sizes, sizes_of(given));
    if (has_dtype && has_shape && given.device() == setting.device) continue;
    fail(!has_dtype   ? ErrorKind::kDtype
         : !has_shape ? ErrorKind::kShape
                      : ErrorKind::kDevice,
         kOp, "expected {} on {}, but got {} {} on {}", describe(wanted, setting), setting.device,
         given.dtype(), given.sym_sizes(), given.device());
  }
}

Tensors in_order(const Plan& plan, const StateDict& inputs) {
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::count(plan.inputs, name, &Declared::name) == 0)
      fail(ErrorKind::kValue, kOp, "there is no input \"{}\"; the model takes {}", name,
           describe_inputs(plan, {}));
  }
  Tensors ordered;
  for (const Declared& input : plan.inputs) {
    if (!inputs.contains(input.name))
      fail(ErrorKind::kValue, kOp, "the input \"{}\" is missing; the model takes {}", input.name,
           describe_inputs(plan, {}));
    ordered.push_back(inputs.at(input.name));
  }
  return ordered;
}

ir::Program record_declared(const char* op, const GraphSignature& signature,
                            const TensorFunction& function) {
  const NoGradGuard no_grad;
  Tensors examples;
  for (const TensorSignature& input : signature.inputs) {
    Shape shape = input.sizes;
    for (Dim& size : shape) size = size.is_symbolic() ? Dim(1) : size;
    examples.push_back(empty({}, {input.dtype, input.device}).expand(shape));
  }
  std::vector<DynamicSize> dynamic = signature.dynamic;
  const auto record = [&] {
    return ir::record(op, function, examples, dynamic, /*is_live=*/false).program;
  };
  ir::Program program;
  try {
    program = record();
  } catch (const Error& error) {
    // Some exporters do not say which sizes are equal. Each run checks the guess.
    if (error.kind() != ErrorKind::kShape || !join_unnamed(dynamic)) throw;
    program = record();
  }
  for (const TensorSignature& input : signature.inputs) program.input_names.push_back(input.name);
  // A model may give one value twice, but a graph's names differ.
  UniqueNames names;
  for (const TensorSignature& output : signature.outputs)
    program.output_names.push_back(names.take(output.name));
  return program;
}

}  // namespace keen::detail::onnx
