#include <keen/graph/graph.h>

#include <fmt/ranges.h>
#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/graph/background.h>
#include <keen/graph/executable.h>
#include <keen/graph/signature.h>
#include <keen/graph/tracer.h>
#include <keen/ops/primitives/copies.h>

#include <algorithm>
#include <ostream>
#include <set>

namespace keen {

using detail::fail;
using detail::ir::Executable;
using detail::ir::executable_of;
using detail::ir::Program;

namespace {

std::vector<std::string> names_for(const char* kind, size_t count, std::vector<std::string> names) {
  if (names.empty()) {
    for (size_t i = 0; i < count; ++i) names.push_back(fmt::format("{}{}", kind, i));
  }
  if (names.size() != count)
    fail(ErrorKind::kValue, "trace", "there are {} {}s, but {} names", count, kind, names.size());
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (name.empty()) fail(ErrorKind::kValue, "trace", "the name of an {} is empty", kind);
    if (!seen.insert(name).second)
      fail(ErrorKind::kValue, "trace", "two {}s are named \"{}\"", kind, name);
  }
  return names;
}

std::vector<detail::Binding> bind_inputs(const char* op, const Program& program,
                                         const std::vector<Tensor>& inputs) {
  if (inputs.size() != program.inputs.size()) {
    fail(ErrorKind::kValue, op, "expected {} inputs, {}, but got {}", program.inputs.size(),
         program.input_names, inputs.size());
  }
  std::vector<detail::Binding> bindings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto mismatch = bind_input(program, i, inputs[i], bindings))
      fail(mismatch->kind, op, "{}", mismatch->cause);
  }
  return bindings;
}

}  // namespace

Graph detail::trace(const TensorFunction& function, int arity, const std::vector<Tensor>& examples,
                    const TraceOptions& options) {
  if (arity >= 0 && arity != std::ssize(examples)) {
    fail(ErrorKind::kValue, "trace", "the function takes {} tensors, but there are {} examples",
         arity, examples.size());
  }
  ir::Recording recording =
      ir::record("trace", function, examples, options.dynamic, /*is_live=*/false);
  ir::Program& program = recording.program;
  program.input_names = names_for("input", program.inputs.size(), options.inputs);
  program.output_names = names_for("output", program.outputs.size(), options.outputs);
  return Graph(std::make_shared<const Executable>(std::move(program), options.passes));
}

const Executable& detail::ir::executable_of(const Graph& graph) {
  if (graph.executable_ == nullptr) fail(ErrorKind::kValue, "Graph", "the graph was moved from");
  return *graph.executable_;
}

GraphSignature Graph::signature() const { return signature_of(executable_of(*this).program()); }

std::vector<Tensor> Graph::run(const std::vector<Tensor>& inputs) const {
  constexpr const char* kOp = "Graph::run";
  const Program& program = executable_of(*this).program();
  const std::vector<detail::Binding> bindings = bind_inputs(kOp, program, inputs);
  if (const std::optional<size_t> input = executable_->find_alias(inputs)) {
    fail(ErrorKind::kAliasing, kOp,
         "the graph writes to input {}, which shares memory with another; pass a clone()", *input);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (executable_->writes(i) && inputs[i].requires_grad() && is_grad_enabled()) {
      fail(ErrorKind::kAutograd, kOp,
           "the graph writes to {}, which requires a gradient, and the tape would not see that; "
           "pass detach().clone(), or use a NoGradGuard",
           input_label(program, i));
    }
  }
  std::vector<Tensor> outputs;
  outputs.reserve(program.outputs.size());
  if (executable_->has_state()) wait_for_runs_of(*executable_);
  executable_->run(inputs, bindings, outputs);
  for (Tensor& output : outputs) {
    // It is an input.
    if (output.defined() && output.requires_grad()) output = output.detach();
  }
  return outputs;
}

AsyncRun Graph::run_async(const std::vector<Tensor>& inputs) const {
  constexpr const char* kOp = "Graph::run_async";
  detail::refuse_in_trace(kOp, "use run()");
  const Program& program = executable_of(*this).program();
  std::vector<detail::Binding> bindings = bind_inputs(kOp, program, inputs);
  // With copies, which are made in the order of the caller's streams, the caller may go on writing.
  const NoGradGuard no_grad;
  std::vector<Tensor> copies(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (executable_->writes(i)) {
      fail(
          ErrorKind::kAliasing, kOp,
          "the graph writes to {}, and you could not tell when; use run(), or return the new value",
          input_label(program, i));
    }
    if (executable_->uses(i))
      copies[i] = detail::as_op(kOp, [&] { return detail::row_major_clone(inputs[i]); });
  }
  return AsyncRun(detail::ir::start_run(executable_, std::move(copies), std::move(bindings)));
}

std::string to_string(const TensorSignature& tensor) {
  if (!tensor.is_defined) return tensor.name + ": undefined";
  return fmt::format("{}: {} {} on {}", tensor.name, tensor.dtype, tensor.sizes, tensor.device);
}

std::string to_string(const GraphSignature& signature) {
  std::vector<std::string> lines;
  lines.reserve(signature.inputs.size() + signature.outputs.size() + signature.dynamic.size());
  for (const TensorSignature& input : signature.inputs)
    lines.push_back("input   " + to_string(input));
  for (const TensorSignature& output : signature.outputs)
    lines.push_back("output  " + to_string(output));
  std::set<std::string_view> seen;
  for (const DynamicSize& size : signature.dynamic) {
    if (seen.insert(size.name).second)
      lines.push_back(fmt::format("size    {}: from {} to {}", size.name, size.min, size.max));
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string to_string(const Graph& graph) { return to_string(executable_of(graph).program()); }

std::ostream& operator<<(std::ostream& out, const Graph& graph) { return out << to_string(graph); }

}  // namespace keen
