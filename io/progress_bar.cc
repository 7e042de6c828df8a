#include <keen/io/progress_bar.h>

#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/io/running_mean.h>
#include <keen/io/terminal.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <mutex>
#include <utility>

namespace keen {
namespace {

using Clock = std::chrono::steady_clock;
using detail::RunningMean;

constexpr char kOp[] = "ProgressBar";
constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr int kWidestBar = 24;
constexpr int kNarrowestBar = 5;

struct NamedMean {
  std::string name;
  RunningMean mean = {};
};

std::string format_metric(double value) {
  if (std::isnan(value)) return "nan";  // Its sign means nothing, and differs between devices.
  return std::abs(value) < 1e9 ? fmt::format("{:.4f}", value) : fmt::format("{:.4e}", value);
}

std::string format_duration(double seconds) {
  const auto whole = static_cast<int64_t>(std::ceil(std::min(seconds, 1e15)));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

/// The most columns that the character which starts with this byte of UTF-8 can take. wcwidth() is
/// exact, but only in a program that has set its locale.
int columns_of(unsigned char byte) { return byte >= 0xE0 ? 2 : (byte & 0xC0) == 0x80 ? 0 : 1; }

int columns_of(std::string_view text) {
  int columns = 0;
  for (const unsigned char byte : text) columns += columns_of(byte);
  return columns;
}

/// As much of the text as fits, with spaces for whatever would move the cursor.
std::string clipped(std::string_view text, int columns) {
  std::string result;
  for (const unsigned char byte : text) {
    columns -= columns_of(byte);
    if (columns < 0) break;
    result += static_cast<char>(byte < ' ' ? ' ' : byte);
  }
  return result;
}

}  // namespace

struct ProgressBar::State {
  State(std::string title, std::optional<int64_t> steps, const ProgressBarOptions& options)
      : title(std::move(title)), total(steps), options(options) {}

  RunningMean& mean_of(const std::string& name) {
    const auto found = std::ranges::find(means, name, &NamedMean::name);
    return found != means.end() ? found->mean : means.emplace_back(NamedMean{name}).mean;
  }

  bool is_at_total() const { return total && std::cmp_equal(step, *total); }

  /// A plain line depends on the step alone, so that the logs of two runs can be compared.
  bool is_due() const {
    if (on_terminal) return is_at_total() || Clock::now() - drawn_at >= kRedrawInterval;
    if (total.value_or(0) == 0) return std::has_single_bit(step);
    const auto quarters = [whole = total.value_or(0)](double steps) {
      return std::floor(4 * steps / whole);
    };
    return quarters(step) != quarters(step - 1);
  }

  /// All that follows the title and the bar.
  std::string read_status(bool is_last) {
    std::string text = total ? fmt::format("{}/{}", step, *total) : fmt::format("{}/?", step);
    for (auto& [name, mean] : means) {
      if (const std::optional<double> value = on_terminal && !is_last ? mean.poll() : mean.wait())
        text += fmt::format("  {} {}", name, format_metric(*value));
    }
    // After the means, so that the time includes the work that they waited for.
    drawn_at = Clock::now();
    const double steps = step - options.initial;
    if (steps == 0) return text;
    const double seconds = std::max(1e-9, std::chrono::duration<double>(drawn_at - start).count());
    const double speed = items / seconds;
    const int decimals = speed < (on_terminal ? 10 : 1) ? 2 : 0;
    text += fmt::format("  {:.{}f} {}/s", speed, decimals, options.unit);
    if (!on_terminal) return text;
    if (is_last || !total || std::cmp_greater(step, *total))
      return text + "  " + format_duration(seconds);
    return text + fmt::format("  {} left", format_duration(seconds / steps * (*total - step)));
  }

  /// The bar gives way first, then the title down to a third of the line, and then the status.
  std::string fitted_line() const {
    // Some terminals wrap as soon as the last column is written.
    const int columns = detail::Terminal(options.file).columns - 1;
    const int spare = columns - columns_of(status) - 2;
    std::string line = clipped(title, std::max(spare, columns / 3));
    const int width = std::min(kWidestBar, spare - columns_of(line) - 2);
    if (total && width >= kNarrowestBar) {
      const double done =
          std::cmp_less(step, *total) ? width * static_cast<double>(step) / *total : width;
      line += fmt::format(" [{:.<{}}] ", std::string(static_cast<size_t>(done), '#'), width);
    } else {
      line += "  ";
    }
    return clipped(line + status, columns);
  }

