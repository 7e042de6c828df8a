#pragma once

// The options of a pipeline's stages, and the stages themselves without the number of tensors in
// their type. pipeline.h has their contracts.

#include <keen/core/tensor.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace keen {
namespace data {

struct WorkerOptions {
  /// Threads that make items at once. With 0, the thread that asks for an item makes it.
  int64_t workers = 0;
};

struct ShuffleOptions {
  /// In place of one from the default generator. That of the first shuffle seeds the whole
  /// pipeline.
  std::optional<uint64_t> seed = {};
  /// How many items are held where they cannot be read in any order.
  int64_t buffer_size = 1024;
};

/// Which part of each batch a process takes, as distributed::Group::share() gives it. The parts
/// differ by one item at most, and may be empty. A state is the same for any share.
struct BatchShare {
  int64_t count = 1;
  int64_t index = 0;
  /// Given the seed that this process would shuffle with, returns the one that all use.
  std::function<uint64_t(uint64_t)> agree_on_seed = {};
};

struct BatchOptions {
  bool drop_last = false;  ///< Leaves out a last batch that is not full.
  BatchShare share = {};
};

struct PaddedBatchOptions {
  std::vector<Scalar> pad_values = {};  ///< One for each tensor, or one for all. Without any, 0.
  bool drop_last = false;
  BatchShare share = {};
};

}  // namespace data

namespace detail::stages {

class Stage;
using StagePtr = std::shared_ptr<const Stage>;
using Item = std::vector<Tensor>;
using Producer = std::function<std::optional<Item>()>;

StagePtr from_tensors(Item tensors);
StagePtr from_dataset(int64_t size, std::function<Item(int64_t)> get,
                      const data::WorkerOptions& options);
StagePtr from_generator(std::function<Producer()> start);

StagePtr map(const StagePtr& input, std::function<Item(Item)> function,
             const data::WorkerOptions& options);
StagePtr filter(const StagePtr& input, std::function<bool(const Item&)> keep);
StagePtr with_length(const StagePtr& input, size_t width, int64_t which);
StagePtr to(const StagePtr& input, Device device);

StagePtr shuffle(const StagePtr& input, const data::ShuffleOptions& options);
StagePtr shard(const StagePtr& input, int64_t count, int64_t index);
StagePtr repeat(const StagePtr& input, std::optional<int64_t> count);
StagePtr take(const StagePtr& input, int64_t count);
StagePtr skip(const StagePtr& input, int64_t count);

StagePtr batch(const StagePtr& input, int64_t size, const data::BatchOptions& options);
StagePtr padded_batch(const StagePtr& input, size_t width, int64_t size,
                      const data::PaddedBatchOptions& options);

StagePtr prefetch(const StagePtr& input, int64_t count);

}  // namespace detail::stages
}  // namespace keen
