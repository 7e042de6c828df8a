#include "tests/fuzz/budget.h"

#include <keen/dispatch/call.h>
#include <keen/graph/cancellation.h>
#include <sys/time.h>

#include <atomic>
#include <csignal>

#include "tests/fuzz/targets.h"

namespace keen::fuzz {
namespace {

std::atomic<bool> is_spent = false;

void check_call(detail::Call& call) {
  bool is_refused = is_spent;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Dim count = call.inputs[i].sym_numel();
    is_refused |= !count.is_symbolic() && count.value() > kMostElements;
  }
  if (is_refused) detail::fail(ErrorKind::kCancelled, call.op.name, "over the budget");
  detail::proceed(call);
}

void set_timer(int microseconds) {
  const itimerval timer{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_usec = microseconds}};
  setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}

}  // namespace

TimeBudget::TimeBudget() {
  detail::install_interceptor(detail::kInterruptKey, &check_call);
  detail::ir::cancellation = &is_spent;
  std::signal(SIGVTALRM, [](int) {
    is_spent = true;
    detail::process_keys |= detail::kInterruptKey;
  });
  set_timer(500'000);
}

TimeBudget::~TimeBudget() {
  set_timer(0);
  detail::process_keys &= static_cast<uint8_t>(~detail::kInterruptKey);
  is_spent = false;
}

WorkBudget::WorkBudget() { detail::process_keys |= detail::kInterruptKey; }

}  // namespace keen::fuzz
