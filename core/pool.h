#pragma once

// The host memory pool, for tensor headers, tape nodes, CPU data and workspaces. Small blocks go
// round through free lists of the calling thread with no lock; the rest, and whatever those lists
// have no room for, through one bounded cache. A block belongs to no thread, so any may free it.
//
// This header names a thread_local, which cling cannot link: no public header may include it.

#include <keen/core/memory.h>

#include <bit>
#include <cstddef>
#include <cstdint>

#if defined(__SANITIZE_ADDRESS__)
#define KEEN_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define KEEN_ADDRESS_SANITIZER 1
#endif
#endif

namespace keen::detail {

/// Reuse and rounding would hide faults from AddressSanitizer, so there the pool steps aside.
#ifdef KEEN_ADDRESS_SANITIZER
inline constexpr bool kPooling = false;
#else
inline constexpr bool kPooling = true;
#endif

inline constexpr size_t kBlockAlignment = 64;

/// Sizes go up in steps of 64 bytes to 1 KiB, and then in eight steps to each doubling.
constexpr size_t size_class(size_t bytes) {
  if (bytes <= 1024) return bytes == 0 ? 0 : (bytes - 1) / 64;
  const size_t shift = std::bit_width(bytes - 1) - 4;
  return 8 * (shift - 6) + ((bytes - 1) >> shift);
}

constexpr size_t class_bytes(size_t index) {
  return index < 16 ? 64 * (index + 1) : (index % 8 + 9) << (index / 8 + 5);
}

inline constexpr size_t kLargestThreadBlock = size_t{32} << 10;

struct FreeBlock {
  FreeBlock* next;
};

struct ThreadPool {
  struct List {
    FreeBlock* head = nullptr;
    size_t room = 0;
  };
  List lists[size_class(kLargestThreadBlock) + 1];
};

/// Never null: before its first use and after its end, a thread has a pool that is empty and full.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadPool* thread_pool;

void* allocate_shared_block(size_t bytes);
void free_shared_block(void* block, size_t bytes) noexcept;

MemoryStats pool_stats();
void reset_pool_peak();
void empty_pool();

/// Throws an Error of kind kMemory if the system has no memory left.
inline void* allocate_block(size_t bytes) {
  if (kPooling && bytes <= kLargestThreadBlock) [[likely]] {
    ThreadPool::List& list = thread_pool->lists[size_class(bytes)];
    if (FreeBlock* block = list.head) [[likely]] {
      list.head = block->next;
      ++list.room;
      return block;
    }
  }
  return allocate_shared_block(bytes);
}

inline void free_block(void* block, size_t bytes) noexcept {
  if (kPooling && bytes <= kLargestThreadBlock) [[likely]] {
    ThreadPool::List& list = thread_pool->lists[size_class(bytes)];
    if (list.room != 0) [[likely]] {
      --list.room;
      static_cast<FreeBlock*>(block)->next = list.head;
      list.head = static_cast<FreeBlock*>(block);
      return;
    }
  }
  free_shared_block(block, bytes);
}

/// For standard containers that a steady training step must not take to malloc.
template <class T>
struct PoolAllocator {
  using value_type = T;
  PoolAllocator() = default;
  template <class U>
  PoolAllocator(const PoolAllocator<U>& /*other*/) {}
  // NOLINTBEGIN(bugprone-sizeof-expression): T may well be a pointer.
  T* allocate(size_t count) { return static_cast<T*>(allocate_block(count * sizeof(T))); }
  void deallocate(T* block, size_t count) {
    free_block(static_cast<void*>(block), count * sizeof(T));
  }
  // NOLINTEND(bugprone-sizeof-expression)
  friend bool operator==(PoolAllocator, PoolAllocator) = default;
};

/// A kernel's uninitialised workspace. A count whose bytes overflow is refused as too much memory.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : bytes_(static_cast<size_t>(count) > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T)),
        data_(count == 0 ? nullptr : static_cast<T*>(allocate_block(bytes_))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != nullptr) free_block(static_cast<void*>(data_), bytes_);
  }

  T* data() const { return data_; }
  T& operator[](int64_t i) const { return data_[i]; }

 private:
  size_t bytes_;
  T* data_;
};

}  // namespace keen::detail
