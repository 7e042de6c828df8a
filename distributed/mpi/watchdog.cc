#include <keen/distributed/mpi/watchdog.h>

#include <fmt/ranges.h>
#include <keen/device/environment.h>
#include <keen/distributed/ranks.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <thread>

namespace keen::detail::mpi {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kRound = 50ms;
constexpr auto kTimeToAnswer = 2s;
/// A higher rank waits a little longer, so that one report is written and not all.
constexpr auto kHeadStart = 300ms;
constexpr int kMostHeadStarts = 10;

enum Tag : uint8_t { kQuestion, kAnswer };

struct Message {
  int64_t group = 0;
  char text[248] = "";
};

class Watchdog {
 public:
  /// Never destroyed, since its threads may be running at an exit.
  static Watchdog& instance() {
    static auto* const watchdog = new Watchdog;
    return *watchdog;
  }

  void start(MPI_Comm channel) {
    channel_ = channel;
    KEEN_MPI(MPI_Comm_rank, channel, &rank);
    KEEN_MPI(MPI_Comm_size, channel, &size);
    // A driver may block behind a transfer that is stuck, so another thread asks the GPUs.
    for (const auto round : {&Watchdog::patrol, &Watchdog::forget_finished_work}) {
      threads_.emplace_back([this, round] {
        try {
          while (sleep()) (this->*round)();
        } catch (const std::exception& error) {
          end_job(error.what());
        }
      });
    }
  }

  void stop() {
    {
      const std::scoped_lock lock(mutex);
      is_stopping_ = true;
    }
    stopping_.notify_all();
    for (std::thread& thread : std::exchange(threads_, {})) thread.join();
  }

  std::mutex mutex;
  /// The oldest first.
  std::list<Wait> waits;
  int rank = 0;
  /// 0 until MPI has started.
  int size = 0;

 private:
  bool sleep() {
    std::unique_lock lock(mutex);
    return !stopping_.wait_for(lock, kRound, [&] { return is_stopping_; });
  }

  void patrol() {
    answer();
    const std::optional<Wait> late = find_late();
    if (!late) return;
    const std::map<int, std::string> answers = ask(*late);
    const auto others = std::ssize(late->peers) - std::ranges::count(late->peers, rank);
    if (is_still_on(*late) && !(late->is_patient && std::ssize(answers) == others))
      end_job(verdict(*late, answers));
  }

  /// Only this thread removes these, and the device is asked outside the lock.
  void forget_finished_work() {
    std::vector<std::list<Wait>::iterator> on_gpus;
    {
      const std::scoped_lock lock(mutex);
      for (auto wait = waits.begin(); wait != waits.end(); ++wait) {
        if (wait->is_over) on_gpus.push_back(wait);
      }
    }
    for (const auto& wait : on_gpus) {
      if (!wait->is_over()) continue;
      const std::scoped_lock lock(mutex);
      waits.erase(wait);
    }
  }

  std::optional<Wait> find_late() {
    const std::scoped_lock lock(mutex);
    for (const Wait& wait : waits) {
      const auto since = wait.is_patient ? std::max(wait.start, last_asked_) : wait.start;
      const std::chrono::duration<double> waited =
          Clock::now() - since - kHeadStart * std::min(rank, kMostHeadStarts);
      if (waited.count() > (wait.is_mismatched ? 0 : job_settings().timeout.load())) return wait;
    }
    return std::nullopt;
  }

  bool is_still_on(const Wait& late) {
    const std::scoped_lock lock(mutex);
    return std::ranges::count(waits, late.start, &Wait::start) > 0;
  }

  /// The message stays, since nothing waits for a peer that may be gone.
  void post(int to, Tag tag, const Message& message) {
    MPI_Request request{};
    KEEN_MPI(MPI_Isend, &sent_.emplace_back(message), sizeof(Message), MPI_BYTE, to, tag, channel_,
             &request);
    KEEN_MPI(MPI_Request_free, &request);
  }

  /// Returns the sender, or -1 if nothing has come.
  int fetch(Tag tag, Message& message) const {
    int has_come = 0;
    MPI_Status status{};
    KEEN_MPI(MPI_Iprobe, MPI_ANY_SOURCE, tag, channel_, &has_come, &status);
    if (has_come == 0) return -1;
    KEEN_MPI(MPI_Recv, &message, sizeof(Message), MPI_BYTE, status.MPI_SOURCE, tag, channel_,
             MPI_STATUS_IGNORE);
    return status.MPI_SOURCE;
  }

