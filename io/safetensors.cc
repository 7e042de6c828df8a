// A safetensors file is the length of its header in 8 bytes, the header, which is JSON, and the
// elements. The header gives each tensor's dtype, shape and range of bytes, and the ranges must
// cover the rest of the file exactly. All numbers are little-endian.

#include <keen/io/safetensors.h>

#include <fmt/ranges.h>
#include <keen/core/geometry.h>
#include <keen/core/storage.h>
#include <keen/device/backend.h>
#include <keen/io/elements.h>
#include <keen/io/formats.h>
#include <keen/io/json.h>
#include <keen/io/limits.h>
#include <keen/io/packed_entries.h>

#include <algorithm>
#include <array>

namespace keen::detail {
namespace {

constexpr size_t kLengthBytes = 8;
constexpr std::string_view kMetadataKey = "__metadata__";

/// In the order of Dtype.
constexpr std::array<std::string_view, kDtypeCount> kDtypeNames = {
    "F32", "F64", "I64", "I32", "U8",  "BOOL",    "F16",    "BF16",
    "I16", "I8",  "U16", "U32", "U64", "F8_E4M3", "F8_E5M2"};

struct Record {
  std::string_view name;
  Dtype dtype;
  Shape shape;
  uint64_t begin = 0;
  uint64_t end = 0;
};

std::string_view header_text(const MappedFile& file) {
  uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  const std::string_view rest = file.bytes().substr(kLengthBytes);
  if (length > rest.size()) {
    file.fail("the file is cut short: its header claims {} bytes, but only {} follow", length,
              rest.size());
  }
  if (length > limits::kSafetensorsHeaderBytes) {
    file.fail("its header has {} bytes, and the format allows {}", length,
              limits::kSafetensorsHeaderBytes);
  }
  return rest.substr(0, length);
}

Record read_record(const FileName& file, const Json& entry) {
  const std::string what = "tensor " + in_quotes(entry.key);
  const auto counts = [&](const char* field) {
    const Json& list = entry[field];
    std::vector<uint64_t> values;
    for (const Json& item : list.items) {
      if (item.kind == Json::kCount) values.push_back(item.count);
    }
    if (list.kind != Json::kList || values.size() != list.items.size()) {
      file.fail("{} needs a list of whole numbers from 0 as its \"{}\"", what, field);
    }
    return values;
  };

  if (entry["dtype"].kind != Json::kText) file.fail("{} has no \"dtype\"", what);
  const auto* name = std::ranges::find(kDtypeNames, entry["dtype"].text);
  if (name == kDtypeNames.end()) {
    file.fail("{} has the dtype {}, which Keen does not have", what,
              in_quotes(entry["dtype"].text));
  }
  const auto dtype = static_cast<Dtype>(name - kDtypeNames.begin());
  const Shape shape = checked_shape(file, what, counts("shape"));
  const std::vector<uint64_t> range = counts("data_offsets");
  const uint64_t bytes = product(shape).value() * element_size(dtype);
  if (range.size() != 2 || range[0] > range[1] || range[1] - range[0] != bytes) {
    file.fail("{} claims {} {}, which is {} bytes, but its offsets are [{}]", what, dtype, shape,
              bytes, fmt::join(range, ", "));
  }
  return {entry.key, dtype, shape, range[0], range[1]};
}

void read_metadata(const FileName& file, const Json& entry, StateDict& state) {
  if (entry.kind != Json::kObject && entry.kind != Json::kNull) {
    file.fail("its {} is not a JSON object", kMetadataKey);
  }
  for (const Json& item : entry.items) {
    if (item.kind != Json::kText) file.fail("the metadata {} is not text", in_quotes(item.key));
    state.set_metadata(item.key, item.text);
  }
}

template <class Key>
std::vector<Record*> sorted_by(std::vector<Record>& records, const Key& key) {
  std::vector<Record*> sorted;
  sorted.reserve(records.size());
  for (Record& record : records) sorted.push_back(&record);
  std::ranges::sort(sorted, {}, [&](Record* record) { return std::pair(key(*record), record); });
  return sorted;
}

void check_ranges(const FileName& file, std::vector<Record>& records, uint64_t bytes) {
  uint64_t covered = 0;
  std::string_view previous;
  const auto range = [](const Record& record) { return std::pair(record.begin, record.end); };
  for (const Record* record : sorted_by(records, range)) {
    if (record->end > bytes) {
      file.fail("the file is cut short: tensor {} ends at byte {} of the data, which has {}",
                in_quotes(record->name), record->end, bytes);
    }
    if (record->begin < covered) {
      file.fail("the tensors {} and {} overlap", in_quotes(previous), in_quotes(record->name));
    }
    if (record->begin > covered) {
      file.fail("the {} bytes before tensor {} belong to no tensor", record->begin - covered,
                in_quotes(record->name));
    }
    covered = record->end;
    previous = record->name;
  }
  if (covered < bytes)
    file.fail("the file goes on for {} bytes after its tensors", bytes - covered);
}

std::string header_for(const FileName& file, const std::vector<Record>& records,
                       const StateDict::Metadata& metadata) {
  std::vector<std::string> members;
  members.reserve(std::max(metadata.size(), records.size() + 1));
  for (const auto& [key, value] : metadata) {
    members.push_back(json_string(file, key) + ":" + json_string(file, value));
  }
  if (!members.empty()) {
    members = {fmt::format("\"{}\":{{{}}}", kMetadataKey, fmt::join(members, ","))};
  }
  for (const Record& record : records) {
    if (record.name == kMetadataKey) file.fail("the format reserves the name {}", kMetadataKey);
    members.push_back(fmt::format(
        R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", json_string(file, record.name),
        kDtypeNames[static_cast<size_t>(record.dtype)], record.shape, record.begin, record.end));
  }
  std::string text = fmt::format("{{{}}}", fmt::join(members, ","));
  // The elements start on a cache line.
  text.append(63 - (kLengthBytes + text.size() + 63) % 64, ' ');
  if (text.size() > limits::kSafetensorsHeaderBytes) {
    file.fail("its header would have {} bytes, and the format allows {}", text.size(),
              limits::kSafetensorsHeaderBytes);
  }
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{text.size()});
  return text.insert(0, length.data(), length.size());
}

}  // namespace

