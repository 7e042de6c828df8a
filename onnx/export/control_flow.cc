#include <keen/graph/control/ops.h>
#include <keen/onnx/export/op_call.h>
#include <keen/ops/creation.h>

namespace keen::detail::onnx {
namespace {

Term as_flag(Term x) { return reshape(cast(x, kBool), {}); }

/// A subgraph reads what it shares with the graph around it by name.
Terms run_region(const OpCall& c, size_t region, const Terms& inputs) {
  return export_region(c.b, *c.instruction.regions[region], inputs);
}

void add_outputs(const OpCall& c, const Terms& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i)
    c.b.output("", outputs[i], c.program.values[c.instruction.results[i]]);
}

std::vector<Dtype> result_dtypes(const OpCall& c) {
  std::vector<Dtype> dtypes;
  for (const Tensor& result : c.program.described(c.instruction.results))
    dtypes.push_back(result.dtype());
  return dtypes;
}

void refuse_writes(const OpCall& c) {
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    if (c.instruction.writes(i) && !ir::draws_from(c.instruction, i))
      throw NoTranslation{"that writes to an operand"};
  }
}

Terms branch(const OpCall& c) {
  refuse_writes(c);
  std::array<ModelGraph, 2> graphs;
  for (size_t region = 0; region < graphs.size(); ++region) {
    c.b.open();
    add_outputs(c, run_region(c, region, {c.inputs.begin() + 1, c.inputs.end()}));
    graphs[region] = c.b.close();
  }
  Terms results = c.b.nodes("If", {as_flag(c[0])}, {}, result_dtypes(c));
  c.b.attach("then_branch", std::move(graphs[0]));
  c.b.attach("else_branch", std::move(graphs[1]));
  return results;
}

/// ONNX's body gives the next condition, so that is translated twice.
Terms loop(const OpCall& c) {
  refuse_writes(c);
  const size_t count = c.instruction.results.size();
  Terms in{{}, as_flag(run_region(c, 0, c.inputs)[0])};
  in.insert(in.end(), c.inputs.begin(), c.inputs.begin() + std::ssize(c.instruction.results));

  c.b.open();
  c.b.input("", empty({}, kInt64));
  c.b.input("", empty({}, kBool));
  Terms operands = c.inputs;
  for (size_t i = 0; i < count; ++i) operands[i] = c.b.input("", c.like(i));
  const Terms next = run_region(c, 1, operands);
  std::ranges::copy(next, operands.begin());
  c.b.output("", as_flag(run_region(c, 0, operands)[0]), empty({}, kBool));
  add_outputs(c, next);
  ModelGraph body = c.b.close();

  Terms results = c.b.nodes("Loop", in, {}, result_dtypes(c));
  c.b.attach("body", std::move(body));
  return results;
}

Terms read_size(const OpCall& c) {
  c.b.bind(ir::attributes_in<ir::SizeAttributes>(c.instruction).size, unsqueeze(c[0], {0}));
  return {};
}

}  // namespace

void add_control_flow(Exporters& table) {
  table[ir::kCond.name] = &branch;
  table[ir::kWhile.name] = &loop;
  table[ir::kReadSize.name] = &read_size;
}

}  // namespace keen::detail::onnx
