// An npy file is a magic string, a version, the length of its header, the header, and the elements.
// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
//
// The elements are copied and not mapped, since NumPy saves over a file in place.

#include <keen/io/npy.h>

#include <fmt/ranges.h>
#include <keen/core/geometry.h>
#include <keen/core/storage.h>
#include <keen/device/backend.h>
#include <keen/io/elements.h>
#include <keen/io/json.h>
#include <keen/io/limits.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace keen::detail {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

/// In the order of Dtype. Empty where NumPy has none.
constexpr std::array<std::string_view, kDtypeCount> kTypeCodes = {
    "f4", "f8", "i8", "i4", "u1", "b1", "f2", "", "i2", "i1", "u2", "u4", "u8", "", ""};

struct Foreign {
  /// The letters of its type codes.
  std::string_view kinds;
  const char* name;
  const char* remedy;
};

constexpr Foreign kForeign[] = {
    {"c", "complex numbers", "np.stack([a.real, a.imag], -1)"},
    {"f", "floats of a width that Keen does not have", "a.astype(np.float64)"},
    {"SUa", "strings", "their numbers, np.unique(a, return_inverse=True)[1]"},
    {"O", "pickled Python objects", "np.array(a.tolist(), np.float32), or an array for each"},
    {"Mm", "dates or durations", "a.astype(np.int64)"},
    {"V", "raw bytes, which is how NumPy writes bfloat16 and float8", "a.astype(np.float32)"},
};

struct Layout {
  Dtype dtype = kFloat32;
  bool is_big_endian = false;
  bool is_column_major = false;
  Shape shape;
};

class HeaderParser {
 public:
  HeaderParser(const FileName& file, std::string_view text)
      : file_(file), text_(text), rest_(text) {}

  Layout parse() {
    std::vector<std::string_view> wanted = {"descr", "fortran_order", "shape"};
    expect("{");
    while (!take("}")) {
      const std::string_view key = string();
      if (std::erase(wanted, key) == 0) malformed();
      expect(":");
      if (key == "descr") read_type();
      if (key == "fortran_order") read_order();
      if (key == "shape") read_shape();
      end_item("}");
    }
    skip_blanks();
    if (!wanted.empty() || !rest_.empty()) malformed();
    return layout_;
  }

 private:
  void read_type() {
    if (is_next("[")) {
      file_.fail(
          "it holds a structured array; in Python, save each field by itself, as in "
          "np.savez(path, **{{name: a[name] for name in a.dtype.names}})");
    }
    const std::string_view type = string();
    const std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.empty()) malformed();
    if (const auto* found = std::ranges::find(kTypeCodes, code); found != kTypeCodes.end()) {
      layout_.dtype = static_cast<Dtype>(found - kTypeCodes.begin());
      layout_.is_big_endian = type[0] == '>';
      return;
    }
    for (const auto& [kinds, name, remedy] : kForeign) {
      if (kinds.find(code[0]) == std::string_view::npos) continue;
      file_.fail("its dtype {} holds {}; in Python, save {}", in_quotes(type), name, remedy);
    }
    file_.fail("its dtype {} is unknown", in_quotes(type));
  }

  void read_order() {
    layout_.is_column_major = take("True");
    if (!layout_.is_column_major) expect("False");
  }

  void read_shape() {
    std::vector<uint64_t> sizes;
    expect("(");
    while (!take(")")) {
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), sizes.emplace_back());
      if (error != std::errc()) malformed();
      rest_.remove_prefix(end - rest_.data());
      take("L");  // Python 2's long integers.
      end_item(")");
    }
    layout_.shape = checked_shape(file_, "the array", sizes);
  }

  std::string_view string() {
    if (!is_next("'") && !is_next("\"")) malformed();
    const size_t end = rest_.find(rest_[0], 1);
    if (end == std::string_view::npos) malformed();
    const std::string_view inside = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return inside;
  }

  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool is_next(std::string_view token) {
    skip_blanks();
    return rest_.starts_with(token);
  }

  bool take(std::string_view token) {
    if (!is_next(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) malformed();
  }

  void end_item(std::string_view closer) {
    if (!is_next(closer)) expect(",");
  }

  [[noreturn]] void malformed() const {
    file_.fail("its header is malformed at its byte {}: {}", text_.size() - rest_.size(),
               in_quotes(text_.substr(0, text_.find_last_not_of(" \n") + 1)));
  }

  const FileName& file_;
  std::string_view text_;
  std::string_view rest_;
  Layout layout_;
};

