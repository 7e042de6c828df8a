// A figure as lines for a terminal.

#include <fmt/format.h>
#include <keen/io/plot/content.h>
#include <keen/io/plot/label.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace keen::detail::plot {
namespace {

constexpr std::array kEighths = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
constexpr std::array kShades = {" ", "░", "▒", "▓", "█"};
/// What tells series apart where there is no colour.
constexpr std::string_view kMarks = "*o+x#@%=";
constexpr std::string_view kReset = "\x1b[0m";
constexpr int kTallestChart = 14;

std::string spaces(int count) { return std::string(std::max(count, 0), ' '); }

std::string to_the_right(std::string_view text, int width) {
  const std::string part = clipped(text, width);
  return spaces(width - width_of(part)) + part;
}

std::string in_ink(Colour c) { return fmt::format("\x1b[38;2;{};{};{}m", c[0], c[1], c[2]); }
std::string on_paper(Colour c) { return fmt::format("\x1b[48;2;{};{};{}m", c[0], c[1], c[2]); }

/// Characters of two by four dots, as Braille has.
class Dots {
 public:
  Dots(int lines, int columns) : lines_(lines), columns_(columns), cells_(lines * columns) {}

  void line(Point from, Point to, size_t series) {
    const double width = 2 * columns_ - 1, height = 4 * lines_ - 1;
    const int steps =
        1 + static_cast<int>(std::abs(to.x - from.x) * width + std::abs(to.y - from.y) * height);
    for (int step = 0; step <= steps; ++step) {
      const double share = static_cast<double>(step) / steps;
      set(std::lround(std::lerp(from.x, to.x, share) * width),
          std::lround((1 - std::lerp(from.y, to.y, share)) * height), series);
    }
  }

  std::string text(int line, bool has_colour, bool uses_marks) const {
    std::string text;
    for (int column = 0; column < columns_; ++column) {
      const auto [bits, series] = cells_[line * columns_ + column];
      if (bits != 0 && has_colour) text += in_ink(series_colour(series));
      if (bits == 0)
        text += ' ';
      else if (uses_marks)
        text += kMarks[series % kMarks.size()];
      else  // U+2800 and the bits.
        text +=
            {'\xE2', static_cast<char>(0xA0 | bits >> 6), static_cast<char>(0x80 | (bits & 63))};
    }
    return has_colour ? text.append(kReset) : text;
  }

 private:
  struct Cell {
    uint8_t bits = 0;
    size_t series = 0;
  };

  void set(int64_t x, int64_t y, size_t series) {
    Cell& cell = cells_[y / 4 * columns_ + x / 2];
    // The lowest two dots were added to Braille last.
    cell.bits |= 1 << (y % 4 == 3 ? 6 + x % 2 : y % 4 + 3 * (x % 2));
    cell.series = series;
  }

  int lines_;
  int columns_;
  std::vector<Cell> cells_;
};

/// One line of a histogram. A column is as high as the highest bar in it.
std::string bars(const Series& series, int line, int lines, int columns) {
  const int64_t bins = std::ssize(series.points) / 2;
  std::string text;
  for (int column = 0; column < columns; ++column) {
    const int64_t first = column * bins / columns;
    double height = 0;
    for (int64_t bin = first; bin < std::max(first + 1, (column + 1) * bins / columns); ++bin)
      height = std::max(height, series.points[2 * bin].y);
    const int eighths = static_cast<int>(std::ceil(height * lines * 8)) - (lines - 1 - line) * 8;
    text += kEighths[std::clamp(eighths, 0, 8)];
  }
  return text;
}

class Writer {
 public:
  Writer(const Content& content, const FigureTextOptions& options)
      : content_(content),
        columns_(static_cast<int>(options.columns)),
        lines_(static_cast<int>(options.lines)),
        has_colour_(options.colour) {}

  std::string text() && {
    std::visit([&](const auto& body) { write(body); }, content_.body);
    add_label(content_.note, 0, 0);
    return std::move(text_);
  }

 private:
  void add_line(std::string_view line) {
    text_.append(line.substr(0, line.find_last_not_of(' ') + 1)).append("\n");
  }

  /// Centres it over `width` columns after `margin`.
  void add_label(std::string_view label, int margin, int width) {
    if (label.empty()) return;
    const int indent = std::min(margin + (width - width_of(label)) / 2, columns_ - width_of(label));
    add_line(spaces(indent) + clipped(label, columns_));
  }

  void add_heading(int margin, int width) {
    add_label(content_.title, margin, width);
    add_label(content_.y_label, 0, 0);
  }

  void add_x_axis(const Axis& axis, int margin, int width) {
    const std::vector<Tick> ticks = axis.ticks(std::max(3, width / 9));
    std::vector<bool> has_tick(width);
    std::string labels;
    for (const auto& [share, label] : ticks) {
      const int column = static_cast<int>(std::lround(share * (2 * width - 1))) / 2;
      const int start = std::min(margin + column - width_of(label) / 2, columns_ - width_of(label));
      if (start <= width_of(labels)) continue;
      has_tick[column] = true;
      labels += spaces(start - width_of(labels)) + label;
    }
    std::string rule = spaces(margin - 1) + "└";
    for (const bool is_tick : has_tick) rule += is_tick ? "┬" : "─";
    add_line(rule);
    add_line(labels);
    add_label(content_.x_label, margin, width);
  }

