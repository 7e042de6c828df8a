#include <keen/io/dlpack.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/core/storage.h>
#include <keen/device/usage.h>
#include <keen/io/dlpack_abi.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace keen {
namespace detail {
namespace {

constexpr char kImport[] = "from_dlpack";
/// Version 1.1 is the first with codes for float8.
constexpr uint32_t kMajorVersion = 1;
constexpr uint32_t kMinorVersion = 1;

/// In the order of Dtype.
constexpr std::array<uint8_t, kDtypeCount> kTypeCodes = {
    kDLFloat, kDLFloat, kDLInt,  kDLInt,  kDLUInt, kDlpackBool,       kDLFloat,         kDLBfloat,
    kDLInt,   kDLInt,   kDLUInt, kDLUInt, kDLUInt, kDlpackFloat8E4M3, kDlpackFloat8E5M2};

/// What a borrower holds. Its tensor has a header of its own, since `net.to(device)` gives the
/// original other memory.
template <class Managed>
struct Export {
  Tensor tensor;
  Ints sizes;
  Ints strides;
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): lend() fills in the device.
  Managed managed = {};
};

void finish_work_on(const Tensor& tensor) {
  // Memory that no op has written may still be in use by the last owner's work on this stream.
  if (tensor.device().is_gpu()) current_queue(tensor.device()).finish();
  await(tensor, Access::kUpdate);
  if (header_of(tensor).storage->is_on_streams()) throw_unheld_failure();
}

DLDeviceType type_of(const char* op, Device device) {
  if (device.is_cpu()) return kDLCPU;
  if (device.is_cuda()) return kDLCUDA;
  if (device.type() == kHIP) return kDLROCM;
  fail(ErrorKind::kDevice, op, "memory on {} cannot be shared; call cpu() first", device);
}

template <class Managed>
Managed* lend(const char* op, const Tensor& tensor) {
  if (!tensor.defined()) fail(ErrorKind::kValue, op, "the tensor is undefined");
  check_has_data(op, tensor);
  const DLDeviceType type = type_of(op, tensor.device());
  finish_work_on(tensor);
  auto* held = new Export<Managed>{new_alias(header_of(tensor)), tensor.sizes(), tensor.strides()};
  held->managed.manager_ctx = held;
  held->managed.deleter = [](Managed* self) {
    delete static_cast<Export<Managed>*>(self->manager_ctx);
  };
  held->managed.dl_tensor = {.data = tensor.numel() > 0 ? header_of(tensor).data : nullptr,
                             .device = {type, tensor.device().index()},
                             .ndim = static_cast<int32_t>(tensor.dim()),
                             .dtype = {kTypeCodes[static_cast<size_t>(tensor.dtype())],
                                       static_cast<uint8_t>(8 * tensor.element_size()), 1},
                             .shape = held->sizes.data(),
                             .strides = held->strides.data(),
                             .byte_offset = 0};
  return &held->managed;
}

/// Owns another library's struct. A plain Lender would give a GPU's memory back under running work.
class Loan final : public Owner {
 public:
  template <class Managed>
  explicit Loan(Managed* managed) : Owner(kLender) {
    if (managed == nullptr) fail(ErrorKind::kValue, kImport, "the pointer is null");
    if (managed->deleter != nullptr) give_back_ = [managed] { managed->deleter(managed); };
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    if (give_back_) give_back_();
  }

  void deallocate(void* /*memory*/, size_t /*bytes*/, const StreamState* state) noexcept override {
    try {
      // Work on the CPU's streams holds its tensors, so it is over, and may be what calls this.
      for (const Mark& mark : marks_of(state)) {
        if (mark.queue->device().is_gpu()) mark.queue->wait(mark.used);
      }
    } catch (const std::exception&) {
      // The driver takes no calls here, so work may be running: to leak is the lesser harm.
      give_back_ = nullptr;
    }
    delete this;
  }

 private:
  std::function<void()> give_back_;
};

Dtype dtype_of(DLDataType type) {
  for (size_t i = 0; i < kDtypeCount; ++i) {
    if (type.code == kTypeCodes[i] && type.bits == 8 * kDtypes[i].size && type.lanes == 1)
      return static_cast<Dtype>(i);
  }
  fail(ErrorKind::kDtype, kImport,
       "Keen has no dtype for the type code {}{} with {} bits and {} lanes", type.code,
       type.code == kDLComplex ? " (complex)" : "", type.bits, type.lanes);
}

Device device_of(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost ||
      device.device_type == kDLROCMHost)
    return kCPU;
  if (device.device_type == kDLROCM) return {kHIP, device.device_id};
  if (device.device_type == kDLCUDA) return {kCUDA, device.device_id};
  fail(ErrorKind::kDevice, kImport,
       "expected memory on the CPU, CUDA or ROCm, but got the device type {}",
       static_cast<int>(device.device_type));
}

/// Another library's elements, described with no negative stride.
struct Block {
  Dtype dtype;
  Device device;
  Shape sizes;
  Shape strides;
  /// The lowest address.
  char* data = nullptr;
  /// The dimensions that run backwards in the lender's view.
  Ints flipped;
};

