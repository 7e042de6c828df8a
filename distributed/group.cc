#include <keen/distributed/group.h>

#include <keen/core/fail.h>
#include <keen/dispatch/tracing.h>
#include <keen/distributed/ranks.h>
#include <keen/keen.h>

namespace keen::distributed {
namespace {

using detail::as_op;
using detail::CollectiveOp;
using detail::fail;

void check_rank(const char* op, const Group& group, int64_t rank) {
  if (rank < 0 || rank >= group.size())
    fail(ErrorKind::kIndex, op, "there is no rank {} in a group of {}", rank, group.size());
}

void check_other_rank(const char* op, const Group& group, int64_t rank) {
  check_rank(op, group, rank);
  if (rank == group.rank())
    fail(ErrorKind::kValue, op, "rank {} would wait for itself; use send_receive()", rank);
}

Tensor reduce(const Group& group, CollectiveOp::Kind kind, const Tensor& x, ReduceOp op) {
  const CollectiveOp call{detail::ranks_of(group).id, kind,
                          static_cast<int64_t>(op == ReduceOp::kMean ? ReduceOp::kSum : op)};
  return as_op(call.name(), [&] {
    if (op > ReduceOp::kMax) fail(ErrorKind::kValue, call.name(), "there is no such ReduceOp");
    if (op == ReduceOp::kMean && !x.is_floating_point())
      fail(ErrorKind::kDtype, call.name(), "a mean needs floating point, but got {}", x.dtype());
    const detail::Uncast uncast;
    if (call.reduce_op() != ReduceOp::kSum && is_grad_enabled() && x.requires_grad()) {
      // The derivative needs every rank's values.
      const Tensor all =
          kind == CollectiveOp::kAllReduce
              ? group.all_gather(x.unsqueeze(0))
              : group.all_to_all(x).unflatten(0, {group.size(), x.size(0) / group.size()});
      return op == ReduceOp::kProduct ? all.prod(0)
             : op == ReduceOp::kMin   ? all.amin(0)
                                      : all.amax(0);
    }
    const Tensor wide = x.to(detail::reduced_as(x, op));
    return communicate(call, op == ReduceOp::kMean ? wide / group.size() : wide).to(x.dtype());
  });
}

/// All ranks' numbers, one rank's after another's.
std::vector<int64_t> gathered(const char* op, const Group& group, const std::vector<int64_t>& own) {
  detail::refuse_in_trace(op, "call it outside the traced function");
  return group.all_gather(tensor(own)).to_vector<int64_t>();
}

}  // namespace

int64_t Group::rank() const { return ranks_->rank; }
int64_t Group::size() const { return ranks_->size(); }

Device Group::device() const {
  if (size() == 1) return best_device();
  const int count = device_count(kCUDA);
  return count > 0 ? Device(kCUDA, static_cast<int>(ranks_->local_rank % count)) : Device();
}

Tensor Group::all_reduce(const Tensor& x, ReduceOp op) const {
  return reduce(*this, CollectiveOp::kAllReduce, x, op);
}

Tensor Group::reduce_scatter(const Tensor& x, ReduceOp op) const {
  return reduce(*this, CollectiveOp::kReduceScatter, x, op);
}

Tensor Group::broadcast(const Tensor& x, int64_t root) const {
  check_rank("broadcast", *this, root);
  return as_op("broadcast", [&] {
    return communicate(
        CollectiveOp{.group = ranks_->id, .kind = CollectiveOp::kBroadcast, .from = root}, x);
  });
}

Tensor Group::all_gather(const Tensor& x) const {
  return as_op("all_gather", [&] {
    return communicate(CollectiveOp{ranks_->id, CollectiveOp::kAllGather},
                       x.dim() == 0 ? x.view({1}) : x);
  });
}

Tensor Group::all_to_all(const Tensor& x) const {
  return as_op("all_to_all",
               [&] { return communicate(CollectiveOp{ranks_->id, CollectiveOp::kAllToAll}, x); });
}

void Group::send(const Tensor& x, int64_t to) const {
  check_other_rank("send", *this, to);
  as_op("send", [&] {
    communicate(CollectiveOp{.group = ranks_->id, .kind = CollectiveOp::kExchange, .to = to},
                x.detach());
  });
}

Tensor Group::receive(const Tensor& like, int64_t from) const {
  check_other_rank("receive", *this, from);
  return as_op("receive", [&] {
    return communicate(
        CollectiveOp{.group = ranks_->id, .kind = CollectiveOp::kExchange, .from = from},
        like.detach());
  });
}

Tensor Group::send_receive(const Tensor& x, int64_t to, int64_t from) const {
  constexpr const char* kOp = "send_receive";
  const auto check = to == rank() && from == rank() ? &check_rank : &check_other_rank;
  check(kOp, *this, to);
  check(kOp, *this, from);
  return as_op(kOp, [&] {
    return communicate(
        CollectiveOp{.group = ranks_->id, .kind = CollectiveOp::kExchange, .to = to, .from = from},
        x);
  });
}

Tensor Group::mean(const Tensor& value, const Operand& count) const {
  return as_op("mean", [&] {
    if (!value.is_floating_point())
      fail(ErrorKind::kDtype, "mean", "expected floating point, but got {}", value.dtype());
    if (size() == 1) return value;
    const Tensor wide = value.to(detail::info(value.dtype()).compute);
    const Tensor weight = count.tensor() != nullptr
                              ? count.tensor()->detach().to(wide.options()).reshape({})
                              : full({}, count.number(), wide.options());
    const Tensor sums =
        all_reduce(cat({weight.view({1}), where(weight == 0, 0, wide * weight).flatten()}));
    return (sums.slice(0, 1) / sums[0].detach()).reshape(value.sym_sizes()).to(value.dtype());
  });
}

bool Group::any(bool condition) const {
  detail::refuse_in_trace("any", "call it outside the traced function");
  if (size() == 1) return condition;
  return all_reduce(full({}, condition, kUInt8), ReduceOp::kMax).item<bool>();
}

void Group::barrier() const {
  detail::refuse_in_trace("barrier", "call it outside the traced function");
  if (ranks_->gpu_stream) ranks_->gpu_stream->synchronize();
  any(false);
}

Group Group::split(int64_t part) const {
  const std::vector<int64_t> all = gathered("split", *this, {part, detail::unused_group_id()});
  detail::Ranks own;
  own.members.clear();
  own.local_rank = ranks_->local_rank;
  int64_t first = rank();
  for (int64_t other = 0; other < size(); ++other) {
    own.id = std::max(own.id, all[2 * other + 1]);
    if (all[2 * other] != part) continue;
    first = std::min(first, other);
    if (other == rank()) own.rank = own.size();
    own.members.push_back(ranks_->members[other]);
  }
  detail::Ranks& added = detail::add_ranks(std::move(own));
  if (size() > 1) ranks_->link->split(first, added);
  return Group(added);
}

data::BatchShare Group::share() const {
  if (size() == 1) return {};
  return {size(), rank(), [group = *this](uint64_t seed) {
            return static_cast<uint64_t>(
                group.broadcast(tensor(static_cast<int64_t>(seed))).item<int64_t>());
          }};
}

}  // namespace keen::distributed
