#include <keen/io/terminal.h>

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace keen::detail {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value == nullptr ? "" : value;
}

}  // namespace

Terminal::Terminal(std::FILE* file)
    : can_redraw(isatty(fileno(file)) != 0 && variable("TERM") != "dumb"),
      has_colour(can_redraw && variable("NO_COLOR").empty()) {
  winsize size{};
  if (ioctl(fileno(file), TIOCGWINSZ, &size) != 0) return;
  if (size.ws_col > 0) columns = size.ws_col;
  if (size.ws_row > 0) lines = size.ws_row;
}

}  // namespace keen::detail
