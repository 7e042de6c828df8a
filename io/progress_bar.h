#pragma once

#include <keen/core/tensor.h>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keen {

struct ProgressBarOptions {
  /// What advance() counts, for the speed.
  std::string unit = "items";
  /// The steps that an earlier run has done. They count towards neither the means nor the speed.
  int64_t initial = 0;
  /// It must stay open until the bar is closed. A write that fails is no error.
  std::FILE* file = stdout;
  /// Shows nothing, as for all ranks but one.
  bool quiet = false;
};

/// Shows how far a loop has come, with the means of its metrics and its speed. On a terminal it
/// redraws one line; in a pipe or a file it writes a plain line after each quarter or, with no
/// total, after steps 1, 2, 4, 8 and so on. Any thread may call it.
class ProgressBar {
 public:
  /// A name, and a number or a tensor with one element: the mean over the items of one step.
  class Metric {
   public:
    Metric(std::string name, const Operand& value);

   private:
    friend class ProgressBar;

    std::string name_;
    Tensor tensor_;
    double number_ = 0;
  };

  /// `steps` is left out, or std::nullopt, if it is not known.
  explicit ProgressBar(std::string title, std::optional<int64_t> steps = {},
                       const ProgressBarOptions& options = {});
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Closes it, and prints what close() would throw.
  ~ProgressBar();

  /// Counts one step over `items` items, which is its weight in the means. Tensors are summed on
  /// their device with no gradient. Only a plain line and a terminal's last line wait for them.
  void advance(int64_t items = 1, const std::vector<Metric>& metrics = {});
  /// Writes a line above the bar.
  void print(std::string_view message);
  /// Shows the last step if it has not been shown, and ends the line, as reaching the total does.
  void close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace keen