  void add_legend(const Chart& chart, int margin, bool uses_marks) {
    std::string line;
    int used = 0;
    for (size_t i = 0; i < chart.series.size(); ++i) {
      const std::string label = clipped(chart.series[i].label, columns_ - margin - 2);
      if (label.empty()) continue;
      if (used > 0 && margin + used + 2 + width_of(label) > columns_) {
        add_line(spaces(margin) + std::exchange(line, ""));
        used = 0;
      }
      const std::string mark = uses_marks ? std::string(1, kMarks[i % kMarks.size()]) : "■";
      line += fmt::format("{}{}{} {}   ", has_colour_ ? in_ink(series_colour(i)) : "", mark,
                          has_colour_ ? kReset : "", label);
      used += width_of(label) + 5;
    }
    if (used > 0) add_line(spaces(margin) + line);
  }

  void write(const Chart& chart) {
    const int height = std::min(kTallestChart, lines_ - 6);
    std::vector<std::string> y_labels(height);
    for (const auto& [share, label] : chart.y.ticks(std::max(3, height / 2)))
      y_labels[std::lround((1 - share) * (4 * height - 1)) / 4] = label;
    const int margin = widest(y_labels) + 2, width = columns_ - margin;
    const bool is_filled = chart.kind == PlotKind::kHistogram && chart.series.size() == 1;
    const bool uses_marks = !has_colour_ && chart.series.size() > 1;

    Dots dots(height, width);
    for (size_t i = 0; i < chart.series.size(); ++i) {
      const std::vector<Point>& points = chart.series[i].points;
      for (size_t at = 0; at < points.size(); ++at) {
        if (std::isnan(points[at].x)) continue;
        const bool joins =
            chart.kind != PlotKind::kScatter && at > 0 && !std::isnan(points[at - 1].x);
        dots.line(points[joins ? at - 1 : at], points[at], i);
      }
    }
    add_heading(margin, width);
    for (int line = 0; line < height; ++line) {
      std::string body = is_filled ? bars(chart.series[0], line, height, width)
                                   : dots.text(line, has_colour_, uses_marks);
      if (is_filled && has_colour_) body = in_ink(series_colour(0)).append(body).append(kReset);
      add_line(to_the_right(y_labels[line], margin - 2) + (y_labels[line].empty() ? " │" : " ┤") +
               body);
    }
    add_x_axis(chart.x, margin, width);
    add_legend(chart, margin, uses_marks);
  }

  /// A heat map with its numbers. Returns false if they do not fit.
  bool write_table(const Grid& grid) {
    if (grid.numbers.empty()) return false;
    const int count = static_cast<int>(grid.pixels.width());
    const int margin = std::min(widest(grid.rows), columns_ / 4) + 1;
    const int room = (columns_ - margin) / count;
    if (widest(grid.numbers) + 1 > room) return false;
    const int cell = std::min(room, std::max(widest(grid.numbers) + 2, widest(grid.columns) + 1));

    add_heading(margin, cell * count);
    for (int64_t row = 0; row < grid.pixels.height(); ++row) {
      std::string line = to_the_right(grid.rows[row], margin - 1) + " ";
      for (int column = 0; column < count; ++column) {
        const Colour colour = grid.pixels.at(row, column);
        if (has_colour_) line += on_paper(colour) + in_ink(ink_on(colour));
        line += to_the_right(grid.numbers[row * count + column], cell - 1) + " ";
      }
      add_line(has_colour_ ? line.append(kReset) : line);
    }
    std::string names = spaces(margin);
    for (const std::string& name : grid.columns) names += to_the_right(name, cell - 1) + " ";
    add_line(names);
    add_label(content_.x_label, margin, cell * count);
    return true;
  }

  /// A character is twice as high as wide. With colour it shows two pixels, and else their mean.
  void add_pixels(const Pixels& pixels, bool is_heat_map) {
    const double darkest = is_heat_map ? brightness(heat_colour(0)) : 0;
    const double brightest = is_heat_map ? brightness(heat_colour(1)) : 1;
    for (int64_t row = 0; row < pixels.height(); row += 2) {
      const bool has_lower = row + 1 < pixels.height();
      std::string line;
      for (int64_t column = 0; column < pixels.width(); ++column) {
        const Colour upper = pixels.at(row, column);
        const Colour lower = pixels.at(has_lower ? row + 1 : row, column);
        const double share =
            share_between(brightness(blend(upper, lower, 0.5)), darkest, brightest);
        line += has_colour_ ? in_ink(upper) + (has_lower ? on_paper(lower) : "") + "▀"
                            : kShades[std::lround(std::clamp(share, 0.0, 1.0) * 4)];
      }
      add_line(has_colour_ ? line.append(kReset) : line);
    }
  }

  void write(const Grid& grid) {
    if (write_table(grid)) return;
    const double height = grid.pixels.height(), width = grid.pixels.width();
    const double most_height = 2 * (lines_ - 4);
    double zoom = std::min(most_height / height, columns_ / width);
    if (zoom > 1) zoom = std::floor(zoom);
    const auto side = [&](double size, double most) {
      // A heat map need not keep its proportions, so a long one loses no rows.
      return std::lround(std::max(size * zoom, grid.is_heat_map ? std::min(size, most) : 1));
    };
    const Pixels pixels = grid.pixels.resized(side(height, most_height), side(width, columns_));
    const int across = static_cast<int>(pixels.width());
    add_heading(0, across);
    add_pixels(pixels, grid.is_heat_map);
    add_label(content_.x_label, 0, across);
    if (!grid.is_heat_map) return;
    std::string scale;
    for (int i = 0; i < std::ssize(kShades); ++i)
      scale += has_colour_ ? on_paper(heat_colour(i / 4.0)) + " " : kShades[i];
    add_line(fmt::format("{} {}{} {}", short_number(grid.min), scale, has_colour_ ? kReset : "",
                         short_number(grid.max)));
  }

  const Content& content_;
  int columns_;
  int lines_;
  bool has_colour_;
  std::string text_;
};

}  // namespace

std::string as_text(const Content& content, const FigureTextOptions& options) {
  return Writer(content, options).text();
}

}  // namespace keen::detail::plot
