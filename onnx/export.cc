#include <keen/onnx/export.h>

#include <keen/dispatch/modes.h>
#include <keen/graph/control/ops.h>
#include <keen/graph/executable.h>
#include <keen/graph/passes.h>
#include <keen/graph/placement.h>
#include <keen/onnx/export/exporter.h>
#include <keen/onnx/export/op_call.h>
#include <keen/onnx/proto/files.h>

#include <algorithm>

namespace keen {
namespace detail::onnx {
namespace {

void refuse_state(const char* op, const ir::Program& program) {
  const ir::Memory memory(program);
  std::set<ir::ValueId> generators;
  for (const ir::Instruction& call : program.instructions) {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (ir::draws_from(call, i)) generators.insert(memory.roots[call.inputs[i]]);
    }
  }
  for (const ir::Instruction& call : program.instructions) {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      const ir::ValueId root = memory.roots[call.inputs[i]];
      if (!call.writes(i) || !memory.is(root, ir::Memory::kOutside) || ir::draws_from(call, i))
        continue;
      const auto [deed, advice] =
          generators.contains(root) ? std::pair{"seeds a generator", "do that outside the trace"}
          : std::ranges::count(program.inputs, root) != 0
              ? std::pair{"writes to an input", "return the new value instead"}
              : std::pair{"writes to a weight or a buffer",
                          "trace in eval mode, and with no optimiser"};
      const std::string place = call.origin != nullptr ? call.origin->place() : "";
      fail(ErrorKind::kTrace, op, "{}{}{} {}, and an ONNX model has no state; {}", call.op->name,
           place.empty() ? "" : " at ", place, deed, advice);
    }
  }
}

ModelGraph translate(const FileName& name, const ir::Program& program, int64_t opset) {
  std::set<std::string> names(program.input_names.begin(), program.input_names.end());
  for (const std::string& output : program.output_names) {
    if (!names.insert(output).second)
      fail(ErrorKind::kValue, name.op,
           "an input and an output are both named \"{}\", which ONNX does not allow", output);
  }
  Builder builder(opset, names);
  Terms inputs;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const Tensor& like = program.values[program.inputs[i]];
    inputs.push_back(builder.input(program.input_names[i], like));
    for (int64_t dim = 0; dim < like.dim(); ++dim) {
      const Dim size = like.sym_size(dim);
      if (size.is_symbolic() && !builder.is_bound(size))
        builder.bind(size, node("Shape", {inputs[i]}, {{"start", dim}, {"end", dim + 1}}, kInt64));
    }
  }
  const Terms outputs = export_region(builder, program, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (program.outputs[i] == ir::kNoValue)
      fail(ErrorKind::kValue, name.op, "the output {} is an undefined tensor",
           program.output_names[i]);
    builder.output(program.output_names[i], outputs[i], program.values[program.outputs[i]]);
  }
  std::vector<std::string> complaints;
  ModelGraph graph = builder.finish(complaints);
  std::set<std::string> seen;
  std::erase_if(complaints, [&](const std::string& each) { return !seen.insert(each).second; });
  if (!complaints.empty()) {
    fail(ErrorKind::kValue, name.op,
         "{}: nothing was written, since these have no translation to opset {}: {}", name.path,
         opset, fmt::format("{}", fmt::join(complaints, "; ")));
  }
  return graph;
}

}  // namespace

Exporters& exporters() {
  static Exporters table = [] {
    Exporters all;
    for (const auto add :
         {add_elementwise, add_creation, add_shapes, add_indexing, add_reductions, add_products,
          add_windows, add_normalization, add_resizing, add_recurrent, add_control_flow})
      add(all);
    return all;
  }();
  return table;
}

bool register_translation(const Op& op, UsersTranslation translation) {
  exporters()[op.name] = [translation = std::move(translation)](const OpCall& c) {
    OnnxWriter writer(c.b, c.inputs, c.program.described(c.instruction.inputs));
    const Terms terms = translation(c.instruction.attributes.data(), writer);
    if (terms.size() != c.instruction.op->result_count) {
      fail(ErrorKind::kValue, "onnx_export",
           "the translation of {} gives {} values, but the op has {} results",
           c.instruction.op->name, terms.size(), c.instruction.op->result_count);
    }
    // Only the checker knows what the nodes give, and it will say if that is not so.
    for (size_t i = 0; i < terms.size() && !c.instruction.in_place; ++i) {
      if (terms[i].builder != nullptr && !c.b.value_of(terms[i]).defined() &&
          std::ranges::count(c.inputs, terms[i].number, &Term::number) == 0)
        c.b.set_dtype(terms[i], c.program.values[c.instruction.results[i]].dtype());
    }
    return terms;
  };
  return true;
}

void export_program(const FileName& name, ir::Program program, const OnnxExportOptions& options) {
  if (options.opset < kOldestExport || options.opset > kNewestOpset)
    fail(ErrorKind::kValue, name.op, "expected an opset from {} to {}, but got {}", kOldestExport,
         kNewestOpset, options.opset);
  const NoGradGuard no_grad;
  refuse_state(name.op, program);
  retarget(program, kCPU);
  place_captures(program);
  fold_constants(program);
  write_model(name, translate(name, program, options.opset), options.opset, options.external_data);
}

}  // namespace detail::onnx

int64_t OnnxWriter::opset() const { return builder_.opset(); }

OnnxValue OnnxWriter::constant(const Tensor& value) { return builder_.constant(value.detach()); }

std::vector<OnnxValue> OnnxWriter::nodes(const std::string& op,
                                         const std::vector<OnnxValue>& inputs,
                                         const std::vector<OnnxAttribute>& attributes,
                                         size_t outputs) {
  if (op.empty() || outputs == 0)
    detail::fail(ErrorKind::kValue, "OnnxWriter", "a node needs an op and an output");
  return builder_.nodes(op, inputs, attributes, std::vector(outputs, kFloat32));
}

void onnx_export(const Graph& graph, const std::string& path, const OnnxExportOptions& options) {
  constexpr const char* kOp = "onnx_export";
  detail::refuse_in_trace(kOp, "export outside the traced function");
  detail::onnx::export_program({kOp, path}, detail::ir::executable_of(graph).program(), options);
}

}  // namespace keen
