// A device of your own. Run it with ./run script tutorials/18_new_device.cc
//
// Keen writes the kernels of all its ops in a small dialect of C. To run them, a device needs a
// prelude, which says what the words of that dialect mean there, and a driver, which allocates,
// copies, compiles and launches. The one here is the host in disguise: its compiler is the
// system's, and its threads are fibres that take turns. It is slow, and complete.
//
// Built as a shared library, this file adds the device to any program that loads it:
//
//   keen selftest --driver libfibres.so --device fibres

#include <dlfcn.h>
#include <keen/keen.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>

using namespace keen;

// What a kernel knows of its place in the grid. The prelude has the same struct.
struct Grid {
  int thread;
  int64_t block, blocks;
  void (*barrier)();
};

// docs/backends.md lists the words. The last few lines are for this driver's own launch().
static const char kPrelude[] = R"(
#include <math.h>
namespace kernel {  // A kernel may use names that the header has taken. compile() closes it.
typedef long long i64;
typedef unsigned long long u64;
static const struct Grid { int thread; i64 block, blocks; void (*barrier)(); }* grid;
#define KERNEL static void
#define DEVICE static inline
#define SHARED static
#define THREAD (grid->thread)
#define BLOCK ((Index)grid->block)
#define BLOCKS ((Index)grid->blocks)
#define BARRIER() grid->barrier()
#define PUBLISH()
#define UNROLL

DEVICE u32 keen_float_bits(float x) { return __builtin_bit_cast(u32, x); }
DEVICE float keen_bits_float(u32 x) { return __builtin_bit_cast(float, x); }
DEVICE u64 keen_double_bits(double x) { return __builtin_bit_cast(u64, x); }
DEVICE double keen_bits_double(u64 x) { return __builtin_bit_cast(double, x); }
DEVICE float keen_from_float16(u16 bits) { return __builtin_bit_cast(_Float16, bits); }
DEVICE u16 keen_to_float16(float x) { return __builtin_bit_cast(u16, (_Float16)x); }
DEVICE u32 keen_high32(u32 a, u32 b) { return (u64)a * b >> 32; }
DEVICE u64 keen_high64(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
DEVICE u32 keen_swap_if32(u32* at, u32 old, u32 x) { return __sync_val_compare_and_swap(at, old, x); }
DEVICE u64 keen_swap_if64(u64* at, u64 old, u64 x) { return __sync_val_compare_and_swap(at, old, x); }

template <class... Types>
void unpack(void (*kernel)(Types...), const void* const* arguments) {
  struct Call { Call(void (*kernel)(Types...), Types... values) { kernel(values...); } };
  Call{kernel, *(const Types*)*arguments++...};  // Braces go from left to right.
}
)";

// Runs the threads of one block: each until it ends or comes to a barrier, and then round again.
class Fibres {
 public:
  using Entry = void (*)(const Grid* grid, const void* const* arguments);
  static constexpr int kMostThreads = 256;

  void run(Entry entry, const void* const* arguments, int64_t block, int64_t blocks, int threads) {
    running = this;
    entry_ = entry;
    arguments_ = arguments;
    grid_ = {0, block, blocks, &pause};
    for (int i = 0; i < threads; ++i) {
      getcontext(&contexts_[i]);
      contexts_[i].uc_stack = {.ss_sp = &stacks_[i * kStack], .ss_flags = 0, .ss_size = kStack};
      contexts_[i].uc_link = &scheduler_;
      makecontext(&contexts_[i], &start, 0);
      has_ended_[i] = false;
    }
    while (std::count(has_ended_, has_ended_ + threads, false) > 0) {
      for (grid_.thread = 0; grid_.thread < threads; ++grid_.thread) {
        if (!has_ended_[grid_.thread]) swapcontext(&scheduler_, &contexts_[grid_.thread]);
      }
    }
  }

 private:
  static constexpr size_t kStack = 64 << 10;
  static inline Fibres* running = nullptr;

  static void start() {
    running->entry_(&running->grid_, running->arguments_);
    running->has_ended_[running->grid_.thread] = true;
  }
  static void pause() {
    swapcontext(&running->contexts_[running->grid_.thread], &running->scheduler_);
  }

