#include <keen/graph/graph.h>

#include <keen/dispatch/modes.h>
#include <keen/graph/program.h>
#include <keen/ops/primitives/copies.h>

#include <algorithm>
#include <ostream>

namespace keen {
namespace {

using detail::Binding;
using detail::fail;
using detail::Program;
using detail::same;

/// Checks an input against its description, and notes the value of each dynamic size in it.
void bind_input(const Program& program, size_t index, const Tensor& input,
                std::vector<Binding>& bindings) {
  const Program::Input& expected = program.inputs[index];
  const auto refuse = [&](ErrorKind kind, const std::string& reason) {
    fail(kind, "Graph::run", "input {} must be {} {} on {}, but is {} {} on {}{}", index,
         expected.dtype, expected.sizes, expected.device, input.dtype(), input.sym_sizes(),
         input.device(), reason);
  };
  if (!input.defined()) fail(ErrorKind::kValue, "Graph::run", "input {} is undefined", index);
  if (input.dtype() != expected.dtype) refuse(ErrorKind::kDtype, "");
  if (input.device() != expected.device) refuse(ErrorKind::kDevice, "");
  if (input.dim() != std::ssize(expected.sizes)) refuse(ErrorKind::kShape, "");
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    const Dim wanted = expected.sizes[dim];
    const Dim size = input.sym_size(dim);
    const auto is_wanted = [&](const auto& entry) { return same(entry.symbol, wanted); };
    const auto bound = std::ranges::find_if(bindings, is_wanted);
    if (!wanted.is_symbolic() || bound != bindings.end()) {
      if (same(size, wanted.is_symbolic() ? bound->value : wanted)) continue;
      refuse(ErrorKind::kShape,
             wanted.is_symbolic() ? fmt::format("; {} is {}", wanted, bound->value) : "");
    }
    const Program::Symbol& symbol = *std::ranges::find_if(program.symbols, is_wanted);
    if (size < symbol.min || size > symbol.max) {
      refuse(ErrorKind::kShape,
             fmt::format("; {} is from {} to {}", wanted, symbol.min, symbol.max));
    }
    bindings.push_back({wanted, size});
  }
}

/// A layout can depend on the sizes: at a size of 1, a broadcast operand may have the result's
/// shape. But the views that follow were chosen for the traced one.
Tensor with_traced_strides(Tensor result, Shape strides, std::span<const Binding> bindings) {
  if (result.numel() == 0) return result;
  bool differs = false;
  for (int64_t dim = 0; dim < result.dim(); ++dim) {
    strides[dim] = substitute(strides[dim], bindings);
    differs = differs || (result.size(dim) > 1 && strides[dim] != result.stride(dim));
  }
  if (!differs) return result;
  return detail::allocate_tensor(result.sym_sizes(), strides, result.dtype(), result.device())
      .copy_(result);
}

void replay(const Program::Instruction& instruction, std::span<const Binding> bindings,
            std::vector<Tensor>& values) {
  std::vector<uint64_t> attributes = instruction.attributes;
  bind_attributes(*instruction.op, attributes.data(), bindings);
  std::vector<const Tensor*> inputs;
  inputs.reserve(instruction.inputs.size());
  for (const size_t value : instruction.inputs) inputs.push_back(&values[value]);
  std::array<Tensor, detail::kMaxResults> results;
  dispatch(*instruction.op, attributes.data(), detail::Inputs(inputs), results.data(),
           instruction.in_place);
  for (size_t i = 0; i < instruction.results.size(); ++i) {
    values[instruction.results[i]] =
        instruction.op->is(detail::kView)
            ? std::move(results[i])
            : with_traced_strides(std::move(results[i]), instruction.strides[i], bindings);
  }
}

std::string numbered(const std::vector<size_t>& values) {
  std::string text;
  for (const size_t value : values) text += fmt::format("{}%{}", text.empty() ? "" : ", ", value);
  return text;
}

}  // namespace

const Program& Graph::program() const {
  if (program_ == nullptr) fail(ErrorKind::kValue, "Graph", "the graph was moved from");
  return *program_;
}

std::vector<Tensor> Graph::run(const std::vector<Tensor>& inputs) const {
  const Program& program = this->program();
  if (inputs.size() != program.inputs.size()) {
    fail(ErrorKind::kValue, "Graph::run", "expected {} inputs, but got {}", program.inputs.size(),
         inputs.size());
  }
  const NoGradGuard no_grad;
  std::vector<Binding> bindings;
  std::vector<Tensor> values(program.value_count);
  for (size_t i = 0; i < inputs.size(); ++i) {
    bind_input(program, i, inputs[i], bindings);
    // The views were traced on row-major inputs.
    values[i] = inputs[i].is_contiguous() ? inputs[i] : detail::row_major_clone(inputs[i]);
  }
  for (const Program::Constant& constant : program.constants)
    values[constant.value] = constant.tensor;
  for (const Program::Instruction& instruction : program.instructions) {
    replay(instruction, bindings, values);
  }
  std::vector<Tensor> outputs;
  outputs.reserve(program.outputs.size());
  for (const auto& [value, views_constant] : program.outputs) {
    outputs.push_back(views_constant ? values[value].clone() : values[value].detach());
  }
  return outputs;
}

std::string to_string(const Graph& graph) {
  const Program& program = graph.program();
  std::string text;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    text += fmt::format("%{} = input {} {}\n", i, program.inputs[i].dtype, program.inputs[i].sizes);
  }
  for (const auto& [value, tensor] : program.constants) {
    text += fmt::format("%{} = constant {} {}\n", value, tensor.dtype(), tensor.sizes());
  }
  for (const Program::Instruction& instruction : program.instructions) {
    const std::string attributes =
        describe_attributes(*instruction.op, instruction.attributes.data());
    if (!instruction.results.empty()) text += numbered(instruction.results) + " = ";
    text += fmt::format("{}{}({}{}{})\n", instruction.op->name, instruction.in_place ? "_" : "",
                        numbered(instruction.inputs),
                        instruction.inputs.empty() || attributes.empty() ? "" : ", ", attributes);
  }
  std::vector<size_t> outputs;
  outputs.reserve(program.outputs.size());
  for (const Program::Output& output : program.outputs) outputs.push_back(output.value);
  return text + "return " + numbered(outputs);
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) { return out << to_string(graph); }

}  // namespace keen
