#include <keen/device/parallel.h>

#include <keen/core/fail.h>
#include <keen/core/logging.h>
#include <keen/core/place.h>
#include <keen/device/cpu/crowding.h>
#include <keen/device/cpu/quota.h>
#include <keen/device/environment.h>
#include <keen/device/one_thread.h>
#include <keen/device/threads.h>
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

namespace keen {
namespace {

constexpr int kMostThreads = 1024;

constinit thread_local bool works_alone = false;
constinit thread_local uint64_t forks = 0;
/// OpenMP does not count a team of one as parallel.
constinit thread_local bool is_in_team = false;
constinit thread_local detail::Crowding crowding;

/// OpenMP knows the affinity, but not the quota, which threads would spend on waiting for each
/// other.
int first_thread_count() {
  const int count = std::min(omp_get_max_threads(), kMostThreads);
  if (!detail::environment("OMP_NUM_THREADS").empty()) return count;
  return std::min(count, detail::cores_in_quota().value_or(count));
}

std::atomic<int>& thread_count() {
  static std::atomic<int> count{first_thread_count()};
  return count;
}

/// In a child process, libgomp would wait for ever for the team that the calling thread had. Once
/// that has been ended, each process starts a new one.
void end_team() {
  if (forks != 0) omp_pause_resource_all(omp_pause_soft);
}

[[maybe_unused]] const int kWatchingForChildren = pthread_atfork(end_team, nullptr, nullptr);

void raise(std::atomic<int64_t>& most, int64_t value) {
  for (int64_t seen = 0; seen < value && !most.compare_exchange_weak(seen, value);) {
  }
}

}  // namespace

int get_num_threads() {
  // Read in any case: the first read takes OpenMP's count, before share_thread_count() changes it.
  const int count = thread_count().load(std::memory_order_relaxed);
  return works_alone ? 1 : count;
}

void set_num_threads(int count) {
  if (count < 1 || count > kMostThreads) {
    detail::fail(ErrorKind::kValue, "set_num_threads", "expected 1 to {} threads, but got {}",
                 kMostThreads, count);
  }
  thread_count().store(count, std::memory_order_relaxed);
}

namespace detail {

OneThreadGuard::OneThreadGuard() : previous_(std::exchange(works_alone, true)) {}
OneThreadGuard::~OneThreadGuard() { works_alone = previous_; }

uint64_t fork_count() { return forks; }

int threads_for(int64_t count, int64_t grain) {
  if (is_in_team || omp_in_parallel() != 0) return 1;
  return static_cast<int>(std::clamp<int64_t>(count / grain, 1, get_num_threads()));
}

void run_parts(int parts, absl::FunctionRef<void(int)> body) {
  if (parts == 1) return body(0);
  ++forks;
  std::exception_ptr error;
  std::atomic_flag failed;
  const Crowding::Time now = std::chrono::steady_clock::now();
  const bool reports = crowding.is_due(now);
  std::atomic<int64_t> waited = 0;
  // Its size does not follow `parts`: libgomp ends the threads that a smaller team leaves out.
  const int team = crowding.team_of(get_num_threads());
  const bool was_in_team = std::exchange(is_in_team, true);
#pragma omp parallel num_threads(team)
  {
    if (reports) raise(waited, time_kept_waiting().count());
    for (int index = omp_get_thread_num(); index < parts; index += omp_get_num_threads()) {
      try {
        body(index);
      } catch (...) {
        if (!failed.test_and_set()) error = std::current_exception();
      }
    }
  }
  is_in_team = was_in_team;
  if (reports) {
    crowding.report(now, Crowding::Span(waited), team);
    if (const int next = crowding.team_of(get_num_threads()); next != team && logs(LogLevel::kInfo))
      write_log(LogLevel::kInfo, "team", {{"threads", std::to_string(next)}});
  }
  if (!error) return;
  try {
    std::rethrow_exception(error);
  } catch (Error& thrown) {
    // The stack that it was thrown on led to OpenMP, and not to the user's line.
    ErrorContext context = context_of(thrown);
    context.place = caller_place();
    set_context(thrown, std::move(context));
    throw;
  }
}

void share_thread_count() {
  ++forks;
  // oneDNN cuts its work for omp_get_max_threads(), and never does the part of a thread that it
  // does not get. So that number must be one that OpenMP will grant.
  const int most =
      omp_in_parallel() != 0 || omp_get_max_active_levels() == 0 ? 1 : omp_get_thread_limit();
  const int count = std::min(get_num_threads(), most);
  if (omp_get_max_threads() != count) omp_set_num_threads(count);
  if (omp_get_dynamic() != 0) omp_set_dynamic(0);
}

}  // namespace detail
}  // namespace keen
