#pragma once

#include <keen/autograd/checkpoint.h>
#include <keen/autograd/node.h>
#include <keen/ops/draws.h>

#include <memory>
#include <mutex>
#include <vector>

namespace keen::detail {

/// One call of checkpoint(). The function is recorded as usual, but its nodes keep no values. When
/// a backward pass wants one, the function is recorded again, and what that tape saves stands in
/// for what the first did, in order. So the first tape is the only one that is ever run, and it
/// reaches whatever the function captured.
class Recomputation : public std::enable_shared_from_this<Recomputation> {
 public:
  Recomputation(TensorFunction function, const std::vector<Tensor>& inputs);

  /// The first run.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

  /// Is given each node that either run records, once it has saved its values.
  void take_over(Node& node);
  /// What belongs in `slot` of a node of the first run.
  SavedTensor fetch(Node& node, const SavedTensor& slot);
  /// Frees the recomputed values of a node whose derivative has run.
  void forget(Node& node);

 private:
  struct Input {
    SavedTensor saved;
    bool requires_grad;
  };
  struct Value {
    const Op* op;
    Shape sizes;
    Dtype dtype;
    Tensor recomputed;
  };

  void run_again();

  TensorFunction function_;
  std::vector<Input> inputs_;
  DrawLog draws_;
  /// The backward pass, in which the function runs again, has none of its own.
  Dtype autocast_;
  /// Recursive, since freeing or running the function may come back here.
  std::recursive_mutex mutex_;
  std::vector<Value> values_;
  bool is_rerun_ = false;
  /// How many values the rerun has saved so far.
  size_t rerun_count_ = 0;
};

}  // namespace keen::detail
