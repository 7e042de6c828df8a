#pragma once

// A stage is asked for a list of its items, and asks its input for those that it needs. So shuffle,
// shard, take, skip and a resumed pass only rewrite the list on its way to the source, and no item
// is made to be thrown away. Only a stage that cannot know where an item is, such as filter, reads
// all of its input.

#include <absl/functional/any_invocable.h>
#include <keen/device/one_thread.h>
#include <keen/dispatch/modes.h>
#include <keen/nn/data/stages.h>
#include <keen/ops/draws.h>

#include <atomic>
#include <string>

namespace keen::detail::stages {

/// Names an item of a stage.
struct Key {
  uint64_t round;  ///< Another for each pass, and for each time through the input of a repeat.
  int64_t index;
};

/// Gives a key on each call, until there are no more. A copy goes on from the same place.
using Keys = std::function<std::optional<Key>()>;
/// The same for items. It is not called again once it has ended or thrown.
using Cursor = absl::AnyInvocable<std::optional<Item>()>;
/// What is left to do for an item, on any thread and beside other tasks.
using Task = absl::AnyInvocable<Item()>;
/// A cursor of tasks, which ends with an empty one.
using Tasks = absl::AnyInvocable<Task()>;

inline constexpr int64_t kUnknown = -1;
inline constexpr int64_t kEndless = INT64_MAX;

/// What is known of a stage and of all before it.
struct Facts {
  bool has_size() const { return size != kUnknown && size != kEndless; }
  /// A bound on the indices.
  int64_t limit() const { return size == kUnknown ? kEndless : size; }
  /// A hash of `order`, which tells the random numbers of one stage from those of another.
  uint64_t salt() const;
  /// The same for the latest stage that calls a user's function.
  uint64_t function_salt() const;

  int64_t size = kUnknown;
  /// Without it, the keys of a cursor must have one round and rising indices.
  bool has_random_access = false;
  bool can_gather = false;
  /// The stages that decide the order of items, as a state has them.
  std::string order = {};
  /// How many stages call a user's function.
  int64_t functions = 0;
  bool shuffles = false;
  std::optional<uint64_t> seed = {};
  std::vector<Device> gpus = {};
  std::function<uint64_t(uint64_t)> agree_on_seed = {};
};

/// What the cursors of one pass share. It outlives them.
struct Run {
  /// Throws once the loop has been left, so that a worker gives up a long search or batch.
  void check_wanted() const;

  uint64_t seed = 0;
  std::atomic<bool> is_abandoned{false};
};

/// It never changes, and outlives its cursors.
class Stage {
 public:
  explicit Stage(Facts facts) : facts_(std::move(facts)) {}
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  virtual ~Stage() = default;

  const Facts& facts() const { return facts_; }

  /// The items with these keys. Where the size is unknown, it ends at the first that is not there.
  virtual Cursor open(const Run& run, Keys keys) const = 0;
  /// The same for workers. Unless a stage knows better, nothing is left for the tasks to do.
  virtual Tasks open_tasks(const Run& run, Keys keys) const;
  /// The items with these keys, stacked. Only if it `can_gather`.
  virtual Item gather(const Run& run, std::vector<Key> keys) const;

 private:
  Facts facts_;
};

/// A stage that makes its items from the first to the last, and drops those that nobody asked for.
class SequentialStage : public Stage {
 public:
  explicit SequentialStage(Facts facts);

  Cursor open(const Run& run, Keys keys) const final;

 private:
  virtual Cursor open_all(const Run& run, uint64_t round) const = 0;
};

/// Every key of a round, from the index `first` on.
Keys keys_of(const Stage& stage, uint64_t round, int64_t first = 0);

/// Adds `device` to the facts' GPUs if it is a new one.
void note_device(Facts& facts, Device device);

/// A hash of both. Every order and random number comes from it, so saved states depend on its bits.
inline uint64_t mix(uint64_t a, uint64_t b) {
  // The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
  const auto scramble = [](uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  };
  return scramble(scramble(a) + (b + 1) * 0x9E3779B97F4A7C15);
}

/// The modes in which a user's function makes an item. They are the same on the loop's thread as on
/// a worker, since the bits of a sum depend on the number of threads.
class FunctionScope {
 public:
  FunctionScope(const Run& run, uint64_t salt, Key key)
      : generator_(mix(mix(mix(run.seed, salt), key.round), key.index)) {}

 private:
  GeneratorScope generator_;
  NoGradGuard no_grad_;
  OneThreadGuard one_thread_;
};

/// Returns the item that a user's function gave, if all of its tensors are defined.
Item checked(const char* op, Key key, Item item);

void check_at_least(const char* op, const char* name, int64_t value, int64_t least);

}  // namespace keen::detail::stages
