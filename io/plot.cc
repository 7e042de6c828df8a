#include <keen/io/plot.h>

#include <keen/dispatch/modes.h>
#include <keen/io/file.h>
#include <keen/io/plot/content.h>
#include <keen/io/terminal.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <iostream>

namespace keen {
namespace detail::plot {

const Tensor& tensor_of(const char* op, const PlotValues& values) {
  const std::optional<Tensor>& tensor = values.values();
  if (!tensor) fail(ErrorKind::kValue, op, "there are no values to draw");
  if (!tensor->defined()) fail(ErrorKind::kValue, op, "the tensor is undefined");
  return *tensor;
}

std::string short_number(double value) {
  if (std::isnan(value)) return "nan";
  return std::abs(value) < 1e9 && value == std::round(value) ? fmt::format("{:.0f}", value + 0.0)
                                                             : fmt::format("{:.4g}", value);
}

}  // namespace detail::plot

namespace {

Figure drawn(detail::plot::Content content, bool draws) {
  Figure figure(std::make_shared<const detail::plot::Content>(std::move(content)));
  if (!draws) return figure;
  const detail::Terminal terminal(stdout);
  // A line is kept for the prompt.
  std::cout << figure.text(
                   {std::min(terminal.columns, 120), terminal.lines - 1, terminal.has_colour})
            << std::flush;
  return figure;
}

Tensor stacked(const std::vector<Tensor>& tensors) {
  const NoGradGuard no_grad;
  return tensors.empty() ? empty({0}) : detail::as_op("plot", [&] { return stack(tensors); });
}

}  // namespace

PlotValues::PlotValues(const Tensor& values) : values_(values) {}

PlotValues::PlotValues(const std::vector<Tensor>& values) : values_(stacked(values)) {}

PlotValues::PlotValues(const std::vector<double>& values) : values_(tensor(values, kCPU)) {}

void Figure::save(const std::string& path) const {
  const detail::FileName name{"Figure::save", path};
  std::string extension = path.substr(std::min(path.rfind('.'), path.size()));
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (extension != ".svg" && extension != ".png") name.fail("the name must end in .svg or .png");
  const std::string bytes = extension == ".svg" ? as_svg(*content_) : as_png(*content_);
  detail::AtomicFile file(name);
  file.write(bytes);
  file.commit();
}

std::string Figure::text(const FigureTextOptions& options) const {
  // Less has no room for axes, and more than any screen would only take memory.
  return as_text(*content_, {std::clamp<int64_t>(options.columns, 30, 1000),
                             std::clamp<int64_t>(options.lines, 10, 1000), options.colour});
}

Figure plot(const PlotValues& y, const PlotOptions& options) {
  return plot(std::vector<PlotSeries>{{.y = y}}, options);
}

Figure plot(const PlotValues& x, const PlotValues& y, const PlotOptions& options) {
  return plot(std::vector<PlotSeries>{{.x = x, .y = y}}, options);
}

Figure plot(const std::vector<PlotSeries>& series, const PlotOptions& options) {
  return drawn(detail::as_op("plot", [&] { return detail::plot::make_chart(series, options); }),
               options.draw);
}

Figure show(const PlotValues& values, const ShowOptions& options) {
  return drawn(detail::as_op("show", [&] { return detail::plot::make_grid(values, options); }),
               options.draw);
}

}  // namespace keen
