#include <keen/device/cpu/crowding.h>

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <utility>

namespace keen::detail {

void Crowding::report(Time now, Span waited, int team) {
  using std::chrono_literals::operator""ms;
  const bool is_crowded = team > 1 && 4 * waited > now - last_report_;
  last_report_ = now;
  next_report_ = now + 25ms;
  // One report is no proof: it may have met a short burst of other work.
  crowded_reports_ = is_crowded ? crowded_reports_ + 1 : 0;
  if (crowded_reports_ == 2) {
    crowded_reports_ = 0;
    ++halvings_;
    next_try_ = now + 500ms;
  } else if (halvings_ > 0 && now >= next_try_) {
    --halvings_;
    next_try_ = now + 500ms;
  }
}

Crowding::Span time_kept_waiting() {
  static constinit thread_local int64_t before = -1;
  // No stream, which would allocate in a steady step.
  const int file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::array<char, 80> text{};
  const ssize_t length = read(file, text.data(), text.size() - 1);
  close(file);
  if (length <= 0) return {};
  // The time on a core comes first.
  char* rest = nullptr;
  std::strtoll(text.data(), &rest, 10);
  const int64_t waiting = std::strtoll(rest, nullptr, 10);
  const int64_t earlier = std::exchange(before, waiting);
  return Crowding::Span(earlier < 0 ? 0 : waiting - earlier);
}

}  // namespace keen::detail
