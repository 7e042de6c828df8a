#include <keen/io/plot/canvas.h>
#include <keen/io/plot/font.h>
#include <keen/io/plot/label.h>

#include <algorithm>
#include <cmath>

namespace keen::detail::plot {
namespace {

/// Pixels to each of the canvas's, so that the font's dots are a whole number of them.
constexpr double kZoom = 1.5;
constexpr int kDot = 2;
static_assert((kGlyphWidth + 1) * kDot == kLetterWidth * kZoom);

class Png : public Canvas {
 public:
  void start(double width, double height) override {
    pixels_ = Pixels(zoomed(height), zoomed(width));
  }

  void line(std::span<const Point> points, Colour colour, double thickness) override {
    for (size_t i = 1; i < points.size(); ++i)
      stroke(points[i - 1], points[i], colour, thickness / 2);
  }

  void dot(Point centre, Colour colour) override { stroke(centre, centre, colour, kDotRadius); }

  void fill(Box box, Colour colour, double opacity) override {
    for (int64_t y = zoomed(box.y); y < zoomed(box.y + box.height); ++y) {
      for (int64_t x = zoomed(box.x); x < zoomed(box.x + box.width); ++x)
        paint(x, y, colour, opacity);
    }
  }

  void image(Box box, const Pixels& pixels) override {
    const Pixels fitted = pixels.resized(zoomed(box.height), zoomed(box.width));
    for (int64_t y = 0; y < fitted.height(); ++y) {
      for (int64_t x = 0; x < fitted.width(); ++x)
        paint(zoomed(box.x) + x, zoomed(box.y) + y, fitted.at(y, x), 1);
    }
  }

  void text(Point place, std::string_view text, TextStyle style) override {
    texts_.append(text).append("\n");
    const std::u32string characters = characters_of(text);
    const int64_t advance = zoomed(kLetterWidth), length = advance * std::ssize(characters) - kDot;
    const int64_t start = -length * static_cast<int>(style.anchor) / 2;
    for (int64_t along = 0; along < length; ++along) {
      for (int down = 0; down < kGlyphHeight * kDot; ++down) {
        if (!has_dot(characters[along / advance], down / kDot, along % advance / kDot)) continue;
        const int64_t u = start + along, v = down - kCapitalHeight * kDot / 2;
        paint(zoomed(place.x) + (style.reads_upwards ? v : u),
              zoomed(place.y) + (style.reads_upwards ? -u : v), style.colour, 1);
      }
    }
  }

  std::string file(std::string_view title) const { return pixels_.png(title, texts_); }

 private:
  static int64_t zoomed(double length) { return std::lround(length * kZoom); }

  void paint(int64_t x, int64_t y, Colour colour, double opacity) {
    if (x < 0 || y < 0 || x >= pixels_.width() || y >= pixels_.height() || opacity <= 0) return;
    pixels_.at(y, x) = blend(pixels_.at(y, x), colour, std::min(opacity, 1.0));
  }

  /// All within `radius` of the line, with a soft edge. It goes in short pieces, since the box
  /// around a long slanted line is mostly empty.
  void stroke(Point from, Point to, Colour colour, double radius) {
    const double dx = to.x - from.x, dy = to.y - from.y, square = dx * dx + dy * dy;
    if (std::min(std::abs(dx), std::abs(dy)) > 8) {
      const Point middle{from.x + dx / 2, from.y + dy / 2};
      stroke(from, middle, colour, radius);
      return stroke(middle, to, colour, radius);
    }
    const double reach = radius + 1;
    for (int64_t y = zoomed(std::min(from.y, to.y) - reach);
         y <= zoomed(std::max(from.y, to.y) + reach); ++y) {
      for (int64_t x = zoomed(std::min(from.x, to.x) - reach);
           x <= zoomed(std::max(from.x, to.x) + reach); ++x) {
        const double u = (x + 0.5) / kZoom - from.x, v = (y + 0.5) / kZoom - from.y;
        const double along = square == 0 ? 0 : std::clamp((u * dx + v * dy) / square, 0.0, 1.0);
        paint(x, y, colour, (radius - std::hypot(u - along * dx, v - along * dy)) * kZoom + 0.5);
      }
    }
  }

  Pixels pixels_{0, 0};
  std::string texts_;
};

}  // namespace

std::string as_png(const Content& content) {
  Png png;
  draw(content, png);
  return png.file(content.title);
}

}  // namespace keen::detail::plot
