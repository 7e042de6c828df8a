#include <keen/io/plot/pixels.h>

#include <keen/io/png_writer.h>

#include <algorithm>
#include <cmath>

namespace keen::detail::plot {

Colour blend(Colour from, Colour to, double share) {
  for (size_t i = 0; i < from.size(); ++i)
    from[i] = static_cast<uint8_t>(std::lround(from[i] + (to[i] - from[i]) * share));
  return from;
}

double brightness(Colour colour) {
  return (0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]) / 255;
}

Colour ink_on(Colour background) { return brightness(background) > 0.5 ? Colour{} : kWhite; }

Colour series_colour(size_t index) {
  // Each shows on white and on black.
  constexpr std::array<Colour, 8> kColours = {{{40, 125, 210},
                                               {235, 125, 20},
                                               {45, 160, 90},
                                               {215, 60, 75},
                                               {150, 100, 205},
                                               {20, 170, 180},
                                               {220, 105, 180},
                                               {150, 140, 40}}};
  return kColours[index % kColours.size()];
}

Colour heat_colour(double share) {
  constexpr std::array<Colour, 5> kStops = {
      {{22, 18, 66}, {38, 82, 150}, {30, 150, 150}, {125, 205, 100}, {250, 238, 90}}};
  const double at = std::clamp(share, 0.0, 1.0) * (kStops.size() - 1);
  const size_t stop = std::min(static_cast<size_t>(at), kStops.size() - 2);
  return blend(kStops[stop], kStops[stop + 1], at - static_cast<double>(stop));
}

Pixels Pixels::resized(int64_t height, int64_t width) const {
  const auto sources = [](int64_t at, int64_t size, int64_t old_size) {
    const int64_t first = at * old_size / size;
    return std::pair(first, std::max(first + 1, (at + 1) * old_size / size));
  };
  Pixels result(height, width);
  for (int64_t row = 0; row < height; ++row) {
    const auto [top, bottom] = sources(row, height, height_);
    for (int64_t column = 0; column < width; ++column) {
      const auto [left, right] = sources(column, width, width_);
      for (size_t channel = 0; channel < kWhite.size(); ++channel) {
        int64_t sum = 0;
        for (int64_t y = top; y < bottom; ++y) {
          for (int64_t x = left; x < right; ++x) sum += at(y, x)[channel];
        }
        result.at(row, column)[channel] = sum / ((bottom - top) * (right - left));
      }
    }
  }
  return result;
}

std::string Pixels::png(std::string_view title, std::string_view description) const {
  static_assert(sizeof(Colour) == 3);
  return encode_png({reinterpret_cast<const uint8_t*>(colours_.data()), colours_.size() * 3},
                    width_, 3, {{"Title", title}, {"Description", description}});
}

}  // namespace keen::detail::plot
