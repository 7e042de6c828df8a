// A PNG file is a signature and chunks: a header, the deflated rows, and an end. All numbers are
// big-endian.

#include <keen/io/png_writer.h>

#include <keen/core/fail.h>
#include <zlib.h>

namespace keen::detail {
namespace {

void append_big_endian(std::string& bytes, uint32_t value) {
  for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(value >> shift);
}

void append_chunk(std::string& file, std::string_view type, std::string_view data) {
  append_big_endian(file, data.size());
  const size_t start = file.size();
  file.append(type).append(data);
  append_big_endian(file,
                    crc32_z(0, reinterpret_cast<const Bytef*>(&file[start]), file.size() - start));
}

/// Each byte less that of the pixel to its left, which makes a smooth picture compress.
std::vector<uint8_t> filtered_rows(std::span<const uint8_t> bytes, size_t row_size,
                                   size_t channels) {
  constexpr uint8_t kSubFilter = 1;
  std::vector<uint8_t> rows;
  rows.reserve(bytes.size() + bytes.size() / row_size);
  for (size_t row = 0; row < bytes.size(); row += row_size) {
    rows.push_back(kSubFilter);
    for (size_t i = 0; i < row_size; ++i)
      rows.push_back(bytes[row + i] - (i < channels ? 0 : bytes[row + i - channels]));
  }
  return rows;
}

std::string deflated(const std::vector<uint8_t>& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string result(size, '\0');
  const int status = compress2(reinterpret_cast<Bytef*>(result.data()), &size, bytes.data(),
                               bytes.size(), Z_BEST_SPEED);
  if (status != Z_OK) fail(ErrorKind::kMemory, "encode_png", "zlib failed: {}", zError(status));
  result.resize(size);
  return result;
}

}  // namespace

std::string encode_png(const Tensor& pixels) {
  return encode_png(pixels.to_vector<uint8_t>(), pixels.size(1), pixels.size(2));
}

std::string encode_png(std::span<const uint8_t> bytes, size_t width, size_t channels,
                       const std::vector<PngText>& texts) {
  constexpr char kBitDepth = 8;
  constexpr char kGrey = 0, kRgb = 2, kRgba = 6;
  std::string header;
  append_big_endian(header, width);
  append_big_endian(header, bytes.size() / (width * channels));
  header += {kBitDepth, channels == 1 ? kGrey : channels == 3 ? kRgb : kRgba};
  header.append(3, '\0');  // The only compression, the only set of filters, and no interlacing.

  std::string file = "\x89PNG\r\n\x1a\n";
  append_chunk(file, "IHDR", header);
  for (const auto& [keyword, text] : texts) {
    // The keyword's end, two bytes for no compression, and no language or translated keyword.
    if (!text.empty())
      append_chunk(file, "iTXt", std::string(keyword).append(5, '\0').append(text));
  }
  append_chunk(file, "IDAT", deflated(filtered_rows(bytes, width * channels, channels)));
  append_chunk(file, "IEND", "");
  return file;
}

}  // namespace keen::detail