  void write(std::string_view text) const {
    if (options.quiet) return;
    std::fwrite(text.data(), 1, text.size(), options.file);
    std::fflush(options.file);
  }

  /// A last line is exact, and stays on the screen.
  void draw(bool is_last) {
    status = read_status(is_last);
    shown_step = step;
    write(on_terminal ? "\r" + fitted_line() + "\x1b[K" : title + "  " + status + "\n");
    is_line_open = on_terminal;
    if (is_last) end_line();
  }

  void end_line() {
    if (std::exchange(is_line_open, false)) write("\n");
  }

  const std::string title;
  const std::optional<int64_t> total;
  const ProgressBarOptions options;
  const bool on_terminal = detail::Terminal(options.file).can_redraw;
  const Clock::time_point start = Clock::now();

  std::mutex mutex;
  uint64_t step = options.initial;
  double items = 0;
  std::vector<NamedMean> means;

  uint64_t shown_step = step;
  Clock::time_point drawn_at = start;
  std::string status;
  bool is_line_open = false;
};

ProgressBar::Metric::Metric(std::string name, const Operand& value) : name_(std::move(name)) {
  const Tensor* tensor = value.tensor();
  if (tensor == nullptr) {
    number_ = value.number().to<double>();
    return;
  }
  if (!tensor->defined())
    detail::fail(ErrorKind::kValue, kOp, "the metric \"{}\" is an undefined tensor", name_);
  if (tensor->numel() != 1) {
    detail::fail(ErrorKind::kShape, kOp,
                 "the metric \"{}\" must have one element, not the shape {}", name_,
                 tensor->sym_sizes());
  }
  if (tensor->device() == kMeta)
    detail::fail(ErrorKind::kDevice, kOp, "the metric \"{}\" has no value on meta", name_);
  tensor_ = tensor->detach();
}

ProgressBar::ProgressBar(std::string title, std::optional<int64_t> steps,
                         const ProgressBarOptions& options) {
  if (steps && *steps < 0) {
    detail::fail(ErrorKind::kValue, kOp,
                 "steps must not be negative, but is {}; std::nullopt means unknown", *steps);
  }
  if (options.initial < 0)
    detail::fail(ErrorKind::kValue, kOp, "initial must not be negative, but is {}",
                 options.initial);
  if (options.file == nullptr) detail::fail(ErrorKind::kValue, kOp, "the file is null");
  state_ = std::make_unique<State>(std::move(title), steps, options);
  if (state_->on_terminal) state_->draw(state_->is_at_total());
}

ProgressBar::~ProgressBar() {
  try {
    close();
  } catch (const std::exception& error) {
    // A device reports a failure once, and this may have been the read that it told.
    state_->end_line();
    std::fprintf(stderr, "%s\n", error.what());
  }
}

void ProgressBar::advance(int64_t items, const std::vector<Metric>& metrics) {
  detail::refuse_in_trace(kOp, "return the metrics, and call advance() outside");
  if (items < 0)
    detail::fail(ErrorKind::kValue, kOp, "items must not be negative, but is {}", items);
  State& state = *state_;
  const std::scoped_lock lock(state.mutex);
  // The mean of an empty batch is NaN, which no weight would cancel.
  if (items > 0) {
    for (const Metric& metric : metrics) {
      RunningMean& mean = state.mean_of(metric.name_);
      if (metric.tensor_.defined()) {
        mean.add(metric.tensor_, items);
      } else {
        mean.add(metric.number_, items);
      }
    }
  }
  ++state.step;
  state.items += items;
  if (state.is_due()) state.draw(state.is_at_total());
}

void ProgressBar::print(std::string_view message) {
  if (message.ends_with('\n')) message.remove_suffix(1);
  State& state = *state_;
  const std::scoped_lock lock(state.mutex);
  state.write(state.is_line_open ? fmt::format("\r\x1b[K{}\n{}", message, state.fitted_line())
                                 : fmt::format("{}\n", message));
}

void ProgressBar::close() {
  const std::scoped_lock lock(state_->mutex);
  if (state_->is_line_open || state_->shown_step != state_->step) state_->draw(/*is_last=*/true);
}

}  // namespace keen