void check_geometry(const DLTensor& from) {
  if (from.ndim < 0 || from.ndim > static_cast<int>(kMaxRank) ||
      (from.ndim > 0 && from.shape == nullptr)) {
    fail(ErrorKind::kShape, kImport,
         "expected a shape with up to {} dimensions, but got {} with {}", kMaxRank,
         from.shape == nullptr ? "none" : "one", from.ndim);
  }
  const Ints sizes = std::span(from.shape, from.ndim);
  double count = 1;
  double reach = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto size = static_cast<double>(std::max<int64_t>(sizes[i], 1));
    count *= size;
    if (from.strides != nullptr)
      reach += (size - 1) * std::abs(static_cast<double>(from.strides[i]));
    if (sizes[i] < 0 || std::max(count, reach) > 0x1p56) {
      fail(ErrorKind::kShape, kImport, "no memory could have the shape {} with its strides", sizes);
    }
  }
}

Block describe(const DLTensor& from) {
  check_geometry(from);
  const Shape sizes = std::span(from.shape, from.ndim);
  Block block{
      dtype_of(from.dtype), device_of(from.device), sizes, row_major_strides(sizes), nullptr, {}};
  if (product(sizes).value() == 0) return block;
  if (from.data == nullptr)
    fail(ErrorKind::kValue, kImport, "the shape is {}, but the data is null", sizes);
  block.data = static_cast<char*>(from.data) + from.byte_offset;
  for (int i = 0; i < from.ndim && from.strides != nullptr; ++i) {
    if (from.shape[i] == 1) continue;  // Its stride may be anything.
    block.strides[i] = std::abs(from.strides[i]);
    if (from.strides[i] >= 0) continue;
    block.data += from.strides[i] * (from.shape[i] - 1) * info(block.dtype).size;
    block.flipped.push_back(i);
  }
  return block;
}

Tensor aligned_copy(const Block& block) {
  if (!block.device.is_cpu()) {
    fail(ErrorKind::kValue, kImport, "the {} data on {} is not aligned to its elements",
         block.dtype, block.device);
  }
  const Tensor copy = allocate_tensor(Shape{extent(block.sizes, block.strides)}, block.dtype);
  std::memcpy(elements<char>(copy), block.data, copy.numel() * copy.element_size());
  return new_alias(header_of(copy), block.sizes, block.strides, 0);
}

Tensor view_of(const Block& block, std::unique_ptr<Loan> loan) {
  const Tensor tensor = new_tensor(block.sizes, block.strides, block.dtype, block.device, nullptr);
  header_of(tensor).data = block.data;
  header_of(tensor).storage->owner = loan.release();
  if (block.device.is_gpu()) {
    // The lender's work counts as a write on this stream, so that Keen's others follow it too.
    auto& queue = static_cast<GpuQueue&>(current_queue(block.device));
    note_use(queue, queue.issue_ticket(), tensor, Access::kUpdate);
  }
  return tensor;
}

Tensor borrow(const DLTensor& from, bool is_read_only, std::unique_ptr<Loan> loan) {
  return as_op(kImport, [&] {
    const Block block = describe(from);
    if (block.data == nullptr) return allocate_tensor(block.sizes, block.dtype, block.device);
    const bool is_aligned =
        reinterpret_cast<uintptr_t>(block.data) % element_size(block.dtype) == 0;
    const Tensor tensor = is_aligned ? view_of(block, std::move(loan)) : aligned_copy(block);
    if (!block.flipped.empty()) return tensor.flip(block.flipped);
    // Any of Keen's tensors can be written to.
    return is_read_only && is_aligned ? tensor.clone() : tensor;
  });
}

}  // namespace
}  // namespace detail

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  return detail::lend<DLManagedTensor>("to_dlpack", tensor);
}

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor) {
  auto* managed = detail::lend<DLManagedTensorVersioned>("to_dlpack_versioned", tensor);
  managed->version = {detail::kMajorVersion, detail::kMinorVersion};
  const detail::DimSpan sizes = detail::sizes_of(tensor);
  const detail::DimSpan strides = detail::strides_of(tensor);
  if (detail::is_expanded(sizes, strides) || detail::has_overlapping_strides(sizes, strides)) {
    managed->flags = detail::kDlpackReadOnly;
  }
  return managed;
}

Tensor from_dlpack(DLManagedTensor* managed) {
  auto loan = std::make_unique<detail::Loan>(managed);
  return borrow(managed->dl_tensor, /*is_read_only=*/false, std::move(loan));
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  auto loan = std::make_unique<detail::Loan>(managed);
  // Under another major version, only the deleter is sure to be where it is in this one.
  if (managed->version.major != detail::kMajorVersion) {
    detail::fail(ErrorKind::kValue, detail::kImport, "expected version {} of DLPack, but got {}.{}",
                 detail::kMajorVersion, managed->version.major, managed->version.minor);
  }
  return borrow(managed->dl_tensor, (managed->flags & detail::kDlpackReadOnly) != 0,
                std::move(loan));
}

}  // namespace keen
