#include <keen/distributed/data_parallel.h>

#include <absl/strings/str_split.h>
#include <keen/core/fail.h>
#include <keen/dispatch/tracing.h>
#include <keen/distributed/agreement.h>
#include <keen/distributed/buckets.h>
#include <keen/distributed/ranks.h>
#include <keen/keen.h>
#include <keen/nn/hook_list.h>

#include <algorithm>

namespace keen {
namespace detail {
namespace {

constexpr const char* kOp = "DataParallel";

std::vector<nn::NamedTensor> tensors_of(const nn::Module& module) {
  std::vector<nn::NamedTensor> tensors = module.named_parameters();
  for (const nn::NamedTensor& buffer : module.named_buffers()) tensors.push_back(buffer);
  return tensors;
}

void check_same_modules(const distributed::Group& group, const nn::Module& module) {
  std::string own;
  for (const auto& [name, x] : tensors_of(module)) {
    const std::optional<Quantization> format = quantization_of(x);
    own += fmt::format("{} as {} {} on {}{}\n", name,
                       format ? to_string(*format) : to_string(x.dtype()), x.sizes(),
                       Device(x.device().type()), x.requires_grad() ? "" : ", untrained");
  }
  own += "nothing more";
  const std::string first = text_of_first_rank(group, own);
  on_all_ranks(kOp, group, [&] {
    const std::vector<std::string> lines = absl::StrSplit(own, '\n');
    const std::vector<std::string> wanted = absl::StrSplit(first, '\n');
    if (const auto [a, b] = std::ranges::mismatch(lines, wanted); a != lines.end())
      fail(ErrorKind::kValue, kOp, "the module has {}, where that of rank 0 has {}", *a, *b);
  });
}

/// A compiled function then takes the module for another, and is traced again.
void forget_traces_of(nn::Module& module) {
  for (nn::Module* member : module.modules()) Hooks::of(*member).address.reset();
}

}  // namespace

class Replica final : public PassListener, public std::enable_shared_from_this<Replica> {
 public:
  Replica(nn::Module& module, const distributed::DataParallelOptions& options)
      : module(module),
        options(options),
        averaging{options.group, options.bucket_bytes, options.sync_batch_norm} {}

  std::unique_ptr<GradientTaker> begin(const LeafTurns& leaves, bool create_graph) override {
    std::vector<Tensor> parameters = module.parameters();
    const auto is_reached = [&](const Tensor& x) { return leaves.contains(node_of(header_of(x))); };
    if (std::ranges::none_of(parameters, is_reached)) return nullptr;
    tell_trace();
    if (!syncs) return nullptr;
    if (create_graph) {
      fail(ErrorKind::kAutograd, kOp,
           "averaged gradients have no history; use grad() where you need create_graph");
    }
    std::erase_if(parameters, [](const Tensor& x) { return !x.requires_grad(); });
    return average_in_buckets(averaging, parameters, leaves);
  }

  /// Before `syncs` is read or changed.
  void tell_trace() {
    if (TraceListener* trace = trace_listener(); trace != nullptr && trace->wants_guard(this))
      trace->add_guard(std::make_unique<SyncGuard>(shared_from_this()));
  }

  nn::Module& module;
  const distributed::DataParallelOptions options;
  bool syncs = true;
  Averaging averaging;

 private:
  class SyncGuard final : public Guard {
   public:
    explicit SyncGuard(const std::shared_ptr<Replica>& replica)
        : replica_(replica), synced_(replica->syncs) {}
    bool seal() override { return true; }
    const char* change() const override {
      const auto replica = replica_.lock();
      if (replica == nullptr) return "a DataParallel has ended";
      return replica->syncs == synced_ ? nullptr : "a NoSyncGuard has begun or ended";
    }

   private:
    std::weak_ptr<Replica> replica_;
    bool synced_;
  };
};

}  // namespace detail

namespace distributed {

DataParallel::DataParallel(nn::Module& module, const DataParallelOptions& options)
    : replica_(std::make_shared<detail::Replica>(module, options)) {
  detail::refuse_in_trace(detail::kOp, "make it before the traced function runs");
  if (options.bucket_bytes < 1) {
    detail::fail(ErrorKind::kValue, detail::kOp, "expected a positive bucket_bytes, but got {}",
                 options.bucket_bytes);
  }
  const Group& group = options.group;
  if (group.size() == 1) return;
  detail::check_same_modules(group, module);
  broadcast_state();
  detail::spread_generator(group);
  // A batch norm's derivative must not queue behind a bucket, nor depend on when that was full.
  detail::Ranks& ranks = detail::ranks_of(group);
  if (ranks.twin == nullptr) ranks.twin = &detail::ranks_of(group.split(0));
  replica_->averaging.group = Group(*ranks.twin);
  for (detail::ChannelNorm* norm : module.modules<detail::ChannelNorm>()) {
    if (options.sync_batch_norm)
      norm->sum_over_ranks = [group](const Tensor& x) { return group.all_reduce(x); };
  }
  detail::forget_traces_of(module);
  detail::listen(*replica_);
}

DataParallel::~DataParallel() {
  detail::stop_listening(*replica_);
  if (!replica_->options.sync_batch_norm) return;
  try {
    for (detail::ChannelNorm* norm : replica_->module.modules<detail::ChannelNorm>())
      norm->sum_over_ranks = nullptr;
    detail::forget_traces_of(replica_->module);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The norms go on using the group, which lasts as the job does.
  }
}

void DataParallel::broadcast_state() const {
  const Group& group = replica_->options.group;
  if (group.size() == 1) return;
  const NoGradGuard no_grad;
  for (const auto& [name, x] : detail::tensors_of(replica_->module)) {
    // Of a copy: a weight that a stream has touched would keep graphs from their planned memory.
    const Tensor values = group.broadcast((x.is_quantized() ? packed_bytes(x) : x).clone());
    const std::optional<Quantization> format = quantization_of(x);
    if (!format) {
      x.copy_(values);
    } else if (!equal(values, packed_bytes(x))) {
      x.copy_(from_packed_bytes(values, *format, x.sizes(), x.dtype()));
    }
  }
}

NoSyncGuard::NoSyncGuard(const DataParallel& parallel)
    : replica_(parallel.replica_), was_syncing_(replica_->syncs) {
  replica_->tell_trace();
  replica_->syncs = false;
}

NoSyncGuard::~NoSyncGuard() { replica_->syncs = was_syncing_; }

}  // namespace distributed
}  // namespace keen
