#include <keen/io/plot/axis.h>
#include <keen/io/plot/label.h>
#include <zlib.h>

#include <sstream>

#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

using detail::plot::Axis;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> ticks(double low, double high, int most, bool is_logarithmic = false) {
  Axis axis(is_logarithmic);
  axis.cover(low);
  axis.cover(high);
  axis.settle();
  std::vector<std::string> labels;
  for (const auto& tick : axis.ticks(most)) labels.push_back(tick.label);
  return labels;
}

std::string saved(const Figure& figure, const std::string& name) {
  const Folder folder;
  figure.save(folder.path() + "/" + name);
  std::ostringstream bytes;
  bytes << std::ifstream(folder.path() + "/" + name, std::ios::binary).rdbuf();
  return bytes.str();
}

/// The colour at a share of a PNG's width and height.
std::vector<int> colour_in(const std::string& png, double across, double down) {
  const auto number = [&](size_t at) {
    size_t value = 0;
    for (const unsigned char byte : png.substr(at, 4)) value = value << 8 | byte;
    return value;
  };
  const size_t width = number(16), height = number(20), data = png.find("IDAT");
  std::vector<uint8_t> rows(height * (3 * width + 1));
  uLongf size = rows.size();
  EXPECT_EQ(uncompress(rows.data(), &size, reinterpret_cast<const Bytef*>(&png[data + 4]),
                       number(data - 4)),
            Z_OK);
  const uint8_t* row = &rows[static_cast<size_t>(down * height) * (3 * width + 1) + 1];
  std::vector<int> colour(3);
  // Each byte is stored less that of the pixel to its left.
  for (size_t i = 0; i < 3 * static_cast<size_t>(across * width); ++i)
    colour[i % 3] = (colour[i % 3] + row[i]) % 256;
  return colour;
}

TEST(Plot, TicksAreRoundNumbers) {
  EXPECT_THAT(ticks(0, 1, 6), ElementsAre("0", "0.2", "0.4", "0.6", "0.8", "1"));
  EXPECT_THAT(ticks(-130, 1407, 4), ElementsAre("0", "500", "1000"));
  EXPECT_THAT(ticks(5, 5, 3), ElementsAre("4", "6"));
  EXPECT_THAT(ticks(1e-3, 10, 5, true), ElementsAre("0.001", "0.01", "0.1", "1", "10"));
  EXPECT_THAT(ticks(1, 30, 5, true), ElementsAre("1", "2", "5", "10", "20"));
  EXPECT_THAT(ticks(3.1, 3.4, 4, true), ElementsAre("3.1", "3.2", "3.3", "3.4"));
  EXPECT_THAT(ticks(-1.7e308, 1.7e308, 4), ElementsAre("-1e+308", "0", "1e+308"));
}

TEST(Plot, PutsPointsWhereTheAxesSay) {
  const Figure figure =
      plot({0, 10}, {0, 3}, {.kind = PlotKind::kScatter, .title = "two", .draw = false});
  EXPECT_EQ(figure.text({.columns = 30, .lines = 10}),
            "               two\n"
            "  │                          ⠈\n"
            "2 ┤\n"
            "  │\n"
            "0 ┤⡀\n"
            "  └┬────────────┬────────────┬\n"
            "   0            5           10\n");
}

TEST(Plot, AHistogramCountsEveryElement) {
  const Figure figure = plot(tensor({{0, 0}, {0, 0}, {2, 3}}),
                             {.kind = PlotKind::kHistogram, .bins = 3, .draw = false});
  EXPECT_THAT(figure.text({.columns = 30, .lines = 10}),
              testing::StartsWith("4 ┤█████████\n"
                                  "  │█████████\n"
                                  "2 ┤█████████         █████████\n"
                                  "0 ┤█████████         █████████\n"));
}

TEST(Plot, AHistogramHasABarForEachOfAFewWholeNumbers) {
  const Figure figure = plot({1, 2, 2, 3}, {.kind = PlotKind::kHistogram, .draw = false});
  EXPECT_THAT(figure.text({.columns = 30, .lines = 10}),
              AllOf(testing::StartsWith("2 ┤         █████████\n"),
                    HasSubstr("\n       1        2        3\n")));
}

