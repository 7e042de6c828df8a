#include <keen/core/pool.h>

#include <keen/core/fail.h>
#include <keen/core/memory.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

namespace keen {
namespace detail {
namespace {

constexpr size_t kLargestBlock = size_t{1} << 47;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kBytesPerThreadList = size_t{256} << 10;

void* system_allocate(size_t bytes) {
  void* block = nullptr;
  if (posix_memalign(&block, kBlockAlignment, bytes) != 0) return nullptr;
  if (bytes >= 2 * kHugePage) {
    // Fewer faults and TLB misses. The block itself is not aligned to a huge page, or the same
    // element of every large tensor would compete for one cache set.
    const size_t lead = -reinterpret_cast<uintptr_t>(block) % kHugePage;
    madvise(static_cast<char*>(block) + lead, (bytes - lead) / kHugePage * kHugePage,
            MADV_HUGEPAGE);
  }
  return block;
}

/// Free blocks of every size, for all threads.
class SharedCache {
 public:
  /// Never destroyed: a static Tensor may be freed after everything else.
  static SharedCache& instance() {
    static auto* const cache = new SharedCache;
    return *cache;
  }

  void* allocate(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (bytes > kLargestBlock) return nullptr;
    Bin& bin = bins_[size_class(bytes)];
    bin.last_use = ++clock_;
    void* block = bin.head;
    if (block != nullptr) {
      bin.head = bin.head->next;
      stats_.cached_bytes -= rounded(bytes);
    } else {
      block = system_allocate(rounded(bytes));
      if (block == nullptr) {
        shrink_to(0);
        block = system_allocate(rounded(bytes));
      }
      if (block == nullptr) return nullptr;
      ++stats_.system_allocations;
    }
    stats_.bytes_in_use += rounded(bytes);
    stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.bytes_in_use);
    most_ever_used_ = std::max(most_ever_used_, stats_.bytes_in_use);
    return block;
  }

  void free(void* block, size_t bytes) noexcept {
    const std::scoped_lock lock(mutex_);
    stats_.bytes_in_use -= rounded(bytes);
    if (!kPooling) return std::free(block);
    Bin& bin = bins_[size_class(bytes)];
    bin.head = new (block) FreeBlock{bin.head};
    stats_.cached_bytes += rounded(bytes);
    // A step needs each size's own peak at hand, and those add up to more than the overall peak.
    shrink_to(std::min(2 * most_ever_used_ + (size_t{64} << 20), ceiling_));
  }

  MemoryStats stats() {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

  void reset_peak() {
    const std::scoped_lock lock(mutex_);
    stats_.peak_bytes = stats_.bytes_in_use;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
    most_ever_used_ = stats_.bytes_in_use;
  }

 private:
  struct Bin {
    FreeBlock* head = nullptr;
    uint64_t last_use = 0;
  };

  static size_t rounded(size_t bytes) { return kPooling ? class_bytes(size_class(bytes)) : bytes; }

  /// Frees the sizes that have gone unasked for the longest.
  void shrink_to(size_t limit) noexcept {
    while (stats_.cached_bytes > limit) {
      Bin& stalest = *std::ranges::min_element(
          bins_, {}, [](const Bin& bin) { return bin.head ? bin.last_use : UINT64_MAX; });
      while (stalest.head != nullptr && stats_.cached_bytes > limit) {
        std::free(std::exchange(stalest.head, stalest.head->next));
        stats_.cached_bytes -= class_bytes(&stalest - bins_.data());
      }
    }
  }

  std::mutex mutex_;
  std::array<Bin, size_class(kLargestBlock) + 1> bins_;
  MemoryStats stats_;
  uint64_t clock_ = 0;
  size_t most_ever_used_ = 0;
  const size_t ceiling_ = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE));
};

constinit ThreadPool unopened_pool;
constinit ThreadPool closed_pool;

void hand_back(ThreadPool& pool) {
  for (size_t index = 0; index < std::size(pool.lists); ++index) {
    ThreadPool::List& list = pool.lists[index];
    for (; list.head != nullptr; ++list.room) {
      SharedCache::instance().free(std::exchange(list.head, list.head->next), class_bytes(index));
    }
  }
}

/// Gives the calling thread its free lists, until it ends. A key's destructor runs after those of
/// the thread's thread_local variables, which may hold tensors.
void open_thread_pool() noexcept {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void* pool) {
      thread_pool = &closed_pool;
      hand_back(*static_cast<ThreadPool*>(pool));
      delete static_cast<ThreadPool*>(pool);
    });
    return created;
  }();
  auto* pool = new (std::nothrow) ThreadPool;
  if (pool == nullptr) return;
  for (size_t index = 0; index < std::size(pool->lists); ++index) {
    pool->lists[index].room = kBytesPerThreadList / class_bytes(index);
  }
  if (pthread_setspecific(key, pool) == 0) {
    thread_pool = pool;
  } else {
    delete pool;
  }
}

}  // namespace

constinit thread_local ThreadPool* thread_pool = &unopened_pool;

void* allocate_shared_block(size_t bytes) {
  // Only a thread that allocates gets lists: one that only frees would strand blocks in them.
  if (kPooling && thread_pool == &unopened_pool) open_thread_pool();
  void* block = SharedCache::instance().allocate(bytes);
  if (block == nullptr) {
    fail(ErrorKind::kMemory, "allocate", "out of host memory: {} bytes asked for, {} in use", bytes,
         pool_stats().bytes_in_use);
  }
  return block;
}

void free_shared_block(void* block, size_t bytes) noexcept {
  SharedCache::instance().free(block, bytes);
}

MemoryStats pool_stats() { return SharedCache::instance().stats(); }

void reset_pool_peak() { SharedCache::instance().reset_peak(); }

void empty_pool() {
  hand_back(*thread_pool);
  SharedCache::instance().clear();
}

}  // namespace detail
}  // namespace keen
