#pragma once

#include <keen/core/tensor.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace keen::detail {

/// The bytes of a PNG file. `pixels` is uint8 [height, width, channels] and not empty, with 1
/// (grey), 3 (RGB) or 4 (RGBA) channels, and under 2^31 elements.
std::string encode_png(const Tensor& pixels);

/// UTF-8 that a file keeps beside its pixels, unless it is empty.
struct PngText {
  std::string_view keyword;
  std::string_view text;
};

/// The same from the pixels' bytes, row by row.
std::string encode_png(std::span<const uint8_t> bytes, size_t width, size_t channels,
                       const std::vector<PngText>& texts = {});

}  // namespace keen::detail
