#include <keen/autograd/engine.h>

#include <keen/core/storage.h>
#include <keen/dispatch/modes.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/copies.h>

#include <algorithm>

namespace keen::detail {

void Engine::seed(const Tensor& output, const Tensor& gradient) {
  const AutoGradMode mode(create_graph_);
  roots_.push_back(share(node_of(header_of(output))));
  deliver(roots_.back().get(), gradient.to(output.options()));
}

bool Engine::needs(size_t i) const {
  Node* source = node_->edges()[i].node;
  return source != nullptr && (!pruned_ || useful_.contains(source));
}

DimSpan Engine::input_sizes(size_t i) const {
  const Edge& edge = node_->edges()[i];
  return {node_->sizes() + edge.first_size, edge.rank};
}

const Tensor& Engine::unpack(size_t bit, Node* history) {
  const char* op = node_->op->name;
  if ((node_->saved_mask >> bit & 1) == 0) {
    fail(ErrorKind::kAutograd, op, "its derivative reads a value that its kSaves does not list");
  }
  const SavedTensor& saved = node_->saved(1U << bit);
  if (!saved.value.defined()) {
    fail(ErrorKind::kAutograd, "backward",
         "an earlier backward pass has freed what {} saved; pass retain_graph to that one", op);
  }
  const Header& header = *header_or_null(saved.value);
  if (header.storage->version.load(std::memory_order_relaxed) != saved.version) {
    fail(
        ErrorKind::kAutograd, "backward",
        "{} needs its {} {}, but {} has since overwritten it in place; use the out-of-place op, or "
        "write to a clone()",
        op, bit < kMaxResults ? "input" : "result", Shape(header.sizes()),
        header.storage->last_writer.load(std::memory_order_relaxed));
  }
  if (!create_graph_ || history == nullptr) return saved.value;
  if (!unpacked_[bit].defined()) {
    unpacked_[bit] = new_alias(header);
    set_history(header_of(unpacked_[bit]), share(history));
  }
  return unpacked_[bit];
}

void Engine::set(size_t i, Tensor gradient) {
  const Edge& edge = node_->edges()[i];
  if (!same(sizes_of(gradient), input_sizes(i))) gradient = gradient.sum_to_size(input_sizes(i));
  if (gradient.dtype() != edge.dtype || gradient.device() != edge.device) {
    gradient = gradient.to(edge.device, edge.dtype);
  }
  deliver(edge.node, std::move(gradient));
}

void Engine::deliver(Node* node, Tensor gradient) {
  // A node with one owner gets one gradient, and needs no place in the map.
  if (!node->refs.is_one()) {
    Tensor& sum = partial_[node];
    if (sum.defined()) {
      sum = std::move(sum) + std::move(gradient);
      return;
    }
    std::swap(sum, gradient);
  }
  heap_.push_back({node->sequence, node, std::move(gradient)});
  std::push_heap(heap_.begin(), heap_.end());
}

bool Engine::advance() {
  if (heap_.empty()) return false;
  std::pop_heap(heap_.begin(), heap_.end());
  node_ = heap_.back().node;
  grad_ = std::move(heap_.back().gradient);
  heap_.pop_back();
  if (!grad_.defined()) {
    const auto entry = partial_.find(node_);
    grad_ = std::move(entry->second);
    partial_.erase(entry);
  }
  return true;
}

void Engine::derive() {
  bool wanted = false;
  for (size_t i = 0; i < node_->input_count && !wanted; ++i) wanted = needs(i);
  if (!wanted) return;
  if (node_->op->derive == nullptr) {
    // It has overwritten its first input with a constant.
    if (needs(0)) set(0, zeros_like(grad_));
    return;
  }
  node_->op->derive(node_->attributes(), *this);
  if (create_graph_) unpacked_ = {};
  if (retain_graph_) return;
  for (SavedTensor& saved : node_->saved()) {
    // A number stays: as in PyTorch, a tape that needs nothing else may be run again.
    if (saved.value.defined() && !header_of(saved.value).has(kLiteral)) saved.value = Tensor();
  }
}

void Engine::gather(Leaf& leaf) {
  const std::scoped_lock lock(leaf.mutex);
  if (!leaf.gathers) return;
  Header& header = header_of(grad_);
  if (leaf.grad.defined() && create_graph_) {
    leaf.grad = leaf.grad + grad_;
  } else if (leaf.grad.defined()) {
    leaf.grad.add_(grad_);
  } else if (header.history == nullptr && header.has(kRowMajor) && is_sole_owner(header)) {
    header.flags &= kRowMajor | kEmbedded;
    leaf.grad = std::move(grad_);
  } else {
    leaf.grad = call(CloneOp{header.dtype, header.device, /*row_major=*/true}, grad_);
  }
}

void Engine::run() {
  const AutoGradMode mode(create_graph_);
  while (advance()) node_->op != nullptr ? derive() : gather(*static_cast<Leaf*>(node_));
}

void Engine::prune(std::span<Node* const> targets) {
  uint64_t earliest = UINT64_MAX;
  for (const Node* target : targets) earliest = std::min(earliest, target->sequence);
  PooledVector<Node*> reached;
  NodeSet seen;
  const auto reach = [&](Node* node) {
    if (node != nullptr && node->sequence >= earliest && seen.insert(node).second) {
      reached.push_back(node);
    }
  };
  for (const NodePtr& root : roots_) reach(root.get());
  // NOLINTNEXTLINE(modernize-loop-convert): the vector grows.
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const Edge& edge : reached[i]->edges()) reach(edge.node);
  }

  std::ranges::sort(reached, {}, &Node::sequence);
  useful_.insert(targets.begin(), targets.end());
  const auto is_useful = [&](const Edge& edge) { return useful_.contains(edge.node); };
  for (Node* node : reached) {
    if (std::ranges::any_of(node->edges(), is_useful)) useful_.insert(node);
  }
  pruned_ = true;
}

std::vector<Tensor> Engine::run_to(std::span<Node* const> targets) {
  const AutoGradMode mode(create_graph_);
  prune(targets);
  NodeMap<Tensor> found;
  for (Node* target : targets) found[target];
  while (advance()) {
    if (const auto entry = found.find(node_); entry != found.end()) {
      // detach() also forgets that a view was taken with gradients off.
      entry->second = create_graph_ ? grad_ : grad_.detach();
    }
    if (node_->op != nullptr) derive();
  }
  std::vector<Tensor> gradients;
  gradients.reserve(targets.size());
  for (Node* target : targets) gradients.push_back(found[target]);
  return gradients;
}

}  // namespace keen::detail
