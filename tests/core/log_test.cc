#include <keen/core/logging.h>

#include <new>

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Log, DropsARecordForWhichThereIsNoMemory) {
  int calls = 0;
  const LogLevel level = log_level();
  set_log_level(LogLevel::kWarning);
  const LogSink previous = set_log_sink([&](const LogRecord&) {
    if (++calls == 1) throw std::bad_alloc();
  });
  detail::write_log(LogLevel::kWarning, "first", {});
  detail::write_log(LogLevel::kWarning, "second", {});
  set_log_sink(previous);
  set_log_level(level);
  EXPECT_EQ(calls, 2);
}

}  // namespace
}  // namespace keen::test
