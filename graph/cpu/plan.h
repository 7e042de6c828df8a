#pragma once

#include <keen/graph/cpu/stages.h>
#include <keen/graph/cpu/tile_run.h>

#include <deque>

namespace keen::detail::ir {

/// A program at one set of sizes, as a flat list of the CPU's kernels and loops with all their
/// addresses. It holds no memory for values between runs.
class Plan {
 public:
  Plan(const Program& program, Schedule schedule, const std::vector<Stage>& stages = {});

  /// As Runner::run(). With `costs`, which has an entry for each task, it times the groups.
  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs,
           std::span<Cost> costs = {});

  const Schedule& schedule() const { return schedule_; }

 private:
  /// A group that is more than one small loop.
  struct Work {
    /// Null if it has only loops.
    const Task* task = nullptr;
    std::vector<const Tensor*> inputs;
    std::vector<Tensor> results;
    TileRun tiles;
    bool reduces = false;
  };
  /// A group, in one cache line.
  struct alignas(64) Step {
    Loop loop = nullptr;
    void* result = nullptr;
    std::array<void*, kMaxOperands> operands = {};
    int64_t count = 0;
    /// Null if there is a loop.
    const Work* work = nullptr;
    uint32_t repeated = 0;
    uint32_t first_task = 0;
  };
  /// The steps from `begin` to `end`, in lanes that run side by side.
  struct Fork {
    size_t begin;
    size_t end;
    std::vector<std::vector<size_t>> lanes;
  };
  /// Memory that may be elsewhere in each run, and the pointers into it.
  struct Base {
    void move_to(void* start);

    void* now = nullptr;
    std::vector<std::pair<void**, int64_t>> pointers;
  };
  struct Anchor {
    ValueId value;
    Base base = {};
    bool is_returned = false;
    const Op* writer = nullptr;
    /// During a run, if it is returned.
    Tensor tensor = {};
  };

  void point(void*& pointer, ValueId value);
  void add_step(TaskRange group);
  void add_loop(const Task& task, TileRun& tiles);
  void add_forks(const std::vector<Stage>& stages);
  void run_steps(size_t begin, size_t end, std::span<Cost> costs) const;
  void run_work(const Work& work) const;
  void run_watched(const Step& step, std::span<Cost> costs) const;

  const Program& program_;
  Schedule schedule_;
  int64_t arena_bytes_;
  std::vector<Step> steps_;
  std::deque<Work> works_;
  std::vector<Fork> forks_;
  Base arena_;
  /// The inputs, the captures, and then the memory of the results.
  std::vector<Anchor> anchors_;
  /// For each value that is one of those, its index.
  std::vector<uint32_t> anchor_index_;
};

}  // namespace keen::detail::ir
