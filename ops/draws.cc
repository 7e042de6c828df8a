#include <keen/ops/draws.h>

#include <keen/core/fail.h>

#include <mutex>
#include <shared_mutex>

namespace keen::detail {
namespace {

constinit thread_local DrawLog::Scope* innermost = nullptr;

Tensor draw_from(const Op& op, const void* attributes, const Tensor& state) {
  const std::array inputs{&state};
  Tensor result;
  dispatch(op, attributes, Inputs(inputs), &result);
  return result;
}

}  // namespace

DrawLog::Scope::Scope(DrawLog& log, Use use)
    : log_(log), use_(use), outer_(std::exchange(innermost, this)) {}

DrawLog::Scope::~Scope() { innermost = outer_; }

DrawLog::Scope* DrawLog::Scope::replaying() {
  if (use_ == kReplay) return this;
  return outer_ != nullptr ? outer_->replaying() : nullptr;
}

bool is_recomputing() { return innermost != nullptr && innermost->replaying() != nullptr; }

Tensor draw(const Op& op, const void* attributes, GeneratorArg generator) {
  // No other thread may draw between noting a state and drawing from it.
  static std::shared_mutex mutex;
  if (innermost == nullptr) {
    const std::shared_lock lock(mutex);
    return draw_from(op, attributes, state_of(*generator));
  }
  const std::scoped_lock lock(mutex);
  Tensor state = state_of(*generator);
  DrawLog::Scope* source = innermost->replaying();
  // A run that gets further than the first has come so far draws numbers that nothing will use.
  if (source != nullptr) {
    const std::vector<Tensor>& states = source->log_.states_;
    state = (source->next_ < states.size() ? states[source->next_++] : state).clone();
  }
  for (DrawLog::Scope* scope = innermost; scope != source; scope = scope->outer_) {
    scope->log_.states_.push_back(state.clone());
  }
  return draw_from(op, attributes, state);
}

}  // namespace keen::detail
