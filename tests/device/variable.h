#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace keen::test {

/// Sets an environment variable until the end of the scope.
class Variable {
 public:
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads one meanwhile.
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }
  // NOLINTEND(concurrency-mt-unsafe)

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace keen::test
