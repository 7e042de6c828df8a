#include <keen/autograd/recomputation.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/dispatch/modes.h>
#include <keen/dispatch/thread_state.h>

namespace keen::detail {
namespace {

constexpr const char* kOp = "checkpoint";
constexpr const char* kAdvice =
    "it must run the same ops each time, and must not depend on anything that has changed since";

}  // namespace

Recomputation::Recomputation(TensorFunction function, const std::vector<Tensor>& inputs)
    : function_(std::move(function)), inputs_(inputs.size()), autocast_(thread_state.autocast) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    inputs_[i].saved.keep(header_of(inputs[i]));
    inputs_[i].requires_grad = inputs[i].requires_grad();
  }
}

std::vector<Tensor> Recomputation::run(const std::vector<Tensor>& inputs) {
  const ScopedValue current(thread_state.recomputation, this);
  const DrawLog::Scope recording(draws_, DrawLog::kRecord);
  return function_(inputs);
}

void Recomputation::run_again() {
  std::vector<Tensor> inputs(inputs_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [value, version] = inputs_[i].saved;
    if (!value.defined()) continue;
    const Storage& storage = *header_of(value).storage;
    if (storage.version.load(std::memory_order_relaxed) != version) {
      fail(ErrorKind::kAutograd, kOp,
           "it needs its input {}, but {} has since overwritten it in place; use the out-of-place "
           "op, or write to a clone()",
           i, storage.last_writer.load(std::memory_order_relaxed));
    }
    inputs[i] = new_alias(header_of(value)).requires_grad_(inputs_[i].requires_grad);
  }
  const AutoGradMode recording(true);
  const Autocast as_at_first(autocast_);
  const ScopedValue current(thread_state.recomputation, this);
  const ScopedValue rerun(is_rerun_, true);
  const DrawLog::Scope replaying(draws_, DrawLog::kReplay);
  rerun_count_ = 0;
  function_(inputs);
  if (rerun_count_ < values_.size()) {
    fail(ErrorKind::kAutograd, kOp,
         "the function saved {} values when it ran again, and not {}; {}", rerun_count_,
         values_.size(), kAdvice);
  }
}

void Recomputation::take_over(Node& node) {
  if (node.saved_mask == 0) return;
  const std::scoped_lock lock(mutex_);
  if (!is_rerun_) {
    node.made_extras().recomputation = shared_from_this();
    node.extras->first_saved = values_.size();
    for (SavedTensor& saved : node.saved()) {
      values_.push_back({node.op, saved.value.sym_sizes(), saved.value.dtype(), {}});
      saved.value = Tensor();
    }
    return;
  }
  for (const SavedTensor& saved : node.saved()) {
    // A function that calls grad() runs again before its first run has ended.
    if (rerun_count_ == values_.size()) return;
    Value& value = values_[rerun_count_++];
    if (value.op != node.op || value.dtype != saved.value.dtype() ||
        !same(value.sizes, sizes_of(saved.value))) {
      fail(ErrorKind::kAutograd, kOp,
           "where {} saved {} {} at first, {} saved {} {} when the function ran again; {}",
           value.op->name, value.dtype, value.sizes, node.op->name, saved.value.dtype(),
           saved.value.sym_sizes(), kAdvice);
    }
    value.recomputed = saved.value;
  }
}

SavedTensor Recomputation::fetch(Node& node, const SavedTensor& slot) {
  const std::scoped_lock lock(mutex_);
  const size_t number = node.extras->first_saved + (&slot - node.saved().data());
  if (!values_[number].recomputed.defined()) run_again();
  // With the first run's version, a captured weight that has been updated since is found out.
  return {values_[number].recomputed, slot.version};
}

void Recomputation::forget(Node& node) {
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < node.saved().size(); ++i)
    values_[node.extras->first_saved + i].recomputed = Tensor();
}

std::vector<Tensor> checkpoint(TensorFunction function, const std::vector<Tensor>& inputs) {
  // In a graph, what is kept for how long is the graph's business.
  if (!is_grad_enabled() || is_tracing()) return function(inputs);
  return std::make_shared<Recomputation>(std::move(function), inputs)->run(inputs);
}

}  // namespace keen::detail
