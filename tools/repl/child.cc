#include "tools/repl/child.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

namespace keen::detail::repl {
namespace {

[[noreturn]] void serve(const std::function<std::string()>& work, int descriptor) noexcept {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(SIGINT, SIG_DFL);
  const std::string result = work();
  std::FILE* out = fdopen(descriptor, "w");
  std::fwrite(result.data(), 1, result.size(), out);
  // The parent's buffers and variables are not the copy's to flush or destroy.
  _exit(std::fflush(out));
}

}  // namespace

std::optional<std::string> in_child(const std::function<std::string()>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
  const absl::Cleanup closing = [&] { close(ends[0]); };
  const pid_t child = fork();
  const int cause = errno;
  if (child == 0) serve(work, ends[1]);
  close(ends[1]);
  if (child < 0) throw std::system_error(cause, std::generic_category());

  std::string result;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
    count = read(ends[0], buffer.data(), buffer.size());
    if (count > 0) result.append(buffer.data(), count);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) return {};
  return result;
}

}  // namespace keen::detail::repl
