#include <keen/device/caching_allocator.h>

#include <keen/core/fail.h>
#include <keen/core/pool.h>
#include <keen/device/queues.h>

#include <algorithm>

namespace keen::detail {
namespace {

constexpr size_t kLeastBlock = 512;
/// More than any device has, and little enough to be rounded up.
constexpr size_t kLargestBlock = size_t{1} << 56;
/// The cache may hold this much more than twice the highest use.
constexpr size_t kSlack = size_t{256} << 20;

double mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

size_t CachingAllocator::rounded(size_t bytes) const {
  return caches_ && bytes <= kLargestBlock ? class_bytes(size_class(std::max(bytes, kLeastBlock)))
                                           : bytes;
}

GpuQueue* CachingAllocator::own_queue() const {
  return device_.is_cpu() ? nullptr : &static_cast<GpuQueue&>(current_queue(device_));
}

void* CachingAllocator::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  const size_t size = rounded(bytes);
  const Queue* queue = own_queue();
  std::unique_lock lock(mutex_);
  const bool is_bloated = stats_.cached_bytes > 2 * highest_use_ + kSlack;
  if (const std::optional<Block> block = take_cached(size, queue, is_bloated)) {
    stats_.cached_bytes -= size;
    count_use(size);
    lock.unlock();
    try {
      for (const Mark& mark : block->marks) {
        if (mark.queue != queue) mark.queue->wait(mark.used);
      }
    } catch (...) {
      keep(*block);
      throw;
    }
    return block->memory;
  }
  lock.unlock();
  if (is_bloated) empty();
  void* memory = acquire(size);
  if (memory == nullptr) {
    empty();
    memory = acquire(size);
  }
  if (memory == nullptr) {
    fail(ErrorKind::kMemory, "allocate",
         "out of {}: {:.1f} MiB asked for, with {:.1f} MiB in Keen's tensors and its cache "
         "emptied{}",
         device_.is_cpu() ? "pinned memory" : "memory on " + to_string(device_), mebibytes(bytes),
         mebibytes(stats().bytes_in_use), describe_supply());
  }
  lock.lock();
  ++stats_.system_allocations;
  count_use(size);
  return memory;
}

std::optional<CachingAllocator::Block> CachingAllocator::take_cached(size_t bytes,
                                                                     const Queue* queue,
                                                                     bool may_wait) {
  if (!caches_ || size_class(bytes) >= shelves_.size()) return std::nullopt;
  Shelf& shelf = shelves_[size_class(bytes)];
  const auto take = [&](size_t i) {
    const auto at = shelf.begin() + static_cast<ptrdiff_t>(i);
    Block block = *at;
    shelf.erase(at);
    return block;
  };
  const auto is_harmless = [&](const Mark& mark) {
    return mark.queue == queue || mark.queue->has_finished(mark.used);
  };
  for (size_t i = shelf.size(); i-- > 0;) {
    if (std::ranges::all_of(shelf[i].marks, is_harmless)) return take(i);
  }
  // The oldest few are the likeliest to be idle, and asking costs a call to the driver.
  constexpr size_t kMostAsked = 4;
  const auto is_over = [&](const Mark& mark) {
    return mark.queue == queue || mark.queue->poll(mark.used);
  };
  for (size_t i = 0; i < std::min(shelf.size(), kMostAsked); ++i) {
    if (std::ranges::all_of(shelf[i].marks, is_over)) return take(i);
  }
  // A host that is far ahead of the device had better wait for a block than empty the cache.
  return may_wait && !shelf.empty() ? std::optional(take(0)) : std::nullopt;
}

void CachingAllocator::count_use(size_t bytes) {
  stats_.bytes_in_use += bytes;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.bytes_in_use);
  highest_use_ = std::max(highest_use_, stats_.bytes_in_use);
}

void CachingAllocator::deallocate(void* memory, size_t bytes, const StreamState* state) noexcept {
  if (memory == nullptr) return;
  try {
    Block block{memory, rounded(bytes), marks_of(state)};
    // A kernel's temporary has no marks, and is freed under the queue that it was used on.
    if (GpuQueue* queue = state == nullptr ? own_queue() : nullptr)
      block.marks.push_back({queue, 0, queue->issue_ticket()});
    keep(block);
    if (!caches_) empty();
  } catch (const std::exception&) {
    // The block stays in the cache or, with no memory to note that in, is lost. The next call to a
    // broken driver will report it.
    return;
  }
}

void CachingAllocator::keep(const Block& block) {
  {
    const std::scoped_lock lock(mutex_);
    const size_t index = caches_ ? size_class(block.bytes) : 0;
    if (index >= shelves_.size()) shelves_.resize(index + 1);
    shelves_[index].push_back(block);
    stats_.bytes_in_use -= block.bytes;
    stats_.cached_bytes += block.bytes;
  }
  // These will have to be asked about, and an event recorded now passes sooner than one recorded
  // then.
  if (block.marks.size() == 1 && !device_.is_cpu()) return;
  for (const Mark& mark : block.marks) mark.queue->prepare_to_be_followed(mark.used);
}

MemoryStats CachingAllocator::stats() {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void CachingAllocator::reset_peak() {
  const std::scoped_lock lock(mutex_);
  stats_.peak_bytes = stats_.bytes_in_use;
}

void CachingAllocator::empty() {
  // One block at a time and with no lock while it waits, so that a host
  // callback can free its tensors meanwhile.
  for (size_t index = 0;;) {
    std::unique_lock lock(mutex_);
    while (index < shelves_.size() && shelves_[index].empty()) ++index;
    if (index == shelves_.size()) return;
    const Block block = shelves_[index].front();
    shelves_[index].pop_front();
    stats_.cached_bytes -= block.bytes;
    lock.unlock();
    try {
      for (const Mark& mark : block.marks) mark.queue->wait(mark.used);
      release(block.memory);
    } catch (...) {
      lock.lock();
      shelves_[index].push_front(block);
      stats_.cached_bytes += block.bytes;
      throw;
    }
  }
}

}  // namespace keen::detail
