#include <keen/autograd/node.h>

#include <keen/core/fail.h>
#include <keen/dispatch/thread_state.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace keen::detail {

namespace {

/// Takes away the gradient that a node keeps for a tensor. One that was made with create_graph
/// leads back to the node, and would keep itself alive.
[[gnu::noinline]] Tensor take_gradient(Node& node, const Header& owner) noexcept {
  if (owner.has(kLeaf)) {
    auto& leaf = static_cast<Leaf&>(node);
    const std::scoped_lock lock(leaf.mutex);
    leaf.gathers = false;
    return std::move(leaf.grad);
  }
  const std::scoped_lock lock(node.extras->mutex);
  if (node.extras->retainer != &owner) return {};
  node.extras->retainer = nullptr;
  return std::move(node.extras->retained);
}

[[gnu::always_inline]] inline NodePtr new_node(const Op& op, size_t input_count, size_t size_count,
                                               uint8_t saved_mask) {
  const size_t bytes = sizeof(Node) + input_count * sizeof(Edge) + size_count * sizeof(Dim) +
                       Node::count_bits(saved_mask) * sizeof(SavedTensor) + op.attribute_bytes;
  auto* node = new (allocate_block(bytes)) Node;
  node->release = &release_node;
  node->block_bytes = static_cast<uint32_t>(bytes);
  node->op = &op;
  node->input_count = static_cast<uint32_t>(input_count);
  node->size_count = static_cast<uint32_t>(size_count);
  node->saved_mask = saved_mask;
  for (SavedTensor& saved : node->saved()) new (&saved) SavedTensor;
  return NodePtr(node);
}

}  // namespace

constinit const Op kResultOfSeveral = [] {
  Op op;
  op.name = "result";
  op.attribute_bytes = sizeof(size_t);
  return op;
}();

Extras& Node::made_extras() {
  if (extras == nullptr) extras = std::make_unique<Extras>();
  return *extras;
}

std::string Node::name() const {
  return extras != nullptr && extras->closure != nullptr ? extras->closure->name() : op->name;
}

void release_node(History* history, const Header* owner) noexcept {
  auto* node = static_cast<Node*>(history);
  if (owner != nullptr && (owner->has(kLeaf) || node->extras != nullptr))
    take_gradient(*node, *owner);
  if (!node->refs.drop()) return;

  // A tape may be a million nodes deep, so those still to be freed are linked through `sequence`.
  if (Node** orphans = thread_state.orphans) [[unlikely]] {
    node->sequence = std::bit_cast<uint64_t>(std::exchange(*orphans, node));
    return;
  }
  node->sequence = 0;
  while (node != nullptr) {
    auto* next = std::bit_cast<Node*>(node->sequence);
    if (node->extras != nullptr) [[unlikely]] {
      // What a closure has captured may be the last owner of another long tape.
      const ScopedValue collecting(thread_state.orphans, &next);
      node->extras.reset();
    }
    for (const Edge& edge : node->edges()) {
      if (edge.node == nullptr || !edge.node->refs.drop()) continue;
      edge.node->sequence = std::bit_cast<uint64_t>(next);
      next = edge.node;
    }
    const size_t bytes = node->block_bytes;
    std::ranges::destroy(node->saved());
    if (node->op == nullptr) std::destroy_at(static_cast<Leaf*>(node));
    free_block(node, bytes);
    node = next;
  }
}

Leaf& leaf_of(Header& header) {
  if (!header.has(kLeaf)) {
    auto* leaf = new (allocate_block(sizeof(Leaf))) Leaf;
    leaf->release = &release_node;
    leaf->block_bytes = sizeof(Leaf);
    header.history = leaf;
    header.flags |= kLeaf;
  }
  return *static_cast<Leaf*>(header.history);
}

NodePtr make_node(const Op& op, const void* attributes, Inputs inputs) {
  size_t size_count = 0;
  uint8_t saved_mask = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Header& header = *header_or_null(inputs[i]);
    size_count += header.rank;
    if (node_of(header) != nullptr && i < op.saves.size()) saved_mask |= op.saves[i];
  }
  // An optional input that was left out cannot be saved.
  if (inputs.size() < op.saves.size())
    saved_mask &= ((1U << inputs.size()) - 1) | kResult0 | kResult1;
  NodePtr node = new_node(op, inputs.size(), size_count, saved_mask);

  // A Lamport clock: an input may have been recorded on a thread whose count is higher.
  uint64_t latest = thread_state.sequence;
  Edge* edges = node->edges().data();
  Dim* sizes = node->sizes();
  uint32_t next_size = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Header& header = *header_or_null(inputs[i]);
    Node* source = (header.keys & kTapeKey) != 0 ? static_cast<Node*>(header.history) : nullptr;
    if (source != nullptr) {
      source->refs.add();
      latest = std::max(latest, source->sequence);
    }
    edges[i] = {source, next_size, header.rank, header.dtype, header.device};
    for (const Dim size : header.sizes()) sizes[next_size++] = size;
  }
  node->sequence = thread_state.sequence = latest + 1;
  if (op.attribute_bytes != 0) std::memcpy(node->attributes(), attributes, op.attribute_bytes);
  if (thread_state.detects_anomalies) [[unlikely]]
    node->made_extras().origin = std::make_unique<CallStack>();
  return node;
}

void leave_history(Header& header, Node& successor) {
  auto& node = *static_cast<Node*>(header.history);
  if (node.extras != nullptr && node.extras->retainer == &header) {
    Extras& extras = successor.made_extras();
    extras.retained = take_gradient(node, header);
    extras.retainer = &header;
  }
  release_node(&node, &header);
}

NodePtr history_of_result(Node& node, size_t index) {
  if (!node.op->is(kSeveralGradients)) return share(&node);
  NodePtr result = new_node(kResultOfSeveral, 1, 0, 0);
  result->edges()[0] = {share(&node).release(), 0, 0, {}, {}};
  result->sequence = node.sequence + 1;
  std::memcpy(result->attributes(), &index, sizeof(index));
  return result;
}

void check_saved(const Node& node, const SavedTensor& saved, const char* what) {
  if (!saved.value.defined()) {
    fail(ErrorKind::kAutograd, "backward",
         "an earlier backward pass has freed what {} saved; pass retain_graph to that one",
         node.name());
  }
  const Header& header = *header_or_null(saved.value);
  if (header.storage->version.load(std::memory_order_relaxed) != saved.version) {
    const char* writer = header.storage->last_writer.load(std::memory_order_relaxed);
    fail(
        ErrorKind::kAutograd, "backward",
        "{} needs its {} {}, but {} has since overwritten it in place; use the out-of-place op, or "
        "write to a clone()",
        node.name(), what, Shape(header.sizes()), writer != nullptr ? writer : "an op");
  }
}

}  // namespace keen::detail
