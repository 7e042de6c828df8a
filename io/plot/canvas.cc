// Where the parts of a figure go on a canvas.

#include <keen/io/plot/canvas.h>

#include <keen/io/plot/label.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace keen::detail::plot {
namespace {

constexpr double kGap = 8, kRow = kLetterHeight + kGap;
constexpr double kChartWidth = 600, kChartHeight = 340;
constexpr double kGridSide = 480, kLargestGridSide = 2048;
constexpr int kLongestLabel = 100;

double length_of(std::string_view text) { return width_of(text) * kLetterWidth; }

/// The room around a body that its own ticks and legend take.
struct Margins {
  double left = 0;
  double right = 0;
  double bottom = 0;
};

/// Starts the canvas, writes the title, the labels and the note, and returns the body's place.
Box draw_frame(const Content& content, double width, double height, Margins margins,
               Canvas& canvas) {
  const auto row_for = [](const std::string& text) { return text.empty() ? 0 : kRow; };
  const auto write = [&](Point place, const std::string& text, TextStyle style) {
    if (!text.empty()) canvas.text(place, clipped(text, kLongestLabel), style);
  };
  const double longest =
      std::min(widest({content.title, content.x_label, content.note}), kLongestLabel) *
      kLetterWidth;
  const double wider = std::max(0.0, longest - width) / 2;
  const double taller =
      std::max(0.0, length_of(clipped(content.y_label, kLongestLabel)) - height) / 2;
  const Box body{2 * kGap + row_for(content.y_label) + margins.left + wider,
                 2 * kGap + row_for(content.title) + taller, width, height};
  const double below = body.y + height + margins.bottom, middle = body.x + width / 2;
  canvas.start(body.x + width + wider + margins.right + 2 * kGap,
               below + taller + row_for(content.x_label) + row_for(content.note) + 2 * kGap);
  write({middle, kGap + kRow / 2}, content.title, {});
  write({kGap + kRow / 2, body.y + height / 2}, content.y_label, {.reads_upwards = true});
  write({middle, below + kGap + kLetterHeight / 2}, content.x_label, {});
  write({middle, below + row_for(content.x_label) + kGap + kLetterHeight / 2}, content.note, {});
  return body;
}

/// Of each run of points in one column of half a pixel, only those that show: the first, the
/// lowest, the highest and the last.
std::vector<Point> thinned(std::span<const Point> points) {
  std::vector<Point> kept;
  for (size_t first = 0, end = 0; first < points.size(); first = end) {
    while (end < points.size() && std::abs(points[end].x - points[first].x) < 0.5) ++end;
    const std::span run = points.subspan(first, end - first);
    if (run.size() <= 4) {
      kept.insert(kept.end(), run.begin(), run.end());
    } else {
      const auto [lowest, highest] = std::ranges::minmax(run, {}, &Point::y);
      kept.insert(kept.end(), {run.front(), lowest, highest, run.back()});
    }
  }
  return kept;
}

void draw_lines(std::span<const Point> points, Colour colour, Canvas& canvas) {
  for (size_t first = 0, end = 0; first < points.size(); first = end + 1) {
    for (end = first; end < points.size() && !std::isnan(points[end].x);) ++end;
    if (end == first + 1) canvas.dot(points[first], colour);
    if (end > first + 1) canvas.line(thinned(points.subspan(first, end - first)), colour, 1.5);
  }
}

void draw_dots(std::span<const Point> points, Box box, Colour colour, Canvas& canvas) {
  const auto across = static_cast<size_t>(box.width) + 1;
  std::vector<bool> is_drawn(across * (static_cast<size_t>(box.height) + 1));
  for (const Point point : points) {
    if (std::isnan(point.x)) continue;
    auto drawn = is_drawn[static_cast<size_t>(point.y - box.y) * across +
                          static_cast<size_t>(point.x - box.x)];
    if (!drawn) canvas.dot(point, colour);
    drawn = true;
  }
}

void draw_body(const Content& content, const Chart& chart, Canvas& canvas) {
  const std::vector<Tick> y_ticks = chart.y.ticks(8), x_ticks = chart.x.ticks(8);
  Margins margins{.bottom = kRow};
  for (const Tick& tick : y_ticks)
    margins.left = std::max(margins.left, length_of(tick.label) + kGap);
  for (const Tick& tick : x_ticks)
    margins.right = std::max(margins.right, length_of(tick.label) / 2);
  double legend_height = 0;
  for (const Series& series : chart.series) {
    if (series.label.empty()) continue;
    margins.right =
        std::max(margins.right, 4 * kGap + length_of(clipped(series.label, kLongestLabel)));
    legend_height += kRow;
  }
  const Box box =
      draw_frame(content, kChartWidth, std::max(kChartHeight, legend_height), margins, canvas);
  const auto at = [&](double x, double y) {
    return Point{box.x + x * box.width, box.y + (1 - y) * box.height};
  };
  for (const auto& [share, label] : y_ticks) {
    canvas.line(std::array{at(0, share), at(1, share)}, kFaint, 1);
    canvas.text({box.x - kGap, at(0, share).y}, label, {.anchor = Anchor::kEnd});
  }
  double written_to = -HUGE_VAL;
  for (const auto& [share, label] : x_ticks) {
    canvas.line(std::array{at(share, 0), at(share, 1)}, kFaint, 1);
    const Point place = at(share, 0);
    if (place.x - length_of(label) / 2 < written_to) continue;
    canvas.text({place.x, place.y + kGap + kLetterHeight / 2}, label, {});
    written_to = place.x + length_of(label) / 2 + kGap;
  }

  double legend_y = box.y + kRow / 2;
  for (size_t i = 0; i < chart.series.size(); ++i) {
    const Colour colour = series_colour(i);
    std::vector<Point> points = chart.series[i].points;
    for (Point& point : points) point = at(point.x, point.y);
    if (chart.kind == PlotKind::kLines) draw_lines(points, colour, canvas);
    if (chart.kind == PlotKind::kScatter) draw_dots(points, box, colour, canvas);
    for (size_t bar = 0; chart.kind == PlotKind::kHistogram && bar < points.size(); bar += 2) {
      const auto [x, y] = points[bar];
      const double width = points[bar + 1].x - x;
      canvas.fill({x, y, width > 4 ? width - 1 : std::max(width, 0.5), box.y + box.height - y},
                  colour, chart.series.size() == 1 ? 1 : 0.55);
    }
    if (chart.series[i].label.empty()) continue;
    canvas.fill({box.x + box.width + 1.5 * kGap, legend_y - 5, 10, 10}, colour, 1);
    canvas.text({box.x + box.width + 3.5 * kGap, legend_y},
                clipped(chart.series[i].label, kLongestLabel), {.anchor = Anchor::kStart});
    legend_y += kRow;
  }
  canvas.line(std::array{at(0, 1), at(0, 0), at(1, 0)}, kInk, 1);
}

void draw_pixels(Box box, const Pixels& pixels, Canvas& canvas) {
  canvas.image(box, pixels.resized(std::min<int64_t>(pixels.height(), std::lround(box.height)),
                                   std::min<int64_t>(pixels.width(), std::lround(box.width))));
}

void draw_scale(const Grid& grid, Box box, Canvas& canvas) {
  Pixels colours(64, 1);
  for (int i = 0; i < 64; ++i) colours.at(i, 0) = heat_colour(1 - i / 63.0);
  canvas.image(box, colours);
  const double x = box.x + box.width + kGap;
  canvas.text({x, box.y + kLetterHeight / 2}, short_number(grid.max), {.anchor = Anchor::kStart});
  canvas.text({x, box.y + box.height - kLetterHeight / 2}, short_number(grid.min),
              {.anchor = Anchor::kStart});
}

void draw_heat_map(const Content& content, const Grid& grid, Canvas& canvas) {
  const int64_t rows = grid.pixels.height(), columns = grid.pixels.width();
  const double numbers_width = (widest(grid.numbers) + 1) * kLetterWidth * columns;
  const bool has_numbers = !grid.numbers.empty() && numbers_width <= 2 * kGridSide;
  const double width =
      std::max(has_numbers ? numbers_width : 0, std::min(kGridSide, 80.0 * columns));
  const double height = std::max(has_numbers ? kRow * rows : 0, std::min(kGridSide, 48.0 * rows));
  const double cell_width = width / columns, cell_height = height / rows;
  const double row_names = std::min(widest(grid.rows), kLongestLabel) * kLetterWidth;
  const double column_names = std::min(widest(grid.columns), kLongestLabel) * kLetterWidth;
  const bool turns = column_names + kGap > cell_width;
  const Box box = draw_frame(
      content, width, height,
      {.left = row_names + kGap,
       .right = 5 * kGap + widest({short_number(grid.min), short_number(grid.max)}) * kLetterWidth,
       .bottom = turns ? column_names + kGap : kRow},
      canvas);
  draw_pixels(box, grid.pixels, canvas);
  draw_scale(grid, {box.x + width + 2 * kGap, box.y, 2 * kGap, height}, canvas);

  const auto centre = [&](int64_t row, int64_t column) {
    return Point{box.x + (column + 0.5) * cell_width, box.y + (row + 0.5) * cell_height};
  };
  const auto stride = [](double cell) {
    return static_cast<int64_t>(std::ceil(kLetterHeight / cell));
  };
  for (int64_t row = 0; row < rows; row += stride(cell_height)) {
    canvas.text({box.x - kGap, centre(row, 0).y}, clipped(grid.rows[row], kLongestLabel),
                {.anchor = Anchor::kEnd});
  }
  for (int64_t column = 0; column < columns; column += stride(cell_width)) {
    canvas.text({centre(0, column).x, box.y + height + kGap + (turns ? 0 : kLetterHeight / 2)},
                clipped(grid.columns[column], kLongestLabel),
                {.anchor = turns ? Anchor::kEnd : Anchor::kMiddle, .reads_upwards = turns});
  }
  for (int64_t i = 0; has_numbers && i < rows * columns; ++i) {
    canvas.text(centre(i / columns, i % columns), grid.numbers[i],
                {.colour = ink_on(grid.pixels.at(i / columns, i % columns))});
  }
}

void draw_body(const Content& content, const Grid& grid, Canvas& canvas) {
  if (grid.is_heat_map) return draw_heat_map(content, grid, canvas);
  const double height = grid.pixels.height(), width = grid.pixels.width();
  const double side = std::max(height, width);
  const double zoom =
      side < kGridSide ? std::floor(kGridSide / side) : std::min(1.0, kLargestGridSide / side);
  draw_pixels(draw_frame(content, std::ceil(width * zoom), std::ceil(height * zoom), {}, canvas),
              grid.pixels, canvas);
}

}  // namespace

void draw(const Content& content, Canvas& canvas) {
  std::visit([&](const auto& body) { draw_body(content, body, canvas); }, content.body);
}

}  // namespace keen::detail::plot
