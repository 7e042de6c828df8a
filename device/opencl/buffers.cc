#include <keen/device/opencl/buffers.h>

#include <keen/core/fail.h>

#include <bit>
#include <mutex>
#include <shared_mutex>

namespace keen::detail::opencl {
namespace {

constexpr uint64_t kBase = uint64_t{1} << 62;
constexpr size_t kMostBuffers = kBase >> kOffsetBits;

struct Table {
  std::shared_mutex mutex;
  std::vector<std::pair<Owned<cl_mem>, size_t>> buffers;
  std::vector<size_t> vacant;
};

/// Never destroyed, as tensors in statics need it to the end.
Table& table() {
  static auto* const instance = new Table;
  return *instance;
}

size_t number_of(const void* address) {
  return (std::bit_cast<uint64_t>(address) - kBase) >> kOffsetBits;
}

}  // namespace

void* adopt(Owned<cl_mem> buffer, size_t bytes) {
  auto& [mutex, buffers, vacant] = table();
  const std::scoped_lock lock(mutex);
  if (vacant.empty()) {
    if (buffers.size() == kMostBuffers)
      fail(ErrorKind::kMemory, "opencl", "there are already {} buffers", kMostBuffers);
    buffers.emplace_back();
    // So that discard() cannot fail.
    vacant.reserve(buffers.capacity());
    vacant.push_back(buffers.size() - 1);
  }
  const size_t number = vacant.back();
  vacant.pop_back();
  buffers[number] = {std::move(buffer), bytes};
  return std::bit_cast<void*>(kBase + (uint64_t{number} << kOffsetBits));
}

size_t discard(void* address) {
  auto& [mutex, buffers, vacant] = table();
  std::unique_lock lock(mutex);
  const auto [buffer, bytes] = std::move(buffers.at(number_of(address)));
  vacant.push_back(number_of(address));
  lock.unlock();
  return bytes;
}

Place locate(const void* address) {
  const auto offset = std::bit_cast<cl_long>(address) & ((cl_long{1} << kOffsetBits) - 1);
  // A view of an empty tensor may be an offset from null.
  if (std::bit_cast<uint64_t>(address) < kBase) return {nullptr, 0};
  const std::shared_lock lock(table().mutex);
  return {table().buffers.at(number_of(address)).first.get(), offset};
}

}  // namespace keen::detail::opencl
