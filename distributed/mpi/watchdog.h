#pragma once

// A thread that ends the job when a call has waited too long, or does not fit the other ranks'.
// Before that, it asks their watchdogs what they are doing, so that the report names the culprit.

#include <keen/distributed/mpi/library.h>

#include <chrono>
#include <functional>
#include <list>
#include <string>

namespace keen::detail::mpi {

struct Wait {
  /// The id of the group.
  int64_t group;
  /// The ranks of the world that it depends on. They outlive it.
  std::span<const int> peers;
  std::string call;
  /// For work on a GPU: asked from time to time, on another thread. It may throw.
  std::function<bool()> is_over = {};
  /// It has no time limit as long as the peers answer.
  bool is_patient = false;
  bool is_mismatched = false;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

/// Watches a wait for as long as it lives.
class Watched {
 public:
  explicit Watched(Wait wait);
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;
  ~Watched();

  /// Has the watchdog report that the ranks' calls differ, and end the job.
  [[noreturn]] void give_up() const;

 private:
  std::list<Wait>::iterator place_;
};

/// Watches one until it says that it is over.
void watch(Wait wait);

/// For the start and the end of MPI, when there is no watchdog.
void within_timeout(const char* what, const std::function<void()>& work);

/// `channel` is of all ranks, and for the watchdogs alone.
void start_watchdog(MPI_Comm channel);
void stop_watchdog();

/// Writes a line with this process's rank to standard error.
void report(std::string_view text);
/// Ends this process, upon which the launcher ends the others. MPI_Abort could hang on a cut link.
[[noreturn]] void end_job(std::string_view cause);

}  // namespace keen::detail::mpi
