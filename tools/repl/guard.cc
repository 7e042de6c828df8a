#include "tools/repl/guard.h"

#include <dlfcn.h>
#include <keen/dispatch/call.h>
#include <keen/graph/cancellation.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <iostream>

namespace keen::detail::repl {
namespace {

constexpr std::array kCrashes = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};

pthread_t prompt_thread;
sigjmp_buf escape;
std::atomic<bool> is_in_user_code = false;
/// Until an op has thrown for it. A graph's replay looks at it between kernels.
std::atomic<bool> must_stop = false;
std::atomic<int> presses = 0;

bool is_on_prompt_thread() { return pthread_equal(pthread_self(), prompt_thread) != 0; }

void make_request() {
  must_stop = true;
  process_keys |= kInterruptKey;
}

void withdraw_request() {
  process_keys &= static_cast<uint8_t>(~kInterruptKey);
  must_stop = false;
}

/// It throws once, so that destructors and handlers can still run ops.
void stop_call(Call& call) {
  if (!is_on_prompt_thread()) return proceed(call);
  withdraw_request();
  fail(ErrorKind::kCancelled, call.op.name, "interrupted");
}

/// Whether the signal came in what cling has compiled, where no library's lock can be half taken.
bool is_in_compiled_code(const ucontext_t& context) {
#if defined(__x86_64__)
  const auto counter = context.uc_mcontext.gregs[REG_RIP];
#else
  const auto counter = context.uc_mcontext.pc;
#endif
  Dl_info library{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return dladdr(reinterpret_cast<void*>(counter), &library) == 0;
}

void on_interrupt(int signal, siginfo_t* /*info*/, void* context) {
  if (!is_on_prompt_thread()) {
    pthread_kill(prompt_thread, signal);
    return;
  }
  const int count = ++presses;
  if (!is_in_user_code) return;
  if (count > 2 || (count == 2 && is_in_compiled_code(*static_cast<ucontext_t*>(context))))
    siglongjmp(escape, signal);
  if (count == 2) {
    constexpr std::string_view kHint = "\nit has not stopped; one more Ctrl-C forces it\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kHint.data(), kHint.size());
  }
  make_request();
}

void on_crash(int signal, siginfo_t* /*info*/, void* /*context*/) {
  if (is_on_prompt_thread() && is_in_user_code) siglongjmp(escape, signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
}

void handle(int signal, void (*handler)(int, siginfo_t*, void*), int flags) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  sigaction(signal, &action, nullptr);
}

/// Returns what to tell the user, or nothing.
std::string error_of(const std::function<void()>& body) {
  try {
    body();
    return "";
  } catch (const Error& error) {
    if (presses > 0 && error.kind() == ErrorKind::kCancelled) return "interrupted";
    return std::string("error: ") + error.what();
  } catch (const std::exception& error) {
    return std::string("error: ") + error.what();
  } catch (...) {
    return "error: something was thrown that is no std::exception";
  }
}

}  // namespace

void install_guard() {
  prompt_thread = pthread_self();
  install_interceptor(kInterruptKey, &stop_call);
  ir::cancellation = &must_stop;
  // A recursion without end leaves no room on the thread's own stack.
  static std::array<char, 1 << 17> stack;
  const stack_t spare{.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
  sigaltstack(&spare, nullptr);
  for (const int signal : kCrashes) handle(signal, on_crash, SA_ONSTACK);
  handle(SIGINT, on_interrupt, 0);
}

bool guarded(const std::function<void()>& body) {
  // A write that Ctrl-C comes in the middle of goes on, where a wait for a line does not.
  handle(SIGINT, on_interrupt, SA_RESTART);
  const ThreadState modes = thread_state;
  static std::string error;
  if (const int signal = sigsetjmp(escape, 1); signal == 0) {
    is_in_user_code = true;
    if (presses > 0) make_request();
    error = error_of(body);
  } else {
    const uint64_t sequence = thread_state.sequence;
    thread_state = modes;
    thread_state.sequence = sequence;
    error = fmt::format("{}. The statement was left without running its destructors.",
                        signal == SIGINT
                            ? "interrupted"
                            : fmt::format("error: crashed with \"{}\"",
                                          strsignal(signal)));  // NOLINT(concurrency-mt-unsafe)
  }
  is_in_user_code = false;
  withdraw_request();
  handle(SIGINT, on_interrupt, 0);
  std::cout.flush();
  std::fflush(stdout);
  if (error.empty()) return true;
  // The terminal has echoed ^C.
  std::cerr << (take_interrupt() ? "\n" : "") << error << '\n';
  return false;
}

bool take_interrupt() { return presses.exchange(0) > 0; }

}  // namespace keen::detail::repl
