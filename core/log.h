#pragma once

// What Keen has to say beside errors. KEEN_LOG sets the level at the start: off, warning, info or
// debug.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace keen {

/// Each level includes those before it.
enum class LogLevel : uint8_t {
  kOff,
  kWarning,  ///< Something works, but worse than it should. This is the default.
  kInfo,     ///< Slow things that happen once, such as a trace or a kernel's compilation.
  kDebug,    ///< The kernel that each op with a choice of them takes.
};

struct LogField {
  std::string key;
  std::string value;
};

/// One message, as a LogSink gets it.
struct LogRecord {
  LogLevel level;
  /// What has happened, in a word that docs/profiling.md lists with its keys.
  std::string event;
  std::vector<LogField> fields;
};

/// `keen: info: trace reason="a leaf has a gradient now" ops=52`.
std::string to_string(const LogRecord& record);

/// The most detailed level that is logged, by all threads.
LogLevel log_level();
void set_log_level(LogLevel level);

/// It gets one record at a time, on any thread. It must not throw, or wait for Keen's work. What
/// Keen would log during its call is dropped.
using LogSink = std::function<void(const LogRecord& record)>;

/// Returns the sink that it replaces. An empty one stands for the first, which prints to stderr.
LogSink set_log_sink(LogSink sink);

}  // namespace keen
