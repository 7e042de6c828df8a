// Only identities that hold for every bit: x + 0 is none, since it changes -0.

#include <keen/graph/passes.h>

#include <keen/ops/primitives/arithmetic.h>
#include <keen/ops/primitives/copies.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

namespace keen::detail::ir {
namespace {

/// When each root is written to and last used, by the numbers of the instructions.
class Lives {
 public:
  Lives(const Program& program, const Memory& memory)
      : memory_(memory), last_uses_(program.values.size()), stand_ins_(last_uses_.size()) {
    std::iota(stand_ins_.begin(), stand_ins_.end(), 0);
    for (size_t at = 0; at < program.instructions.size(); ++at) {
      const Instruction& call = program.instructions[at];
      for (size_t i = 0; i < call.inputs.size(); ++i) {
        last_uses_[memory.roots[call.inputs[i]]] = at;
        if (call.writes(i)) writes_[memory.roots[call.inputs[i]]].push_back(at);
      }
    }
  }

  /// Whether `source` is written to from instruction `at` on, while `copy` is still used.
  bool changes(ValueId source, size_t at, ValueId copy) const {
    const auto found = writes_.find(root_of(source));
    if (found == writes_.end()) return false;
    const auto next = std::ranges::lower_bound(found->second, at);
    return next != found->second.end() && *next <= last_uses_[copy];
  }

  bool is_written(ValueId value) const { return writes_.contains(root_of(value)); }

  /// From now on, the views of `copy` see the writes to `source`.
  void drop_copy(ValueId copy, ValueId source) { stand_ins_[copy] = root_of(source); }

 private:
  ValueId root_of(ValueId value) const { return stand_ins_[memory_.roots[value]]; }

  const Memory& memory_;
  std::vector<size_t> last_uses_;
  /// For each root: itself, or the root that has taken its place.
  std::vector<ValueId> stand_ins_;
  std::unordered_map<ValueId, std::vector<size_t>> writes_;
};

}  // namespace

void simplify(Program& program) {
  const Memory memory(program);
  std::unordered_map<ValueId, double> numbers;
  for (const Capture& capture : program.captures) {
    if (capture.kind == Capture::kOwned && header_of(capture.tensor).has(kLiteral) &&
        !memory.is(capture.value, Memory::kWritten)) {
      numbers[capture.value] = capture.tensor.item<double>();
    }
  }
  const auto is_number = [&](ValueId value, double number) {
    const auto found = numbers.find(value);
    return found != numbers.end() && found->second == number && !std::signbit(found->second);
  };
  std::unordered_map<ValueId, ValueId> negated;
  Lives lives(program, memory);

  const auto same_elements = [&](const Instruction& call) {
    const std::vector<ValueId>& in = call.inputs;
    if (call.as<CloneOp>() != nullptr) return in[0];
    if (call.as<MulOp>() != nullptr && is_number(in[0], 1)) return in[1];
    if ((call.as<MulOp>() != nullptr || call.as<DivOp>() != nullptr) && is_number(in[1], 1))
      return in[0];
    if (call.as<SubOp>() != nullptr && is_number(in[1], 0)) return in[0];
    if (call.as<NegOp>() == nullptr) return kNoValue;
    if (const auto found = negated.find(in[0]); found != negated.end()) return found->second;
    if (!lives.is_written(call.results[0]) && !lives.is_written(in[0]))
      negated[call.results[0]] = in[0];
    return kNoValue;
  };

  size_t next = 0;
  substitute_results(program, [&](const Instruction& call) -> std::vector<ValueId> {
    const size_t at = next++;
    if (call.results.size() != 1) return {};
    const ValueId result = call.results[0];
    ValueId source = kNoValue;
    if (call.as<DetachOp>() != nullptr || call.as<ViewOp>() != nullptr ||
        call.as<ExpandOp>() != nullptr || call.as<PermuteOp>() != nullptr) {
      source = call.inputs[0];
    } else {
      source = same_elements(call);
      if (source == kNoValue || lives.changes(source, at, result) ||
          memory.is(result, Memory::kWritten | Memory::kReturned) ||
          // A later view as a wider dtype may count on new memory's alignment.
          !same(header_of(program.values[source]).offset, 0)) {
        return {};
      }
    }
    if (!same_description(program.values[source], program.values[result])) return {};
    if (!call.is_view()) lives.drop_copy(result, source);
    return {source};
  });
}

}  // namespace keen::detail::ir
