#pragma once

// A valid program may run for ever, which is no finding. These stop one as Ctrl-C does at the
// prompt.

namespace keen::fuzz {

/// Once the process has worked for half a second, each op and each replay on this thread throws.
class TimeBudget {
 public:
  TimeBudget();
  TimeBudget(const TimeBudget&) = delete;
  TimeBudget& operator=(const TimeBudget&) = delete;
  ~TimeBudget();
};

/// Also refuses an eager op on more than kMostElements, as no kernel can be stopped. Ops do not
/// take their shortest path under it.
class WorkBudget : TimeBudget {
 public:
  WorkBudget();
};

}  // namespace keen::fuzz
