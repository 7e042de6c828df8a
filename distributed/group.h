#pragma once

#include <keen/core/tensor.h>
#include <keen/nn/data/stages.h>

namespace keen {
namespace distributed {
class Group;
}

namespace detail {
struct Ranks;
inline Ranks& ranks_of(const distributed::Group& group);
}  // namespace detail

namespace distributed {

/// How the ranks' elements are combined.
enum class ReduceOp : uint8_t { kSum, kMean, kProduct, kMin, kMax };

/// Processes that exchange tensors: through MPI on the CPU, and through NCCL on a GPU.
///
/// All ranks make the same calls in the same order, on tensors of the same shape and dtype. A call
/// returns at once and runs on the group's own stream; whatever uses its result waits for it. The
/// gradients are those of the sum of all ranks' losses. Copies of the handle name the same group,
/// which one thread uses at a time.
class Group {
 public:
  explicit Group(detail::Ranks& ranks) : ranks_(&ranks) {}

  /// From 0 to size() - 1.
  int64_t rank() const;
  int64_t size() const;
  /// This process's: a CUDA GPU by its number among the machine's ranks, or else the CPU. A lone
  /// rank has best_device().
  Device device() const;

  Tensor all_reduce(const Tensor& x, ReduceOp op = ReduceOp::kSum) const;
  /// The x of the rank `root`.
  Tensor broadcast(const Tensor& x, int64_t root = 0) const;
  /// All ranks' x, joined along the first dimension. A 0-d x counts as one row.
  Tensor all_gather(const Tensor& x) const;
  /// This rank's part of all_reduce(), which is cut along the first dimension into equal ones.
  Tensor reduce_scatter(const Tensor& x, ReduceOp op = ReduceOp::kSum) const;
  /// Cuts x likewise, and gives part i to rank i. Returns the parts that came, in order.
  Tensor all_to_all(const Tensor& x) const;

  /// The group's later calls wait until the other rank receives. Neither has a gradient.
  void send(const Tensor& x, int64_t to) const;
  /// A new tensor with the shape, the dtype and the device of `like`.
  Tensor receive(const Tensor& like, int64_t from) const;
  /// Both at once, as a ring or a swap needs.
  Tensor send_receive(const Tensor& x, int64_t to, int64_t from) const;

  /// The mean of all ranks' `value`, each weighted by the `count` of items that it is the mean of.
  /// A value with the count 0 is left out. It may be the NaN of a mean over no rows; but one of
  /// your own division by 0 would still spoil the gradients.
  Tensor mean(const Tensor& value, const Operand& count) const;
  /// Whether it holds on some rank. This and the rest wait for all ranks.
  bool any(bool condition) const;
  /// Also waits for the group's earlier calls.
  void barrier() const;
  /// The group of the ranks that give the same `part`, in their order. It lasts as the job does.
  Group split(int64_t part) const;

  /// For batch(): this rank's part of each batch, with one order of items on all ranks.
  data::BatchShare share() const;

 private:
  friend detail::Ranks& detail::ranks_of(const Group& group);

  detail::Ranks* ranks_;
};

/// All processes of the job, or this one alone if no launcher started it. The first call starts
/// MPI, and divides the machine's cores among its ranks unless OMP_NUM_THREADS is set.
Group world();

/// How long a call may wait for the other ranks before the job is ended. At the start it is
/// KEEN_TIMEOUT, or else 600.
void set_timeout(double seconds);

/// Whether calls on a GPU are compared across ranks before they run, as those on the CPU always
/// are. It makes the host wait for the others. At the start it is KEEN_CHECK_COLLECTIVES, or off.
void set_checking(bool checks);

}  // namespace distributed

inline detail::Ranks& detail::ranks_of(const distributed::Group& group) { return *group.ranks_; }

}  // namespace keen
