#include <keen/autograd/engine.h>

#include <keen/autograd/recomputation.h>
#include <keen/core/storage.h>
#include <keen/dispatch/modes.h>
#include <keen/dispatch/tracing.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/copies.h>

#include <keen/dispatch/profiling.h>
#include <algorithm>
#include <chrono>
#include <thread>

namespace keen::detail {
namespace {

/// Keeps one thread from freeing what a node has saved while another reads it. A std::mutex in each
/// node would be five times the size, and a pass within a derivative could deadlock on it.
class NodeLock {
 public:
  explicit NodeLock(Node& node) {
    if (node.saved_mask == 0 && node.extras == nullptr) return;
    const void* user = nullptr;
    while (!node.user.compare_exchange_strong(user, &thread_state, std::memory_order_acquire)) {
      if (std::exchange(user, nullptr) == &thread_state) return;
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
    node_ = &node;
  }
  NodeLock(const NodeLock&) = delete;
  NodeLock& operator=(const NodeLock&) = delete;
  ~NodeLock() {
    if (node_ != nullptr) node_->user.store(nullptr, std::memory_order_release);
  }

 private:
  Node* node_ = nullptr;
};

/// Throws if the user has put a gradient in place to which `gradient` cannot be added.
void check_can_gather(Leaf& leaf, const Tensor& gradient) {
  const std::scoped_lock lock(leaf.mutex);
  if (!leaf.grad.defined() ||
      (same(sizes_of(leaf.grad), sizes_of(gradient)) && leaf.grad.is_floating_point()))
    return;
  fail(ErrorKind::kAutograd, "backward", "a leaf of shape {} was given a grad() of {} {}",
       gradient.sym_sizes(), leaf.grad.dtype(), leaf.grad.sym_sizes());
}

[[gnu::cold, gnu::noinline]] void derive_profiled(Node& node, Backward& backward) {
  const Span span(lasting_text(node.name()), node.sequence);
  node.op->derive(node.attributes(), backward);
}

}  // namespace

constinit thread_local uint64_t last_kept_node = 0;

void Engine::seed(const Tensor& output, const Tensor& gradient) {
  const AutoGradMode mode(create_graph_);
  roots_.push_back(share(node_of(header_of(output))));
  deliver(roots_.back().get(), gradient.to(output.options()));
}

const Edge& Engine::edge(size_t i) const {
  if (i >= node_->input_count) {
    fail(ErrorKind::kAutograd, node_->name(), "its derivative names input {}, but it has {}", i,
         node_->input_count);
  }
  return node_->edges()[i];
}

const Tensor& Engine::grad(size_t i) const {
  static const Tensor none;
  if (!node_->op->is(kSeveralGradients)) return i == 0 ? grad_ : none;
  return i < results_.size() ? results_[i].gradient : none;
}

bool Engine::needs(size_t i) const {
  Node* source = edge(i).node;
  return source != nullptr && (!pruned_ || useful_.contains(source));
}

DimSpan Engine::input_sizes(size_t i) const {
  return {node_->sizes() + edge(i).first_size, edge(i).rank};
}

const Tensor& Engine::input(size_t i) {
  Node* source = edge(i).node;
  const unsigned bit = i < Saves().size() ? kInput0 << i : 0;
  const Tensor& value = unpack(bit, "input");
  return create_graph_ && source != nullptr ? with_history(bit, value, share(source)) : value;
}

const Tensor& Engine::result(size_t i) {
  const unsigned bit = i < 2 ? kResult0 << i : 0;
  const Tensor& value = unpack(bit, "result");
  if (!create_graph_ || !value.is_floating_point() || (i > 0 && !node_->op->is(kSeveralGradients)))
    return value;
  return with_history(bit, value, history_of(i));
}

NodePtr Engine::history_of(size_t i) const {
  const bool is_known =
      node_->op->is(kSeveralGradients) && i < results_.size() && results_[i].node != nullptr;
  return is_known ? share(results_[i].node) : history_of_result(*node_, i);
}

const Tensor& Engine::unpack(unsigned bit, const char* what) {
  if ((node_->saved_mask & bit) == 0) {
    fail(ErrorKind::kAutograd, node_->name(),
         "its derivative reads a value that its kSaves does not list");
  }
  Tensor& unpacked = unpacked_[std::countr_zero(bit)];
  if (unpacked.defined()) return unpacked;
  const SavedTensor& saved = node_->saved(bit);
  if (saved.value.defined() || node_->extras == nullptr ||
      node_->extras->recomputation == nullptr) {
    check_saved(*node_, saved, what);
    return saved.value;
  }
  SavedTensor recomputed = node_->extras->recomputation->fetch(*node_, saved);
  check_saved(*node_, recomputed, what);
  has_unpacked_ = true;
  return unpacked = std::move(recomputed.value);
}

const Tensor& Engine::with_history(unsigned bit, const Tensor& value, NodePtr history) {
  Tensor& unpacked = unpacked_[std::countr_zero(bit)];
  if (unpacked.defined() && unpacked.requires_grad()) return unpacked;
  has_unpacked_ = true;
  unpacked = new_alias(header_of(value));
  set_history(header_of(unpacked), std::move(history));
  return unpacked;
}

void Engine::check_for_nan(size_t i, const Tensor& gradient) const {
  if (is_tracing() || gradient.device().is_meta()) return;
  if (!gradient.detach().to(without_narrowing(gradient.dtype())).isnan().any().item<bool>()) return;
  const CallStack* origin = node_->extras != nullptr ? node_->extras->origin.get() : nullptr;
  std::string place = origin != nullptr ? origin->place() : "";
  if (!place.empty()) place = ", called at " + place + ",";
  fail(ErrorKind::kAutograd, "backward", "the derivative of {}{} gave NaN for its input {}{}",
       node_->name(), place, i,
       origin != nullptr
           ? ""
           : "; for its place, run the forward pass under the DetectAnomalyGuard too");
}

void Engine::set(size_t i, Tensor gradient) {
  if (!needs(i)) return;
  const Edge& edge = node_->edges()[i];
  if (!same(sizes_of(gradient), input_sizes(i))) {
    if (!broadcasts_to(input_sizes(i), sizes_of(gradient))) {
      fail(ErrorKind::kShape, node_->name(),
           "its derivative gave the shape {} for input {}, which has {}", gradient.sym_sizes(), i,
           Shape(input_sizes(i)));
    }
    gradient = gradient.sum_to_size(input_sizes(i));
  }
  if (gradient.dtype() != edge.dtype || gradient.device() != edge.device) {
    gradient = gradient.to(edge.device, edge.dtype);
  }
  if (thread_state.detects_anomalies) [[unlikely]]
    check_for_nan(i, gradient);
  const uint64_t bit = uint64_t{1} << i % 64;
  if ((std::exchange(given_, given_ | bit) & bit) != 0) [[unlikely]] {
    // deliver() counts on one gradient from each edge.
    if (const auto task = std::ranges::find(heap_, edge.node, &Task::node); task != heap_.end()) {
      Tensor& sum = task->gradient.defined() ? task->gradient : partial_[edge.node].gradient;
      sum = std::move(sum) + std::move(gradient);
      return;
    }
  }
  deliver(edge.node, std::move(gradient));
}

// The pieces of a split, or the rows that a loop selects, would otherwise each cost a whole tensor.
void Engine::set_part() {
  Node* source = edge(0).node;
  const auto part_of = [&](const Tensor& whole) {
    const std::array inputs{&whole};
    Tensor part;
    dispatch(*node_->op, node_->attributes(), Inputs(inputs), &part);
    return part;
  };
  const bool may_write = !create_graph_ && !thread_state.detects_anomalies;
  if (const auto sum = partial_.find(source);
      may_write && sum != partial_.end() && sum->second.is_own) {
    part_of(sum->second.gradient).add_(grad_);
    return;
  }
  Tensor whole = zeros(input_sizes(0), grad_.options());
  part_of(whole).copy_(grad_);
  set(0, std::move(whole));
  if (const auto sum = partial_.find(source); sum != partial_.end()) sum->second.is_own = true;
}

void Engine::deliver(Node* node, Tensor gradient) {
  // A node with one owner gets one gradient, and needs no place in the map.
  if (!node->refs.is_one()) {
    Sum& sum = partial_[node];
    if (sum.gradient.defined()) {
      sum = {std::move(sum.gradient) + std::move(gradient), true};
      return;
    }
    std::swap(sum.gradient, gradient);
  }
  const bool is_early = handover_ != nullptr && node->op == nullptr;
  heap_.push_back(
      {is_early ? handover_->turn_of(*node) : node->sequence, node, std::move(gradient)});
  std::push_heap(heap_.begin(), heap_.end());
}

bool Engine::advance() {
  if (heap_.empty()) return false;
  std::pop_heap(heap_.begin(), heap_.end());
  node_ = heap_.back().node;
  grad_ = std::move(heap_.back().gradient);
  heap_.pop_back();
  if (!grad_.defined() && node_->op != nullptr && node_->op->is(kSeveralGradients)) {
    results_ = std::move(several_.extract(node_).mapped());
  } else if (!grad_.defined()) {
    const auto entry = partial_.find(node_);
    grad_ = std::move(entry->second.gradient);
    partial_.erase(entry);
  }
  if (node_->extras != nullptr && node_->sequence >= first_hooked_) [[unlikely]]
    run_hooks(*node_->extras);
  return true;
}

void Engine::run_hooks(Extras& extras) {
  std::unique_lock lock(extras.mutex);
  const std::vector hooks = extras.hooks;
  lock.unlock();
  for (const NumberedHook& hook : hooks) {
    Tensor changed = (*hook.function)(grad_);
    if (!changed.defined()) continue;
    if (!same(sizes_of(changed), sizes_of(grad_)) || changed.dtype() != grad_.dtype() ||
        changed.device() != grad_.device()) {
      fail(ErrorKind::kAutograd, "backward",
           "a hook was given {} {} on {}, but returned {} {} on {}", grad_.dtype(),
           grad_.sym_sizes(), grad_.device(), changed.dtype(), changed.sym_sizes(),
           changed.device());
    }
    grad_ = std::move(changed);
  }
}

void Engine::retain(Extras& extras, const Tensor& gradient) {
  Tensor earlier;  // Freeing it may lock the mutex.
  const std::scoped_lock lock(extras.mutex);
  if (extras.retainer == nullptr) return;
  earlier = extras.retained;
  extras.retained = earlier.defined() ? earlier + gradient : row_major_clone(gradient);
}

void Engine::pass_to_op_of_several() {
  Node* op = node_->edges()[0].node;
  const size_t index = *static_cast<const size_t*>(node_->attributes());
  const auto [entry, is_first] = several_.try_emplace(op);
  if (entry->second.size() <= index) entry->second.resize(index + 1);
  auto& [result, sum] = entry->second[index];
  if (result == nullptr || node_->extras != nullptr) result = node_;
  sum = sum.defined() ? std::move(sum) + std::move(grad_) : std::move(grad_);
  if (!is_first) return;
  heap_.push_back({op->sequence, op, {}});
  std::push_heap(heap_.begin(), heap_.end());
}

void Engine::derive() {
  bool wanted = false;
  for (size_t i = 0; i < node_->input_count && !wanted; ++i) wanted = needs(i);
  if (!wanted) return;
  given_ = 0;
  if (node_->op->derive == nullptr) {
    if (node_->op == &kResultOfSeveral) return pass_to_op_of_several();
    // It has overwritten its first input with a constant.
    if (needs(0)) set(0, zeros_like(grad_));
    return;
  }
  const NodeLock lock(*node_);
  if (is_profiling()) [[unlikely]] {
    derive_profiled(*node_, *this);
  } else {
    node_->op->derive(node_->attributes(), *this);
  }
  if (std::exchange(has_unpacked_, false)) unpacked_ = {};
  free_saved();
}

void Engine::free_saved() {
  const bool keeps = node_->sequence <= last_kept_;
  if (Extras* extras = node_->extras.get()) [[unlikely]] {
    if (extras->recomputation != nullptr) extras->recomputation->forget(*node_);
    if (!keeps) extras->recomputation.reset();
    if (!keeps && extras->closure != nullptr) extras->closure->free_saved();
  }
  if (keeps) return;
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
    header.flags &= kRowMajor | kEmbedded | kTraced;
    leaf.grad = std::move(grad_);
  } else {
    leaf.grad = row_major_clone(grad_);
  }
}

void Engine::run() {
  const AutoGradMode mode(create_graph_);
  const Uncast uncast;
  TraceListener* trace = trace_listener();
  if (trace != nullptr) trace->note_backward();
  handover_ = Handover::of(roots_, create_graph_);
  // Every derivative and every hook runs before any gradient changes.
  PooledVector<Task> keepers;
  while (advance()) {
    if (node_->op == nullptr) {
      if (trace != nullptr) trace->use_gradient(*static_cast<Leaf*>(node_));
      check_can_gather(*static_cast<Leaf*>(node_), grad_);
      if (handover_ == nullptr || !handover_->take(*static_cast<Leaf*>(node_), grad_))
        keepers.push_back({0, node_, std::move(grad_)});
      continue;
    }
    if (node_->extras != nullptr && node_->extras->retainer != nullptr) [[unlikely]]
      keepers.push_back({0, node_, grad_});
    derive();
  }
  if (handover_ != nullptr) handover_->finish();
  for (Task& keeper : keepers) {
    grad_ = std::move(keeper.gradient);
    keeper.node->op == nullptr ? gather(*static_cast<Leaf*>(keeper.node))
                               : retain(*keeper.node->extras, grad_);
  }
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
  const Uncast uncast;
  prune(targets);
  NodeMap<Tensor> found;
  for (Node* target : targets) found[target];
  TraceListener* trace = trace_listener();
  while (advance()) {
    // The leaf's hooks have run, so the trace must watch it.
    if (trace != nullptr && node_->op == nullptr) trace->use_gradient(*static_cast<Leaf*>(node_));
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

std::vector<Engine::Crossing> Engine::run_down_to(uint64_t boundary) {
  const AutoGradMode mode(create_graph_);
  const Uncast uncast;
  first_hooked_ = boundary + 1;
  std::vector<Crossing> crossings;
  while (advance()) {
    if (node_->sequence > boundary) {
      derive();
    } else {
      crossings.push_back({share(node_), std::move(grad_)});
    }
  }
  return crossings;
}

}  // namespace keen::detail
