// A FlatBuffer cannot pass 2 GB, so the elements lie before it, and it has only their offsets.

#include <keen/io/graph/binary.h>

#include <document_generated.h>
#include <keen/core/geometry.h>
#include <keen/device/parallel.h>
#include <keen/io/elements.h>
#include <keen/io/graph/builder.h>
#include <keen/io/json.h>
#include <keen/io/limits.h>
#include <unistd.h>
#include <zlib.h>

namespace keen::detail::document {
namespace {

constexpr size_t kAlignment = 64;

struct FileHeader {
  std::array<char, 8> magic;
  uint32_t version;
  /// The CRC-32 of all that follows the header, and then of the rest of the header.
  uint32_t checksum;
  uint64_t file_bytes;
  uint64_t structure_offset;
  std::array<char, 32> unused;

  uint32_t finished(uint32_t of_body) const {
    constexpr size_t kFirst = offsetof(FileHeader, file_bytes);
    return crc32_z(of_body, reinterpret_cast<const Bytef*>(this) + kFirst,
                   sizeof(FileHeader) - kFirst);
  }
};
static_assert(sizeof(FileHeader) == kAlignment);

uint32_t checksum_of(std::string_view bytes) {
  constexpr int64_t kGrainBytes = 1 << 20;
  const int parts = threads_for(std::ssize(bytes), kGrainBytes);
  std::vector<uint32_t> sums(parts);
  run_parts(parts, [&](int part) {
    const Share share(std::ssize(bytes), parts, part);
    sums[part] = crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()) + share.begin,
                         share.end - share.begin);
  });
  for (int part = 1; part < parts; ++part) {
    const Share share(std::ssize(bytes), parts, part);
    sums[0] = crc32_combine(sums[0], sums[part], share.end - share.begin);
  }
  return sums[0];
}

class Writer {
 public:
  explicit Writer(AtomicFile& file) : file_(file) {}

  void write(const Block& block) {
    FileHeader header{};
    file_.write({reinterpret_cast<const char*>(&header), sizeof(header)});
    builder_.Finish(add(block));
    kMagic.copy(header.magic.data(), header.magic.size());
    header.version = kVersion;
    header.structure_offset = align();
    append({reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()});
    header.file_bytes = size_;
    header.checksum = header.finished(checksum_);
    if (pwrite(file_.descriptor(), &header, sizeof(header), 0) != sizeof(header))
      file_.fail_to("write it");
  }

 private:
  void append(std::string_view bytes) {
    file_.write(bytes);
    checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    size_ += bytes.size();
  }

  uint64_t align() {
    append(std::string(-size_ % kAlignment, '\0'));
    return size_;
  }

  template <class Item>
  auto add_all(const std::vector<Item>& items) {
    std::vector<decltype(add(items[0]))> offsets;
    offsets.reserve(items.size());
    for (const Item& item : items) offsets.push_back(add(item));
    return builder_.CreateVector(offsets);
  }

  flatbuffers::Offset<schema::Literal> add(const Literal& literal) {
    const bool is_dtype = literal.kind == Literal::kDtype;
    flatbuffers::Offset<flatbuffers::String> text;
    if (is_dtype || literal.kind == Literal::kText)
      text = builder_.CreateSharedString(
          is_dtype ? keen::to_string(static_cast<Dtype>(literal.bits)) : literal.text);
    flatbuffers::Offset<flatbuffers::Vector<flatbuffers::Offset<schema::Literal>>> items;
    if (!literal.items.empty()) items = add_all(literal.items);
    return schema::CreateLiteral(builder_, static_cast<schema::Kind>(literal.kind),
                                 is_dtype ? 0 : literal.bits, text, items);
  }

  flatbuffers::Offset<schema::Attribute> add(const Attribute& attribute) {
    const auto name = builder_.CreateSharedString(attribute.name);
    return schema::CreateAttribute(builder_, name, add(attribute.value));
  }

  flatbuffers::Offset<schema::Type> add(const Type& type) {
    const auto dtype = builder_.CreateSharedString(keen::to_string(type.dtype));
    return schema::CreateType(builder_, dtype, builder_.CreateVector(type.sizes));
  }

  flatbuffers::Offset<schema::Node> add(const Node& node) {
    // One node more would not take it past FlatBuffers' limit, where it would abort.
    if (builder_.GetSize() > 1U << 30) file_.fail("the graph has too many ops for one file");
    const uint64_t elements = node.elements.defined() ? align() : 0;
    if (node.elements.defined()) {
      ElementReader reader(file_.op, node.elements);
      for (std::string_view bytes = reader.next(); !bytes.empty(); bytes = reader.next())
        append(bytes);
    }
    const auto name = builder_.CreateSharedString(node.name);
    const auto operands = builder_.CreateVector(node.operands);
    const auto results = add_all(node.results);
    const auto attributes = add_all(node.attributes);
    const auto regions = add_all(node.regions);
    return schema::CreateNode(builder_, name, operands, results, attributes, regions,
                              builder_.CreateSharedString(node.place), elements);
  }

  flatbuffers::Offset<schema::Block> add(const Block& block) {
    const auto arguments = add_all(block.arguments);
    return schema::CreateBlock(builder_, arguments, add_all(block.nodes));
  }

  AtomicFile& file_;
  flatbuffers::FlatBufferBuilder builder_;
  uint64_t size_ = sizeof(FileHeader);
  uint32_t checksum_ = 0;
};

class Reader final : Complainer {
 public:
  explicit Reader(const std::shared_ptr<MappedFile>& file)
      : file_(file), allowance_(*file, file->bytes().size()) {}

