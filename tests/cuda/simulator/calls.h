#pragma once

// What every entry point of the four libraries goes through.

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

namespace keen::sim {

/// Prints one line and aborts.
[[noreturn, gnu::format(printf, 1, 2)]] void violation(const char* format, ...);

/// Null if it is unset or empty.
const char* environment(const char* name);
int64_t setting(const char* name, int64_t otherwise);

/// Guards devices, memory and streams. Work runs under it, and so one item at a time.
std::mutex& machine_lock();

/// An object that is never destroyed, since the destructors of a client's statics call the driver.
template <class Object>
Object& immortal() {
  static auto* object = new Object;
  return *object;
}

/// Unwinds to the entry point, which returns the code.
struct Refusal {
  int code;
  std::string reason;
};

inline void require(bool condition, int code, const char* reason = "") {
  if (!condition) throw Refusal{code, reason};
}

void count_call(std::string_view function);
void count_refusal(std::string_view function);
void count_wait();

/// Counts a call, and throws a Refusal if a test has asked for it to fail.
void enter(std::string_view function);

/// From now on it is a violation for this thread to enter().
void forbid_calls();

/// Runs the body of an entry point, for a library in which 0 is success.
template <class Status, class Body>
Status answer(const char* function, const Body& body) {
  try {
    enter(function);
    body();
    return Status{};
  } catch (const Refusal& refusal) {
    count_refusal(function);
    return static_cast<Status>(refusal.code);
  }
}

}  // namespace keen::sim
