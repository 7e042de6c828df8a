#include <keen/nn/optim/schedule.h>

#include <keen/core/fail.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace keen::optim {

OneCycleLR::OneCycleLR(Optimizer& optimizer, const OneCycleLROptions& options)
    : optimizer_(&optimizer), options_(options) {
  const auto check = [](bool holds, const char* expected, auto value) {
    if (!holds)
      detail::fail(ErrorKind::kValue, "OneCycleLR", "expected {}, but got {}", expected, value);
  };
  check(options.max_lr > 0, "a positive max_lr", options.max_lr);
  check(options.total_steps > 0, "a positive total_steps", options.total_steps);
  check(options.pct_start >= 0 && options.pct_start <= 1, "pct_start from 0 to 1",
        options.pct_start);
  check(options.div_factor > 0, "a positive div_factor", options.div_factor);
  check(options.final_div_factor > 0, "a positive final_div_factor", options.final_div_factor);
  apply();
}

void OneCycleLR::step() {
  if (step_ == options_.total_steps) {
    detail::fail(ErrorKind::kValue, "OneCycleLR",
                 "stepped more often than total_steps, which is {}", options_.total_steps);
  }
  ++step_;
  apply();
}

void OneCycleLR::apply() const {
  const auto last = static_cast<double>(options_.total_steps - 1);
  const double peak = options_.pct_start * (last + 1) - 1;
  const double now = std::min(static_cast<double>(step_), last);
  const bool rising = now <= peak;
  // How far it is from the peak, as a fraction of this side's length.
  const double length = rising ? peak : last - peak;
  const double distance = length > 0 ? std::abs(now - peak) / length : 0;
  const double height = (1 + std::cos(std::numbers::pi * distance)) / 2;

  const double first_lr = options_.max_lr / options_.div_factor;
  const double low = rising ? first_lr : first_lr / options_.final_div_factor;
  optimizer_->set_lr(std::lerp(low, options_.max_lr, height));
  if (options_.cycle_momentum) {
    optimizer_->set_momentum(std::lerp(options_.max_momentum, options_.base_momentum, height));
  }
}

}  // namespace keen::optim
