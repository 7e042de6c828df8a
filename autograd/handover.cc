#include <keen/autograd/handover.h>

#include <algorithm>
#include <unordered_set>

namespace keen::detail {
namespace {

constinit std::atomic<bool> has_listeners = false;

struct Listeners {
  std::mutex mutex;
  std::vector<PassListener*> all;
};

Listeners& listeners() {
  static auto* const instance = new Listeners;  // A static listener may outlive any static here.
  return *instance;
}

LeafTurns turns_from(std::span<const NodePtr> roots) {
  LeafTurns turns;
  std::unordered_set<Node*> seen;
  std::vector<Node*> waiting;
  const auto reach = [&](Node* node, uint64_t turn) {
    if (node->op == nullptr) {
      uint64_t& earliest = turns.try_emplace(node, turn).first->second;
      earliest = std::min(earliest, turn);
    } else if (seen.insert(node).second) {
      waiting.push_back(node);
    }
  };
  for (const NodePtr& root : roots) reach(root.get(), 0);
  while (!waiting.empty()) {
    Node* node = waiting.back();
    waiting.pop_back();
    for (const Edge& edge : node->edges()) {
      if (edge.node != nullptr) reach(edge.node, node->sequence - 1);
    }
  }
  return turns;
}

}  // namespace

void listen(PassListener& listener) {
  const std::scoped_lock lock(listeners().mutex);
  listeners().all.push_back(&listener);
  has_listeners = true;
}

void stop_listening(PassListener& listener) {
  const std::scoped_lock lock(listeners().mutex);
  std::erase(listeners().all, &listener);
  has_listeners = !listeners().all.empty();
}

std::unique_ptr<Handover> Handover::of(std::span<const NodePtr> roots, bool create_graph) {
  if (!has_listeners.load(std::memory_order_relaxed)) return nullptr;
  auto handover = std::make_unique<Handover>();
  handover->turns_ = turns_from(roots);
  const std::scoped_lock lock(listeners().mutex);
  for (PassListener* listener : listeners().all) {
    if (auto taker = listener->begin(handover->turns_, create_graph))
      handover->takers_.push_back(std::move(taker));
  }
  return handover->takers_.empty() ? nullptr : std::move(handover);
}

bool Handover::take(Leaf& leaf, const Tensor& gradient) {
  return std::ranges::any_of(takers_, [&](auto& taker) { return taker->take(leaf, gradient); });
}

void Handover::finish() {
  for (const auto& taker : takers_) taker->finish();
}

}  // namespace keen::detail
