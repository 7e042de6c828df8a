#include <keen/graph/background.h>

#include <keen/core/fail.h>
#include <keen/device/threads.h>
#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <thread>

namespace keen::detail::ir {
namespace {

/// Each thread has a whole team for its ops, so that a run gives the bits that run() gives. There
/// are as many as then fit on the cores, but two so that one long run does not hold up all others.
size_t most_threads() { return std::max(2, omp_get_num_procs() / get_num_threads()); }

constinit thread_local bool is_in_pool = false;

class Pool {
 public:
  void add(std::shared_ptr<Job> job) {
    const std::scoped_lock lock(mutex_);
    if (waiting_.size() + running_.size() >= threads_ && threads_ < most_threads()) add_thread();
    waiting_.push_back(std::move(job));
    arrival_.notify_one();
  }

  void cancel(Job& job) {
    job.ask_to_stop();
    std::unique_lock lock(mutex_);
    const auto found = std::ranges::find(waiting_, &job, &std::shared_ptr<Job>::get);
    if (found == waiting_.end()) return;
    waiting_.erase(found);
    departure_.notify_all();
    lock.unlock();
    job.end_cancelled();
  }

  void wait_for_runs_of(const Executable& executable) {
    std::vector<std::shared_ptr<Job>> earlier;
    {
      const auto is_its = [&](const auto& job) { return job->state() == &executable; };
      const std::scoped_lock lock(mutex_);
      std::ranges::copy_if(running_, std::back_inserter(earlier), is_its);
      std::ranges::copy_if(waiting_, std::back_inserter(earlier), is_its);
    }
    for (const auto& job : earlier) job->wait_for(HUGE_VAL);
  }

  void wait_for_all() {
    std::unique_lock lock(mutex_);
    departure_.wait(lock, [&] { return waiting_.empty() && busy_ == 0; });
  }

 private:
  void add_thread() {
    // So that take() allocates nothing: its thread has no one to throw to.
    running_.reserve(threads_ + 1);
    try {
      std::thread(&Pool::work, this).detach();
      ++threads_;
    } catch (const std::system_error& error) {
      if (threads_ == 0)
        fail(ErrorKind::kDevice, "Graph::run_async", "cannot start a thread: {}", error.what());
    }
  }

  /// The oldest job that does not have to follow one that is running.
  std::shared_ptr<Job> take() {
    const auto can_start = [&](const auto& job) {
      return job->state() == nullptr ||
             std::ranges::count(running_, job->state(), &Job::state) == 0;
    };
    std::unique_lock lock(mutex_);
    arrival_.wait(lock, [&] { return std::ranges::any_of(waiting_, can_start); });
    const auto next = std::ranges::find_if(waiting_, can_start);
    running_.push_back(std::move(*next));
    waiting_.erase(next);
    ++busy_;
    return running_.back();
  }

  [[noreturn]] void work() {
    is_in_pool = true;
    for (;;) {
      std::shared_ptr<Job> job = take();
      job->run();
      std::unique_lock lock(mutex_);
      std::erase(running_, job);
      if (job->state() != nullptr && !waiting_.empty()) arrival_.notify_one();
      // Its results are freed without the lock, but before the program may end.
      lock.unlock();
      job.reset();
      lock.lock();
      --busy_;
      departure_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable arrival_;
  std::condition_variable departure_;
  std::deque<std::shared_ptr<Job>> waiting_;
  std::vector<std::shared_ptr<Job>> running_;
  size_t threads_ = 0;
  size_t busy_ = 0;
};

/// Null until the first run. It is never destroyed, since its threads never end.
constinit std::atomic<Pool*> the_pool{nullptr};

void finish_runs() {
  if (Pool* pool = the_pool; pool != nullptr && !is_in_pool) pool->wait_for_all();
}

/// The main thread's variables end before any static does, which a kernel may still need.
struct ExitWatch {
  ExitWatch() = default;
  ExitWatch(const ExitWatch&) = delete;
  ExitWatch& operator=(const ExitWatch&) = delete;
  ~ExitWatch() {
    if (gettid() == getpid()) finish_runs();
  }
};

[[maybe_unused]] const bool kWatching = [] {
  thread_local const ExitWatch watch;
  return true;
}();

Pool& started_pool() {
  [[maybe_unused]] static const int registered = [] {
    the_pool = new Pool;
    // A child of fork() has the pool, but not its threads.
    pthread_atfork(nullptr, nullptr, [] { the_pool = new Pool; });
    // For an exit from another thread.
    return std::atexit(&finish_runs);
  }();
  return *the_pool;
}

}  // namespace

std::shared_ptr<Job> start_run(std::shared_ptr<const Executable> executable,
                               std::vector<Tensor> inputs, std::vector<Binding> bindings) {
  Pool& pool = started_pool();
  const auto job =
      std::make_shared<Job>(std::move(executable), std::move(inputs), std::move(bindings));
  std::shared_ptr<Job> handle(job.get(), [job](Job* dropped) {
    if (dropped->state() == nullptr && !dropped->wait_for(0)) cancel_run(*dropped);
  });
  // Last, so that a call that throws has started nothing.
  pool.add(job);
  return handle;
}

void cancel_run(Job& job) { started_pool().cancel(job); }

void wait_for_runs_of(const Executable& executable) {
  if (Pool* pool = the_pool) pool->wait_for_runs_of(executable);
}

}  // namespace keen::detail::ir