  ir::Program read() {
    const std::string_view bytes = file_->bytes();
    if (bytes.size() < sizeof(header_))
      file_->fail("the file is cut short: it has only {} bytes", bytes.size());
    std::memcpy(&header_, bytes.data(), sizeof(header_));
    try {
      check_version(header_.version);
    } catch (const Error& error) {
      file_->fail("{}", error.cause());
    }
    if (header_.file_bytes != bytes.size()) {
      file_->fail("the file is {}: it has {} bytes, and its header says {}",
                  bytes.size() < header_.file_bytes ? "cut short" : "too long", bytes.size(),
                  header_.file_bytes);
    }
    if (const uint32_t sum = header_.finished(checksum_of(bytes.substr(sizeof(header_))));
        sum != header_.checksum)
      file_->fail("the file is damaged: its checksum is {:08x}, and its header says {:08x}", sum,
                  header_.checksum);

    const uint64_t start = header_.structure_offset;
    if (start < sizeof(header_) || start >= bytes.size() || start % kAlignment != 0 ||
        bytes.size() - start >= INT32_MAX)
      file_->fail("its header puts the graph at byte {} of {}", start, bytes.size());
    const auto* structure = reinterpret_cast<const uint8_t*>(bytes.data()) + start;
    const auto length = static_cast<uint32_t>(bytes.size() - start);
    // Many tables can point to one table, string or vector. The verifier bounds the visits to
    // tables by their own bytes, and the allowance bounds the copies of the rest.
    flatbuffers::Verifier verifier(structure, length, 4 * limits::kGraphDepth, length / 4);
    if (!schema::VerifyBlockBuffer(verifier)) file_->fail("its graph is not a valid FlatBuffer");
    const Block block = convert(*schema::GetBlock(structure));
    if (depth_of(block) > limits::kGraphDepth)
      file_->fail("the regions are nested too deeply: the limit is {}", limits::kGraphDepth);
    return build_program(block, *this);
  }

 private:
  [[noreturn]] void fail_at(size_t position, const std::string& cause) const override {
    file_->fail("node {}: {}", position, cause);
  }

  std::string text_of(const flatbuffers::String* text) {
    if (text == nullptr) return "";
    allowance_.take(text->size(), "strings");
    return text->str();
  }

  Dtype dtype_named(const std::string& name) const {
    for (size_t i = 0; i < kDtypeCount; ++i) {
      if (name == kDtypes[i].name) return static_cast<Dtype>(i);
    }
    fail_at(nodes_, "the dtype " + in_quotes(name) + " is unknown");
  }

  template <class Table>
  auto convert_all(const flatbuffers::Vector<flatbuffers::Offset<Table>>* tables) {
    std::vector<decltype(convert(*tables->Get(0)))> items;
    for (uint32_t i = 0; tables != nullptr && i < tables->size(); ++i)
      items.push_back(convert(*tables->Get(i)));
    return items;
  }

  Literal convert(const schema::Literal& table) {
    Literal literal{static_cast<Literal::Kind>(table.kind()), table.bits(), text_of(table.text()),
                    convert_all(table.items())};
    if (literal.kind == Literal::kDtype)
      literal.bits = static_cast<int64_t>(dtype_named(literal.text));
    return literal;
  }

  Attribute convert(const schema::Attribute& table) {
    return {text_of(table.name()), convert(*table.value())};
  }

  Type convert(const schema::Type& table) {
    if (table.sizes()->size() > kMaxRank)
      fail_at(nodes_, fmt::format("a tensor can have only {} dimensions", kMaxRank));
    Type type{dtype_named(table.dtype()->str()), std::vector<int64_t>(table.sizes()->size())};
    // The verifier does not see to their alignment.
    if (!type.sizes.empty())
      std::memcpy(type.sizes.data(), table.sizes()->Data(), type.sizes.size() * sizeof(int64_t));
    return type;
  }

  Node convert(const schema::Node& table) {
    Node node{.name = text_of(table.name()), .place = text_of(table.place()), .position = ++nodes_};
    if (const auto* operands = table.operands()) {
      allowance_.take(sizeof(uint32_t) * operands->size(), "operands");
      node.operands.assign(operands->begin(), operands->end());
    }
    node.results = convert_all(table.results());
    node.attributes = convert_all(table.attributes());
    if (const uint64_t start = table.elements(); start != 0 && node.results.size() == 1) {
      const Type& type = node.results[0];
      const Shape shape =
          checked_shape(*file_, fmt::format("node {}", nodes_),
                        std::vector<uint64_t>(type.sizes.begin(), type.sizes.end()));
      const uint64_t bytes = (product(shape) * element_size(type.dtype)).value();
      if (start % kAlignment != 0 || start > header_.structure_offset ||
          bytes > header_.structure_offset - start ||
          start < std::exchange(elements_end_, start + bytes)) {
        fail_at(nodes_, fmt::format("its {} bytes of elements cannot be at byte {}", bytes, start));
      }
      node.elements = mapped_tensor(file_, file_->data() + start, shape, type.dtype);
    }
    node.regions = convert_all(table.regions());
    return node;
  }

  Block convert(const schema::Block& table) {
    return {convert_all(table.arguments()), convert_all(table.nodes())};
  }

  const std::shared_ptr<MappedFile>& file_;
  limits::Allowance allowance_;
  FileHeader header_{};
  size_t nodes_ = 0;
  uint64_t elements_end_ = sizeof(FileHeader);
};

}  // namespace

void write_binary(AtomicFile& file, const Block& block) { Writer(file).write(block); }

ir::Program read_binary(const std::shared_ptr<MappedFile>& file) { return Reader(file).read(); }

}  // namespace keen::detail::document
