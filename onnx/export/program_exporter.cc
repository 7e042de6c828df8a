// Walks a program. ONNX has no memory, so a write gives its root a new value, and a view that is
// read after one is taken from that again.

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/graph/control/ops.h>
#include <keen/onnx/export/op_call.h>
#include <keen/ops/primitives/views.h>

#include <algorithm>

namespace keen::detail::onnx {

using ir::Instruction;
using ir::ValueId;

class ProgramExporter {
 public:
  ProgramExporter(Builder& builder, const ir::Program& program, const Terms& inputs)
      : b_(builder), program_(program), memory_(program), values_(program.values.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) values_[program.inputs[i]].term = inputs[i];
    for (const ir::Capture& capture : program.captures) {
      if (capture.kind == ir::Capture::kOwned)
        values_[capture.value].term = b_.constant(exact_[capture.value] = capture.tensor);
    }
  }

  Terms run() {
    for (const Instruction& instruction : program_.instructions) add(instruction);
    Terms outputs;
    for (const ValueId output : program_.outputs)
      outputs.push_back(output != ir::kNoValue ? read(output) : Term());
    return outputs;
  }

  Tensor constant(ValueId value) const {
    const auto found = exact_.find(value);
    return found != exact_.end() && !memory_.is(value, ir::Memory::kWritten) ? found->second
                                                                             : Tensor();
  }

  std::optional<OpCall> maker(ValueId value) {
    const Instruction* made = values_[value].maker;
    while (made != nullptr && made->as<ViewOp>() != nullptr) made = values_[made->inputs[0]].maker;
    const auto is_written = [&](ValueId each) { return memory_.is(each, ir::Memory::kWritten); };
    if (made == nullptr || is_written(value) || std::ranges::any_of(made->inputs, is_written))
      return std::nullopt;
    return call_of(*made);
  }

 private:
  struct Value {
    Term term;
    const Instruction* maker = nullptr;
    /// Of a root, how many there have been. Of a view, how many its term has seen.
    size_t writes = 0;
  };

  static std::string complaint(const Instruction& instruction, std::string_view reason) {
    const std::string place = instruction.origin != nullptr ? instruction.origin->place() : "";
    return fmt::format("{}{}{}{}{}", instruction.op->name, reason.empty() ? "" : " ", reason,
                       place.empty() ? "" : " at ", place);
  }

  Term read(ValueId id) {
    Value& value = values_[id];
    if (value.maker != nullptr && value.maker->is_view() &&
        value.writes != values_[memory_.roots[id]].writes) {
      value.term = translate(call_of(*value.maker))[0];
      value.writes = values_[memory_.roots[id]].writes;
    }
    return value.term;
  }

  void write(ValueId id, Term term) {
    const Instruction* view = values_[id].maker;
    if (view == nullptr || !view->is_view()) {
      values_[id].term = term;
      ++values_[id].writes;
      return;
    }
    OpCall call = call_of(*view);
    const Tensor& whole = call.like(0);
    if (view->op->is(kReinterprets))
      return write(view->inputs[0],
                   b_.untranslated(complaint(*view, "that is written to"), whole.dtype()));
    if (view->as<ViewOp>() != nullptr || view->as<DetachOp>() != nullptr)
      return write(view->inputs[0], reshape(term, sizes_of(whole)));
    // The same view of the elements' numbers says where each goes.
    const Term before = reshape(call[0], Shape{whole.sym_numel()});
    call.inputs[0] = reshape(count_to(b_, whole.sym_numel()), sizes_of(whole));
    const Shape flat{program_.values[id].sym_numel()};
    const Term places = reshape(exporters().at(view->op->name)(call).terms[0], flat);
    write(view->inputs[0],
          reshape(node("ScatterElements", {before, places, reshape(term, flat)}), sizes_of(whole)));
  }

  OpCall call_of(const Instruction& instruction) {
    Terms inputs;
    for (const ValueId input : instruction.inputs) inputs.push_back(read(input));
    return {b_, program_, instruction, std::move(inputs), *this};
  }

  /// One term for each result, or for the input that it writes in place.
  Terms translate(const OpCall& call) {
    const Instruction& instruction = call.instruction;
    Terms terms;
    std::string reason;
    if (const auto found = exporters().find(instruction.op->name); found != exporters().end()) {
      try {
        terms = found->second(call).terms;
        reason = "with a result that only its gradient needs";
      } catch (const NoTranslation& lack) {
        reason = lack.reason;
      }
    }
    const std::vector<ValueId> results =
        instruction.in_place ? std::vector{instruction.inputs[0]} : instruction.results;
    terms.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const Dtype dtype = program_.values[results[i]].dtype();
      terms[i] = terms[i].builder != nullptr ? cast(terms[i], dtype) : lacking(call, reason, dtype);
    }
    return terms;
  }

  /// It keeps its inputs, so that their own lacks are listed too.
  Term lacking(const OpCall& call, std::string_view reason, Dtype dtype) {
    return b_.untranslated(complaint(call.instruction, reason), dtype, call.inputs);
  }

  /// What depends only on weights is worked out now, so that a runtime finds weights where it
  /// expects them.
  Terms fold(const OpCall& call) {
    if (call.instruction.is_view() &&
        known_less(call.like(0).sym_numel(), call.result().sym_numel()))
      return translate(call);
    std::vector<const Tensor*> pointers;
    for (const ValueId input : call.instruction.inputs) {
      if (!exact_.contains(input)) return translate(call);
      pointers.push_back(&exact_[input]);
    }
    std::array<Tensor, kMaxResults> results;
    dispatch(*call.instruction.op, call.instruction.attributes.data(), Inputs(pointers),
             results.data());
    Terms terms;
    for (size_t i = 0; i < call.instruction.results.size(); ++i)
      terms.push_back(b_.constant(exact_[call.instruction.results[i]] = results[i]));
    return terms;
  }

  void add(const Instruction& instruction) {
    const OpCall call = call_of(instruction);
    const Terms terms = instruction.is_fixed ? fold(call) : translate(call);
    if (instruction.in_place) return write(instruction.inputs[0], terms[0]);
    for (size_t i = 0; i < terms.size(); ++i) {
      const ValueId result = instruction.results[i];
      values_[result] = {terms[i], &instruction,
                         instruction.is_view() ? values_[memory_.roots[result]].writes : 0};
    }
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      if (instruction.writes(i) && call[i].builder != nullptr && !ir::draws_from(instruction, i))
        write(instruction.inputs[i],
              lacking(call, "that writes to an operand", call.like(i).dtype()));
    }
  }

  Builder& b_;
  const ir::Program& program_;
  ir::Memory memory_;
  std::vector<Value> values_;
  /// The constants with the layouts and the flags that the program's ops expect.
  std::unordered_map<ValueId, Tensor> exact_;
};

std::optional<OpCall> OpCall::maker(size_t i) const {
  return exporter.maker(instruction.inputs[i]);
}

Tensor OpCall::constant(size_t i) const { return exporter.constant(instruction.inputs[i]); }

void OpCall::need_opset(int64_t opset) const {
  if (b.opset() < opset) throw NoTranslation{fmt::format("before opset {}", opset)};
}

Terms export_region(Builder& builder, const ir::Program& region, const Terms& inputs) {
  return ProgramExporter(builder, region, inputs).run();
}

}  // namespace keen::detail::onnx
