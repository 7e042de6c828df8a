#include "tests/cuda/simulator/calls.h"

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "tests/cuda/simulator/control.h"

namespace keen::sim {
namespace {

struct Tally {
  long calls = 0;
  long refusals = 0;
  int skip = 0;
  int times = 0;
  int code = 0;
};

struct Ledger {
  std::mutex lock;
  std::map<std::string, Tally, std::less<>> functions;
  long waits = 0;

  Tally& operator[](std::string_view function) {
    if (function.ends_with("_v2")) function.remove_suffix(3);
    const auto found = functions.find(function);
    return found != functions.end() ? found->second : functions[std::string(function)];
  }
};

thread_local bool calls_are_forbidden = false;

}  // namespace

void violation(const char* format, ...) {
  std::array<char, 512> text;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  std::fprintf(stderr, "CUDA simulator: violation: %s\n", text.data());
  std::abort();
}

const char* environment(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets one
  return text != nullptr && *text != 0 ? text : nullptr;
}

int64_t setting(const char* name, int64_t otherwise) {
  const char* text = environment(name);
  if (text == nullptr) return otherwise;
  char* end = nullptr;
  const int64_t value = std::strtoll(text, &end, 10);
  if (*end != 0 || value < 0) violation("%s is '%s', which is not a count", name, text);
  return value;
}

std::mutex& machine_lock() {
  static std::mutex lock;
  return lock;
}

void count_call(std::string_view function) {
  auto& ledger = immortal<Ledger>();
  const std::lock_guard guard(ledger.lock);
  ++ledger[function].calls;
}

void count_refusal(std::string_view function) {
  auto& ledger = immortal<Ledger>();
  const std::lock_guard guard(ledger.lock);
  ++ledger[function].refusals;
}

void count_wait() {
  auto& ledger = immortal<Ledger>();
  const std::lock_guard guard(ledger.lock);
  ++ledger.waits;
}

void enter(std::string_view function) {
  if (calls_are_forbidden) violation("a host function called %s", std::string(function).c_str());
  auto& ledger = immortal<Ledger>();
  const std::lock_guard guard(ledger.lock);
  Tally& tally = ledger[function];
  ++tally.calls;
  if (tally.times == 0) return;
  if (tally.skip > 0) {
    --tally.skip;
    return;
  }
  if (tally.times > 0) --tally.times;
  throw Refusal{tally.code, "a test asked for this failure"};
}

void forbid_calls() { calls_are_forbidden = true; }

extern "C" void keen_sim_fail(const char* function, int skip, int times, int code) {
  auto& ledger = immortal<Ledger>();
  const std::lock_guard guard(ledger.lock);
  Tally& tally = ledger[function];
  tally = {tally.calls, tally.refusals, skip, times, code};
}

extern "C" long keen_sim_calls(const char* function) {
  auto& ledger = immortal<Ledger>();
  const std::lock_guard guard(ledger.lock);
  return ledger[function].calls;
}

extern "C" long keen_sim_successes(const char* function) {
  auto& ledger = immortal<Ledger>();
  const std::lock_guard guard(ledger.lock);
  return ledger[function].calls - ledger[function].refusals;
}

extern "C" long keen_sim_waits() {
  auto& ledger = immortal<Ledger>();
  const std::lock_guard guard(ledger.lock);
  return ledger.waits;
}

}  // namespace keen::sim
