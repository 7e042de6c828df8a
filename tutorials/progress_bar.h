#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <utility>

/// Shows how far an epoch has come, with its mean loss and its speed. On a terminal it redraws one
/// line; in a pipe or a file it writes a plain line after each quarter.
class ProgressBar {
 public:
  ProgressBar(std::string title, int64_t steps) : title_(std::move(title)), steps_(steps) {}

  /// Counts a step over `images` images, whose mean loss was `loss`.
  void advance(int64_t images, double loss) {
    ++step_;
    images_ += static_cast<double>(images);
    loss_sum_ += loss * static_cast<double>(images);
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    const bool is_last = step_ == steps_;
    const bool is_due = on_terminal_ ? is_last || seconds - drawn_at_ >= 0.1
                                     : step_ * 4 / steps_ != (step_ - 1) * 4 / steps_;
    if (!is_due) return;
    drawn_at_ = seconds;

    const std::string figures = fmt::format("{}/{}  loss {:.4f}  {:.0f} images/s", step_, steps_,
                                            loss_sum_ / images_, images_ / seconds);
    if (on_terminal_) {
      const std::string done(kWidth * step_ / steps_, '#');
      fmt::print("\r{} [{:.<{}}] {}\x1b[K{}", title_, done, kWidth, figures, is_last ? "\n" : "");
    } else {
      fmt::print("{}  {}\n", title_, figures);
    }
    std::fflush(stdout);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int64_t kWidth = 24;

  std::string title_;
  int64_t steps_;
  int64_t step_ = 0;
  double images_ = 0;
  double loss_sum_ = 0;
  double drawn_at_ = -1;
  Clock::time_point start_ = Clock::now();
  bool on_terminal_ = isatty(fileno(stdout)) != 0;
};
