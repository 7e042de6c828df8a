#include <keen/nn/data/workers.h>

#include <keen/core/fail.h>
#include <keen/core/place.h>
#include <keen/device/stream.h>

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

namespace keen::detail::stages {
namespace {

constexpr int64_t kMostWorkers = 1024;
/// Room for the others to go on while one worker has a slow item.
constexpr int64_t kAheadForEachWorker = 4;

/// With no function of the user's on a worker's stack, an error's place is where the standard
/// library started the thread. The loop has a better one to give it.
void forget_thread_place(Error& error) {
  if (error.place() != caller_place()) return;
  ErrorContext context = context_of(error);
  context.place.clear();
  set_context(error, std::move(context));
}

class Workers {
 public:
  Workers(Tasks tasks, int64_t count, int64_t ahead, std::vector<Stream> streams)
      : tasks_(std::move(tasks)), ahead_(ahead), streams_(std::move(streams)) {
    threads_.reserve(count);
    try {
      while (std::ssize(threads_) < count) threads_.emplace_back([this] { work(); });
    } catch (const std::system_error& error) {
      stop();
      fail(ErrorKind::kMemory, "pipeline", "cannot start {} workers: {}", count, error.what());
    } catch (...) {
      stop();
      throw;
    }
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  std::optional<Item> next() {
    std::unique_lock lock(mutex_);
    has_result_.wait(
        lock, [&] { return results_.empty() ? failure_ != nullptr : results_.front().is_ready; });
    if (results_.empty()) std::rethrow_exception(failure_);
    Result result = std::move(results_.front());
    results_.pop_front();
    lock.unlock();
    has_room_.notify_one();
    if (result.error) std::rethrow_exception(result.error);
    return std::move(result.item);
  }

 private:
  /// With neither an item nor an error, it is the end.
  struct Result {
    std::optional<Item> item;
    std::exception_ptr error;
    bool is_ready = false;
  };

  void work() {
    try {
      const NoGradGuard no_grad;
      const OneThreadGuard one_thread;
      std::list<StreamGuard> guards;
      for (const Stream& stream : streams_) guards.emplace_back(stream);
      while (make_result()) {
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
      is_over_ = true;
      has_result_.notify_one();
    }
  }

  /// Returns whether there was one to make.
  bool make_result() {
    std::unique_lock turn(turn_);
    Result* place = reserve();
    if (place == nullptr) return false;
    Result result{.item = {}, .error = {}, .is_ready = true};
    try {
      try {
        if (Task task = tasks_()) {
          turn.unlock();
          result.item = task();
        }
      } catch (Error& error) {
        // This may run out of memory too, and the place must be filled even then.
        forget_thread_place(error);
        throw;
      }
    } catch (...) {
      result.error = std::current_exception();
    }
    {
      const std::scoped_lock lock(mutex_);
      // If tasks_ ended or threw, this is still our turn, so nobody calls it again.
      if (!result.item) is_over_ = true;
      *place = std::move(result);
    }
    has_result_.notify_one();
    return true;
  }

  /// Waits for a place at the end of the line. Null if no more is wanted.
  Result* reserve() {
    std::unique_lock lock(mutex_);
    has_room_.wait(lock, [&] { return is_over_ || std::ssize(results_) < ahead_; });
    return is_over_ ? nullptr : &results_.emplace_back();
  }

  void stop() {
    {
      const std::scoped_lock lock(mutex_);
      is_over_ = true;
    }
    has_room_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  /// Held from reserving a place until taking its task, so that both come in the same order.
  std::mutex turn_;
  Tasks tasks_;
  int64_t ahead_;
  std::vector<Stream> streams_;

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_result_;
  std::deque<Result> results_;
  bool is_over_ = false;
  /// What a worker met outside any task. It comes after the results that have a place.
  std::exception_ptr failure_;

  std::vector<std::thread> threads_;
};

Cursor cursor_of(std::unique_ptr<Workers> workers) {
  return [workers = std::move(workers)] { return workers->next(); };
}

class Prefetch final : public Stage {
 public:
  Prefetch(Facts facts, StagePtr input, int64_t count)
      : Stage(std::move(facts)), input_(std::move(input)), count_(count) {}

  Cursor open(const Run& run, Keys keys) const override {
    std::vector<Stream> streams;
    for (const Device gpu : facts().gpus) streams.emplace_back(gpu);
    return cursor_of(std::make_unique<Workers>(input_->open_tasks(run, std::move(keys)), 1, count_,
                                               std::move(streams)));
  }

 private:
  StagePtr input_;
  int64_t count_;
};

}  // namespace

void check_workers(const char* op, int64_t workers) {
  if (workers < 0 || workers > kMostWorkers) {
    fail(ErrorKind::kValue, op, "expected 0 to {} workers, but got {}", kMostWorkers, workers);
  }
}

Cursor on_workers(Tasks tasks, int64_t workers) {
  return cursor_of(std::make_unique<Workers>(std::move(tasks), workers,
                                             workers * kAheadForEachWorker, std::vector<Stream>()));
}

StagePtr prefetch(const StagePtr& input, int64_t count) {
  check_at_least("prefetch", "a count", count, 1);
  Facts facts = input->facts();
  facts.can_gather = false;
  return std::make_shared<Prefetch>(std::move(facts), input, count);
}

}  // namespace keen::detail::stages
