#pragma once

// A team ends together, so one thread that shares its core with another program holds up all the
// others, for a whole time slice each time. A smaller team is then faster. It takes the same parts
// of the work in turn, so no result changes.

#include <chrono>

namespace keen::detail {

/// Chooses the size of one thread's teams from how long their members wait for a core.
class Crowding {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Span = std::chrono::nanoseconds;

  int team_of(int threads) const { return ((threads - 1) >> halvings_) + 1; }
  /// Whether the next team should report.
  bool is_due(Time now) const { return now >= next_report_; }
  /// `waited` is the most that a member of a team of that size has waited since the last report.
  void report(Time now, Span waited, int team);

 private:
  int halvings_ = 0;
  int crowded_reports_ = 0;
  Time last_report_ = {};
  Time next_report_ = {};
  Time next_try_ = {};
};

/// How long this thread has been ready with no core since it last asked. It is 0 the first time,
/// and where the kernel does not count that.
Crowding::Span time_kept_waiting();

}  // namespace keen::detail
