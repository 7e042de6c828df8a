#include <keen/nn/optim/scaler.h>

#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/dispatch/tracing.h>
#include <keen/nn/optim/rules.h>
#include <keen/nn/optim/state.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>

#include <algorithm>
#include <cfloat>

namespace keen::optim {
namespace {

using detail::check_that;
using detail::fail;

constexpr char kName[] = "GradScaler";

/// A class that derives from one of these may have a step() of its own.
bool has_skippable_step(const Optimizer& optimizer) {
  const std::type_info& type = typeid(optimizer);
  return type == typeid(SGD) || type == typeid(Adam) || type == typeid(AdamW) ||
         type == typeid(RMSprop) || type == typeid(Adagrad);
}

void step_and_undo_if(Optimizer& optimizer, const Tensor& skip) {
  std::vector<std::pair<Tensor, Tensor>> before;
  for (const Tensor& parameter : optimizer.parameters()) {
    if (detail::has_gradient(parameter)) before.emplace_back(parameter.detach(), Tensor());
  }
  for (const auto& [name, live] : optimizer.state_dict())
    before.emplace_back(live.detach(), Tensor());
  for (auto& [live, copy] : before) copy = live.clone();
  optimizer.step();
  for (const auto& [live, copy] : before) live.copy_(where(skip.to(live.device()), copy, live));
}

void check_scale(double scale) {
  check_that(scale >= FLT_MIN && scale <= FLT_MAX, kName, "a positive scale", scale);
}

/// Only lives as long as the trace that it was given to.
struct TraceLife final : detail::Guard {
  bool seal() override { return false; }
  const char* change() const override { return nullptr; }

  std::shared_ptr<const void> token = std::make_shared<char>();
};

/// Expires when this thread's trace ends, if there is one.
std::optional<std::weak_ptr<const void>> life_of_trace() {
  detail::TraceListener* trace = detail::trace_listener();
  if (trace == nullptr) return std::nullopt;
  auto life = std::make_unique<TraceLife>();
  std::weak_ptr<const void> token = life->token;
  trace->add_guard(std::move(life));
  return token;
}

}  // namespace

GradScaler::GradScaler(const GradScalerOptions& options) : options_(options) {
  detail::refuse_in_trace(kName, "make the scaler before it");
  check_scale(options.init_scale);
  check_that(options.growth_factor > 1, kName, "a growth_factor above 1", options.growth_factor);
  check_that(options.backoff_factor > 0 && options.backoff_factor < 1, kName,
             "a backoff_factor between 0 and 1", options.backoff_factor);
  check_that(options.growth_interval > 0, kName, "a positive growth_interval",
             static_cast<double>(options.growth_interval));
  scale_ = full({}, options.init_scale, kFloat32);
  finite_steps_ = zeros({}, kInt64);
}

GradScaler::GradScaler(GradScaler&& other) noexcept = default;
GradScaler& GradScaler::operator=(GradScaler&& other) noexcept = default;
GradScaler::~GradScaler() = default;

void GradScaler::settle_on(Device device) {
  if (!scale_.is_cpu()) return;
  const detail::Untraced untraced;
  // The scale goes last, since it tells whether both have moved.
  finite_steps_ = finite_steps_.to(device);
  scale_ = scale_.to(device);
}

Tensor GradScaler::scale(const Tensor& loss) {
  if (!options_.enabled) return loss;
  settle_on(loss.device());
  // The tape keeps a copy, since update() may come before a backward pass.
  return loss.to(detail::info(loss.dtype()).compute) * scale_.to(loss.device()).clone();
}

void GradScaler::drop_dead_turns() {
  std::erase_if(turns_, [](const Turn& turn) { return turn.trace && turn.trace->expired(); });
}

GradScaler::Turn* GradScaler::turn_of(const Optimizer& optimizer) {
  drop_dead_turns();
  const auto found = std::ranges::find(turns_, &optimizer, &Turn::optimizer);
  return found != turns_.end() ? &*found : nullptr;
}

void GradScaler::unscale_(Optimizer& optimizer) {
  if (!options_.enabled) return;
  if (turn_of(optimizer) != nullptr)
    fail(ErrorKind::kValue, kName,
         "these gradients are unscaled already; call update() after each step");
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : optimizer.parameters()) {
    if (!detail::has_gradient(parameter)) continue;
    if (parameter.dtype() == kFloat16) {
      fail(ErrorKind::kDtype, kName,
           "unscaled, a float16 gradient would vanish again; keep the weights in float32, under an "
           "Autocast");
    }
    gradients.push_back(parameter.grad());
  }
  if (gradients.empty())
    fail(ErrorKind::kValue, kName,
         "the optimiser has no gradients; call scale(loss).backward() first");
  settle_on(gradients[0].device());
  const NoGradGuard no_grad;
  const Tensor inverse = reciprocal(scale_);
  // A sum is finite only if all its terms are.
  for (Tensor& gradient : gradients) {
    gradient.mul_(inverse.to(gradient.device()));
    gradient = gradient.sum().to(scale_.device(), kFloat32);
  }
  turns_.push_back({&optimizer, logical_not(isfinite(stack(gradients).sum())),
                    /*has_stepped=*/false, life_of_trace()});
}

void GradScaler::step(Optimizer& optimizer) {
  if (!options_.enabled) return optimizer.step();
  if (turn_of(optimizer) == nullptr) unscale_(optimizer);
  Turn& turn = turns_[turn_of(optimizer) - turns_.data()];
  if (std::exchange(turn.has_stepped, true))
    fail(ErrorKind::kValue, kName,
         "this optimiser has stepped already; call update() after each step");
  try {
    if (has_skippable_step(optimizer)) return optimizer.step_unless(turn.overflowed);
    optimizer.prepare_step();
    step_and_undo_if(optimizer, turn.overflowed);
  } catch (...) {
    // The program may start again with new gradients, for all its optimisers.
    turns_.clear();
    throw;
  }
}

void GradScaler::update() {
  if (!options_.enabled) return;
  drop_dead_turns();
  if (turns_.empty()) fail(ErrorKind::kValue, kName, "update() needs a step() before it");
  Tensor overflowed;
  for (const Turn& turn : std::exchange(turns_, {}))
    overflowed = overflowed.defined() ? logical_or(overflowed, turn.overflowed) : turn.overflowed;
  const Tensor finite_steps = where(overflowed, 0, finite_steps_ + 1);
  const Tensor grows = finite_steps >= options_.growth_interval;
  const Tensor next = where(overflowed, scale_ * options_.backoff_factor,
                            where(grows, scale_ * options_.growth_factor, scale_));
  const Tensor next_count = where(grows, 0, finite_steps);
  // From infinity or 0 there would be no way back.
  scale_.copy_(where(logical_and(isfinite(next), next >= FLT_MIN), next, scale_));
  finite_steps_.copy_(next_count);
}

double GradScaler::get_scale() const { return options_.enabled ? scale_.item<double>() : 1; }

StateDict GradScaler::state_dict() const {
  StateDict state = detail::state_of_kind(kName);
  state["scale"] = scale_;
  state["finite_steps"] = finite_steps_;
  return state;
}

void GradScaler::check_state_dict(const StateDict& state) const {
  detail::check_saved(kName, state_dict(), state);
  check_scale(state["scale"].item<double>());
}

void GradScaler::load_state_dict(const StateDict& state) {
  check_state_dict(state);
  detail::copy_saved(state_dict(), state);
  turns_.clear();
}

}  // namespace keen::optim
