#include <keen/nn/optim/rules.h>

#include <keen/core/pool.h>
#include <keen/dispatch/call.h>
#include <keen/nn/optim/skippable.h>
#include <keen/nn/optim/state.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/matmul.h>
#include <keen/ops/primitives/updates.h>

#include <cmath>

namespace keen::optim {
namespace {

using detail::check_fraction;
using detail::check_setting;
using detail::check_that;
using detail::fail;

/// Calls an update op, once for each run of parameters with one device and dtype.
template <class Def>
void apply_fused(Def op, const GroupStep& step, const Tensor& skip) {
  op.moments = std::ssize(step.states[0]->moments);
  op.weight_decay = step.weight_decay;
  std::vector<const Tensor*, detail::PoolAllocator<const Tensor*>> inputs;
  inputs.reserve(detail::kFirstMember + op.members() * step.states.size() + 1);
  inputs.assign({&step.lr, &step.momentum});
  const auto flush = [&] {
    if (skip.defined()) {
      const Tensor near = skip.to(inputs[detail::kFirstMember]->device());
      const detail::Skippable<Def> skippable{op};
      inputs.push_back(&near);
      detail::dispatch(detail::op_of<detail::Skippable<Def>>(), &skippable, detail::Inputs(inputs),
                       nullptr);
    } else {
      detail::dispatch(detail::op_of<Def>(), &op, detail::Inputs(inputs), nullptr);
    }
    inputs.resize(detail::kFirstMember);
  };
  const Tensor* last = &step.states[0]->param;
  for (const ParamState* state : step.states) {
    const Tensor& param = state->param;
    if (last->device() != param.device() || last->dtype() != param.dtype()) flush();
    last = &param;
    for (const Tensor* member : {&param, &param.grad(), &state->step}) inputs.push_back(member);
    for (const Tensor& moment : state->moments) inputs.push_back(&moment);
  }
  flush();
}

/// The count of moments and the weight decay in `op` are replaced by the group's.
template <class Def>
detail::SkippableUpdate fused(Def op) {
  return {[op](const GroupStep& step, const Tensor& skip) { apply_fused(op, step, skip); }};
}

UpdateRule rule_of(const SGDOptions& o) {
  check_setting("SGD", "dampening", o.dampening);
  if (o.nesterov && (o.momentum == 0 || o.dampening != 0))
    fail(ErrorKind::kValue, "SGD", "nesterov needs a momentum and no dampening");
  return {.lr = o.lr,
          .momentum = o.momentum,
          .weight_decay = o.weight_decay,
          .momentum_buffer = true,
          .update = fused(detail::SgdOp{{}, 0, o.dampening, 0, o.nesterov, o.maximize})};
}

template <class Options>
UpdateRule adam_rule(const char* name, const Options& o, bool decoupled) {
  check_fraction(name, "the second beta", o.betas.second);
  check_setting(name, "eps", o.eps);
  std::vector<std::string> moments{"exp_avg", "exp_avg_sq"};
  if (o.amsgrad) moments.emplace_back("max_exp_avg_sq");
  return {.lr = o.lr,
          .momentum = o.betas.first,
          .weight_decay = o.weight_decay,
          .moments = std::move(moments),
          .update = fused(detail::AdamOp{{}, 0, o.betas.second, o.eps, 0, decoupled, o.maximize}),
          .check = [name](const ParamGroup& group) {
            check_fraction(name, "the first beta", group.momentum.value_or(0));
          }};
}

UpdateRule rule_of(const AdamOptions& o) { return adam_rule("Adam", o, /*decoupled=*/false); }
UpdateRule rule_of(const AdamWOptions& o) { return adam_rule("AdamW", o, /*decoupled=*/true); }

UpdateRule rule_of(const RMSpropOptions& o) {
  check_that(o.alpha >= 0 && o.alpha <= 1, "RMSprop", "alpha from 0 to 1", o.alpha);
  check_setting("RMSprop", "eps", o.eps);
  std::vector<std::string> moments{"square_avg"};
  if (o.centered) moments.emplace_back("grad_avg");
  return {.lr = o.lr,
          .momentum = o.momentum,
          .weight_decay = o.weight_decay,
          .moments = std::move(moments),
          .momentum_buffer = true,
          .update = fused(detail::RmspropOp{{}, 0, o.alpha, o.eps, 0, o.centered, o.maximize})};
}

UpdateRule rule_of(const AdagradOptions& o) {
  check_setting("Adagrad", "lr_decay", o.lr_decay);
  check_setting("Adagrad", "initial_accumulator_value", o.initial_accumulator_value);
  check_setting("Adagrad", "eps", o.eps);
  return {.lr = o.lr,
          .weight_decay = o.weight_decay,
          .moments = {"sum"},
          .initial_value = o.initial_accumulator_value,
          .update = fused(detail::AdagradOp{{}, 0, o.lr_decay, o.eps, 0, o.maximize})};
}

/// The matrix with its singular values brought near 1.
Tensor orthogonalized(const Tensor& matrix, const MuonOptions& o) {
  // The Gram matrix is that of the shorter side.
  const bool is_tall = matrix.size(0) > matrix.size(1);
  Tensor x = (is_tall ? matrix.t() : matrix).to(kBFloat16);
  x = x / x.norm().clamp_min(o.eps);
  const auto [a, b, c] = o.ns_coefficients;
  for (int64_t i = 0; i < o.ns_steps; ++i) {
    const Tensor gram = mm(x, x.t());
    x = addmm(x, addmm(gram, gram, gram, b, c), x, a);
  }
  return is_tall ? x.t() : x;
}

double rate_factor(const Tensor& matrix, const std::string& adjust_lr_fn) {
  const auto rows = static_cast<double>(matrix.size(0));
  const auto columns = static_cast<double>(matrix.size(1));
  if (adjust_lr_fn == "match_rms_adamw") return 0.2 * std::sqrt(std::max(rows, columns));
  return std::sqrt(adjust_lr_fn == "original" ? std::max(1.0, rows / columns) : rows / columns);
}

void muon_update(const GroupStep& step, const MuonOptions& o) {
  for (const ParamState* state : step.states)
    detail::check_shape("Muon", "gradient", state->param.grad(), detail::sizes_of(state->param));
  const Tensor added = 1 - step.momentum;
  const Tensor shrink = 1 - step.lr * step.weight_decay;
  for (const ParamState* state : step.states) {
    const Tensor& param = state->param;
    state->step.add_(1);
    if (param.numel() == 0) continue;
    const Tensor& mean = state->moments[0];
    const Tensor gradient = param.grad().to(mean.dtype());
    mean.lerp_(gradient, added);
    const Tensor direction =
        orthogonalized(o.nesterov ? lerp(gradient, mean, step.momentum) : mean, o);
    // A narrow parameter is rounded once.
    const Tensor wide = param.to(mean.dtype());
    wide.mul_(shrink).sub_(direction.to(mean.dtype()) *
                           (step.lr * rate_factor(param, o.adjust_lr_fn)));
    if (!wide.is_same(param)) param.copy_(wide);
  }
}

void check_matrices(const ParamGroup& group) {
  for (size_t i = 0; i < group.params.size(); ++i) {
    if (group.params[i].dim() == 2) continue;
    fail(ErrorKind::kShape, "Muon",
         "it takes only matrices, but parameter {} is {}; give the others to an AdamW", i,
         group.params[i].sizes());
  }
}

UpdateRule rule_of(const MuonOptions& o) {
  check_setting("Muon", "eps", o.eps);
  check_that(o.ns_steps >= 0 && o.ns_steps < 100, "Muon", "ns_steps from 0 to 99",
             static_cast<double>(o.ns_steps));
  detail::check_choice("Muon", "adjust_lr_fn", o.adjust_lr_fn,
                       {"original", "match_rms_adamw", "spectral_unclamped"});
  return {.lr = o.lr,
          .momentum = o.momentum,
          .weight_decay = o.weight_decay,
          .moments = {"momentum_buffer"},
          .update = [o](const GroupStep& step) { muon_update(step, o); },
          .check = check_matrices};
}

}  // namespace

SGD::SGD(const ParamGroups& params, const SGDOptions& options)
    : Optimizer("SGD", params, rule_of(options)) {}

void SGD::add_param_group(std::vector<Tensor> params, const SGDOptions& options) {
  add_group({std::move(params)}, rule_of(options));
}

Adam::Adam(const ParamGroups& params, const AdamOptions& options)
    : Optimizer("Adam", params, rule_of(options)) {}

void Adam::add_param_group(std::vector<Tensor> params, const AdamOptions& options) {
  add_group({std::move(params)}, rule_of(options));
}

AdamW::AdamW(const ParamGroups& params, const AdamWOptions& options)
    : Optimizer("AdamW", params, rule_of(options)) {}

void AdamW::add_param_group(std::vector<Tensor> params, const AdamWOptions& options) {
  add_group({std::move(params)}, rule_of(options));
}

RMSprop::RMSprop(const ParamGroups& params, const RMSpropOptions& options)
    : Optimizer("RMSprop", params, rule_of(options)) {}

void RMSprop::add_param_group(std::vector<Tensor> params, const RMSpropOptions& options) {
  add_group({std::move(params)}, rule_of(options));
}

Adagrad::Adagrad(const ParamGroups& params, const AdagradOptions& options)
    : Optimizer("Adagrad", params, rule_of(options)) {}

void Adagrad::add_param_group(std::vector<Tensor> params, const AdagradOptions& options) {
  add_group({std::move(params)}, rule_of(options));
}

Muon::Muon(const ParamGroups& params, const MuonOptions& options)
    : Optimizer("Muon", params, rule_of(options)) {}

void Muon::add_param_group(std::vector<Tensor> params, const MuonOptions& options) {
  add_group({std::move(params)}, rule_of(options));
}

}  // namespace keen::optim
