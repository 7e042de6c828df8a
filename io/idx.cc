// An IDX file is two zero bytes, a code for the type, the rank, a 32-bit size for each dimension
// and then the elements. All numbers are big-endian.

#include <keen/io/idx.h>

#include <keen/core/fail.h>
#include <keen/device/backend.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <memory>
#include <system_error>

namespace keen {
namespace {

using Bytes = std::vector<unsigned char>;

/// A file that may be gzipped, as its first bytes say.
class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path), file_(gzopen(path.c_str(), "rb")) {
    if (file_ == nullptr) refuse(std::generic_category().message(errno));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    detail::fail(ErrorKind::kFile, "load_idx", "{}: {}", path_, cause);
  }

  /// Fewer than `count` only at the end of the file. The buffer grows with what has been read, so a
  /// damaged header cannot ask for more memory than the file fills.
  Bytes read(size_t count) {
    constexpr size_t kChunk = size_t{1} << 20;
    Bytes bytes;
    while (bytes.size() < count) {
      const size_t had = bytes.size();
      const size_t wanted = std::min(kChunk, count - had);
      bytes.resize(had + wanted);
      const int got = gzread(file_.get(), &bytes[had], static_cast<unsigned>(wanted));
      check_stream();
      bytes.resize(had + got);
      if (bytes.size() < had + wanted) break;
    }
    return bytes;
  }

  Bytes read_all_of(size_t count, const char* what) {
    Bytes bytes = read(count);
    if (bytes.size() < count) {
      refuse(fmt::format("the file is cut short: it has {} of the {} bytes of {}", bytes.size(),
                         count, what));
    }
    return bytes;
  }

 private:
  struct Closer {
    void operator()(gzFile file) const { gzclose(file); }
  };

  void check_stream() const {
    const int system_error = errno;
    int code = Z_OK;
    const std::string_view message = gzerror(file_.get(), &code);
    if (code == Z_ERRNO) refuse(std::generic_category().message(system_error));
    if (code == Z_BUF_ERROR) refuse("the file is cut short: its gzip stream does not end");
    // zlib puts the path before its message.
    if (code != Z_OK) {
      refuse(
          fmt::format("the gzip stream is damaged: {}", message.substr(message.rfind(": ") + 2)));
    }
  }

  std::string path_;
  std::unique_ptr<gzFile_s, Closer> file_;
};

template <class T>
T from_big_endian(const unsigned char* bytes) {
  std::array<unsigned char, sizeof(T)> native{};
  std::copy_n(bytes, sizeof(T), native.begin());
  if constexpr (std::endian::native == std::endian::little) std::ranges::reverse(native);
  return std::bit_cast<T>(native);
}

template <class T>
Tensor read_elements(Reader& reader, const Shape& shape) {
  double total = sizeof(T);
  for (const Dim size : shape) total *= std::max(1.0, static_cast<double>(size.value()));
  if (total > 0x1p60)
    reader.refuse(fmt::format("the header's shape {} is impossibly large", shape));
  size_t count = 1;
  for (const Dim size : shape) count *= size.value();

  const Bytes bytes = reader.read_all_of(count * sizeof(T), "its elements");
  // Reading to the end is also what makes zlib compare the checksum.
  if (!reader.read(1).empty()) {
    reader.refuse(fmt::format("the file goes on after the {} elements of its header", shape));
  }
  Tensor result = detail::allocate_tensor(shape, kDtypeOf<T>);
  T* out = detail::elements<T>(result);
  for (size_t i = 0; i < count; ++i) out[i] = from_big_endian<T>(&bytes[i * sizeof(T)]);
  return result;
}

}  // namespace

Tensor load_idx(const std::string& path) {
  Reader reader(path);
  const Bytes magic = reader.read_all_of(4, "an IDX header");
  const std::string not_idx = fmt::format("not an IDX file: it starts with the bytes {:08x}",
                                          from_big_endian<uint32_t>(magic.data()));
  if (magic[0] != 0 || magic[1] != 0) reader.refuse(not_idx);
  if (magic[3] > kMaxRank)
    reader.refuse(fmt::format("{}, or it has over {} dimensions", not_idx, kMaxRank));
  const Bytes sizes = reader.read_all_of(size_t{4} * magic[3], "its sizes");
  Shape shape;
  for (size_t i = 0; i < sizes.size(); i += 4)
    shape.push_back(from_big_endian<uint32_t>(&sizes[i]));
  switch (magic[2]) {
    case 0x08: return read_elements<uint8_t>(reader, shape);
    case 0x09: return read_elements<int8_t>(reader, shape);
    case 0x0B: return read_elements<int16_t>(reader, shape);
    case 0x0C: return read_elements<int32_t>(reader, shape);
    case 0x0D: return read_elements<float>(reader, shape);
    case 0x0E: return read_elements<double>(reader, shape);
    default: reader.refuse(not_idx);
  }
}

}  // namespace keen
