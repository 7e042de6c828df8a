#pragma once

#include <keen/autograd/handover.h>
#include <keen/autograd/node.h>
#include <keen/dispatch/backward.h>

#include <array>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace keen::autograd {
class Context;
}

namespace keen::detail {

template <class T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

/// This thread's passes free nothing of the nodes up to this sequence number. A trace sets it,
/// since it must leave an earlier tape as it was.
extern constinit thread_local uint64_t last_kept_node;

/// In a custom function's backward(): whether anything depends on that result.
bool has_gradient(const autograd::Context& context, size_t result);

/// One backward pass. It takes nodes in falling order of their sequence numbers, so each has all
/// its gradient when its turn comes, with no counting pass before. The leaves come last: if a
/// derivative or a hook throws, no gradient has changed.
class Engine final : public Backward {
 public:
  Engine(bool retain_graph, bool create_graph)
      : last_kept_(retain_graph ? UINT64_MAX : last_kept_node), create_graph_(create_graph) {}

  /// Starts the pass at a tensor that requires a gradient, with one of its shape.
  void seed(const Tensor& output, const Tensor& gradient);

  /// Adds to the gradient of every leaf.
  void run();

  /// Returns the gradients of `targets`, undefined where the outputs do not depend on one. Only the
  /// part of the tape between them is run, and no leaf changes.
  std::vector<Tensor> run_to(std::span<Node* const> targets);

  struct Crossing {
    NodePtr node;
    Tensor gradient;
  };
  /// Runs only the nodes whose sequence number is above `boundary`, and returns what reaches
  /// others.
  std::vector<Crossing> run_down_to(uint64_t boundary);

  /// The history of the current op's result `i`: that of the tensor itself if it had a gradient in
  /// this pass, so that a higher derivative goes through its hooks.
  NodePtr history_of(size_t i) const;

 private:
  // Not Abseil's tables, which cannot even be destroyed once an allocation has failed in them.
  template <class Value>
  using NodeMap = std::unordered_map<Node*, Value, std::hash<Node*>, std::equal_to<>,
                                     PoolAllocator<std::pair<Node* const, Value>>>;
  using NodeSet =
      std::unordered_set<Node*, std::hash<Node*>, std::equal_to<>, PoolAllocator<Node*>>;

  struct Task {
    uint64_t sequence;
    Node* node;
    Tensor gradient;  ///< Undefined if it is in `partial_` or in `several_`.
    bool operator<(const Task& other) const { return sequence < other.sequence; }
  };

  struct Sum {
    Tensor gradient;
    /// The engine made it, so nothing else sees a write to it.
    bool is_own = false;
  };

  /// A result of an op with kSeveralGradients.
  struct Result {
    Node* node = nullptr;
    Tensor gradient;
  };

  using Backward::grad;
  const Tensor& grad(size_t i) const override;
  size_t input_count() const override { return node_->input_count; }
  bool needs(size_t i) const override;
  DimSpan input_sizes(size_t i) const override;
  const Tensor& input(size_t i) override;
  const Tensor& result(size_t i) override;
  void set(size_t i, Tensor gradient) override;
  void set_part() override;

  const Edge& edge(size_t i) const;
  /// The saved value with this bit of Saved.
  const Tensor& unpack(unsigned bit, const char* what);
  const Tensor& with_history(unsigned bit, const Tensor& value, NodePtr history);
  void check_for_nan(size_t i, const Tensor& gradient) const;
  void deliver(Node* node, Tensor gradient);
  /// Makes the next node the current one, with its gradient.
  bool advance();
  void run_hooks(Extras& extras);
  static void retain(Extras& extras, const Tensor& gradient);
  void pass_to_op_of_several();
  void derive();
  void free_saved();
  void gather(Leaf& leaf);
  void prune(std::span<Node* const> targets);

  /// A node with a higher sequence number frees what it has saved.
  uint64_t last_kept_;
  bool create_graph_;
  bool pruned_ = false;
  /// A node with a lower sequence number does not run its hooks.
  uint64_t first_hooked_ = 0;
  Node* node_ = nullptr;
  PooledVector<NodePtr> roots_;
  /// With one, a leaf's turn comes as soon as its gradient is whole.
  std::unique_ptr<Handover> handover_;
  PooledVector<Task> heap_;
  /// The sums so far, of nodes that more than one edge may lead to.
  NodeMap<Sum> partial_;
  /// The gradients of the results of ops with kSeveralGradients, and those of the current one.
  NodeMap<std::vector<Result>> several_;
  std::vector<Result> results_;
  /// Bit i % 64 is set once the current op has given a gradient to input i.
  uint64_t given_ = 0;
  /// If pruned, the nodes from which a target can be reached.
  NodeSet useful_;
  /// The current node's saved values, where they were recomputed or given their histories.
  std::array<Tensor, 8> unpacked_;
  bool has_unpacked_ = false;
};

}  // namespace keen::detail
