#pragma once

// What SVG and PNG have in common. Places are in pixels, from the upper left corner.

#include <keen/io/plot/content.h>

#include <span>
#include <string_view>

namespace keen::detail::plot {

/// The room that a character takes, on either kind of canvas.
inline constexpr double kLetterWidth = 8, kLetterHeight = 14;

struct Box {
  double x;
  double y;
  double width;
  double height;
};

/// Which part of a text's middle line is at the place given.
enum class Anchor : uint8_t { kStart, kMiddle, kEnd };

struct TextStyle {
  Anchor anchor = Anchor::kMiddle;
  bool reads_upwards = false;
  Colour colour = kInk;
};

class Canvas {
 public:
  virtual ~Canvas() = default;

  /// Comes first, and makes the canvas white.
  virtual void start(double width, double height) = 0;
  virtual void line(std::span<const Point> points, Colour colour, double thickness) = 0;
  virtual void dot(Point centre, Colour colour) = 0;
  virtual void fill(Box box, Colour colour, double opacity) = 0;
  virtual void image(Box box, const Pixels& pixels) = 0;
  virtual void text(Point place, std::string_view text, TextStyle style) = 0;
};

inline constexpr double kDotRadius = 2.5;

void draw(const Content& content, Canvas& canvas);

}  // namespace keen::detail::plot
