#include "tests/cuda/simulator/grid.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <span>

#include "tests/cuda/simulator/calls.h"
#include "tests/cuda/simulator/fibre.h"
#include "tests/cuda/simulator/memory.h"
#include "tests/cuda/simulator/numbers.h"

namespace keen::sim {
namespace {

enum class State : uint8_t { kNew, kReady, kAtShuffle, kAtBarrier, kExited };

struct Thread {
  Triple index;
  State state;
  Fibre* fibre;
  int site;
  uint64_t mask;
  unsigned value;
  int distance;
};

/// A fibre runs one thread after another for as long as none of them waits, so a kernel without
/// barriers and shuffles needs only one.
struct Grid {
  const Kernel* kernel = nullptr;
  void* const* arguments = nullptr;
  std::array<Thread, kMostThreads> threads;
  bool is_backwards = false;

  std::span<Thread> warp;
  /// How many lanes of the warp have had their turn in this round.
  size_t served = 0;
  Thread* running = nullptr;

  Fibre scheduler;
  std::deque<Fibre> fibres;
  std::vector<Fibre*> idle;
};

/// Set by run_grid(). A function's static would cost every thread a check.
Grid* grid = nullptr;

Triple unflatten(uint64_t flat, Triple sizes) {
  return {static_cast<unsigned>(flat % sizes.x), static_cast<unsigned>(flat / sizes.x % sizes.y),
          static_cast<unsigned>(flat / sizes.x / sizes.y)};
}

/// Makes the next lane of this round that can go on the running one. Null if there is none.
Thread* next_lane() {
  while (grid->served < grid->warp.size()) {
    const size_t turn = grid->served++;
    Thread& thread = grid->warp[grid->is_backwards ? grid->warp.size() - 1 - turn : turn];
    if (thread.state > State::kReady) continue;
    grid->kernel->runtime->thread = thread.index;
    return grid->running = &thread;
  }
  return nullptr;
}

void serve_threads();

/// Where `thread` goes on, or the scheduler if there is no thread.
Fibre& fibre_for(Thread* thread) {
  if (thread == nullptr) return grid->scheduler;
  if (thread->state == State::kNew) {
    if (grid->idle.empty()) grid->idle.push_back(&grid->fibres.emplace_back(serve_threads));
    thread->fibre = grid->idle.back();
    grid->idle.pop_back();
  }
  return *thread->fibre;
}

void serve_threads() {
  Fibre* self = grid->running->fibre;
  while (true) {
    grid->kernel->run_thread(grid->arguments);
    grid->running->state = State::kExited;
    Thread* next = next_lane();
    if (next != nullptr && next->state == State::kNew) {
      next->fibre = self;
    } else {
      grid->idle.push_back(self);
      self->switch_to(fibre_for(next));
    }
  }
}

void suspend(Thread& thread, State state) {
  thread.state = state;
  thread.fibre->switch_to(fibre_for(next_lane()));
}

void barrier(int site) {
  grid->running->site = site;
  suspend(*grid->running, State::kAtBarrier);
}

unsigned shuffle_xor(unsigned mask, unsigned value, int distance) {
  Thread& thread = *grid->running;
  thread.mask = mask != 0 ? mask : ~uint64_t{0} >> (64 - grid->warp.size());
  thread.value = value;
  thread.distance = distance;
  suspend(thread, State::kAtShuffle);
  return thread.value;
}

/// Completes the shuffles that all their lanes have reached. False if no lane is at one.
bool exchange(std::span<Thread> warp) {
  std::array<unsigned, 64> values;
  uint64_t waiting = 0;
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    values[lane] = warp[lane].value;
    if (warp[lane].state == State::kAtShuffle) waiting |= uint64_t{1} << lane;
  }
  if (waiting == 0) return false;
  bool has_moved = false;
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    Thread& thread = warp[lane];
    if (thread.state != State::kAtShuffle || (thread.mask & ~waiting) != 0) continue;
    const size_t source = (lane ^ thread.distance) % grid->kernel->warp;
    if ((thread.mask >> lane & thread.mask >> source & 1) == 0 ||
        warp[source].mask != thread.mask) {
      violation("kernel %s: lanes %zu and %zu shuffle, but do not give one mask that has both",
                grid->kernel->name, lane, source);
    }
    thread.value = values[source];
    thread.state = State::kReady;
    has_moved = true;
  }
  if (!has_moved) {
    violation("kernel %s: only the lanes %#lx reach a shuffle that names more", grid->kernel->name,
              waiting);
  }
  return true;
}

void run_warp(std::span<Thread> warp) {
  grid->warp = warp;
  do {
    grid->served = 0;
    if (Thread* first = next_lane()) grid->scheduler.switch_to(fibre_for(first));
  } while (exchange(warp));
}

/// False if every thread has exited. As on a card, a barrier does not wait for those that have.
bool pass_barrier(std::span<Thread> threads) {
  const Thread* first = nullptr;
  for (Thread& thread : threads) {
    if (thread.state == State::kExited) continue;
    if (first == nullptr) first = &thread;
    if (thread.site != first->site) {
      violation("kernel %s: threads %td and %td wait at different barriers", grid->kernel->name,
                first - threads.data(), &thread - threads.data());
    }
    thread.state = State::kReady;
  }
  return first != nullptr;
}

void run_block(std::span<Thread> threads) {
  const Kernel& kernel = *grid->kernel;
  std::memset(kernel.shared_start, kPoison, kernel.shared_end - kernel.shared_start);
  for (Thread& thread : threads) thread.state = State::kNew;
  const size_t warps = (threads.size() + kernel.warp - 1) / kernel.warp;
  do {
    for (size_t turn = 0; turn < warps; ++turn) {
      const size_t first = (grid->is_backwards ? warps - 1 - turn : turn) * kernel.warp;
      run_warp(threads.subspan(first, std::min<size_t>(kernel.warp, threads.size() - first)));
    }
  } while (pass_barrier(threads));
}

}  // namespace

void run_grid(const Kernel& kernel, Triple blocks, Triple threads, void* const* arguments,
              unsigned turn) {
  grid = &immortal<Grid>();
  grid->kernel = &kernel;
  grid->arguments = arguments;
  *kernel.runtime = {{}, {}, threads, blocks, barrier, shuffle_xor, from_half, to_half, erfinv};
  const std::span block(grid->threads.data(), threads.x * threads.y * threads.z);
  for (unsigned i = 0; i < block.size(); ++i) {
    block[i].index = i < threads.x ? Triple{i, 0, 0} : unflatten(i, threads);
  }
  const uint64_t count = uint64_t{blocks.x} * blocks.y * blocks.z;
  for (uint64_t i = 0; i < count; ++i) {
    kernel.runtime->block = unflatten((turn & 2) != 0 ? count - 1 - i : i, blocks);
    grid->is_backwards = (turn + i) % 2 != 0;
    run_block(block);
  }
}

}  // namespace keen::sim
