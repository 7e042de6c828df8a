// In a whole kernel, neighbouring threads make neighbouring columns of a product, and a layer's
// weight has those far apart. So a small one that can never change is transposed once. A live one
// is left, since each change to it would cost a GPU its plans.

#include <keen/graph/passes.h>

#include <keen/ops/primitives/copies.h>
#include <keen/ops/primitives/matmul.h>

namespace keen::detail::ir {

void turn_weights(Program& program) {
  constexpr int64_t kLargest = 1 << 16;
  const Memory memory(program);
  const std::vector<bool> is_fixed = fixed_values(program, memory);
  std::vector<bool> is_owned(is_fixed.size());
  for (const Capture& capture : program.captures)
    is_owned[capture.root] = capture.kind == Capture::kOwned;

  std::vector<ValueId> turned(is_fixed.size(), kNoValue);
  std::vector<Instruction> out;
  const auto emit = [&](const auto& def, ValueId input) {
    return out.emplace_back(program.make(def, {input})).results[0];
  };
  for (Instruction& call : program.instructions) {
    const auto* product = call.as<MatmulOp>();
    if (product != nullptr && product->transpose_b && is_fixed[call.inputs[1]] &&
        is_owned[memory.roots[call.inputs[1]]]) {
      ValueId& weight = call.inputs[1];
      const Tensor like = program.values[weight];
      if (like.device().is_gpu() && like.dim() == 2 && like.numel() <= kLargest) {
        if (turned[weight] == kNoValue) {
          turned[weight] = emit(CloneOp{like.dtype(), like.device(), /*row_major=*/true},
                                emit(PermuteOp{{1, 0}}, weight));
        }
        weight = turned[weight];
        const MatmulOp plain{product->transpose_a, false};
        call.attributes = copy_attributes(*call.op, &plain);
      }
    }
    out.push_back(std::move(call));
  }
  program.instructions = std::move(out);
}

}  // namespace keen::detail::ir
