#include <keen/autograd/node.h>

#include <keen/dispatch/thread_state.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace keen::detail {

void release_node(History* history, bool by_leaf) noexcept {
  auto* node = static_cast<Node*>(history);
  if (by_leaf) {
    // A gradient made with create_graph leads back to its own leaf, and would keep itself alive.
    auto* leaf = static_cast<Leaf*>(node);
    Tensor grad;
    const std::scoped_lock lock(leaf->mutex);
    leaf->gathers = false;
    grad = std::move(leaf->grad);
  }
  if (!node->refs.drop()) return;

  // A tape may be a million nodes deep, so those still to be freed are linked through `sequence`.
  node->sequence = 0;
  while (node != nullptr) {
    auto* next = std::bit_cast<Node*>(node->sequence);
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
  const size_t bytes = sizeof(Node) + inputs.size() * sizeof(Edge) + size_count * sizeof(Dim) +
                       Node::count_bits(saved_mask) * sizeof(SavedTensor) + op.attribute_bytes;
  auto* node = new (allocate_block(bytes)) Node;
  node->release = &release_node;
  node->block_bytes = static_cast<uint32_t>(bytes);
  node->op = &op;
  node->input_count = static_cast<uint32_t>(inputs.size());
  node->size_count = static_cast<uint32_t>(size_count);
  node->saved_mask = saved_mask;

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
  for (SavedTensor& saved : node->saved()) new (&saved) SavedTensor;
  if (op.attribute_bytes != 0) std::memcpy(node->attributes(), attributes, op.attribute_bytes);
  return NodePtr(node);
}

}  // namespace keen::detail
