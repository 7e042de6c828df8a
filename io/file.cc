#include <keen/io/file.h>

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace keen::detail {
namespace {

namespace fs = std::filesystem;

bool is_same_file(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

/// Lets AddressSanitizer report a read past a file's end, in what is left of its last page.
void guard_tail([[maybe_unused]] const char* end, [[maybe_unused]] bool is_mapped) {
#ifdef __SANITIZE_ADDRESS__
  const size_t rest = -reinterpret_cast<uintptr_t>(end) % sysconf(_SC_PAGESIZE);
  is_mapped ? __asan_poison_memory_region(end, rest) : __asan_unpoison_memory_region(end, rest);
#endif
}

/// Where a write to the file would go. The last link may lead to a file that is yet to be made.
fs::path follow_links(const FileName& file) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path target = fs::absolute(file.path, error);
  if (error) file.fail("cannot write it: {}", error.message());
  for (int links = 0; links <= kMostLinks; ++links) {
    const fs::path next = fs::read_symlink(target, error);
    if (error) return target;
    target = target.parent_path() / next;
  }
  file.fail("cannot write it: its symbolic links form a loop");
}

}  // namespace

void FileName::fail_to(const char* action) const {
  fail("cannot {}: {}", action, std::generic_category().message(errno));
}

MappedFile::MappedFile(FileName name) : FileName(std::move(name)) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to("open it");
  const absl::Cleanup closer = [&] { close(descriptor); };
  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail_to("read it");
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    // Without MAP_NORESERVE, a file that is larger than the memory could not be mapped writable.
    void* mapped = mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
    if (mapped == MAP_FAILED) fail_to("map it");
    data_ = static_cast<char*>(mapped);
    size_ = status.st_size;
    guard_tail(data_ + size_, /*is_mapped=*/true);
    return;
  }
  std::array<char, 1 << 16> block{};
  while (const ssize_t count = read(descriptor, block.data(), block.size())) {
    if (count < 0 && errno != EINTR) fail_to("read it");
    if (count > 0) read_.append(block.data(), count);
  }
  data_ = read_.data();
  size_ = read_.size();
}

MappedFile::~MappedFile() {
  if (data_ == read_.data()) return;
  guard_tail(data_ + size_, /*is_mapped=*/false);
  munmap(data_, size_);
}

AtomicFile::AtomicFile(FileName name) : FileName(std::move(name)), target_(follow_links(*this)) {
  struct stat old{};
  const bool exists = stat(target_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) fail("cannot write it: it is not a regular file");
  // A rename would replace a file that its owner has protected.
  if (exists && access(target_.c_str(), W_OK) != 0) fail_to("write it");

  // One name for every writer, so that those that were killed leave one file between them. The lock
  // makes writers take turns, and one that has waited finds that the file has been renamed.
  temporary_ = target_ + std::string(kPartialExtension);
  absl::Cleanup closer = [&] { close(descriptor_); };
  do {
    if (descriptor_ >= 0) close(descriptor_);
    descriptor_ = open(temporary_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor_ < 0 && errno == ENOENT) {
      fail("cannot write it: there is no folder {}", fs::path(target_).parent_path().string());
    }
    if (descriptor_ < 0) fail_to("write its .partial file");
    while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    }
  } while (!is_same_file(descriptor_, temporary_));
  if (ftruncate(descriptor_, 0) != 0) {
    const int cause = errno;
    unlink(temporary_.c_str());
    errno = cause;
    fail_to("write it");
  }
  // A file system with no permissions refuses this, and loses nothing.
  if (exists) static_cast<void>(fchmod(descriptor_, old.st_mode & 0777));
  std::move(closer).Cancel();
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
  close(descriptor_);
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to("write it");
    if (count > 0) bytes.remove_prefix(count);
  }
}

void AtomicFile::commit() {
  // Nothing may throw once the file has been replaced.
  const fs::path parent = fs::path(target_).parent_path();
  if (fsync(descriptor_) != 0) fail_to("write it");
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_to("replace it");
  temporary_.clear();
  // The new name lasts through a power cut once the folder is flushed. Not every file system can.
  const int folder = open(parent.c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace keen::detail
