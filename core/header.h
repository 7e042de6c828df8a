#pragma once

// What a Tensor points to. A small CPU tensor is one pooled block:
//
//   | Storage | Header | sizes | strides | elements |
//
// A large one keeps its elements elsewhere, and a view is a block with no Storage of its own.

#include <keen/core/allocator.h>
#include <keen/core/device.h>
#include <keen/core/dtype.h>
#include <keen/core/shape.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace keen::detail {

/// A count of owners that spares the last one the locked instruction.
class RefCount {
 public:
  void add() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
  /// Whether the caller was the last owner.
  bool drop() noexcept { return is_one() || count_.fetch_sub(1, std::memory_order_acq_rel) == 1; }
  bool is_one() const noexcept { return count_.load(std::memory_order_acquire) == 1; }

 private:
  std::atomic<uint32_t> count_{1};
};

/// Memory that any number of tensors view.
struct alignas(64) Storage {
  RefCount refs;
  uint32_t block_bytes = 0;
  /// Counts writes, so that the tape can tell when a value that it saved has changed.
  std::atomic<uint64_t> version{0};
  std::atomic<const char*> last_writer{nullptr};
  /// The elements, unless they are inline.
  void* buffer = nullptr;
  size_t buffer_bytes = 0;
  Owner* owner = nullptr;
  /// Null until a stream other than the CPU's default one uses the memory.
  std::atomic<StreamState*> stream_state{nullptr};
  /// Counts the storages that are linked copies of each other: see link_storages().
  std::atomic<RefCount*> link{nullptr};

  bool is_borrowed() const { return owner != nullptr && owner->kind == Owner::kLender; }
  bool is_pinned() const { return owner != nullptr && owner->kind == Owner::kPinned; }
  bool is_on_streams() const { return stream_state.load(std::memory_order_relaxed) != nullptr; }
};

struct Header;

/// A tensor's place on the tape, which only autograd/ can look into.
struct History {
  /// Gives up a reference, which is that of the tensor `owner` unless that is null.
  void (*release)(History* self, const Header* owner) noexcept;
};

enum Flag : uint8_t {
  kRowMajor = 1 << 0,
  /// The header lives in its storage's block.
  kEmbedded = 1 << 1,
  /// Stands for a C++ number, which yields to every tensor in type promotion.
  kLiteral = 1 << 2,
  /// Stands for a value in a trace and has no data.
  kTraced = 1 << 3,
  /// Keen chose a layout for this memory that LibTorch would not have.
  kRelaid = 1 << 4,
  /// Its history is its own place to gather a gradient, and no op.
  kLeaf = 1 << 5,
  /// A view taken with gradients off, so a write through it cannot reach its base's history.
  kUntrackedView = 1 << 6,
  /// The same, of a tensor that requires a gradient.
  kUntrackedViewOfTaped = 1 << 7,
};

/// The interceptors, in the order in which a call passes them.
enum Key : uint8_t {
  /// The tensor has no data, and its storage's owner holds the packed form: see ops/packed.h.
  kQuantizedKey = 1 << 0,
  kTapeKey = 1 << 1,
  kObserverKey = 1 << 2,
  kTracerKey = 1 << 3,
  kProfilerKey = 1 << 4,
  /// Set from a Ctrl-C at the REPL until an op has thrown for it.
  kInterruptKey = 1 << 5
};

struct Header {
  RefCount refs;
  /// Counts a base's changes of history. In a view, the count when its own history was made.
  uint32_t epoch = 0;
  Dtype dtype;
  Device device;
  uint8_t rank;
  uint8_t flags;
  /// The interceptors that this tensor asks for: kTapeKey means that it requires a gradient.
  uint8_t keys = 0;
  /// The first element. Null on the meta device, in a trace and if the tensor is quantised.
  void* data;
  Storage* storage;
  /// For a view, the tensor that it was first taken from, which is no view.
  Header* base = nullptr;
  History* history = nullptr;
  Dim numel;
  /// Elements from the start of the storage to `data`.
  Dim offset = 0;

  /// Sizes and then strides follow the header.
  Dim* dims() { return reinterpret_cast<Dim*>(this + 1); }
  DimSpan sizes() const { return {reinterpret_cast<const Dim*>(this + 1), rank}; }
  DimSpan strides() const { return {reinterpret_cast<const Dim*>(this + 1) + rank, rank}; }
  bool has(uint8_t flag) const { return (flags & flag) != 0; }
  /// The keys that say what the memory is, and so pass to every alias.
  uint8_t keys_of_memory() const { return keys & kQuantizedKey; }
  /// A view also requires a gradient once its base does.
  uint8_t all_keys() const { return base != nullptr ? keys | base->keys : keys; }
};

static_assert(sizeof(Storage) == 64 && sizeof(Header) == 64);

void release(Header* header) noexcept;

}  // namespace keen::detail
