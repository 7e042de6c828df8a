#include <keen/models/download.h>

#include <fcntl.h>
#include <keen/io/file.h>
#include <keen/io/progress_bar.h>
#include <unistd.h>

#include <optional>

namespace keen::detail {
namespace {

constexpr const char* kOp = "hub_file";
constexpr int64_t kMegabyte = 1'000'000;

class PartialFile {
 public:
  PartialFile(const RemoteFile& remote, std::string path)
      : remote_(remote),
        name_{kOp, std::move(path)},
        descriptor_(open(name_.path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) name_.fail_to("write it");
    bytes_ = lseek(descriptor_, 0, SEEK_END);
  }
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile() { close(descriptor_); }

  int64_t bytes() const { return bytes_; }

  void clear() {
    if (ftruncate(descriptor_, 0) != 0) name_.fail_to("write it");
    bytes_ = 0;
    bar_.reset();
  }

  void append(std::string_view more) {
    if (std::ssize(more) > remote_.bytes - bytes_) {
      clear();
      fail(ErrorKind::kFile, kOp, "{}: the hub sends more than the {} bytes that it announced",
           remote_.title, remote_.bytes);
    }
    if (!bar_ && remote_.shows_progress && remote_.bytes >= 2 * kMegabyte) {
      bar_.emplace(remote_.title, remote_.bytes / kMegabyte,
                   ProgressBarOptions{.unit = "MB", .initial = bytes_ / kMegabyte, .file = stderr});
    }
    while (!more.empty()) {
      const ssize_t count = write(descriptor_, more.data(), more.size());
      if (count < 0 && errno != EINTR) name_.fail_to("write it");
      if (count < 0) continue;
      more.remove_prefix(count);
      for (int64_t i = bytes_ / kMegabyte; bar_ && i < (bytes_ + count) / kMegabyte; ++i)
        bar_->advance();
      bytes_ += count;
    }
  }

  void finish(const std::filesystem::path& target) {
    if (fsync(descriptor_) != 0) name_.fail_to("write it");
    if (rename(name_.path.c_str(), target.c_str()) != 0) name_.fail_to("rename it");
  }

 private:
  const RemoteFile& remote_;
  FileName name_;
  int descriptor_;
  int64_t bytes_ = 0;
  std::optional<ProgressBar> bar_;
};

}  // namespace

void download(http::Request request, const RemoteFile& file, const std::filesystem::path& blob) {
  constexpr int kMostFruitlessTries = 3;
  PartialFile partial(file, blob.string() + ".incomplete");
  if (partial.bytes() > file.bytes) partial.clear();
  int64_t furthest = partial.bytes();
  for (int fruitless = 0; partial.bytes() < file.bytes;) {
    request.first_byte = partial.bytes();
    bool is_first = true;
    const http::Response response = http::get(request, [&](const http::Response& answer,
                                                           std::string_view bytes) {
      if (std::exchange(is_first, false)) {
        if (const std::string commit = answer.header("x-repo-commit");
            !commit.empty() && commit != file.commit)
          fail(ErrorKind::kFile, kOp, "{}: the repository has just changed; try again", file.title);
        // A server may ignore the range, and start from the beginning.
        if (answer.status != 206) {
          partial.clear();
        } else if (!answer.header("content-range")
                        .starts_with(fmt::format("bytes {}-", partial.bytes()))) {
          partial.clear();
          fail(ErrorKind::kFile, kOp,
               "{}: the hub sends another part than was asked for; try again", file.title);
        }
      }
      partial.append(bytes);
    });
    fruitless = partial.bytes() > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, partial.bytes());
    if (partial.bytes() == file.bytes || fruitless < kMostFruitlessTries) continue;
    fail(ErrorKind::kFile, kOp,
         "{}: the download stopped at {} of {} bytes ({}); the next try goes on from there",
         file.title, partial.bytes(), file.bytes,
         response.failure.empty() ? fmt::format("HTTP status {}", response.status)
                                  : response.failure);
  }
  partial.finish(blob);
}

}  // namespace keen::detail
