#pragma once

// An optimiser's update as a part of another kernel.

#include <keen/ops/gpu/kernel.h>
#include <keen/ops/primitives/updates.h>

namespace keen::detail::gpu {

/// Statements that update the variables `value` and `moment[3]` of one element, from its gradient
/// `g`, and from its parameter's `step_size` and `correction`.
extern const char* const kUpdateRule;

inline constexpr size_t kMostInlineUpdates = 12;
/// No less than describe() adds to a kernel, which is most for Adam: 10 numbers and the factors.
inline constexpr size_t kInlineUpdateParameters = 16;
inline constexpr int64_t kInlineUpdateBytes = (10 + 2 * kMostInlineUpdates) * sizeof(double);

struct UpdateRule {
  int64_t (*moments)(const void* attributes);
  /// Moves the counts of steps on, and gives `kernel` what else the statements name. The two
  /// factors of each parameter in turn are `factors.of[]`. It looks only at inputs that are on the
  /// host.
  void (*describe)(const Launch& update, Dtype type, Kernel& kernel);
};

/// Null for any other op, and for an update that may be skipped.
const UpdateRule* update_rule_of(const Op& op);

}  // namespace keen::detail::gpu
