// From what plot() is given to points on two axes.

#include <keen/core/fail.h>
#include <keen/io/plot/content.h>
#include <keen/io/plot/label.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace keen::detail::plot {
namespace {

constexpr const char* kOp = "plot";
constexpr int64_t kMostBins = 10'000;
constexpr double kGap = std::numeric_limits<double>::quiet_NaN();

/// A series in the user's units.
struct Numbers {
  std::string label;
  std::vector<double> x;
  std::vector<double> y;
};

std::vector<double> positions(const PlotValues& given, const Tensor& y, int64_t count) {
  if (!given.values()) {
    std::vector<double> indices(count);
    std::iota(indices.begin(), indices.end(), 0.0);
    return indices;
  }
  const Tensor& x = tensor_of(kOp, given);
  if (x.numel() != count || x.dim() > 2 || (x.dim() == 2 && x.size(1) != 1)) {
    fail(ErrorKind::kShape, kOp, "x must have one value for each of the {} rows of y {}, but is {}",
         count, y.sizes(), x.sizes());
  }
  return x.to_vector<double>();
}

void add_columns(const PlotSeries& series, std::vector<Numbers>& all) {
  const Tensor& y = tensor_of(kOp, series.y);
  if (y.dim() > 2) {
    fail(ErrorKind::kShape, kOp, "y must be a vector or a matrix, but is {}; show() draws images",
         y.sizes());
  }
  const int64_t rows = y.dim() == 0 ? 1 : y.size(0), columns = y.dim() == 2 ? y.size(1) : 1;
  const std::vector<double> x = positions(series.x, y, rows), values = y.to_vector<double>();
  for (int64_t column = 0; column < columns; ++column) {
    const bool is_numbered = columns > 1 && !series.label.empty();
    all.push_back({is_numbered ? fmt::format("{} {}", series.label, column) : series.label, x, {}});
    for (int64_t row = 0; row < rows; ++row) all.back().y.push_back(values[row * columns + column]);
  }
}

/// Returns how many points have no place.
int64_t place_points(const std::vector<Numbers>& all, Chart& chart) {
  const auto fits = [&](const Numbers& numbers, size_t i) {
    return chart.x.takes(numbers.x[i]) && chart.y.takes(numbers.y[i]);
  };
  for (const Numbers& numbers : all) {
    for (size_t i = 0; i < numbers.y.size(); ++i) {
      if (!fits(numbers, i)) continue;
      chart.x.cover(numbers.x[i]);
      chart.y.cover(numbers.y[i]);
    }
  }
  chart.x.settle();
  chart.y.settle();
  int64_t left_out = 0;
  for (const Numbers& numbers : all) {
    Series& series = chart.series.emplace_back(Series{numbers.label, {}});
    for (size_t i = 0; i < numbers.y.size(); ++i) {
      left_out += fits(numbers, i) ? 0 : 1;
      series.points.push_back(fits(numbers, i)
                                  ? Point{chart.x.share(numbers.x[i]), chart.y.share(numbers.y[i])}
                                  : Point{kGap, kGap});
    }
  }
  return left_out;
}

/// The same for a histogram, whose series share their bins.
int64_t place_bars(const std::vector<Numbers>& all, int64_t bins, Chart& chart) {
  double least = HUGE_VAL, greatest = -HUGE_VAL;
  bool are_whole = chart.x.takes(0);
  for (const Numbers& numbers : all) {
    for (const double value : numbers.y) {
      if (!chart.x.takes(value)) continue;
      least = std::min(least, value);
      greatest = std::max(greatest, value);
      are_whole = are_whole && value == std::round(value);
    }
  }
  if (least <= greatest) {
    // A few whole numbers get a bar each, with the number under its middle.
    are_whole = are_whole && greatest - least < static_cast<double>(bins);
    if (are_whole) bins = std::lround(greatest - least) + 1;
    chart.x.cover(least - (are_whole ? 0.5 : 0));
    chart.x.cover(greatest + (are_whole ? 0.5 : 0));
  }
  chart.x.settle();
  // On a logarithmic axis, a bar of one value must still have some height.
  chart.y.cover(chart.y.takes(0) ? 0 : 0.5);
  chart.y.cover(1);
  int64_t left_out = 0;
  std::vector<std::vector<double>> counts(all.size(), std::vector<double>(bins));
  for (size_t i = 0; i < all.size(); ++i) {
    for (const double value : all[i].y) {
      if (chart.x.takes(value))
        ++counts[i][std::min(static_cast<int64_t>(chart.x.share(value) * bins), bins - 1)];
      else
        ++left_out;
    }
    chart.y.cover(std::max(1.0, std::ranges::max(counts[i])));
  }
  for (size_t i = 0; i < all.size(); ++i) {
    Series& series = chart.series.emplace_back(Series{all[i].label, {}});
    for (int64_t bin = 0; bin < bins; ++bin) {
      const double height = counts[i][bin] == 0 ? 0 : chart.y.share(counts[i][bin]);
      for (const int64_t edge : {bin, bin + 1})
        series.points.push_back({static_cast<double>(edge) / bins, height});
    }
  }
  return left_out;
}

}  // namespace

Content make_chart(const std::vector<PlotSeries>& series, const PlotOptions& options) {
  const bool is_histogram = options.kind == PlotKind::kHistogram;
  if (options.bins < 1 || options.bins > kMostBins)
    fail(ErrorKind::kValue, kOp, "bins must be from 1 to {}, but is {}", kMostBins, options.bins);
  std::vector<Numbers> all;
  for (const PlotSeries& each : series) {
    if (!is_histogram)
      add_columns(each, all);
    else if (each.x.values())
      fail(ErrorKind::kValue, kOp, "a histogram counts the values of y, and takes no x");
    else
      all.push_back({each.label, {}, tensor_of(kOp, each.y).to_vector<double>()});
  }
  if (std::ranges::all_of(all, [](const Numbers& numbers) { return numbers.y.empty(); }))
    fail(ErrorKind::kValue, kOp, "there are no values to draw");
  if (!options.labels.empty() && options.labels.size() != all.size()) {
    fail(ErrorKind::kValue, kOp, "there are {} labels for {} series", options.labels.size(),
         all.size());
  }
  for (size_t i = 0; i < all.size(); ++i)
    all[i].label = cleaned(options.labels.empty() ? all[i].label : options.labels[i]);

  Chart chart{options.kind, Axis(options.log_x), Axis(options.log_y), {}};
  const int64_t left_out =
      is_histogram ? place_bars(all, options.bins, chart) : place_points(all, chart);
  std::string note;
  if (left_out > 0) {
    note = fmt::format("{} left out: not finite{}", left_out,
                       options.log_x || options.log_y ? ", or not positive" : "");
  }
  return {cleaned(options.title), cleaned(options.x_label), cleaned(options.y_label), note,
          std::move(chart)};
}

}  // namespace keen::detail::plot
