#pragma once

// What a figure holds, whatever it is drawn on.

#include <keen/io/plot.h>
#include <keen/io/plot/axis.h>
#include <keen/io/plot/pixels.h>

#include <string>
#include <variant>
#include <vector>

namespace keen::detail::plot {

/// Between 0 and 1 along each axis. NaN marks a gap in a line.
struct Point {
  double x;
  double y;
};

struct Series {
  std::string label;
  /// Of a histogram, the two upper corners of each bar.
  std::vector<Point> points;
};

struct Chart {
  PlotKind kind;
  Axis x;
  Axis y;
  std::vector<Series> series;
};

/// An image or a heat map.
struct Grid {
  Pixels pixels;
  bool is_heat_map = false;
  /// The rest is a heat map's. Each cell has its number, unless there are too many to show.
  std::vector<std::string> numbers = {};
  std::vector<std::string> rows = {};
  std::vector<std::string> columns = {};
  double min = 0;
  double max = 1;
};

struct Content {
  std::string title;
  std::string x_label;
  std::string y_label;
  /// What was left out.
  std::string note;
  std::variant<Chart, Grid> body;
};

Content make_chart(const std::vector<PlotSeries>& series, const PlotOptions& options);
Content make_grid(const PlotValues& given, const ShowOptions& options);

std::string as_text(const Content& content, const FigureTextOptions& options);
std::string as_svg(const Content& content);
std::string as_png(const Content& content);

/// The tensor, for reading. Throws if there is none, or if it is undefined.
const Tensor& tensor_of(const char* op, const PlotValues& values);

/// A number with at most four digits, or all of a whole one's.
std::string short_number(double value);

}  // namespace keen::detail::plot
