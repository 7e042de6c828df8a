#pragma once

// The one op behind all of a Group's calls.

#include <keen/dispatch/op.h>
#include <keen/distributed/group.h>

#include <string>

namespace keen::detail {

/// Its inputs are the tensor and a token, which it claims to write.
struct CollectiveOp {
  enum Kind : uint8_t {
    kAllReduce,
    kBroadcast,
    kAllGather,
    kReduceScatter,
    kAllToAll,
    kExchange,
    /// An all-reduce of flags that must not raise any: see buckets.cc.
    kConfirm,
  };
  static constexpr int64_t kNobody = -1;
  static constexpr char kName[] = "collective";
  static constexpr auto kTraits = kCustom;

  int64_t group = 0;
  int64_t kind = kAllReduce;
  /// A ReduceOp, other than kMean.
  int64_t reduction = 0;
  int64_t to = kNobody;
  /// A broadcast's root, too.
  int64_t from = kNobody;
  KEEN_ATTRIBUTES(group, kind, reduction, to, from)

  distributed::ReduceOp reduce_op() const { return static_cast<distributed::ReduceOp>(reduction); }
  bool reduces() const { return kind == kAllReduce || kind == kReduceScatter || kind == kConfirm; }
  const char* name() const;
  /// "broadcast from rank 0 of float32 [2, 3] on cuda": the same on all ranks, but in an exchange.
  std::string describe(const Tensor& x) const;

  static bool writes(size_t input) { return input == 1; }
  static bool on_host(size_t input) { return input == 1; }
  void infer(Inputs inputs, Spec& result) const;
  void check_call(Inputs inputs) const;
  void derive(Backward& backward) const;
};

/// "float32 [2, 3] on cuda".
std::string describe_tensor(const Tensor& x);

/// Calls it on its group's stream. A group of one only copies.
Tensor communicate(const CollectiveOp& op, const Tensor& x);

/// The dtype in which the values of x are reduced.
Dtype reduced_as(const Tensor& x, distributed::ReduceOp op);

}  // namespace keen::detail
