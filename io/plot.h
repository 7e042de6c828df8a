#pragma once

// Pictures of numbers, drawn in the terminal and saved as SVG or PNG.

#include <keen/core/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace keen {

namespace detail::plot {
struct Content;
}

/// What plot() and show() read: a tensor of any dtype on any device, a vector of numbers, or a
/// vector of tensors of one shape, which are stacked.
class PlotValues {
 public:
  PlotValues() = default;
  PlotValues(const Tensor& values);
  PlotValues(const std::vector<Tensor>& values);
  PlotValues(const std::vector<double>& values);
  PlotValues(std::initializer_list<double> values) : PlotValues(std::vector<double>(values)) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  PlotValues(const std::vector<Number>& values)
      : PlotValues(std::vector<double>(values.begin(), values.end())) {}

  /// Nothing if no values were given.
  const std::optional<Tensor>& values() const { return values_; }

 private:
  std::optional<Tensor> values_;
};

enum class PlotKind : uint8_t { kLines, kScatter, kHistogram };

struct PlotOptions {
  PlotKind kind = PlotKind::kLines;
  std::string title = {};
  std::string x_label = {};
  std::string y_label = {};
  /// A name for each series, in the legend.
  std::vector<std::string> labels = {};
  bool log_x = false;
  bool log_y = false;
  int64_t bins = 30;  ///< Of a histogram.
  bool draw = true;   ///< Without it, nothing is written to standard output.
};

struct PlotSeries {
  PlotValues x = {};  ///< 0, 1, 2 and so on, if it is left out.
  PlotValues y = {};
  std::string label = {};
};

enum class ShowKind : uint8_t {
  kAuto,     ///< A heat map for a matrix, unless it is uint8 and has no labels.
  kImage,    ///< Grey or in colour.
  kHeatMap,  ///< With a scale of colours and, where they fit, the numbers.
};

struct ShowOptions {
  ShowKind kind = ShowKind::kAuto;
  std::string title = {};
  std::string x_label = {};
  std::string y_label = {};
  /// A name for each row and each column of a heat map.
  std::vector<std::string> rows = {};
  std::vector<std::string> columns = {};
  /// The values at the two ends of the scale. An image has 0 to 255 if it is uint8, and 0 to 1 if
  /// all of it lies between those. Anything else has its least and its greatest value.
  std::optional<double> min = {};
  std::optional<double> max = {};
  bool draw = true;  ///< Without it, nothing is written to standard output.
};

struct FigureTextOptions {
  /// The most characters in a line, and about the most lines.
  int64_t columns = 80;
  int64_t lines = 24;
  bool colour = false;  ///< With ANSI escapes.
};

/// What plot() or show() has drawn. It has its own copy of the numbers.
class Figure {
 public:
  explicit Figure(std::shared_ptr<const detail::plot::Content> content)
      : content_(std::move(content)) {}

  /// Writes an .svg or a .png file. What was there is replaced only once the new file is whole.
  void save(const std::string& path) const;
  /// The picture as lines of UTF-8.
  std::string text(const FigureTextOptions& options = {}) const;

 private:
  std::shared_ptr<const detail::plot::Content> content_;
};

/// Draws lines, points or a histogram on standard output. Each column of a matrix is a series, but
/// a histogram counts all the elements of any shape. Values that are not finite, or not positive on
/// a logarithmic axis, are left out and counted below the picture.
///
///   plot(losses, {.title = "loss", .log_y = true}).save("loss.svg");
Figure plot(const PlotValues& y, const PlotOptions& options = {});
Figure plot(const PlotValues& x, const PlotValues& y, const PlotOptions& options = {});
Figure plot(const std::vector<PlotSeries>& series, const PlotOptions& options = {});

/// Draws a matrix [height, width], an image [channels, height, width] of 1, 3 or 4 channels, or a
/// batch of images side by side, on standard output.
Figure show(const PlotValues& values, const ShowOptions& options = {});

}  // namespace keen
