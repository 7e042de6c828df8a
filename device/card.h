#pragma once

// What the runtime makes of a hardware::Card, whatever its driver.

#include <keen/device/caching_allocator.h>
#include <keen/device/gpu.h>
#include <keen/device/hardware.h>

#include <atomic>
#include <list>
#include <mutex>

namespace keen::detail {

/// Brackets calls to a card. Throws in a host callback, where drivers allow none.
class Entered {
 public:
  explicit Entered(hardware::Card& card);
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() { card_.leave(displaced_); }

  /// Says whether a driver is running a host callback on this thread.
  static void set_in_callback(bool is_in_callback);

 private:
  hardware::Card& card_;
  void* displaced_;
};

/// A card's memory or, for the CPU, its pinned memory.
class CardMemory final : public CachingAllocator {
 public:
  CardMemory(Device device, hardware::Card& card, bool caches)
      : CachingAllocator(device, caches), card_(card) {}

 private:
  void* acquire(size_t bytes) override;
  void release(void* memory) override;
  std::string describe_supply() override;

  hardware::Card& card_;
};

/// Objects of a driver. It is a list so that they change hands with no allocation.
using DriverObjects = std::list<std::shared_ptr<void>>;

class Gpu final : public Backend {
 public:
  Gpu(Device device, const hardware::Properties& properties, std::unique_ptr<hardware::Card> card);

  Allocator* allocator() override { return &memory_; }
  Allocator* pinned_allocator() override { return &pinned_; }
  Queue& default_queue() override { return *default_queue_; }
  Queue& new_queue() override;
  MemoryStats memory_stats() override { return memory_.stats(); }
  void reset_peak_memory() override { memory_.reset_peak(); }
  void empty_cache() override;

  Device device() const { return device_; }
  const hardware::Properties& properties() const { return properties_; }
  hardware::Card& card() const { return *card_; }
  bool uses_libraries() const { return uses_libraries_; }

  /// Takes objects that work may still use, or that this thread cannot destroy. It calls no driver.
  void discard(DriverObjects& objects) noexcept;
  /// If there are any, waits for all streams and destroys them.
  void destroy_discarded();

  // The rest need the card to have been entered.

  /// Makes a call for which the driver may need memory of its own, and again with the cache emptied
  /// if there is none.
  template <class Call>
  auto with_room(const Call& call) {
    try {
      return call();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kMemory) throw;
    }
    memory_.empty();
    return call();
  }

  /// A stream with no queue. A card never takes one back, so one that finds no use is kept.
  void* take_stream();
  void keep_stream(void* stream) noexcept { spare_stream_ = stream; }

  /// Compiles `source`, or takes it from the disk cache, and returns its kernel `name`.
  GpuFunction load(const std::string& name, const std::string& source);

 private:
  GpuFunction load_image(const std::string& name, const std::string& image);

  Device device_;
  const hardware::Properties& properties_;
  std::unique_ptr<hardware::Card> card_;
  bool uses_libraries_;
  CardMemory memory_;
  CardMemory pinned_;
  std::mutex mutex_;
  DriverObjects discarded_;
  std::atomic<void*> spare_stream_{nullptr};
  Queue* default_queue_;
};

/// A new stream of the card.
Queue& start_queue(Gpu& gpu);

}  // namespace keen::detail
