// A GGUF file is "GGUF", a version, the counts of tensors and of keys, the keys with their typed
// values, each tensor's name, sizes (innermost first), type and offset, and then the aligned
// elements. Versions 2 and 3 are laid out alike.

#include <keen/io/gguf.h>

#include <keen/io/elements.h>
#include <keen/io/json.h>
#include <keen/io/limits.h>
#include <keen/ops/packed.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <variant>

namespace keen::detail {
namespace {

struct ElementType {
  uint32_t number;
  const char* name;
  /// Neither for a type that Keen does not read.
  std::variant<std::monostate, Dtype, Quantization> meaning = {};
};

constexpr ElementType kElementTypes[] = {{0, "F32", kFloat32},
                                         {1, "F16", kFloat16},
                                         {2, "Q4_0", Quantization::kQ4_0},
                                         {3, "Q4_1"},
                                         {6, "Q5_0", Quantization::kQ5_0},
                                         {7, "Q5_1"},
                                         {8, "Q8_0", Quantization::kQ8_0},
                                         {9, "Q8_1"},
                                         {10, "Q2_K"},
                                         {11, "Q3_K"},
                                         {12, "Q4_K", Quantization::kQ4_K},
                                         {13, "Q5_K", Quantization::kQ5_K},
                                         {14, "Q6_K", Quantization::kQ6_K},
                                         {15, "Q8_K"},
                                         {16, "IQ2_XXS"},
                                         {17, "IQ2_XS"},
                                         {18, "IQ3_XXS"},
                                         {19, "IQ1_S"},
                                         {20, "IQ4_NL"},
                                         {21, "IQ3_S"},
                                         {22, "IQ2_S"},
                                         {23, "IQ4_XS"},
                                         {24, "I8", kInt8},
                                         {25, "I16", kInt16},
                                         {26, "I32", kInt32},
                                         {27, "I64", kInt64},
                                         {28, "F64", kFloat64},
                                         {29, "IQ1_M"},
                                         {30, "BF16", kBFloat16},
                                         {34, "TQ1_0"},
                                         {35, "TQ2_0"},
                                         {39, "MXFP4"},
                                         {40, "NVFP4"},
                                         {41, "Q1_0"}};

enum ValueType : uint8_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kFlag,
  kText,
  kList,
  kU64,
  kI64,
  kF64
};

/// Goes through the header.
class Cursor {
 public:
  explicit Cursor(const MappedFile& file) : file_(file), rest_(file.bytes()) {}

  uint64_t position() const { return file_.bytes().size() - rest_.size(); }