  Entry entry_ = nullptr;
  const void* const* arguments_ = nullptr;
  Grid grid_{};
  ucontext_t scheduler_{};
  ucontext_t contexts_[kMostThreads]{};
  bool has_ended_[kMostThreads]{};
  std::vector<char> stacks_ = std::vector<char>(kMostThreads * kStack);
};

// A folder for the compiler's files, which goes with this object.
struct Scratch {
  Scratch() {
    if (mkdtemp(path.data()) == nullptr)
      throw Error(ErrorKind::kFile, "fibres", "cannot make the folder " + path);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
  std::string read(const std::string& name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(path + name, std::ios::binary).rdbuf();
    return bytes.str();
  }

  std::string path = "/tmp/fibres-XXXXXX";
};

static const char kCompiler[] = "c++ -std=c++20 -O1 -w -fno-strict-aliasing -ffp-contract=off";

// Its calls return when their work is done, so it needs no streams or markers of its own.
class FibreCard : public hardware::Card {
 public:
  void* allocate(size_t bytes) override { return allocate_pinned(bytes); }
  void release(void* memory) override { release_pinned(memory); }

  void upload(void* /*stream*/, void* to, const void* from, size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void download(void* stream, void* to, const void* from, size_t bytes) override {
    upload(stream, to, from, bytes);
  }
  void copy(void* stream, void* to, Card& /*source*/, const void* from, size_t bytes) override {
    upload(stream, to, from, bytes);
  }

  // Keen keeps what this returns on disk, so each kernel is compiled once.
  std::string compile(const std::string& name, const std::string& source) override {
    const Scratch folder;
    std::ofstream(folder.path + "/kernel.cc")
        << source << "extern \"C\" void enter(const Grid* place, const void* const* arguments) {"
        << "grid = place; unpack(" << name << ", arguments); } }";
    const std::string command = fmt::format(
        "{0} -shared -fPIC {1}/kernel.cc -o {1}/kernel.so 2>{1}/log", kCompiler, folder.path);
    // NOLINTNEXTLINE(concurrency-mt-unsafe, bugprone-command-processor)
    if (std::system(command.c_str()) != 0)
      throw Error(ErrorKind::kDevice, "fibres",
                  "cannot compile " + name + ": " + folder.read("/log"));
    return folder.read("/kernel.so");
  }

  void* load(const std::string& name, const std::string& image) override {
    const Scratch folder;
    std::ofstream(folder.path + "/kernel.so", std::ios::binary) << image;
    void* library = dlopen((folder.path + "/kernel.so").c_str(), RTLD_NOW);
    if (library == nullptr) throw Error(ErrorKind::kDevice, "fibres", "cannot load " + name);
    return dlsym(library, "enter");
  }

  void launch(void* /*stream*/, void* kernel, int64_t blocks, int threads,
              std::span<const hardware::Argument> arguments) override {
    std::vector<const void*> values;
    for (const hardware::Argument& argument : arguments) values.push_back(argument.bytes);
    const std::scoped_lock lock(mutex_);
    for (int64_t block = 0; block < blocks; ++block)
      fibres_.run(reinterpret_cast<Fibres::Entry>(kernel), values.data(), block, blocks, threads);
  }

 private:
  std::mutex mutex_;
  Fibres fibres_;
};

class FibreDriver : public hardware::Driver {
 public:
  std::vector<hardware::Properties> find_cards() override {
    return {{.description = "fibres on one core",
             .is_cpu = true,
             .prelude = kPrelude,
             .compiler = kCompiler,
             .most_threads = Fibres::kMostThreads}};
  }
  std::unique_ptr<hardware::Card> open(int /*index*/) override {
    return std::make_unique<FibreCard>();
  }
};

// This runs as the program starts, or as the library is loaded.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
static const DeviceType kFibres = hardware::add_driver("fibres", std::make_unique<FibreDriver>());

int main() {
  fmt::print("{}", describe_devices());

  // Every op now works there, and so do gradients, optimisers and graphs.
  const Tensor x = randn({8, 4});
  const Tensor weights = randn({4, 2}).requires_grad_();
  const Tensor there = weights.detach().to(kFibres).requires_grad_();
  matmul(x, weights).tanh().sum().backward();
  matmul(x.to("fibres"), there).tanh().sum().backward();
  fmt::print("on {} the gradient is the CPU's: {}\n", there.device(),
             allclose(there.grad().cpu(), weights.grad(), 1e-4, 1e-5));
}