  std::string activity(int64_t group) {
    const std::scoped_lock lock(mutex);
    if (waits.empty()) return "has not made the call: it is busy or stuck elsewhere";
    const auto same = std::ranges::find(waits, group, &Wait::group);
    if (same != waits.end()) return "is at " + same->call;
    return "is at " + waits.front().call + (waits.front().is_patient ? "" : ", in another group");
  }

  void answer() {
    Message message;
    for (int from = 0; (from = fetch(kQuestion, message)) >= 0;) {
      activity(message.group).copy(message.text, sizeof(message.text) - 1);
      post(from, kAnswer, message);
    }
  }

  std::map<int, std::string> ask(const Wait& wait) {
    size_t asked = 0;
    for (const int peer : wait.peers) {
      if (peer == rank) continue;
      post(peer, kQuestion, {wait.group});
      ++asked;
    }
    std::map<int, std::string> answers;
    last_asked_ = Clock::now();
    while (answers.size() < asked && Clock::now() < last_asked_ + kTimeToAnswer) {
      answer();
      Message message;
      for (int from = 0; (from = fetch(kAnswer, message)) >= 0;) answers[from] = message.text;
      std::this_thread::sleep_for(1ms);
    }
    return answers;
  }

  std::string verdict(const Wait& wait, const std::map<int, std::string>& answers) const {
    std::map<std::string, std::vector<int>> ranks_by_activity;
    for (const int peer : wait.peers) {
      const auto found = answers.find(peer);
      if (peer == rank || (found != answers.end() && found->second == "is at " + wait.call))
        continue;
      ranks_by_activity[found != answers.end()
                            ? found->second
                            : "does not answer: it has stopped, or its link is down"]
          .push_back(peer);
    }
    std::string text =
        wait.is_mismatched
            ? fmt::format("the ranks' calls differ: this one is at {}", wait.call)
            : fmt::format("{} has waited for over {} s, which KEEN_TIMEOUT or set_timeout() allows",
                          wait.call, job_settings().timeout.load());
    for (const auto& [activity, ranks] : ranks_by_activity)
      text += fmt::format("\n  {}rank {} {}", ranks.size() > 1 ? "each of " : "",
                          fmt::join(ranks, ", "), activity);
    if (ranks_by_activity.empty()) text += "\n  all ranks are at that call";
    return text;
  }

  MPI_Comm channel_ = nullptr;
  std::vector<std::thread> threads_;
  std::condition_variable stopping_;
  bool is_stopping_ = false;
  Clock::time_point last_asked_;
  std::list<Message> sent_;
};

}  // namespace

Watched::Watched(Wait wait) {
  Watchdog& watchdog = Watchdog::instance();
  const std::scoped_lock lock(watchdog.mutex);
  place_ = watchdog.waits.insert(watchdog.waits.end(), std::move(wait));
}

Watched::~Watched() {
  const std::scoped_lock lock(Watchdog::instance().mutex);
  Watchdog::instance().waits.erase(place_);
}

void Watched::give_up() const {
  {
    const std::scoped_lock lock(Watchdog::instance().mutex);
    place_->is_mismatched = true;
    place_->is_patient = false;
    place_->start = Clock::now();
  }
  for (;;) pause();
}

void watch(Wait wait) {
  const std::scoped_lock lock(Watchdog::instance().mutex);
  Watchdog::instance().waits.push_back(std::move(wait));
}

void within_timeout(const char* what, const std::function<void()>& work) {
  std::promise<void> done;
  std::thread([what, end = done.get_future()] {
    const double seconds = job_settings().timeout;
    // A longer time would overflow the clock.
    if (end.wait_for(std::chrono::duration<double>(std::min(seconds, 1e9))) ==
        std::future_status::timeout)
      end_job(fmt::format("{} has taken over {} s; a rank may be missing or out of reach", what,
                          seconds));
  }).detach();
  work();
}

void start_watchdog(MPI_Comm channel) { Watchdog::instance().start(channel); }
void stop_watchdog() { Watchdog::instance().stop(); }

void report(std::string_view text) {
  const Watchdog& watchdog = Watchdog::instance();
  const std::string who = watchdog.size > 0 ? fmt::format("{} of {}", watchdog.rank, watchdog.size)
                                            : environment("PMIX_RANK");
  std::fputs(fmt::format("keen: rank {}: {}\n", who, text).c_str(), stderr);
}

void end_job(std::string_view cause) {
  report(cause);
  // Another thread may be stuck inside a write.
  if (ftrylockfile(stdout) == 0) std::fflush(stdout);
  _exit(1);
}

}  // namespace keen::detail::mpi