/// Takes the header's bytes off `left`.
Layout read_header(const FileName& file, uint64_t& left, const ByteSource& source) {
  const auto take = [&](size_t count) {
    if (count > left) {
      file.fail("the file is cut short: its header needs {} more bytes, but only {} follow", count,
                left);
    }
    if (count > limits::kNpyHeaderBytes)
      file.fail("its header has {} bytes, and the limit is {}", count, limits::kNpyHeaderBytes);
    std::string bytes(count, '\0');
    source(bytes.data(), count);
    left -= count;
    return bytes;
  };
  if (take(kMagic.size()) != kMagic) file.fail("it is not an npy file");
  const auto version = static_cast<uint8_t>(take(2)[0]);
  if (version < 1 || version > 3)
    file.fail("it has version {} of the npy format, and Keen reads 1 to 3", version);
  const std::string length_bytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return HeaderParser(file, take(length)).parse();
}

void swap_bytes(const Tensor& tensor) {
  char* element = elements<char>(tensor);
  const int64_t size = tensor.element_size();
  for (int64_t left = tensor.numel(); left > 0; --left, element += size)
    std::reverse(element, element + size);
}

/// `stored` has the right shape, but its elements lie in column-major order.
Tensor to_row_major(const Tensor& stored) {
  Shape reversed = stored.sym_sizes();
  std::ranges::reverse(reversed);
  Shape strides = row_major_strides(reversed);
  std::ranges::reverse(strides);
  const Tensor result = allocate_tensor(sizes_of(stored), stored.dtype());
  read_elements(new_alias(header_of(stored), sizes_of(stored), strides, 0), stored.dtype(),
                elements<char>(result));
  return result;
}

}  // namespace

Tensor read_npy(const FileName& file, uint64_t size, const ByteSource& source) {
  const Layout layout = read_header(file, size, source);
  const uint64_t bytes = product(layout.shape).value() * element_size(layout.dtype);
  if (bytes > size) {
    file.fail(
        "the file is cut short: its header claims {} {}, which is {} bytes, but only {} follow",
        layout.dtype, layout.shape, bytes, size);
  }
  if (bytes < size) file.fail("the file goes on for {} bytes after its array", size - bytes);
  const Tensor tensor = allocate_tensor(layout.shape, layout.dtype);
  if (bytes == 0) return tensor;
  source(elements<char>(tensor), bytes);
  if (layout.is_big_endian) swap_bytes(tensor);
  mend_bools(tensor);
  return layout.is_column_major ? to_row_major(tensor) : tensor;
}

Tensor read_npy(const MappedFile& file) {
  const char* next = file.data();
  return read_npy(file, file.bytes().size(), [&](char* buffer, size_t count) {
    std::memcpy(buffer, next, count);
    next += count;
  });
}

std::string npy_header(const char* op, std::string_view what, const Tensor& tensor) {
  const std::string_view code = kTypeCodes[static_cast<size_t>(tensor.dtype())];
  if (code.empty()) {
    fail(ErrorKind::kDtype, op,
         "{} is {}, which NumPy does not have; convert it with to(kFloat32), or save it as "
         ".safetensors",
         what, tensor.dtype());
  }
  const Ints sizes = tensor.sizes();
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 tensor.element_size() == 1 ? '|' : '<', code,
                                 fmt::join(sizes, ", "), sizes.size() == 1 ? "," : "");
  // The header ends in a newline, and the elements start on a multiple of 64 bytes.
  constexpr size_t kPrefixBytes = kMagic.size() + 4;
  text.append(63 - (kPrefixBytes + text.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length{1, 0, static_cast<char>(text.size()),
                                       static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

void write_npy(const FileName& name, const Tensor& tensor) {
  const std::string header = npy_header(name.op, "the tensor", tensor);
  AtomicFile file(name);
  file.write(header);
  write_elements(file, tensor);
  file.commit();
}

}  // namespace keen::detail
