// The interceptor that records calls.

#include <keen/autograd/recomputation.h>
#include <keen/autograd/view_history.h>
#include <keen/core/fail.h>
#include <keen/core/storage.h>
#include <keen/dispatch/call.h>
#include <keen/dispatch/modes.h>

namespace keen::detail {
namespace {

/// The second owner that this gives an input also keeps its buffer from going to the result.
void save_inputs(Node& node, const Call& call) {
  for (unsigned i = 0; (node.saved_mask & (kResult0 - 1)) >> i != 0; ++i) {
    if ((node.saved_mask >> i & 1) == 0) continue;
    const Tensor& input = call.inputs[i];
    if (call.in_place && input.is_alias_of(call.inputs[0])) {
      const NoGradGuard no_grad;
      node.saved(kInput0 << i).keep(header_of(input.clone()));
    } else {
      node.saved(kInput0 << i).keep(*header_or_null(input));
    }
  }
}

void save_results(Node& node, const Call& call) {
  for (unsigned i = 0; node.saved_mask >= kResult0 << i; ++i) {
    if ((node.saved_mask & kResult0 << i) != 0) {
      node.saved(kResult0 << i).keep(*header_or_null(call.results[i]));
    }
  }
  if (thread_state.recomputation != nullptr) [[unlikely]]
    thread_state.recomputation->take_over(node);
}

void check_overwrite(const Op& op, const Header& destination) {
  const Header& root = destination.base != nullptr ? *destination.base : destination;
  if (root.has(kLeaf) && (root.keys & kTapeKey) != 0) {
    fail(ErrorKind::kAutograd, op.name,
         "cannot write in place to {}a leaf that requires a gradient; to update a parameter, use a "
         "NoGradGuard",
         destination.base != nullptr ? "a view of " : "");
  }
  if (destination.has(kUntrackedView)) {
    fail(ErrorKind::kAutograd, op.name,
         "cannot record a write to a view that was taken with gradients off: its base would not "
         "learn of it; take the view and write to it in the same mode");
  }
}

[[gnu::noinline]] void record_in_place(Call& call) {
  const Tensor& destination = call.inputs[0];
  if (!destination.is_floating_point() ||
      (call.op.derive == nullptr && !destination.requires_grad())) {
    return proceed(call);
  }
  check_overwrite(call.op, header_of(destination));
  NodePtr node = make_node(call.op, call.attributes, call.inputs);
  save_inputs(*node, call);
  proceed(call);
  save_results(*node, call);
  record_overwrite(destination, std::move(node));
}

[[gnu::noinline]] void record_several_results(Node& node, const Call& call) {
  save_results(node, call);
  for (size_t i = 0; i < call.op.result_count; ++i) {
    if (call.results[i].is_floating_point())
      set_history(header_of(call.results[i]), history_of_result(node, i));
  }
}

void record(Call& call) {
  if (call.in_place) return record_in_place(call);
  if (call.op.derive == nullptr) return proceed(call);
  NodePtr node = make_node(call.op, call.attributes, call.inputs);
  save_inputs(*node, call);
  proceed(call);
  if (call.op.is(kSeveralGradients)) [[unlikely]]
    return record_several_results(*node, call);
  Header& result = *header_or_null(call.results[0]);
  if (!is_floating_point(result.dtype)) return;
  save_results(*node, call);
  set_history(result, std::move(node));
}

[[maybe_unused]] const bool kInstalled = install_interceptor(kTapeKey, &record);

}  // namespace
}  // namespace keen::detail
