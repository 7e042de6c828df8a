// Backward comes to the last parameters first, so the buckets are filled from the end. They leave
// in their order, whatever the order in which they fill: that may differ between ranks. For
// that reason a second module's buckets wait for the end of the pass, and on a GPU so do those that
// could overtake a batch norm's calls: NCCL needs one order even across groups.

#include <keen/distributed/buckets.h>

#include <keen/core/fail.h>
#include <keen/distributed/collective.h>
#include <keen/distributed/ranks.h>
#include <keen/keen.h>

#include <algorithm>
#include <ranges>

namespace keen::detail {
namespace {

/// The first bucket is small, so that the network has work early.
constexpr int64_t kFirstBucketBytes = 1 << 20;

constinit thread_local int modules_in_pass = 0;

class Buckets final : public GradientTaker {
 public:
  Buckets(Averaging& averaging, const std::vector<Tensor>& parameters, const LeafTurns& reached)
      : averaging_(averaging), group_(averaging.group) {
    const int64_t bucket_bytes = averaging.bucket_bytes;
    int64_t room = 0;
    for (const Tensor& parameter : std::views::reverse(parameters)) {
      if (room <= 0 || parameter.dtype() != slots_.back().parameter.dtype() ||
          parameter.device() != slots_.back().parameter.device()) {
        room = buckets_.empty() ? std::min(kFirstBucketBytes, bucket_bytes) : bucket_bytes;
        buckets_.push_back({.first = slots_.size()});
      }
      room -= static_cast<int64_t>(parameter.nbytes());
      ++buckets_.back().count;
      if (const Node* leaf = node_of(header_of(parameter)); reached.contains(leaf)) {
        awaited_[leaf] = slots_.size();
        ++buckets_.back().missing;
      }
      slots_.push_back({parameter, buckets_.size() - 1});
    }
    const bool is_on_gpu = !std::ranges::all_of(parameters, &Tensor::is_cpu);
    sends_early_ = modules_in_pass++ == 0 && !(is_on_gpu && averaging.has_other_calls);
    averaging.state = Averaging::kBusy;
  }
  Buckets(const Buckets&) = delete;
  Buckets& operator=(const Buckets&) = delete;
  ~Buckets() override {
    --modules_in_pass;
    averaging_.state =
        sent_ == 0 || has_finished_ || is_tracing() ? Averaging::kIdle : Averaging::kOutOfStep;
  }

  bool take(Leaf& leaf, const Tensor& gradient) override {
    const auto found = awaited_.find(&leaf);
    if (found == awaited_.end()) return false;
    Slot& slot = slots_[found->second];
    slot.gradient = gradient;
    slot.is_used = true;
    --buckets_[slot.bucket].missing;
    while (sends_early_ && sent_ < buckets_.size() && buckets_[sent_].missing == 0) send_next();
    return true;
  }

  void finish() override {
    while (sent_ < buckets_.size()) send_next();
    const std::vector<uint8_t> has_gradient = find_gradients();
    has_finished_ = true;
    for (const Bucket& bucket : buckets_) {
      int64_t offset = 0;
      for (size_t i = bucket.first; i < bucket.first + bucket.count; ++i) {
        const Tensor& parameter = slots_[i].parameter;
        const Tensor mean = bucket.sum.narrow(0, offset, parameter.numel()).view(parameter.sizes());
        offset += parameter.numel();
        if (has_gradient[i] == 0) continue;
        if (parameter.grad().defined()) {
          parameter.grad().copy_(mean);
        } else {
          // A graph's outputs must not share memory.
          const bool needs_copy = is_tracing() || mean.dtype() != parameter.dtype();
          parameter.mutable_grad() =
              needs_copy ? mean.to(parameter.dtype()).clone() : mean.detach();
        }
      }
    }
  }

 private:
  struct Slot {
    Tensor parameter;
    size_t bucket;
    Tensor gradient = {};
    bool is_used = false;
  };

  struct Bucket {
    size_t first = 0;
    size_t count = 0;
    size_t missing = 0;
    /// Of all ranks' shares. It is converted only at the end, since that would wait for it.
    Tensor sum = {};
  };

  void send_next() {
    Bucket& bucket = buckets_[sent_++];
    std::vector<Tensor> pieces;
    for (Slot& slot : std::span(slots_).subspan(bucket.first, bucket.count)) {
      Tensor total = std::move(slot.gradient);
      if (const Tensor& earlier = slot.parameter.grad(); earlier.defined())
        total = total.defined() ? earlier + total : earlier;
      pieces.push_back((total.defined() ? total : zeros_like(slot.parameter)).flatten());
    }
    const Tensor& like = slots_[bucket.first].parameter;
    const Dtype dtype = reduced_as(like, distributed::ReduceOp::kSum);
    bucket.sum = group_.all_reduce(cat(pieces).to(dtype) / group_.size());
  }

  /// Which parameters have a gradient on some rank. Only a rank that lacks one waits to learn it. A
  /// replay could not act on the answer, so it checks that there is nothing to learn.
  std::vector<uint8_t> find_gradients() const {
    std::vector<uint8_t> own;
    own.reserve(slots_.size());
    for (const Slot& slot : slots_)
      own.push_back(slot.is_used || slot.parameter.grad().defined() ? 1 : 0);
    const Tensor all = communicate(
        {ranks_of(group_).id, is_tracing() ? CollectiveOp::kConfirm : CollectiveOp::kAllReduce,
         static_cast<int64_t>(distributed::ReduceOp::kMax)},
        tensor(own));
    return is_tracing() || std::ranges::count(own, 0) == 0 ? own : all.to_vector<uint8_t>();
  }

  Averaging& averaging_;
  distributed::Group group_;
  bool sends_early_;
  bool has_finished_ = false;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  std::unordered_map<const Node*, size_t> awaited_;
  size_t sent_ = 0;
};

}  // namespace

std::unique_ptr<GradientTaker> average_in_buckets(Averaging& averaging,
                                                  const std::vector<Tensor>& parameters,
                                                  const LeafTurns& reached) {
  if (averaging.state == Averaging::kOutOfStep) {
    fail(ErrorKind::kAutograd, "DataParallel",
         "an earlier backward() threw after it had sent some gradients, so the ranks are out of "
         "step; resume from a checkpoint");
  }
  if (averaging.state == Averaging::kBusy) {
    fail(
        ErrorKind::kAutograd, "DataParallel",
        "a backward() reaches the module while another is under way; use grad() for the inner one");
  }
  return std::make_unique<Buckets>(averaging, parameters, reached);
}

}  // namespace keen::detail
