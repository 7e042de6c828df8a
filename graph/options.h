#pragma once

#include <keen/core/device.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace keen {

/// A size of an input that may differ from run to run. Those with one name are equal.
struct DynamicSize {
  int64_t input = 0;
  int64_t dim = 0;
  std::string name = {};
  int64_t min = 1;
  int64_t max = INT32_MAX;
};

/// What is done to a trace before it runs. Only fold_batch_norm and whole_kernels change any bit of
/// a result.
struct Passes {
  bool dead_code = true;
  bool common_subexpressions = true;
  /// Works out once what depends only on weights and constants.
  bool fold_constants = true;
  /// Drops ops that change nothing, such as x * 1 and a copy that is only read.
  bool simplify = true;
  /// Moves a batch norm in eval mode into the weights of the convolution before it.
  bool fold_batch_norm = true;
  /// Keeps images channels-last from one convolution to the next, through cat() and pad() too.
  bool propagate_layouts = true;
  /// Where a run needs much memory, makes cheap values again instead of keeping them.
  bool recompute = true;
  /// Resolves all kernels and addresses in advance, in one arena. The rest need it.
  bool plan_memory = true;
  /// Takes each run of elementwise ops through the CPU's cache a tile at a time, and makes it one
  /// kernel on a GPU.
  bool fuse_elementwise = true;
  /// On the CPU, runs the elementwise ops that follow a product, a convolution or a batch norm
  /// while its result is still in the cache.
  bool fuse_epilogues = true;
  /// On the CPU, feeds a reduction from the elementwise ops before it, with no memory in between.
  bool fuse_reductions = true;
  /// On the CPU, lays unwritten weights out once as their kernels read them.
  bool prepack_weights = true;
  /// On the CPU, runs independent branches side by side where their kernels use one thread each.
  bool overlap_branches = true;
  /// On a GPU, makes a run of small ops one kernel, products and sums among them. Those then add up
  /// in another order.
  bool whole_kernels = true;
  /// On a GPU, launches runs of kernels as graphs of the driver's.
  bool capture = true;
  /// Checks the graph after each pass.
  bool verify = false;
};

struct TraceOptions {
  std::vector<DynamicSize> dynamic = {};
  /// Names for all the inputs, or none for "input0" and so on.
  std::vector<std::string> inputs = {};
  /// The same for the results, which are "output0" and so on.
  std::vector<std::string> outputs = {};
  Passes passes = {};
};

struct GraphLoadOptions {
  /// Where the graph is to run. Without it, each op stays on the device that it was traced on.
  std::optional<Device> device = {};
  Passes passes = {};
};

struct CompileOptions {
  std::vector<DynamicSize> dynamic = {};
  Passes passes = {};
  /// How many traces are kept. The one that was used longest ago goes first.
  int64_t cache_size = 8;
};

}  // namespace keen
