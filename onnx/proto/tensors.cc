// ONNX's element types, and the three ways in which it stores elements.

#include <keen/core/geometry.h>
#include <keen/io/elements.h>
#include <keen/io/json.h>
#include <keen/io/paths.h>
#include <keen/onnx/proto/messages.h>
#include <keen/ops/creation.h>

#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace keen::detail::onnx {
namespace {

namespace fs = std::filesystem;
using Proto = pb::TensorProto;

/// In the order of Dtype.
constexpr std::array<Proto::DataType, kDtypeCount> kCodes{
    Proto::FLOAT,  Proto::DOUBLE,  Proto::INT64,    Proto::INT32,        Proto::UINT8,
    Proto::BOOL,   Proto::FLOAT16, Proto::BFLOAT16, Proto::INT16,        Proto::INT8,
    Proto::UINT16, Proto::UINT32,  Proto::UINT64,   Proto::FLOAT8E4M3FN, Proto::FLOAT8E5M2};

/// Allocates only once the file is known to have the elements.
class TensorReader {
 public:
  TensorReader(const FileName& model, Proto& message)
      : model_(model), message_(message), what_(fmt::format("the tensor \"{}\"", message.name())) {
    const std::optional<Dtype> dtype = dtype_of(message.data_type());
    if (!dtype)
      model.fail("{} has the type {}, which is not supported", what_,
                 type_name(message.data_type()));
    if (message.has_segment()) model.fail("{} is in segments, which are not supported", what_);
    dtype_ = *dtype;
    shape_ = checked_shape(model, what_,
                           std::vector<uint64_t>(message.dims().begin(), message.dims().end()));
    count_ = product(shape_).value();
  }

  Tensor take(DataFiles& files) {
    if (message_.data_location() == Proto::EXTERNAL) return from_other_file(files);
    if (message_.has_raw_data()) {
      const std::unique_ptr<std::string> raw(message_.release_raw_data());
      check_count("bytes", raw->size(), bytes());
      const Tensor tensor = empty(shape_, dtype_);
      std::ranges::copy(*raw, static_cast<char*>(tensor.data_ptr()));
      return tensor;
    }
    if (dtype_ == kFloat32) return from_list(*message_.mutable_float_data());
    if (dtype_ == kFloat64) return from_list(*message_.mutable_double_data());
    if (dtype_ == kInt64) return from_list(*message_.mutable_int64_data());
    if (dtype_ == kUInt32 || dtype_ == kUInt64) return from_list(*message_.mutable_uint64_data());
    return from_list(*message_.mutable_int32_data());
  }

 private:
  uint64_t bytes() const { return count_ * element_size(dtype_); }

  void check_count(const char* unit, uint64_t found, uint64_t wanted) const {
    if (found != wanted)
      model_.fail("{} is {} {}, so it needs {} {}, but has {}", what_, dtype_, shape_, wanted, unit,
                  found);
  }

  /// A narrower type has its bits at the low end of each number.
  template <class List>
  Tensor from_list(List& field) {
    List list;
    list.Swap(&field);
    check_count("elements", list.size(), count_);
    const Tensor tensor = empty(shape_, dtype_);
    char* out = static_cast<char*>(tensor.data_ptr());
    for (const auto& number : list) {
      std::memcpy(out, &number, element_size(dtype_));
      out += element_size(dtype_);
    }
    return tensor;
  }

  const std::string* entry(std::string_view key) const {
    for (const auto& each : message_.external_data()) {
      if (each.key() == key) return &each.value();
    }
    return nullptr;
  }

  uint64_t number_or(std::string_view key, uint64_t otherwise) const {
    const std::string* text = entry(key);
    if (text == nullptr) return otherwise;
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), number);
    if (error != std::errc() || end != text->data() + text->size())
      model_.fail("the {} of {} is \"{}\", which is no count of bytes", key, what_, *text);
    return number;
  }

  /// Links are followed first, so that none leads out. A model that is itself a link, as in a
  /// download cache, may have its data beside either of its ends.
  fs::path resolve(const std::string& location) const {
    const fs::path folder = fs::absolute(model_.path).parent_path();
    if (stays_in_folder(location)) {
      std::error_code error;
      const fs::path path = fs::canonical(folder / location, error);
      if (error) model_.fail("{} is in \"{}\": {}", what_, location, error.message());
      const fs::path model = fs::canonical(model_.path, error);
      // A pipe has no folder.
      for (const fs::path& root : {fs::canonical(folder, error), model.parent_path()}) {
        if (fs::is_regular_file(model, error) && !model_.path.starts_with("/dev/") &&
            fs::is_regular_file(path, error) &&
            stays_in_folder(path.lexically_relative(root).string()))
          return path;
      }
    }
    model_.fail("{} is in {}, which is no file within the model's folder", what_,
                in_quotes(location));
  }

  Tensor from_other_file(DataFiles& files) const {
    const std::string* location = entry("location");
    if (location == nullptr) model_.fail("{} is external, but has no location", what_);
    const fs::path path = resolve(*location);
    const uint64_t offset = number_or("offset", 0);
    std::error_code error;
    const uint64_t size = fs::file_size(path, error);
    if (error) model_.fail("{} is in \"{}\": {}", what_, *location, error.message());
    check_count("bytes", number_or("length", bytes()), bytes());
    if (offset > size || bytes() > size - offset)
      model_.fail("\"{}\" is cut short: it has {} bytes, and {} needs {} from {}", *location, size,
                  what_, bytes(), offset);
    files.try_emplace(path.string(), FileName{model_.op, path.string()}, size)
        .first->second.take(bytes(), "tensors");
    const Tensor tensor = empty(shape_, dtype_);
    std::ifstream file(path, std::ios::binary);
    if (!file.seekg(static_cast<std::streamoff>(offset))
             .read(static_cast<char*>(tensor.data_ptr()), static_cast<std::streamsize>(bytes())))
      model_.fail("cannot read {} from \"{}\"", what_, *location);
    return tensor;
  }

  const FileName& model_;
  Proto& message_;
  std::string what_;
  Dtype dtype_ = kFloat32;
  Shape shape_;
  uint64_t count_ = 0;
};

}  // namespace

int64_t code_of(Dtype dtype) { return kCodes.at(static_cast<size_t>(dtype)); }

std::optional<Dtype> dtype_of(int64_t code) {
  const auto* found = std::find(kCodes.begin(), kCodes.end(), code);
  if (found == kCodes.end()) return std::nullopt;
  return static_cast<Dtype>(found - kCodes.begin());
}

std::string type_name(int64_t code) {
  const auto narrow = static_cast<int>(code);
  if (narrow != code || !Proto::DataType_IsValid(narrow)) return std::to_string(code);
  return std::string(Proto::DataType_Name(narrow));
}

Tensor take_tensor(const FileName& model, pb::TensorProto& message, DataFiles& files) {
  const Tensor tensor = TensorReader(model, message).take(files);
  mend_bools(tensor);
  return tensor;
}

}  // namespace keen::detail::onnx
