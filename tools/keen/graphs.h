#pragma once

// The subcommands that work on a graph's file.

#include <optional>
#include <string>
#include <vector>

namespace keen::tool {

struct GraphOptions {
  std::string model;
  std::string output;
  std::string inputs;
  /// Each is NAME=FILE, and each of the next NAME=N.
  std::vector<std::string> named_inputs;
  std::vector<std::string> sizes;
  std::string device;
  /// 0 for the default.
  int threads = 0;
  /// 0 for the default.
  int64_t opset = 0;
  bool lists_ops = false;
  bool draws = false;
  int callers = 1;
  double seconds = 2;
};

void run_graph(const GraphOptions& options);
void translate_graph(const GraphOptions& options);
void inspect_graph(const GraphOptions& options);
void bench_graph(const GraphOptions& options);

}  // namespace keen::tool