  template <class T>
  T number() {
    T value{};
    take(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }
  std::string_view text() { return take(number<uint64_t>()); }

  uint64_t count(const char* what, uint64_t most) {
    const auto claimed = number<uint64_t>();
    if (claimed > most) file_.fail("it claims {} {}, and the limit is {}", claimed, what, most);
    return claimed;
  }

  /// Appends a value as JSON.
  void value(uint32_t type, int depth, std::string& json) {
    switch (type) {
      case kU8: return append(number<uint8_t>(), json);
      case kI8: return append(number<int8_t>(), json);
      case kU16: return append(number<uint16_t>(), json);
      case kI16: return append(number<int16_t>(), json);
      case kU32: return append(number<uint32_t>(), json);
      case kI32: return append(number<int32_t>(), json);
      case kF32: return append(number<float>(), json);
      case kU64: return append(number<uint64_t>(), json);
      case kI64: return append(number<int64_t>(), json);
      case kF64: return append(number<double>(), json);
      case kFlag: return append(number<uint8_t>() != 0, json);
      case kText: json += mended_json_string(text()); return;
      case kList: return list(depth, json);
      default: file_.fail("its metadata has the unknown type {} before byte {}", type, position());
    }
  }

 private:
  std::string_view take(uint64_t bytes) {
    if (bytes > rest_.size()) {
      file_.fail("the file is cut short: its header needs {} bytes at byte {}, but only {} follow",
                 bytes, position(), rest_.size());
    }
    return std::exchange(rest_, rest_.substr(bytes)).substr(0, bytes);
  }

  template <class T>
  static void append(T number, std::string& json) {
    json += std::isfinite(static_cast<double>(number)) ? fmt::format("{}", number) : "null";
  }

  void list(int depth, std::string& json) {
    if (depth == limits::kGgufListDepth)
      file_.fail("its metadata has lists over {} deep", limits::kGgufListDepth);
    const auto type = number<uint32_t>();
    json += '[';
    for (auto left = number<uint64_t>(); left > 0; --left) {
      value(type, depth + 1, json);
      if (left > 1) json += ',';
    }
    json += ']';
  }

  const MappedFile& file_;
  std::string_view rest_;
};

struct Record {
  std::string_view name;
  Shape shape;
  const ElementType* type;
  uint64_t offset;
};

Record read_record(const FileName& file, Cursor& cursor) {
  const std::string_view name = cursor.text();
  const std::string what = "tensor " + in_quotes(name);
  const auto rank = cursor.number<uint32_t>();
  if (rank > kMaxRank)
    file.fail("{} has {} dimensions, and a tensor can have {}", what, rank, kMaxRank);
  std::vector<uint64_t> sizes(rank);
  for (size_t i = rank; i-- > 0;) sizes[i] = cursor.number<uint64_t>();
  const auto number = cursor.number<uint32_t>();
  const ElementType* type = std::ranges::find(kElementTypes, number, &ElementType::number);
  const bool is_known = type != std::end(kElementTypes);
  if (!is_known || type->meaning.index() == 0) {
    file.fail(
        "{} has the block type {}, which Keen does not read; it reads Q8_0, Q4_0, Q5_0, Q4_K, Q5_K "
        "and Q6_K",
        what, is_known ? type->name : std::to_string(number));
  }
  return {name, checked_shape(file, what, sizes), type, cursor.number<uint64_t>()};
}

Tensor tensor_of(const std::shared_ptr<MappedFile>& file, uint64_t start, const Record& record,
                 limits::Allowance& allowance) {
  const auto stored = [&](const Shape& shape, Dtype dtype) {
    const uint64_t bytes = product(shape).value() * element_size(dtype);
    const uint64_t room = file->bytes().size() - std::min<uint64_t>(start, file->bytes().size());
    if (bytes > 0 && (record.offset > room || bytes > room - record.offset)) {
      file->fail(
          "the file is cut short: tensor {} has {} bytes from byte {} of the data, which has {}",
          in_quotes(record.name), bytes, record.offset, room);
    }
    // Tensors may overlap, and each that is not aligned is a copy.
    allowance.take(bytes, "tensors");
    return tensor_in_file(file, start + record.offset, shape, dtype);
  };
  if (const Dtype* dtype = std::get_if<Dtype>(&record.type->meaning))
    return stored(record.shape, *dtype);

  const auto format = std::get<Quantization>(record.type->meaning);
  const int64_t block = layout_of(format).values;
  if (record.shape.empty() || record.shape.back().value() % block != 0) {
    file->fail("tensor {} is {}, but {} needs a last size that is a multiple of {}",
               in_quotes(record.name), record.shape, record.type->name, block);
  }
  const Dim rows = record.shape.size() > 1 ? record.shape[0] : Dim(1);
  return from_packed_bytes(
      stored({rows, rows_for(file->op, format, record.shape).row_bytes()}, kUInt8), format,
      record.shape);
}

}  // namespace

StateDict read_gguf(const std::shared_ptr<MappedFile>& file) {
  Cursor cursor(*file);
  cursor.number<uint32_t>();
  const auto version = cursor.number<uint32_t>();
  if (version != 0 && version % (1 << 24) == 0)
    file->fail("it is a big-endian GGUF file, which Keen does not read");
  if (version != 2 && version != 3)
    file->fail("it is GGUF of version {}, and Keen reads 2 and 3", version);
  const uint64_t tensors = cursor.count("tensors", limits::kTensors);
  const uint64_t keys = cursor.count("keys", limits::kGgufKeys);

  StateDict state;
  uint64_t alignment = 32;
  for (uint64_t i = 0; i < keys; ++i) {
    const std::string_view key = cursor.text();
    const auto type = cursor.number<uint32_t>();
    std::string value;
    if (type == kText)
      value = cursor.text();
    else
      cursor.value(type, 0, value);
    if (key == "general.alignment") {
      if (type != kU32) file->fail("its alignment {} is not a uint32", in_quotes(value));
      alignment = std::stoull(value);
      if (!std::has_single_bit(alignment))
        file->fail("its alignment {} is no power of two", in_quotes(value));
    }
    state.set_metadata(key, value);
    if (state.metadata().size() == i) file->fail("it has the key {} twice", in_quotes(key));
  }

  std::vector<Record> records;
  // NOLINTNEXTLINE(performance-inefficient-vector-operation): the file's count is not trusted yet.
  for (uint64_t i = 0; i < tensors; ++i) records.push_back(read_record(*file, cursor));
  const uint64_t start = (cursor.position() + alignment - 1) / alignment * alignment;
  limits::Allowance allowance(*file, file->bytes().size());
  for (const Record& record : records) {
    if (state.contains(record.name)) file->fail("it has tensor {} twice", in_quotes(record.name));
    if (record.offset % alignment != 0) {
      file->fail("tensor {} is at the offset {}, which is no multiple of the alignment {}",
                 in_quotes(record.name), record.offset, alignment);
    }
    state[record.name] = tensor_of(file, start, record, allowance);
  }
  return state;
}

}  // namespace keen::detail
