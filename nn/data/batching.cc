#include <keen/core/fail.h>
#include <keen/nn/data/stage.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>

#include <algorithm>

namespace keen::detail::stages {
namespace {

/// Tensor number `which` of each item. With `same_sizes` false, only their ranks must agree.
std::vector<Tensor> column_of(const char* op, const std::vector<Item>& items, size_t which,
                              bool same_sizes) {
  const Tensor& first = items[0][which];
  std::vector<Tensor> column;
  column.reserve(items.size());
  for (const Item& item : items) {
    const Tensor& next = item[which];
    if (next.dtype() != first.dtype()) {
      fail(ErrorKind::kDtype, op, "tensor {} is {} in one item and {} in another", which,
           first.dtype(), next.dtype());
    }
    if (next.device() != first.device()) {
      fail(ErrorKind::kDevice, op, "tensor {} is on {} in one item and on {} in another", which,
           first.device(), next.device());
    }
    const bool same_rank = next.dim() == first.dim();
    if (!same_rank || (same_sizes && next.sizes() != first.sizes())) {
      fail(ErrorKind::kShape, op, "tensor {} is {} in one item and {} in another{}", which,
           first.sizes(), next.sizes(), same_rank ? "; padded_batch takes sizes that differ" : "");
    }
    column.push_back(next);
  }
  return column;
}

Tensor stack_padded(const std::vector<Tensor>& tensors, Scalar value) {
  const Tensor& first = tensors[0];
  Ints sizes = first.sizes();
  for (const Tensor& tensor : tensors) {
    for (int64_t d = 0; d < first.dim(); ++d) sizes[d] = std::max(sizes[d], tensor.size(d));
  }
  if (std::ranges::all_of(tensors, [&](const Tensor& x) { return x.sizes() == sizes; })) {
    return stack(tensors);
  }
  sizes.insert(0, std::ssize(tensors));
  const Tensor result = full(sizes, value, first.options());
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    Tensor corner = result[i];
    for (int64_t d = 0; d < first.dim(); ++d) corner = corner.narrow(d, 0, tensors[i].size(d));
    corner.copy_(tensors[i]);
  }
  return result;
}

Facts batched(Facts facts, int64_t size, bool drop_last, const data::BatchShare& share) {
  if (share.agree_on_seed) facts.agree_on_seed = share.agree_on_seed;
  if (facts.has_size()) {
    facts.size = facts.size / size + (!drop_last && facts.size % size != 0 ? 1 : 0);
  }
  facts.can_gather = false;
  facts.order += fmt::format(".batch({}{})", size, drop_last ? ", drop_last" : "");
  return facts;
}

class Batch final : public Stage {
 public:
  /// It pads if there are `pad_values`, one for each tensor.
  Batch(StagePtr input, int64_t size, bool drop_last, data::BatchShare share,
        std::vector<Scalar> pad_values)
      : Stage(batched(input->facts(), size, drop_last, share)),
        input_(std::move(input)),
        size_(size),
        drop_last_(drop_last),
        share_(std::move(share)),
        pad_values_(std::move(pad_values)) {}

  Cursor open(const Run& run, Keys keys) const override {
    if (input_->facts().can_gather) return gathers(run, std::move(keys));
    return [this, keys, input = input_->open(run, members(keys))]() mutable -> std::optional<Item> {
      const std::optional<Key> key = keys();
      if (!key) return std::nullopt;
      Part part = asked_for(*key);
      std::vector<Item> items;
      while (input && std::ssize(items) < part.count) {
        if (std::optional<Item> item = input()) {
          items.push_back(std::move(*item));
        } else {
          input = nullptr;
        }
      }
      if (items.empty() || (drop_last_ && std::ssize(items) < part.count)) return std::nullopt;
      if (input_->facts().size == kUnknown) {
        part = own_part(std::ssize(items));
        items.erase(items.begin(), items.begin() + part.first);
        items.resize(part.count);
      }
      return part.of(join(items));
    };
  }

