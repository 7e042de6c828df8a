#pragma once

// Devices of your own. A Driver finds the cards of one kind, and a Card allocates, copies, compiles
// and launches. Keen adds every op, the streams' ordering, the caches of memory and of kernels, and
// graphs. Its CUDA, HIP and OpenCL backends are written against this header too. See
// docs/backends.md.
//
// Any thread may call any method. One that fails throws an Error: of the kind kMemory if memory is
// what it lacks. If that was to load, launch, record or copy to the card, Keen then empties its
// cache and tries once more.

#include <keen/core/device.h>
#include <keen/core/dtype.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace keen::hardware {

/// What is known of a card before it is opened.
struct Properties {
  /// For describe_devices().
  std::string description = {};
  /// Why it cannot be used, if it cannot.
  std::string problem = {};
  /// It runs on the host's own cores, so best_device() passes it over.
  bool is_cpu = false;

  /// Source that defines the words in which kernels are written.
  std::string prelude = {};
  /// All that a compiled kernel depends on beside its source, for the cache on disk.
  std::string compiler = {};

  int multiprocessors = 1;
  /// How many threads it takes to keep them all busy.
  int64_t resident_threads = 1024;
  /// In a block: at least 256.
  int most_threads = 1024;
  /// In a block: at least 32 KiB.
  int64_t shared_bytes = 48 << 10;
  /// Of a kernel's arguments together: at least 1024.
  int64_t argument_bytes = 4096;

  bool has_float64 = true;
  /// The prelude defines keen_swap_if64.
  bool has_atomic64 = true;
  /// A kernel can follow an address that it gets as a number.
  bool has_addresses = true;
  /// Card::record() works. That needs addresses.
  bool has_graphs = false;
};

/// One argument of a kernel.
struct Argument {
  const void* bytes;
  size_t size;
  /// The bytes are a pointer into the card's memory, or a null one.
  bool is_address;
};

/// A point in a stream. As it stands, it suits a card whose calls return when their work is done.
class Marker {
 public:
  virtual ~Marker() = default;
  /// Moves it to the present end of `stream`, which is the same in every call.
  virtual void place(void* stream);
  virtual bool has_passed() { return true; }
  /// Blocks until it has.
  virtual void wait() {}
  /// Makes the later work of `stream` wait for it. That is of a card that reaches this one's.
  virtual void hold(void* /*stream*/) { wait(); }
  /// Both are timed, of one card, and have passed.
  virtual double milliseconds_since(const Marker& earlier) const;

 private:
  int64_t nanoseconds_ = 0;
};

/// Launches with their arguments, which can be repeated in one call.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void launch(void* stream) const = 0;
};

/// A batch of matrices, of which the rows or, if they are transposed, the columns have no gaps.
struct Matrices {
  void* data = nullptr;
  bool is_transposed = false;
  /// In elements, from one such line to the next and from one matrix to the next.
  int64_t line_stride = 0;
  int64_t batch_stride = 0;
};

/// c = a * b, for `batches` products of [m, k] by [k, n]. No size is 0, and c is not transposed.
struct Product {
  Dtype dtype = kFloat32;
  int64_t batches = 0;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Matrices a = {};
  Matrices b = {};
  Matrices c = {};
};

/// One device, which stays open for the rest of the process. A stream runs what it is given in
/// order. A card whose calls return when their work is done needs only the pure methods.
class Card {
 public:
  virtual ~Card() = default;

  /// On a multiple of 64 bytes, or null if there is not enough. Keen adds to the address, and never
  /// follows it.
  virtual void* allocate(size_t bytes) = 0;
  /// No work uses it any more.
  virtual void release(void* memory) = 0;
  /// Keen leaves the host's side alone until the stream has passed the copy.
  virtual void upload(void* stream, void* to, const void* from, size_t bytes) = 0;
  virtual void download(void* stream, void* to, const void* from, size_t bytes) = 0;
  /// To this card, from one that it reaches.
  virtual void copy(void* stream, void* to, Card& source, const void* from, size_t bytes) = 0;

  /// Turns a source with one kernel into bytes, which may be loaded by a later process.
  virtual std::string compile(const std::string& name, const std::string& source) = 0;
  /// Returns what launch() takes.
  virtual void* load(const std::string& name, const std::string& image) = 0;
  /// Takes back what load() returned, once it has left Keen's cache and no work uses it.
  virtual void unload(void* /*kernel*/) noexcept {}
  /// The arguments last only for the call.
  virtual void launch(void* stream, void* kernel, int64_t blocks, int threads,
                      std::span<const Argument> arguments) = 0;

  /// It lasts as the card does.
  virtual void* new_stream() { return nullptr; }
  virtual std::unique_ptr<Marker> new_marker(bool /*is_timed*/) {
    return std::make_unique<Marker>();
  }
  /// Runs `function` on the host in its turn. It throws nothing, and uses no card.
  virtual void call(void* /*stream*/, void (*function)(void*), void* data) { function(data); }
  /// Whether copy() takes `other`, and the markers of that hold this card's streams.
  virtual bool reaches(const Card& other) const { return &other == this; }

  /// Keen calls these around its calls of all else here, for a driver that keeps a current device
  /// for each thread. What enter() returns goes to leave(), which must not throw.
  virtual void* enter() { return nullptr; }
  virtual void leave(void* /*displaced*/) {}

  /// Host memory that suits copies, on a multiple of 64 bytes. Null if there is not enough.
  virtual void* allocate_pinned(size_t bytes);
  virtual void release_pinned(void* memory);
  /// The address at which kernels see such memory, or null if they do not.
  virtual void* map_pinned(void* /*memory*/) { return nullptr; }
  /// What to add to the report of a failed allocation.
  virtual std::string describe_memory() { return {}; }

  /// From now on, what this thread gives `stream` is recorded and not run.
  virtual void record(void* /*stream*/) {}
  /// Ends that, whether or not it throws.
  virtual std::unique_ptr<Recording> end_recording(void* /*stream*/) { return nullptr; }

  /// Enqueues a library's product, or returns false to leave it to Keen's own kernel. The first
  /// result of each kind is compared with that kernel's.
  virtual bool multiply(void* /*stream*/, const Product& /*product*/) { return false; }
};

/// The cards of one kind. Nothing is asked of it until they are wanted.
class Driver {
 public:
  virtual ~Driver() = default;
  /// Called once. Where there are none, it may throw an Error with the reason.
  virtual std::vector<Properties> find_cards() = 0;
  /// One of those, which has no problem.
  virtual std::unique_ptr<Card> open(int index) = 0;
  /// Lines for describe_devices() on the libraries that find_cards() found, each with its break.
  virtual std::string describe() { return {}; }
};

/// Makes "name" and "name:N" devices. The name has lower-case letters, digits and underscores, and
/// starts with a letter. A process has room for three drivers beside Keen's own.
DeviceType add_driver(const std::string& name, std::unique_ptr<Driver> driver);

/// Loads a shared library that calls add_driver() as it starts.
void load_driver(const std::string& path);

}  // namespace keen::hardware
