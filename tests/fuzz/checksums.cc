#include "tests/fuzz/checksums.h"

#include <zlib.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace keen::fuzz {
namespace {

/// Zero past the end.
template <class T>
size_t read(const std::string& bytes, size_t at) {
  T value = 0;
  if (at + sizeof(T) <= bytes.size()) std::memcpy(&value, &bytes[at], sizeof(T));
  return value;
}

template <class T>
void write(std::string& bytes, size_t at, T value) {
  if (at + sizeof(T) <= bytes.size()) std::memcpy(&bytes[at], &value, sizeof(T));
}

uint32_t crc_of(std::string_view bytes, uint32_t before = 0) {
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

z_stream stream_of(std::string_view bytes) {
  z_stream stream{};
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  return stream;
}

/// Of as much as can be inflated.
uint32_t crc_of_deflated(std::string_view bytes) {
  z_stream stream = stream_of(bytes);
  inflateInit2(&stream, -MAX_WBITS);
  uint32_t crc = 0;
  for (int status = Z_OK; status == Z_OK;) {
    std::array<char, 4096> block{};
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    status = inflate(&stream, Z_NO_FLUSH);
    crc = crc_of({block.data(), block.size() - stream.avail_out}, crc);
  }
  inflateEnd(&stream);
  return crc;
}

}  // namespace

std::string mended_graph(std::string bytes) {
  constexpr size_t kChecksum = 12;
  constexpr size_t kLength = 16;
  constexpr size_t kBody = 64;
  if (bytes.size() < kBody) return bytes;
  write<uint64_t>(bytes, kLength, bytes.size());
  const std::string_view all = bytes;
  write(bytes, kChecksum, crc_of(all.substr(kLength, kBody - kLength), crc_of(all.substr(kBody))));
  return bytes;
}

std::string mended_zip(std::string bytes) {
  for (size_t entry = 0; (entry = bytes.find("PK\1\2", entry)) != std::string::npos; ++entry) {
    const size_t local = read<uint32_t>(bytes, entry + 42);
    const size_t start =
        local + 30 + read<uint16_t>(bytes, local + 26) + read<uint16_t>(bytes, local + 28);
    if (start > bytes.size()) continue;
    const auto data = std::string_view(bytes).substr(start, read<uint32_t>(bytes, entry + 20));
    const bool is_deflated = read<uint16_t>(bytes, entry + 10) == Z_DEFLATED;
    const uint32_t crc = is_deflated ? crc_of_deflated(data) : crc_of(data);
    write(bytes, entry + 16, crc);
    write(bytes, local + 14, crc);
  }
  return bytes;
}

std::string gzipped(const std::string& bytes) {
  constexpr int kGzip = 16;
  z_stream stream = stream_of(bytes);
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzip + 9, 1, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace keen::fuzz
