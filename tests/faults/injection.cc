#include "tests/faults/injection.h"

#include <dlfcn.h>
#include <keen/core/error.h>
#include <keen/core/memory.h>
#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <new>

namespace keen::test {
namespace {

std::atomic<bool> is_armed = false;
Fault armed;
/// How many calls are still to succeed.
std::atomic<int64_t> countdown;
std::atomic<int64_t> live_blocks;

bool must_fail(Resource resource) {
  if (!is_armed || resource != armed.resource) return false;
  const int64_t left = countdown--;
  return left == 0 || (left < 0 && armed.lasts);
}

/// oneDNN does not survive every failure of its own allocations.
bool must_refuse(const void* caller) {
  Dl_info library{};
  return must_fail(Resource::kMemory) &&
         (dladdr(caller, &library) == 0 || std::strstr(library.dli_fname, "libdnnl") == nullptr);
}

void* counted(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  ++live_blocks;
  return block;
}

template <class Function, class... Args>
auto on_disk(Function* /*own*/, const char* name, Args... arguments) {
  auto* const real = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
  if (!must_fail(Resource::kDisk)) return real(arguments...);
  errno = ENOSPC;
  return decltype(real(arguments...)){-1};
}

}  // namespace

Outcome with_fault(Fault fault, int64_t number, const std::function<void()>& work) {
  armed = fault;
  countdown = number;
  is_armed = true;
  bool threw = true;
  try {
    work();
    threw = false;
  } catch (const Error&) {           // NOLINT(bugprone-empty-catch)
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  } catch (...) {
    is_armed = false;
    throw;
  }
  is_armed = false;
  return {countdown < 0, threw};
}

Holdings holdings() {
  empty_cache();
  const int64_t descriptors =
      std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  return {live_blocks, memory_stats().bytes_in_use, descriptors};
}

}  // namespace keen::test

using keen::test::counted;
using keen::test::must_refuse;
using keen::test::on_disk;

void* operator new(size_t bytes) {
  return counted(must_refuse(__builtin_return_address(0)) ? nullptr : malloc(bytes));
}

void operator delete(void* block) noexcept {
  if (block != nullptr) --keen::test::live_blocks;
  free(block);
}

void operator delete(void* block, size_t /*bytes*/) noexcept { operator delete(block); }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  // The pool asks a second time, once it has emptied its cache.
  static thread_local bool is_retry = false;
  const bool fails = (is_retry && keen::test::is_armed) || must_refuse(__builtin_return_address(0));
  is_retry = fails && !is_retry;
  *block = fails ? nullptr : memalign(alignment, bytes);
  return *block != nullptr ? 0 : ENOMEM;
}

ssize_t write(int file, const void* bytes, size_t count) {
  return on_disk(&write, "write", file, bytes, count);
}

ssize_t pwrite(int file, const void* bytes, size_t count, off_t at) {
  return on_disk(&pwrite, "pwrite", file, bytes, count, at);
}

int ftruncate(int file, off_t bytes) noexcept {
  return on_disk(&ftruncate, "ftruncate", file, bytes);
}

int fsync(int file) { return on_disk(&fsync, "fsync", file); }

int rename(const char* from, const char* to) noexcept {
  return on_disk(&rename, "rename", from, to);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
