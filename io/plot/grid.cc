// From what show() is given to pixels.

#include <keen/core/fail.h>
#include <keen/io/plot/content.h>
#include <keen/io/plot/label.h>

#include <algorithm>
#include <cmath>

namespace keen::detail::plot {
namespace {

constexpr const char* kOp = "show";
constexpr Colour kNotANumber = {255, 0, 255};
/// In a larger heat map, no surface has room for the numbers.
constexpr int64_t kMostNumberedSide = 40;

/// The values at the two ends of the colours.
struct Scale {
  double share(double value) const {
    if (std::isnan(value)) return value;
    if (!(min / 2 < max / 2)) return value < min ? 0 : value > max ? 1 : 0.5;
    return std::clamp(share_between(value, min, max), 0.0, 1.0);
  }

  double min;
  double max;
};

Scale scale_of(const std::vector<double>& values, bool is_image, Dtype dtype,
               const ShowOptions& options) {
  if (!std::isfinite(options.min.value_or(0)) || !std::isfinite(options.max.value_or(0)))
    fail(ErrorKind::kValue, kOp, "min and max must be finite");
  if (options.min && options.max && *options.min >= *options.max)
    fail(ErrorKind::kValue, kOp, "min, {}, must be less than max, {}", *options.min, *options.max);
  Scale found{HUGE_VAL, -HUGE_VAL};
  for (const double value : values) {
    if (std::isfinite(value)) found = {std::min(found.min, value), std::max(found.max, value)};
  }
  if (is_image && dtype == kUInt8)
    found = {0, 255};
  else if (found.min > found.max || (is_image && found.min >= 0 && found.max <= 1))
    found = {0, 1};
  return {options.min.value_or(std::min(found.min, options.max.value_or(found.min))),
          options.max.value_or(std::max(found.max, options.min.value_or(found.max)))};
}

std::vector<std::string> names(const std::vector<std::string>& given, int64_t count,
                               const char* of) {
  if (given.empty()) {
    std::vector<std::string> indices;
    indices.reserve(count);
    for (int64_t i = 0; i < count; ++i) indices.push_back(std::to_string(i));
    return indices;
  }
  if (std::ssize(given) != count)
    fail(ErrorKind::kValue, kOp, "there are {} names for {} {}", given.size(), count, of);
  return cleaned(given);
}

Grid heat_map(const Tensor& matrix, const std::vector<double>& values, const ShowOptions& options) {
  const int64_t height = matrix.size(0), width = matrix.size(1);
  const Scale scale = scale_of(values, false, matrix.dtype(), options);
  Grid grid{.pixels = Pixels(height, width),
            .is_heat_map = true,
            .rows = names(options.rows, height, "rows"),
            .columns = names(options.columns, width, "columns"),
            .min = scale.min,
            .max = scale.max};
  for (int64_t i = 0; i < height * width; ++i) {
    grid.pixels.at(i / width, i % width) =
        std::isnan(values[i]) ? kNotANumber : heat_colour(scale.share(values[i]));
    if (std::max(height, width) <= kMostNumberedSide)
      grid.numbers.push_back(short_number(values[i]));
  }
  return grid;
}

/// A batch goes in rows, with a line between neighbours.
Grid images(const Tensor& batch, const std::vector<double>& values, const ShowOptions& options) {
  const int64_t height = batch.size(-2), width = batch.size(-1), area = height * width;
  const int64_t channels = batch.dim() > 2 ? batch.size(-3) : 1;
  if (channels != 1 && channels != 3 && channels != 4) {
    fail(ErrorKind::kShape, kOp,
         "an image is [channels, height, width] with 1, 3 or 4 channels, but this is {}; for a "
         "batch of grey ones use unsqueeze(1), and for channels last permute({{2, 0, 1}})",
         batch.sizes());
  }
  const int64_t count = batch.numel() / (channels * area);
  const int64_t across = std::min(count, static_cast<int64_t>(std::ceil(std::sqrt(2.0 * count))));
  const Scale scale = scale_of(values, true, batch.dtype(), options);
  Pixels pixels((count + across - 1) / across * (height + 1) - 1, across * (width + 1) - 1);
  for (int64_t i = 0; i < count * area; ++i) {
    const int64_t image = i / area;
    const auto share = [&](int64_t channel) {
      return scale.share(values[(image * channels + channel % channels) * area + i % area]);
    };
    Colour colour = kNotANumber;
    if (!std::isnan(share(0) + share(1) + share(2) + share(3))) {
      for (int c = 0; c < 3; ++c) colour[c] = static_cast<uint8_t>(std::lround(255 * share(c)));
      if (channels == 4) colour = blend(kWhite, colour, share(3));
    }
    pixels.at(image / across * (height + 1) + i % area / width,
              image % across * (width + 1) + i % width) = colour;
  }
  return {.pixels = std::move(pixels)};
}

}  // namespace

Content make_grid(const PlotValues& given, const ShowOptions& options) {
  const Tensor& tensor = tensor_of(kOp, given);
  if (tensor.dim() < 2 || tensor.dim() > 4) {
    fail(ErrorKind::kShape, kOp, "expected a matrix, an image or a batch of images, but got {}{}",
         tensor.sizes(), tensor.dim() < 2 ? "; plot() draws a vector" : "");
  }
  if (tensor.numel() == 0)
    fail(ErrorKind::kValue, kOp, "there are no values in {}", tensor.sizes());
  const bool has_names = !options.rows.empty() || !options.columns.empty();
  const bool is_heat_map = options.kind == ShowKind::kAuto
                               ? has_names || (tensor.dim() == 2 && tensor.dtype() != kUInt8)
                               : options.kind == ShowKind::kHeatMap;
  if (is_heat_map && tensor.dim() != 2)
    fail(ErrorKind::kShape, kOp, "a heat map needs a matrix, but got {}", tensor.sizes());
  if (has_names && !is_heat_map)
    fail(ErrorKind::kValue, kOp, "only a heat map has names for its rows and columns");

  const std::vector<double> values = tensor.to_vector<double>();
  const int64_t missing = std::ranges::count_if(values, [](double x) { return std::isnan(x); });
  return {cleaned(options.title), cleaned(options.x_label), cleaned(options.y_label),
          missing == 0 ? "" : fmt::format("{} NaN, in magenta", missing),
          is_heat_map ? heat_map(tensor, values, options) : images(tensor, values, options)};
}

}  // namespace keen::detail::plot
