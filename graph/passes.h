#pragma once

// Rewrites of a Program that hold for all its dynamic sizes. Each is in a file of passes/.

#include <keen/graph/options.h>
#include <keen/graph/program.h>

namespace keen::detail::ir {

/// Runs those that are switched on, in their order.
void optimise(Program& program, const Passes& passes);

/// Rewrites an optimised program for the kernels and the memory of this version. The result is
/// never saved, nor replayed into another trace.
void lower(Program& program, const Passes& passes);

void remove_dead_code(Program& program);
void merge_common_subexpressions(Program& program);
void simplify(Program& program);
/// Sets Instruction::is_fixed.
void fold_constants(Program& program);
void fold_batch_norm(Program& program);
void sink_relu(Program& program);
void propagate_layouts(Program& program);
void turn_weights(Program& program);
void recompute(Program& program);

/// For each value, how often it is an operand or an output.
std::vector<uint32_t> count_uses(const Program& program);

/// For each value, whether it is the same in every run in which the captures are.
std::vector<bool> fixed_values(const Program& program, const Memory& memory);

/// Goes through the instructions in order, with their inputs brought up to date. Where `substitute`
/// returns earlier values for the results of one, they take their place and it goes.
template <class Substitute>
void substitute_results(Program& program, const Substitute& substitute) {
  std::vector<ValueId> replacements(program.values.size(), kNoValue);
  const auto update = [&](std::vector<ValueId>& values) {
    for (ValueId& value : values) {
      if (value != kNoValue && replacements[value] != kNoValue) value = replacements[value];
    }
  };
  std::vector<Instruction> kept;
  kept.reserve(program.instructions.size());
  for (Instruction& instruction : program.instructions) {
    update(instruction.inputs);
    const std::vector<ValueId> earlier = substitute(std::as_const(instruction));
    for (size_t i = 0; i < earlier.size(); ++i) replacements[instruction.results[i]] = earlier[i];
    if (earlier.empty()) kept.push_back(std::move(instruction));
  }
  program.instructions = std::move(kept);
  update(program.outputs);
}

}  // namespace keen::detail::ir
