#pragma once

// Low-rank adaptation: fine-tuning that trains a small change to some layers, whose weights stay
// frozen and may be quantised.

#include <keen/nn/module.h>

namespace keen::nn {

struct LoraOptions {
  int64_t rank = 8;
  /// The change is multiplied by alpha / rank.
  double alpha = 16;
  double dropout = 0;
  /// The last parts of the layers' names, such as "q_proj" or "mlp.c_fc". By default every Linear
  /// whose weight is not an Embedding's too.
  std::vector<std::string> targets = {};
};

/// Freezes the module, gives each targeted Linear a `lora` member, and returns the new parameters.
/// The module's results stay the same until those are trained. Throws if a target names no Linear.
std::vector<Tensor> add_lora(Module& module, const LoraOptions& options = {});

/// Only what add_lora() added. Load it with `{.strict = false}`, after an add_lora() with the same
/// options.
StateDict lora_state_dict(Module& module);

/// Adds each change to its weight and removes it, so that it costs no time. A weight that is
/// quantised or tied becomes an ordinary one of the layer's own, since rounding would lose most of
/// the change.
void merge_lora(Module& module);

}  // namespace keen::nn
