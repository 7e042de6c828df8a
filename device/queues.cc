#include <keen/device/queues.h>

#include <keen/core/format.h>
#include <keen/device/failures.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <vector>

namespace keen::detail {
namespace {

struct Queues {
  std::mutex mutex;
  std::vector<Queue*> all;
  std::vector<Queue*> unnamed;
  /// A child of fork() has the queues, but not their threads.
  pid_t process = getpid();
};

/// Never destroyed, since a static Stream may outlive any other static.
Queues& queues() {
  static auto* const instance = new Queues;
  return *instance;
}

std::vector<Queue*> all_queues() {
  const std::scoped_lock lock(queues().mutex);
  return queues().all;
}

/// Those of one type of device, or with null all.
void finish_queues(const DeviceType* type) {
  if (queues().process != getpid()) return;
  for (Queue* queue : all_queues()) {
    if (type != nullptr && queue->device().type() != *type) continue;
    try {
      queue->finish();
    } catch (const Error& error) {
      // A broken device fails every call, and a driver that has been unloaded has no work.
      static std::atomic_flag printed;
      if (error.cause().find("DEINITIALIZED") != std::string::npos || printed.test_and_set())
        continue;
      fmt::print(stderr, "keen: {} could not finish its work: {}\n", queue->device(),
                 error.cause());
    }
  }
  print_failures();
}

/// The main thread's variables end before any static does, which queued work may still need.
struct ExitWatch {
  ExitWatch() = default;
  ExitWatch(const ExitWatch&) = delete;
  ExitWatch& operator=(const ExitWatch&) = delete;
  ~ExitWatch() {
    if (gettid() == getpid()) finish_queues(nullptr);
  }
};

[[maybe_unused]] const bool kWatching = [] {
  thread_local const ExitWatch watch;
  return true;
}();

}  // namespace

constinit std::atomic<bool> has_queues{false};

void add_queue(Queue& queue) {
  const std::scoped_lock lock(queues().mutex);
  // For an exit from another thread, and for work that the destructors of statics enqueue. Each
  // type has a handler of its own, which runs before those of the driver that has just been loaded.
  static std::array<std::optional<DeviceType>, kDeviceTypeCount> types;
  if (auto& type = types.at(static_cast<size_t>(queue.device().type())); !type) {
    on_exit([](int /*status*/, void* own) { finish_queues(static_cast<DeviceType*>(own)); },
            &type.emplace(queue.device().type()));
  }
  has_queues = true;
  queues().all.push_back(&queue);
  // So that give_back() cannot fail.
  queues().unnamed.reserve(queues().all.size());
}

Queue& take_queue(Device device) {
  Backend& backend = backend_for(device);
  {
    const std::scoped_lock lock(queues().mutex);
    std::vector<Queue*>& unnamed = queues().unnamed;
    const auto found = std::ranges::find_if(unnamed, [&](Queue* queue) {
      return queue->device() == device && queue->poll(queue->last_ticket()) && !has_failure(*queue);
    });
    if (found != unnamed.end()) {
      Queue& queue = **found;
      unnamed.erase(found);
      return queue;
    }
  }
  return backend.new_queue();
}

void give_back(Queue& queue) {
  if (queue.device().is_meta()) return;
  const std::scoped_lock lock(queues().mutex);
  queues().unnamed.push_back(&queue);
}

void wait_for_queues(Device device) {
  for (Queue* queue : all_queues()) {
    if (queue->device() == device) queue->finish();
  }
}

}  // namespace keen::detail
