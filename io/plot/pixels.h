#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace keen::detail::plot {

/// Red, green and blue.
using Colour = std::array<uint8_t, 3>;

inline constexpr Colour kWhite = {255, 255, 255}, kInk = {34, 34, 34}, kFaint = {226, 226, 226};

/// `share` of the way from one to the other.
Colour blend(Colour from, Colour to, double share);
/// From 0 for black to 1 for white.
double brightness(Colour colour);
/// Black or white, whichever shows better on it.
Colour ink_on(Colour background);
Colour series_colour(size_t index);
/// A heat map's, which grows brighter from 0 to 1.
Colour heat_colour(double share);

class Pixels {
 public:
  Pixels(int64_t height, int64_t width, Colour colour = kWhite)
      : height_(height), width_(width), colours_(height * width, colour) {}

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }
  Colour& at(int64_t row, int64_t column) { return colours_[row * width_ + column]; }
  Colour at(int64_t row, int64_t column) const { return colours_[row * width_ + column]; }

  /// Pixels are repeated to grow, and averaged to shrink.
  Pixels resized(int64_t height, int64_t width) const;
  /// The bytes of a PNG file, which keeps `title` and `description` as text.
  std::string png(std::string_view title = "", std::string_view description = "") const;

 private:
  int64_t height_;
  int64_t width_;
  std::vector<Colour> colours_;
};

}  // namespace keen::detail::plot
