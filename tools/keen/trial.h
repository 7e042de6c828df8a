#pragma once

#include <optional>
#include <string>

#include "tools/keen/cases.h"

namespace keen::tool {

struct Verdict {
  /// The CPU does not take these inputs, so the stream had to give the same error.
  bool is_refusal = false;
  std::optional<std::string> fault = {};
  /// The case needs float64, and the device has said that it has none.
  bool is_beyond_device = false;
};

/// Runs one case on `stream` and on the CPU's default stream, and compares the two.
Verdict run_trial(const test::Sample& sample, const Case& c, const test::Tensors& inputs,
                  const Stream& stream);

/// Why `stream` no longer runs anything, if so. A fault in one kernel can end a GPU's context.
std::optional<std::string> why_dead(const Stream& stream);

}  // namespace keen::tool
