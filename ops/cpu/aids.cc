#include <keen/ops/cpu/aids.h>

#include <keen/core/counters.h>
#include <keen/ops/primitives/convolution.h>
#include <keen/ops/primitives/matmul.h>
#include <keen/ops/primitives/normalization.h>

#include <algorithm>

namespace keen::detail {

const void* PackedWeight::get(int64_t form, int64_t bytes,
                              absl::FunctionRef<void(void* memory)> fill) {
  const auto slot_of = [&](int64_t wanted) {
    return std::ranges::find_if(slots_, [&](const Slot& slot) { return slot.form == wanted; });
  };
  if (const Slot* ready = slot_of(form); ready != slots_.end())
    return header_of(ready->memory).data;
  const std::scoped_lock lock(mutex_);
  if (const Slot* ready = slot_of(form); ready != slots_.end())
    return header_of(ready->memory).data;
  Slot* slot = slot_of(0);
  if (slot == slots_.end()) return nullptr;
  slot->memory = allocate_tensor(Shape{bytes}, kUInt8);
  fill(header_of(slot->memory).data);
  count(Counter::kWeightPackings);
  slot->form = form;
  return header_of(slot->memory).data;
}

void PackedWeight::mark_stale() {
  for (Slot& slot : slots_) {
    slot.form = 0;
    slot.memory = Tensor();
  }
}

bool packs_weight(const Op& op) {
  return &op == &op_of<MatmulOp>() || &op == &op_of<Conv2dOp>() ||
         &op == &op_of<Conv2dInputGradOp>();
}

bool takes_epilogue(const Op& op) { return packs_weight(op) || &op == &op_of<BatchNormOp>(); }

}  // namespace keen::detail
