// libFuzzer's entry points. KEEN_FUZZ_TARGET names the target; without it, their names are printed.
// With KEEN_FUZZ_SEEDS, its seeds are written to that folder and nothing is fuzzed.

#include <cstdlib>
#include <fstream>
#include <new>

#include "tests/fuzz/mutators.h"
#include "tests/fuzz/targets.h"

namespace {

keen::fuzz::Target target;

const char* setting(const char* name) {
  return std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace

// AddressSanitizer's own would abort where the standard's throws. Its malloc() still sees each
// block.
void* operator new(size_t bytes) {
  if (void* block = std::malloc(bytes)) return block;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, concurrency-mt-unsafe)
extern "C" {

/// AVX-512 code from g++ 14 crashes on the fake stack.
const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=64:detect_stack_use_after_return=0:"
         "quarantine_size_mb=64:malloc_context_size=6";
}

const char* __ubsan_default_options() { return "print_stacktrace=1"; }

int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  keen::set_log_level(keen::LogLevel::kOff);
  const char* name = setting("KEEN_FUZZ_TARGET");
  for (const keen::fuzz::Target& each : keen::fuzz::all_targets()) {
    if (name == nullptr) fmt::print("{}\n", each.name);
    if (name != nullptr && each.name == name) target = each;
  }
  if (name == nullptr) std::exit(0);
  if (target.run == nullptr) {
    fmt::print(stderr, "there is no target \"{}\"\n", name);
    std::exit(2);
  }
  if (const char* folder = setting("KEEN_FUZZ_SEEDS")) {
    int number = 0;
    for (const std::string& seed : target.seeds())
      std::ofstream(fmt::format("{}/{}", folder, number++), std::ios::binary) << seed;
    std::exit(0);
  }
  return 0;
}

size_t LLVMFuzzerMutate(uint8_t* bytes, size_t count, size_t room);

size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t count, size_t room, unsigned seed) {
  const auto change = target.name == "onnx" && seed % 8 != 0   ? keen::fuzz::with_a_field_changed
                      : target.name == "mlir" && seed % 4 != 0 ? keen::fuzz::with_a_number_changed
                                                               : nullptr;
  if (change == nullptr) return LLVMFuzzerMutate(bytes, count, room);
  std::mt19937 random(seed);
  return change({bytes, bytes + count}, random).copy(reinterpret_cast<char*>(bytes), room);
}

int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  accepts(target, {bytes, bytes + count});
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, concurrency-mt-unsafe)
