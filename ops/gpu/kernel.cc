#include <keen/ops/gpu/kernel.h>

#include <absl/container/inlined_vector.h>
#include <keen/core/fail.h>
#include <keen/core/logging.h>
#include <keen/ops/gpu/arrays.h>
#include <keen/ops/gpu/functions.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace keen::detail::gpu {
namespace {

/// Leaves a 32-bit Index room for one more step of a loop.
constexpr int64_t kNarrowLimit = int64_t{1} << 30;

constinit std::atomic<bool> wide_indices{false};

// The prelude has the same two structs.
struct Divisor {
  /// Granlund and Montgomery's multiplier, for numbers below 2^31.
  Divisor() = default;
  explicit Divisor(int64_t value) : size(std::max<int64_t>(value, 1)) {
    if (size >= kNarrowLimit) return;
    const auto divisor = static_cast<uint64_t>(size);
    shift = std::bit_width(divisor - 1);
    magic = static_cast<uint32_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
  }
  int64_t size = 1;
  uint32_t magic = 0;
  uint32_t shift = 0;
};

struct Dimension {
  Divisor length;
  std::array<int64_t, Layout::kMostArrays> strides;
};

int64_t number_of(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

}  // namespace

Kernel& Kernel::add(Parameter parameter, const void* bytes, size_t size) {
  if (parameter_count_ + 2 > kMostParameters || byte_count_ + size + sizeof(Alarm) > kMostBytes) {
    fail(ErrorKind::kValue, "launch", "the kernel {} has too many arguments", source_->name);
  }
  parameters_[parameter_count_++] = parameter;
  if (size == 0) return *this;
  const bool is_address = parameter.kind == Kind::kInput || parameter.kind == Kind::kOutput ||
                          parameter.kind == Kind::kAlarm;
  arguments_[argument_count_++] = {std::memcpy(&bytes_[byte_count_], bytes, size), size,
                                   is_address};
  byte_count_ += (size + 7) / 8 * 8;
  return *this;
}

void Kernel::reach(int64_t index) {
  is_wide_ = is_wide_ || index >= kNarrowLimit || index <= -kNarrowLimit;
}

Kernel& Kernel::constant(const char* name, int64_t value) {
  return add({Kind::kConstant, {}, name, value});
}
Kernel& Kernel::text(const char* name, const char* text) {
  return add({Kind::kText, {}, name, number_of(text)});
}
Kernel& Kernel::type(const char* name, Dtype dtype) {
  if (dtype == kFloat64) check_has_float64(source_->name);
  return add({Kind::kType, info(dtype).compute, name, 0});
}
Kernel& Kernel::include(const char* source) {
  return add({Kind::kInclude, {}, nullptr, number_of(source)});
}

Kernel& Kernel::array(const char* name, const Tensor& tensor, Dtype dtype, bool written) {
  const Header& header = header_of(tensor);
  if (header.device != running_queue().device()) {
    fail(ErrorKind::kDevice, "launch", "the array {} of the kernel {} is on {}, not on {}", name,
         source_->name, header.device, running_queue().device());
  }
  if (dtype == kFloat64) check_has_float64(source_->name);
  int64_t extent = 1;
  for (size_t dim = 0; dim < header.rank; ++dim)
    extent += word(header.sizes()[dim]) * std::abs(word(header.strides()[dim]));
  reach(header.has(kRowMajor) ? word(header.numel) : std::max(extent, word(header.numel)));
  return add({written ? Kind::kOutput : Kind::kInput, dtype, name, 0},
             static_cast<const void*>(&header.data), sizeof(void*));
}

Kernel& Kernel::bits_in(const char* name, const Tensor& tensor) {
  return array(name, tensor, bits_dtype(tensor.dtype()), false);
}
Kernel& Kernel::bits_out(const char* name, const Tensor& tensor) {
  return array(name, tensor, bits_dtype(tensor.dtype()), true);
}

Kernel& Kernel::size(const char* name, int64_t value) {
  reach(value);
  return add({Kind::kSize, {}, name, 0}, &value, sizeof(value));
}

Kernel& Kernel::divisor(const char* name, int64_t value) {
  reach(value);
  const Divisor divisor(value);
  return add({Kind::kDivisor, {}, name, 0}, &divisor, sizeof(divisor));
}

Kernel& Kernel::number(const char* name, Scalar value, Dtype dtype) {
  const Parameter parameter{Kind::kNumber, info(dtype).compute, name, 0};
  const auto add_as = [&]<class T>(T number) -> Kernel& {
    return add(parameter, &number, sizeof(T));
  };
  return parameter.dtype == kFloat32   ? add_as(value.to<float>())
         : parameter.dtype == kFloat64 ? add_as(value.to<double>())
                                       : add_as(value.to<int64_t>());
}

Kernel& Kernel::layout(const char* name, const Layout& layout) {
  // Most layouts are short, and a launch takes longer with more bytes of arguments.
  const std::span dimensions = layout.dimensions();
  const size_t capacity = std::bit_ceil(std::max<size_t>(dimensions.size(), 4));
  struct {
    int64_t rank;
    Dimension dimensions[kMaxRank];
  } packed{std::ssize(dimensions), {}};
  for (size_t dim = 0; dim < dimensions.size(); ++dim) {
    const auto& [size, strides] = dimensions[dim];
    packed.dimensions[dim] = {Divisor(size), strides};
    for (const int64_t stride : strides) reach((size - 1) * stride);
  }
  reach(layout.count());
  return add({Kind::kLayout, {}, name, static_cast<int64_t>(capacity)}, &packed,
             sizeof(int64_t) + capacity * sizeof(Dimension));
}

Kernel& Kernel::alarm(const Complaint& complaint, const char* op, int64_t first, int64_t second) {
  const void* address = running_queue().alarm();
  add({Kind::kAlarm, {}, nullptr, 0}, static_cast<const void*>(&address), sizeof(address));
  // add() has left room for this second argument.
  const Alarm cause{&complaint, op, 0, first, second};
  arguments_[argument_count_++] = {std::memcpy(&bytes_[byte_count_], &cause, sizeof(cause)),
                                   sizeof(cause), false};
  byte_count_ += sizeof(cause);
  return *this;
}

void Kernel::launch(int64_t blocks, int threads) {
  if (blocks == 0) return;
  reach(blocks * threads);
  const bool is_wide = is_wide_ || wide_indices.load(std::memory_order_relaxed);
  const std::span parameters(parameters_.data(), parameter_count_);
  static_assert(std::endian::native == std::endian::little,
                "a narrow Index is the start of a wide one");
  hardware::Argument* argument = arguments_.data();
  for (const Parameter& parameter : parameters) {
    if (parameter.kind == Kind::kSize) argument->size = is_wide ? sizeof(int64_t) : sizeof(int32_t);
    argument += parameter.kind == Kind::kAlarm ? 2 : parameter.kind >= Kind::kInput ? 1 : 0;
  }
  GpuQueue& queue = running_queue();
  const hardware::Properties& card = queue.properties();
  if (card.argument_bytes < static_cast<int64_t>(kMostBytes)) {
    int64_t bytes = 0;
    for (const hardware::Argument& each : std::span(arguments_).first(argument_count_))
      bytes += room_for(each.size, each.is_address, card);
    if (bytes > card.argument_bytes) {
      fail(ErrorKind::kDevice, "launch",
           "the kernel {} needs {} bytes of arguments, and {} allows {}; contiguous() inputs, or "
           "fewer dimensions, need fewer",
           source_->name, bytes, queue.device(), card.argument_bytes);
    }
  }
  const GpuFunction function = function_for(queue, {source_, &card, threads, is_wide}, parameters);
  log_kernel("launch", source_->name);
  queue.launch(function, blocks, threads, {arguments_.data(), argument_count_});
}

void Kernel::launch_over(int64_t count) {
  // Many short blocks balance better than a few that loop, but each costs its scheduling.
  constexpr int64_t kWaves = 32;
  launch(std::min(divide_up(count, kThreads), kWaves * resident_threads() / kThreads));
}

int64_t resident_threads() { return running_queue().properties().resident_threads; }

int most_threads(int wanted) {
  const auto most = static_cast<unsigned>(running_queue().properties().most_threads);
  return std::min(wanted, static_cast<int>(std::bit_floor(most)));
}

bool takes_tables(const hardware::Properties& card) {
  return card.has_addresses && card.argument_bytes >= 4096;
}

void force_wide_indices(bool forced) { wide_indices = forced; }

bool register_gpu_kernel(Op& op, detail::Kernel kernel) {
  op.generated = kernel;
  return true;
}

void run_on_device(detail::Kernel kernel, const Launch& launch) {
  absl::InlinedVector<Tensor, 8> moved(launch.inputs.size());
  absl::InlinedVector<const Tensor*, 8> inputs;
  for (size_t i = 0; i < launch.inputs.size(); ++i) {
    if (launch.inputs[i].is_cpu()) moved[i] = on_device(launch.inputs[i]);
    inputs.push_back(moved[i].defined() ? &moved[i] : &launch.inputs[i]);
  }
  kernel({launch.op, launch.attributes, Inputs(inputs), launch.results});
}

}  // namespace keen::detail::gpu
