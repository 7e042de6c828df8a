#include <keen/graph/passes.h>

#include <keen/graph/control/ops.h>

#include <functional>

namespace keen::detail::ir {
namespace {

void run(Program& program, const Passes& passes, bool is_on, const char* name,
         void (*pass)(Program&)) {
  if (is_on) pass(program);
  if (is_on && passes.verify) verify(program, name);
}

/// A region has no constants of its own.
void optimise_regions(Program& program, Passes passes) {
  passes.fold_constants = false;
  for (Instruction& call : program.instructions) {
    if (call.regions.empty()) continue;
    std::vector<Program> regions;
    regions.reserve(call.regions.size());
    for (const auto& region : call.regions) optimise(regions.emplace_back(*region), passes);
    set_regions(call, std::move(regions));
  }
}

}  // namespace

std::vector<uint32_t> count_uses(const Program& program) {
  std::vector<uint32_t> uses(program.values.size());
  for (const Instruction& instruction : program.instructions) {
    for (const ValueId input : instruction.inputs) ++uses[input];
  }
  for (const ValueId output : program.outputs) {
    if (output != kNoValue) ++uses[output];
  }
  return uses;
}

void optimise(Program& program, const Passes& passes) {
  const auto run = std::bind_front(&ir::run, std::ref(program), passes);
  if (passes.verify) verify(program, "tracing");
  check_shared_operands(program);
  optimise_regions(program, passes);
  run(passes.simplify, "simplify", &simplify);
  run(passes.common_subexpressions, "common_subexpressions", &merge_common_subexpressions);
  run(passes.dead_code, "dead_code", &remove_dead_code);
  run(passes.simplify, "sink_relu", &sink_relu);
  // Without folding, the new weights would be worked out in every run.
  run(passes.fold_batch_norm && passes.fold_constants, "fold_batch_norm", &fold_batch_norm);
  run(passes.fold_constants, "fold_constants", &fold_constants);
}

void lower(Program& program, const Passes& passes) {
  const auto run = std::bind_front(&ir::run, std::ref(program), passes);
  run(passes.propagate_layouts, "propagate_layouts", &propagate_layouts);
  run(passes.whole_kernels && passes.fold_constants, "turn_weights", &turn_weights);
  run(passes.fold_constants, "fold_constants", &fold_constants);
  run(passes.recompute, "recompute", &recompute);
}

}  // namespace keen::detail::ir
