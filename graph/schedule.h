#pragma once

// A program at one set of sizes, on its way to being a plan for the CPU or a GPU.

#include <keen/core/symbol.h>
#include <keen/graph/program.h>
#include <keen/ops/primitives/elementwise_family.h>

#include <functional>
#include <optional>

namespace keen::detail {
class PackedWeight;
}

namespace keen::detail::ir {

/// How a broadcast operand lies: element i of the result reads its element i / run % period.
struct Spread {
  /// 0 for an operand that is not such.
  int64_t run = 0;
  int64_t period = 0;
};

/// The tasks from `first` to `last`.
struct TaskRange {
  size_t first = 0;
  size_t last = 0;
};

/// An instruction that is no view.
struct Task {
  const Instruction* instruction;
  std::vector<uint64_t> attributes;
  Device device = {};
  Kernel kernel = nullptr;
  /// Takes the kernel's place for an op that has regions. It calls ops itself.
  std::function<void(const Launch&)> control = {};
  PackedWeight* weight = nullptr;

  /// For an elementwise op on the CPU whose operands each lie in memory as its result does, or are
  /// spread, or are one element, for which a bit of `repeated` is set.
  Loop loop = nullptr;
  unsigned repeated = 0;
  std::array<Spread, kMaxOperands> spreads = {};

  /// Those with which it takes turns, a tile at a time. All have loops, but that the first may be a
  /// kernel that the rest follow, or the last a reduction that they feed.
  TaskRange group = {};
  /// Those beside which it may run on another thread, and its group.
  TaskRange stage = {};

  ValueId result() const {
    return instruction->in_place ? instruction->inputs[0] : instruction->results[0];
  }
  /// Whether element i of the result is all that reads element i of this operand's memory.
  bool is_in_step(size_t input) const {
    return loop != nullptr && (repeated >> input & 1) == 0 && spreads.at(input).run == 0;
  }
};

/// The memory of a value that is no view.
struct Home {
  enum Kind : uint8_t {
    kArena,    ///< At `place` bytes.
    kOutside,  ///< An input's or a capture's.
    kResult,   ///< New in each run, for the caller to keep.
    kTile,     ///< Only a tile of it exists at a time, in the buffer number `place`.
  };
  Kind kind = kArena;
  int64_t place = 0;
  /// The first and the last task that use it. It may outlive them all.
  size_t born = SIZE_MAX;
  size_t dies = 0;
};

struct Schedule {
  /// Empty if the program needs something that only the dispatcher does.
  static std::optional<Schedule> make(const Program& program, const Memory& memory,
                                      std::span<const Binding> bindings);

  /// Makes each task a group of its own, and finds when each value is born and dies.
  void number_tasks();
  /// From its first element to its last.
  int64_t bytes_of(ValueId value) const;
  /// New memory for a value that is no view.
  Tensor allocate(ValueId value) const;
  /// The value, if its anchor is `whole`.
  Tensor view_of(ValueId value, const Tensor& whole) const;

  /// With made-up addresses, by which overlaps show.
  std::vector<Tensor> values;
  /// For each value, that of which it is a view, or itself. Unlike a root, each capture is its own.
  std::vector<ValueId> anchors;
  /// In bytes, from the first element of that.
  std::vector<int64_t> offsets;
  std::vector<Home> homes;
  std::vector<Task> tasks;
  /// Instructions that a pass has made for its tasks, and what their attributes point to.
  std::vector<std::shared_ptr<const void>> additions = {};
};

/// The elements in a tile, and how many buffers for them a group may have.
inline constexpr int64_t kTile = 1024;
inline constexpr int64_t kTileBuffers = 6;

struct Fusions {
  bool elementwise;
  bool epilogues;
  bool reductions;
};

/// Makes groups of the CPU's large elementwise tasks, and keeps in tiles what only one group uses.
void fuse_tiles(Schedule& schedule, const Memory& memory, Fusions fusions);

/// Replaces each run of a GPU's elementwise tasks by one, with a kernel that is written for it.
void fuse_kernels(Schedule& schedule);

/// Replaces runs of a GPU's small tasks, products and reductions among them, by one kernel each.
/// Unless it `may_compile`, it uses only kernels that the process has had before. Returns whether
/// it has used another.
bool make_whole_kernels(Schedule& schedule, const Memory& memory, Device device, bool may_compile);

/// Gives places in the arena, which values share unless they live at once, and returns its size.
int64_t plan_memory(Schedule& schedule, int64_t alignment);

}  // namespace keen::detail::ir