TEST(Plot, TellsSeriesApartWithAndWithoutColour) {
  const Figure figure = plot(tensor({{0, 1}, {0, 1}}), {.labels = {"low", "high"}, .draw = false});
  EXPECT_THAT(figure.text(), AllOf(HasSubstr("1 ┤ooo"), HasSubstr("0 ┤***"),
                                   HasSubstr("* low   o high"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(figure.text({.colour = true}), AllOf(HasSubstr("\x1b[38;2;"), Not(HasSubstr("***"))));
}

TEST(Plot, SaysWhatItLeavesOut) {
  EXPECT_THAT(plot({1, kNaN, kInf, 2}, {.draw = false}).text(),
              HasSubstr("2 left out: not finite\n"));
  EXPECT_THAT(plot({1, 0, -1, kNaN}, {.log_y = true, .draw = false}).text(),
              HasSubstr("3 left out: not finite, or not positive"));
  EXPECT_THAT(show(tensor({{kNaN, 1.0}}), {.draw = false}).text(), HasSubstr("1 NaN"));
}

TEST(Plot, MarksANaNInAnImageOfOneValue) {
  const Figure figure = show(tensor({5.0, kNaN, 5.0}).view({1, 1, 3}), {.draw = false});
  EXPECT_THAT(figure.text({.colour = true}), HasSubstr(";255;0;255m"));
}

TEST(Plot, DrawsAnyValuesWithinTheWidth) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  const std::string label(200, 'x');
  for (const std::vector<double>& values : std::vector<std::vector<double>>{{0},
                                                                            {kNaN},
                                                                            {kLargest},
                                                                            {-kLargest, kLargest},
                                                                            {1, 1 + 1e-15},
                                                                            {1, 1 + 1e-11},
                                                                            {5e-324, 1e-323},
                                                                            {5e-324, kLargest}}) {
    std::vector<Figure> figures = {
        show(tensor(values).unsqueeze(0), {.title = label, .rows = {label}, .draw = false})};
    for (const PlotKind kind : {PlotKind::kLines, PlotKind::kScatter, PlotKind::kHistogram}) {
      for (const bool log : {false, true})
        figures.push_back(plot(values, {kind, label, label, label, {label}, log, log, 7, false}));
    }
    for (const Figure& figure : figures) {
      std::istringstream lines(figure.text({.columns = 30}));
      for (std::string line; std::getline(lines, line);)
        EXPECT_LE(detail::plot::width_of(line), 30) << line;
      EXPECT_THAT(saved(figure, "a.svg"),
                  AllOf(Not(HasSubstr("\"nan")), Not(HasSubstr(",nan")), Not(HasSubstr("inf,"))));
    }
  }
}

TEST(Plot, TakesTensorsOfAnyKindAndKeepsACopy) {
  const std::string expected = plot({1, 2, 4}, {.draw = false}).text();
  Tensor values = leaf({1, 2, 4});
  EXPECT_EQ(plot(values * 1, {.draw = false}).text(), expected);
  EXPECT_EQ(plot(values.to(kBFloat16), {.draw = false}).text(), expected);
  EXPECT_EQ(plot(values.unbind(0), {.draw = false}).text(), expected);
  EXPECT_EQ(plot(std::vector{1, 2, 4}, {.draw = false}).text(), expected);
  const Figure figure = plot(values, {.draw = false});
  values.detach().zero_();
  EXPECT_EQ(figure.text(), expected);
}

TEST(Plot, WritesToStandardOutputUnlessToldNotTo) {
  testing::internal::CaptureStdout();
  const Figure figure = plot({1, 2});
  plot({1, 2}, {.draw = false});
  EXPECT_EQ(testing::internal::GetCapturedStdout(), figure.text({.lines = 23}));
}

TEST(Plot, LabelsStayText) {
  const Figure figure = plot({1, 2}, {.title = "a<b & é\n\xff", .labels = {"損失"}, .draw = false});
  EXPECT_THAT(saved(figure, "a.svg"),
              AllOf(HasSubstr(">a&lt;b &amp; é \uFFFD</text>"), HasSubstr(">損失</text>")));
  EXPECT_THAT(saved(figure, "a.PNG"), AllOf(HasSubstr("iTXtTitle"), HasSubstr("損失")));
  EXPECT_THAT(figure.text(), HasSubstr("a<b & é \uFFFD\n"));
}

TEST(Plot, AMillionPointsMakeASmallFileThatKeepsTheirPeak) {
  Tensor values = zeros({1'000'000});
  values[500'001].fill_(1);
  const std::string svg = saved(plot(values, {.draw = false}), "a.svg");
  EXPECT_LT(svg.size(), 100'000U);
  const std::string curve = svg.substr(svg.find("stroke-width=\"1.5\""));
  EXPECT_THAT(curve.substr(0, curve.find('\n')), HasSubstr(",16.0 "));
}

TEST(Plot, RefusesWhatItCannotDraw) {
  EXPECT_ERROR(kValue, "plot: the tensor is undefined", plot(Tensor()));
  EXPECT_ERROR(kValue, "no values", plot(std::vector<Tensor>()));
  EXPECT_ERROR(kShape, "show() draws images", plot(ones({2, 2, 2})));
  EXPECT_ERROR(kShape, "each of the 3 rows", plot(ones({2}), ones({3})));
  EXPECT_ERROR(kValue, "1 labels for 2 series", plot(ones({3, 2}), {.labels = {"a"}}));
  EXPECT_ERROR(kValue, "bins must be", plot(ones({3}), {.kind = PlotKind::kHistogram, .bins = 0}));
  EXPECT_ERROR(kValue, "takes no x", plot(ones({3}), ones({3}), {.kind = PlotKind::kHistogram}));
  EXPECT_ERROR(kFile, "must end in .svg or .png", plot({1, 2}, {.draw = false}).save("a.pdf"));
}

TEST(Show, AHeatMapHasItsNamesAndNumbers) {
  const Figure figure = show(tensor({{90, 1}, {5, 100}}),
                             {.rows = {"cat", "horse"}, .columns = {"a", "b"}, .draw = false});
  EXPECT_EQ(figure.text(),
            "  cat   90    1\n"
            "horse    5  100\n"
            "         a    b\n");
  EXPECT_THAT(saved(figure, "a.svg"), AllOf(HasSubstr(">horse</text>"), HasSubstr(">90</text>")));
}

TEST(Show, AnImageKeepsItsColours) {
  Tensor image = zeros({3, 2, 2}, kUInt8);
  image[0][0][0].fill_(200);
  image[2][1][1].fill_(100);
  const Figure figure = show(image, {.draw = false});
  const std::string png = saved(figure, "a.png");
  EXPECT_THAT(colour_in(png, 0.25, 0.25), ElementsAre(200, 0, 0));
  EXPECT_THAT(colour_in(png, 0.75, 0.25), ElementsAre(0, 0, 0));
  EXPECT_THAT(colour_in(png, 0.75, 0.75), ElementsAre(0, 0, 100));
  EXPECT_THAT(figure.text({.colour = true}), testing::StartsWith("\x1b[38;2;200;0;0m"));
}

TEST(Show, StretchesAnImageOnlyIfItIsOutsideZeroToOne) {
  const auto first_grey = [](const Tensor& pair) {
    return colour_in(saved(show(pair.view({1, 1, 2}), {.draw = false}), "a.png"), 0.25, 0.5)[0];
  };
  EXPECT_EQ(first_grey(tensor({0.2, 0.4})), 51);
  EXPECT_EQ(first_grey(tensor({2.0, 4.0})), 0);
}

TEST(Show, RefusesWhatItCannotDraw) {
  EXPECT_ERROR(kShape, "plot() draws a vector", show(ones({3})));
  EXPECT_ERROR(kShape, "unsqueeze(1)", show(ones({5, 2, 2})));
  EXPECT_ERROR(kValue, "no values", show(ones({0, 2})));
  EXPECT_ERROR(kValue, "1 names for 2 rows", show(ones({2, 2}), {.rows = {"a"}}));
  EXPECT_ERROR(kValue, "less than max", show(ones({2, 2}), {.min = 1, .max = 1}));
}

}  // namespace
}  // namespace keen::test
