#pragma once

// Keeps the REPL alive through whatever the user's code does.

#include <functional>

namespace keen::detail::repl {

/// Takes Ctrl-C and the signals of crashes for this thread.
void install_guard();

/// Runs `body`. After an exception, a crash or Ctrl-C it prints what happened, and returns false.
bool guarded(const std::function<void()>& body);

/// Whether Ctrl-C has come since the last call, or the last guarded() that it stopped.
bool take_interrupt();

}  // namespace keen::detail::repl
