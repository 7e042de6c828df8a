#include <keen/io/elements.h>

#include <fmt/ranges.h>
#include <keen/core/geometry.h>
#include <keen/core/storage.h>
#include <keen/device/backend.h>
#include <keen/dispatch/modes.h>
#include <keen/io/json.h>
#include <keen/io/limits.h>
#include <keen/ops/primitives/copies.h>

#include <algorithm>

namespace keen::detail {

Shape checked_shape(const FileName& file, std::string_view what, std::span<const uint64_t> sizes) {
  if (sizes.size() > kMaxRank) {
    file.fail("{} has {} dimensions, and a tensor can have {}", what, sizes.size(), kMaxRank);
  }
  // An empty tensor's strides must not overflow either.
  double total = 1;
  for (const uint64_t size : sizes) total *= std::max(1.0, static_cast<double>(size));
  if (total > 0x1p56) {
    file.fail("{} claims the impossibly large shape [{}]", what, fmt::join(sizes, ", "));
  }
  return sizes;
}

void mend_bools(const Tensor& tensor) {
  if (tensor.dtype() != kBool) return;
  for (uint8_t& byte : std::span(elements<uint8_t>(tensor), tensor.numel())) {
    if (byte > 1) byte = 1;  // Any write would make the system copy a mapped page.
  }
}

Tensor mapped_tensor(const std::shared_ptr<MappedFile>& file, char* data, const Shape& shape,
                     Dtype dtype) {
  struct Mapping final : Lender {
    explicit Mapping(std::shared_ptr<MappedFile> mapped) : file(std::move(mapped)) {}
    std::shared_ptr<MappedFile> file;
  };
  Tensor tensor = borrow_memory(data, shape, dtype, std::make_unique<Mapping>(file));
  mend_bools(tensor);
  return tensor;
}

Tensor tensor_in_file(const std::shared_ptr<MappedFile>& file, uint64_t offset, const Shape& shape,
                      Dtype dtype) {
  if (same(product(shape), 0)) return allocate_tensor(shape, dtype);
  char* data = file->data() + offset;
  if (reinterpret_cast<uintptr_t>(data) % element_size(dtype) == 0)
    return mapped_tensor(file, data, shape, dtype);
  Tensor copy = allocate_tensor(shape, dtype);
  std::memcpy(elements<char>(copy), data, byte_count(copy));
  return copy;
}

void check_savable(const char* op, const StateDict& state) {
  refuse_in_trace(op, "save outside the traced function");
  if (state.size() > limits::kTensors) {
    fail(ErrorKind::kValue, op, "there are {} tensors, and the limit for a file is {}",
         state.size(), limits::kTensors);
  }
  for (const auto& [name, tensor] : state) {
    if (!tensor.defined()) fail(ErrorKind::kValue, op, "{} is undefined", in_quotes(name));
    if (tensor.device().is_meta()) {
      fail(ErrorKind::kDevice, op, "{} is on meta, and has no values", in_quotes(name));
    }
    check_has_values(op, tensor);
  }
}

ElementReader::ElementReader(const char* op, Tensor tensor) : op_(op), tensor_(std::move(tensor)) {}

/// Some rows of the outermost dimension whose rows are small enough. It is made with no op, which
/// the tape or a trace would record.
Tensor ElementReader::next_view() {
  constexpr int64_t kMostElements = int64_t{1} << 21;
  if (tensor_.numel() <= kMostElements) return tensor_;
  const Header& whole = header_of(tensor_);
  int64_t row = tensor_.numel();
  Dim offset = 0;
  for (size_t dim = 0;; ++dim) {
    const int64_t size = size_of(tensor_, dim);
    row /= size;
    const int64_t index = done_ / row % size;
    offset += index * stride_of(tensor_, dim);
    if (row > kMostElements) continue;
    Shape sizes = whole.sizes().subspan(dim);
    sizes[0] = std::min(kMostElements / row, size - index);
    return new_alias(whole, sizes, whole.strides().subspan(dim), offset);
  }
}

std::string_view ElementReader::next() {
  piece_ = Tensor();
  if (done_ == tensor_.numel()) return {};
  piece_ = as_op(op_, [&] { return on_host(op_, next_view()); });
  host_data(op_, piece_);
  if (!piece_.is_contiguous()) {
    Tensor copy = allocate_tensor(sizes_of(piece_), piece_.dtype());
    read_elements(piece_, piece_.dtype(), elements<char>(copy));
    piece_ = std::move(copy);
  }
  done_ += piece_.numel();
  return {elements<char>(piece_), byte_count(piece_)};
}

void write_elements(AtomicFile& file, const Tensor& tensor) {
  ElementReader reader(file.op, tensor);
  for (std::string_view bytes = reader.next(); !bytes.empty(); bytes = reader.next()) {
    file.write(bytes);
  }
}

}  // namespace keen::detail
