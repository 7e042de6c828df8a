#include <keen/core/log.h>

#include <fmt/format.h>
#include <keen/core/logging.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

namespace keen {
namespace detail {

constinit std::atomic<LogLevel> most_logged{LogLevel::kWarning};

namespace {

constexpr std::array<std::string_view, 4> kLevelNames{"off", "warning", "info", "debug"};

struct Outlet {
  /// A sink may use Keen, or replace itself.
  std::recursive_mutex mutex;
  LogSink sink;
  bool is_busy = false;
};

/// Never destroyed, since the destructor of a static may log.
Outlet& outlet() {
  static auto* const instance = new Outlet;
  return *instance;
}

[[maybe_unused]] const bool kHasReadSetting = [] {
  const char* setting = std::getenv("KEEN_LOG");  // NOLINT(concurrency-mt-unsafe): at start-up.
  if (setting == nullptr || *setting == '\0') return false;
  const auto* found = std::ranges::find(kLevelNames, std::string_view(setting));
  if (found != kLevelNames.end()) {
    most_logged = static_cast<LogLevel>(found - kLevelNames.begin());
  } else {
    write_log(LogLevel::kWarning, "setting",
              {{"KEEN_LOG", setting}, {"expected", "off, warning, info or debug"}});
  }
  return true;
}();

std::string quoted_if_needed(const std::string& value) {
  const auto is_special = [](unsigned char c) { return c <= ' ' || c == '"' || c == '='; };
  return value.empty() || std::ranges::any_of(value, is_special) ? fmt::format("{:?}", value)
                                                                 : value;
}

}  // namespace

void write_log(LogLevel level, const char* event, std::vector<LogField> fields) {
  if (!logs(level)) return;
  const LogRecord record{level, event, std::move(fields)};
  const std::scoped_lock lock(outlet().mutex);
  if (std::exchange(outlet().is_busy, true)) return;
  [&]() noexcept {
    try {
      const LogSink sink = outlet().sink;
      sink ? sink(record)
           : static_cast<void>(std::fprintf(stderr, "%s\n", to_string(record).c_str()));
    } catch (const std::bad_alloc&) {
      return;  // A record is not worth the process.
    }
  }();
  outlet().is_busy = false;
}

void write_kernel_to_log(std::string_view op, std::string_view kernel) {
  write_log(LogLevel::kDebug, "kernel", {{"op", std::string(op)}, {"kernel", std::string(kernel)}});
}

}  // namespace detail

std::string to_string(const LogRecord& record) {
  std::string text = fmt::format(
      "keen: {}: {}", detail::kLevelNames.at(static_cast<size_t>(record.level)), record.event);
  for (const auto& [key, value] : record.fields)
    text += fmt::format(" {}={}", key, detail::quoted_if_needed(value));
  return text;
}

LogLevel log_level() { return detail::most_logged; }
void set_log_level(LogLevel level) { detail::most_logged = level; }

LogSink set_log_sink(LogSink sink) {
  const std::scoped_lock lock(detail::outlet().mutex);
  return std::exchange(detail::outlet().sink, std::move(sink));
}

}  // namespace keen
