#include <keen/distributed/collective.h>

#include <keen/core/device_names.h>
#include <keen/core/fail.h>
#include <keen/device/queue.h>
#include <keen/device/usage.h>
#include <keen/dispatch/modes.h>
#include <keen/distributed/ranks.h>
#include <keen/ops/creation.h>
#include <keen/ops/custom.h>

namespace keen::detail {
namespace {

using distributed::ReduceOp;

void run_collective(const Launch& launch) {
  const auto& op = attributes_of<CollectiveOp>(launch);
  ranks_with(op.group).link->run(op, launch.inputs[0], launch.results[0]);
}

[[maybe_unused]] const bool kHasKernels = [] {
  const Kernel kernel = [](const Launch& launch) { run_custom_kernel(&run_collective, launch); };
  return register_kernel(op_of<CollectiveOp>(), kCPU, kernel) &&
         register_kernel(op_of<CollectiveOp>(), kCUDA, kernel);
}();

void check_operand(const CollectiveOp& op, const Tensor& x, int64_t ranks) {
  if (op.reduces() && is_storage_only(x.dtype()))
    fail(ErrorKind::kDtype, op.name(), "{} is only for storage; convert it first", x.dtype());
  if (op.kind != CollectiveOp::kReduceScatter && op.kind != CollectiveOp::kAllToAll) return;
  if (x.dim() == 0 || x.size(0) % ranks != 0) {
    fail(ErrorKind::kShape, op.name(), "cannot cut the first dimension of {} into {} equal parts",
         x.sym_sizes(), ranks);
  }
}

}  // namespace

const char* CollectiveOp::name() const {
  constexpr const char* kNames[] = {"all_reduce", "broadcast",    "all_gather", "reduce_scatter",
                                    "all_to_all", "send_receive", "all_reduce"};
  if (kind == kExchange && (to == kNobody || from == kNobody))
    return to == kNobody ? "receive" : "send";
  return kNames[kind];
}

std::string CollectiveOp::describe(const Tensor& x) const {
  constexpr const char* kReductions[] = {"sum", "mean", "product", "min", "max"};
  std::string text = name();
  if (reduces()) text += fmt::format("({})", kReductions[reduction]);
  if (to != kNobody) text += fmt::format(" to rank {}", to);
  if (from != kNobody) text += fmt::format(" from rank {}", from);
  return text + " of " + describe_tensor(x);
}

std::string describe_tensor(const Tensor& x) {
  return fmt::format("{} {} on {}", x.dtype(), x.sizes(), name_of(x.device().type()));
}

void CollectiveOp::infer(Inputs inputs, Spec& result) const {
  const int64_t ranks = ranks_with(group).size();
  result.sizes = inputs[0].sym_sizes();
  result.device = inputs[0].device();
  if (kind == kAllGather) result.sizes[0] = result.sizes[0] * ranks;
  if (kind == kReduceScatter) result.sizes[0] = result.sizes[0] / ranks;
  if (kind == kExchange && from == kNobody) result.sizes = {0};
}

void CollectiveOp::check_call(Inputs /*inputs*/) const {
  fail(ErrorKind::kValue, kName, "a graph with a collective of group {} runs only in its own job",
       group);
}

void CollectiveOp::derive(Backward& backward) const {
  CollectiveOp back{group, kind};
  if (kind == kBroadcast) back.kind = kAllReduce;
  if (kind == kAllGather) back.kind = kReduceScatter;
  if (kind == kReduceScatter) back.kind = kAllGather;
  if (kind == kExchange) back = {.group = group, .kind = kind, .to = from, .from = to};
  const Tensor& given = backward.grad();
  const Tensor gradient =
      communicate(back, back.reduces() ? given.to(reduced_as(given, ReduceOp::kSum)) : given);
  // Not new zeros: with create_graph, every rank must stay on the tape.
  const bool is_unused = kind == kBroadcast && from != ranks_with(group).rank;
  backward.set(
      0, is_unused ? gradient.masked_fill(ones({}, {kBool, gradient.device()}), 0) : gradient);
}

Tensor communicate(const CollectiveOp& op, const Tensor& x) {
  Ranks& ranks = ranks_with(op.group);
  check_operand(op, x, ranks.size());
  if (ranks.size() == 1) return x.clone();
  const Tensor rows = x.is_quantized() ? x.dequantize() : x.contiguous();
  if (is_tracing()) return call(op, rows, ranks.trace_token);
  // Only a replay on a stream of the user's leaves marks on it. One from the group's stream would
  // keep graphs from their planned memory for good, so an eager call has a token of its own.
  await(ranks.trace_token, Access::kUpdate);
  const Tensor token = empty({}, kInt64);
  if (x.device().is_meta()) return call(op, rows, token);
  const StreamGuard on_own_stream(ranks.stream_on(x.device()));
  return call(op, rows, token);
}

Dtype reduced_as(const Tensor& x, ReduceOp op) {
  const Dtype dtype = x.dtype();
  if (is_storage_only(dtype)) return dtype;
  if (x.is_floating_point()) return x.is_cpu() ? info(dtype).compute : dtype;
  // NCCL has no int16, and some releases of Open MPI saturate sums of bytes.
  const bool only_picks = op == ReduceOp::kMin || op == ReduceOp::kMax;
  const bool is_byte = dtype == kUInt8 || dtype == kInt8;
  return dtype == kInt64 || (is_byte && only_picks) ? dtype : kInt32;
}

}  // namespace keen::detail