void write_safetensors(const char* op, const StateDict& state, const std::string& path) {
  check_savable(op, state);
  const StateDict plain = with_packed_bytes(op, state);
  std::vector<Record> records;
  records.reserve(plain.size());
  for (const auto& [name, tensor] : plain)
    records.push_back({name, tensor.dtype(), tensor.sizes()});

  // The format allows no padding, so the widest elements go first to keep all of them aligned.
  const std::vector<Record*> in_file =
      sorted_by(records, [](const Record& record) { return -info(record.dtype).size; });
  uint64_t offset = 0;
  for (Record* record : in_file) {
    record->begin = offset;
    record->end = offset += byte_count(plain[record->name]);
  }

  const std::string header = header_for({op, path}, records, plain.metadata());
  AtomicFile file({op, path});
  file.write(header);
  for (const Record* record : in_file) write_elements(file, plain[record->name]);
  file.commit();
}

StateDict read_safetensors(const char* op, const std::string& path) {
  return read_safetensors(std::make_shared<MappedFile>(FileName{op, path}));
}

StateDict read_safetensors(const std::shared_ptr<MappedFile>& file) {
  expect_format(*file, Format::kSafetensors);
  const std::string_view text = header_text(*file);
  const Json header = parse_json_object(*file, "its header", text);
  StateDict state;
  std::vector<Record> records;
  records.reserve(header.items.size());
  for (const Json& entry : header.items) {
    if (entry.key == kMetadataKey) {
      read_metadata(*file, entry, state);
    } else {
      records.push_back(read_record(*file, entry));
    }
  }
  limits::check_tensor_count(*file, records.size());
  const size_t start = kLengthBytes + text.size();
  check_ranges(*file, records, file->bytes().size() - start);
  for (const Record& record : records) {
    state[record.name] = tensor_in_file(file, start + record.begin, record.shape, record.dtype);
  }
  return with_quantized_tensors(*file, state);
}

}  // namespace keen::detail
