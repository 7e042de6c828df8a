#pragma once

// The tests of this folder hold for every GPU, and run on that of KEEN_TEST_DEVICE.

#include "tests/graph/anywhere.h"

namespace keen::test {

class OnGpu : public testing::Test {
 public:
  void SetUp() override {
    if (!device.is_gpu()) GTEST_SKIP() << "KEEN_TEST_DEVICE names no GPU";
    manual_seed(0);
  }

  const Device device = test_device();
};

/// The templates of the generated kernels that a call launches.
template <class Call>
std::vector<std::string> launches_in(const Call& call) {
  std::vector<std::string> names;
  const LogSink usual = set_log_sink([&](const LogRecord& record) {
    if (record.event == "kernel" && record.fields[0].value == "launch")
      names.push_back(record.fields[1].value);
  });
  const LogLevel level = log_level();
  set_log_level(LogLevel::kDebug);
  call();
  set_log_level(level);
  set_log_sink(usual);
  return names;
}

}  // namespace keen::test
