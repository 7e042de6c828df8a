#pragma once

// How a backward pass gives gradients to something that combines them with other processes'.

#include <keen/autograd/node.h>

#include <unordered_map>
#include <vector>

namespace keen::detail {

/// The leaves that a pass leads to, each with a sequence number just below those of its users.
using LeafTurns = std::unordered_map<const Node*, uint64_t>;

/// Takes the gradients of some leaves in one pass. If the pass throws, it is only destroyed.
class GradientTaker {
 public:
  virtual ~GradientTaker() = default;
  /// Called as soon as the leaf's gradient is whole. Unless it returns false, the pass leaves the
  /// leaf's grad() to finish().
  virtual bool take(Leaf& leaf, const Tensor& gradient) = 0;
  virtual void finish() = 0;
};

/// Sees every backward() of the process, between listen() and stop_listening().
class PassListener {
 public:
  virtual ~PassListener() = default;
  /// Null if the pass is none of its business.
  virtual std::unique_ptr<GradientTaker> begin(const LeafTurns& leaves, bool create_graph) = 0;
};

void listen(PassListener& listener);
void stop_listening(PassListener& listener);

/// The takers of one pass.
class Handover {
 public:
  /// Null if there are none.
  static std::unique_ptr<Handover> of(std::span<const NodePtr> roots, bool create_graph);

  uint64_t turn_of(const Node& leaf) const { return turns_.at(&leaf); }
  bool take(Leaf& leaf, const Tensor& gradient);
  void finish();

 private:
  LeafTurns turns_;
  std::vector<std::unique_ptr<GradientTaker>> takers_;
};

}  // namespace keen::detail
