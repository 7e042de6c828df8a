#include <keen/nn/lora.h>

#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/dispatch/thread_state.h>
#include <keen/nn/layers/linear.h>
#include <keen/nn/layers/weights.h>

#include <algorithm>
#include <cmath>

namespace keen::nn {
namespace {

using detail::fail;

/// A class that derives from Linear lists its own members, and `lora` may not be among them.
Linear* as_linear(Module* module) {
  return typeid(*module) == typeid(Linear) ? static_cast<Linear*>(module) : nullptr;
}

}  // namespace

std::vector<Tensor> add_lora(Module& module, const LoraOptions& options) {
  constexpr const char* kOp = "add_lora";
  detail::refuse_in_trace(kOp, "change the module before it");
  detail::check_positive(kOp, "rank", options.rank);
  detail::check_probability(kOp, options.dropout);
  if (!std::isfinite(options.alpha))
    fail(ErrorKind::kValue, kOp, "expected a finite alpha, but got {}", options.alpha);

  std::vector<std::pair<Linear*, LowRank>> added;
  std::vector<std::string> unused = options.targets;
  std::string example;
  const std::vector<Embedding*> tables = module.modules<Embedding>();
  for (const auto& [name, member] : module.named_modules()) {
    Linear* layer = as_linear(member);
    if (layer == nullptr) continue;
    if (layer->lora)
      fail(ErrorKind::kValue, kOp, "the module has a LoRA already; call merge_lora() first");
    if (example.empty()) example = name;
    const auto names_it = [path = "." + name](const std::string& target) {
      return path.ends_with("." + target);
    };
    const auto is_tied = [&](const Embedding* table) {
      return table->weight.is_same(layer->weight);
    };
    if (options.targets.empty() ? std::ranges::any_of(tables, is_tied)
                                : std::ranges::none_of(options.targets, names_it))
      continue;
    std::erase_if(unused, names_it);
    added.emplace_back(layer,
                       LowRank(layer->weight, options.rank,
                               options.alpha / static_cast<double>(options.rank), options.dropout));
  }
  if (!unused.empty() && !example.empty())
    fail(ErrorKind::kValue, kOp, R"(no Linear's name ends in "{}"; one is "{}")", unused[0],
         example);
  if (added.empty()) fail(ErrorKind::kValue, kOp, "the module has no Linear to adapt");

  module.requires_grad_(false);
  std::vector<Tensor> parameters;
  for (auto& [layer, lora] : added) {
    lora.train(layer->is_training());
    parameters.insert(parameters.end(), {lora.down, lora.up});
    layer->lora = std::move(lora);
  }
  return parameters;
}

StateDict lora_state_dict(Module& module) {
  StateDict state;
  for (const auto& [name, member] : module.named_modules()) {
    if (typeid(*member) == typeid(LowRank)) state.update(member->state_dict(), name + ".");
  }
  return state;
}

void merge_lora(Module& module) {
  detail::refuse_in_trace("merge_lora", "change the module before it");
  const NoGradGuard no_grad;
  const detail::Uncast uncast;
  for (Linear* layer : module.modules<Linear>()) {
    if (!layer->lora) continue;
    const LowRank& lora = *layer->lora;
    const Tensor merged =
        addmm(layer->weight.to(lora.up.dtype()), lora.up, lora.down, 1, lora.scale);
    layer->weight = Parameter(merged.to(layer->weight.dtype()), layer->weight.requires_grad());
    layer->lora.reset();
  }
}

}  // namespace keen::nn