 private:
  /// Some items of a batch.
  struct Part {
    Item of(Item batch) const {
      for (Tensor& column : batch) {
        if (is_for_shapes) column = column.narrow(0, 0, 0).clone();
      }
      return batch;
    }

    int64_t first = 0;
    int64_t count = 0;
    /// The share is empty, and has one item only to learn its shapes from.
    bool is_for_shapes = false;
  };

  Part own_part(int64_t count) const {
    const int64_t each = count / share_.count;
    const int64_t extra = count % share_.count;
    if (each == 0 && share_.index >= extra) return {0, std::min<int64_t>(count, 1), true};
    return {share_.index * each + std::min(share_.index, extra),
            each + (share_.index < extra ? 1 : 0)};
  }

  /// An input that may end unforeseen is asked for the whole batch, since any may be the last.
  Part asked_for(Key key) const {
    const int64_t limit = input_->facts().limit();
    const int64_t count =
        key.index > limit / size_ ? 0 : std::min(size_, limit - key.index * size_);
    return input_->facts().size == kUnknown ? Part{0, count} : own_part(count);
  }

  /// The keys of the items in these batches.
  Keys members(Keys batches) const {
    return [this, batches = std::move(batches), next = Key{},
            left = int64_t{0}]() mutable -> std::optional<Key> {
      if (left == 0) {
        const std::optional<Key> batch = batches();
        if (!batch) return std::nullopt;
        const Part part = asked_for(*batch);
        left = part.count;
        if (left == 0) return std::nullopt;
        next = {batch->round, batch->index * size_ + part.first};
      }
      --left;
      return Key{next.round, next.index++};
    };
  }

  Cursor gathers(const Run& run, Keys keys) const {
    return [this, &run, keys = std::move(keys)]() -> std::optional<Item> {
      const std::optional<Key> key = keys();
      if (!key) return std::nullopt;
      const Part part = asked_for(*key);
      std::vector<Key> rows(part.count);
      for (int64_t i = 0; i < part.count; ++i)
        rows[i] = {key->round, key->index * size_ + part.first + i};
      return part.of(input_->gather(run, std::move(rows)));
    };
  }

  Item join(const std::vector<Item>& items) const {
    const bool pads = !pad_values_.empty();
    const char* op = pads ? "padded_batch" : "batch";
    Item batch(items[0].size());
    for (size_t i = 0; i < batch.size(); ++i) {
      const std::vector<Tensor> column = column_of(op, items, i, /*same_sizes=*/!pads);
      batch[i] =
          as_op(op, [&] { return pads ? stack_padded(column, pad_values_[i]) : stack(column); });
    }
    return batch;
  }

  StagePtr input_;
  int64_t size_;
  bool drop_last_;
  data::BatchShare share_;
  std::vector<Scalar> pad_values_;
};

void check_size(const char* op, int64_t size, const data::BatchShare& share) {
  if (share.index < 0 || share.index >= share.count)
    fail(ErrorKind::kValue, op, "there is no share {} of {}", share.index, share.count);
  if (size < 1) fail(ErrorKind::kValue, op, "expected a positive size, but got {}", size);
}

}  // namespace

StagePtr batch(const StagePtr& input, int64_t size, const data::BatchOptions& options) {
  check_size("batch", size, options.share);
  return std::make_shared<Batch>(input, size, options.drop_last, options.share,
                                 std::vector<Scalar>());
}

StagePtr padded_batch(const StagePtr& input, size_t width, int64_t size,
                      const data::PaddedBatchOptions& options) {
  check_size("padded_batch", size, options.share);
  std::vector<Scalar> values = options.pad_values;
  if (values.size() > 1 && values.size() != width) {
    fail(ErrorKind::kValue, "padded_batch",
         "expected one pad value, or one for each of the {} tensors, but got {}", width,
         values.size());
  }
  const Scalar common = values.empty() ? Scalar(0) : values[0];
  values.resize(width, common);
  return std::make_shared<Batch>(input, size, options.drop_last, options.share, std::move(values));
}

}  // namespace keen::detail::stages
