#pragma once

// The tape. A node is one pooled block:
//
//   | Node | an Edge for each input | the inputs' sizes | saved tensors | attributes |
//
// It owns the nodes of its inputs and the data that it saves, but no tensor that has a history. So
// the tape has no cycle, and one that is dropped without backward() frees everything.

#include <keen/core/place.h>
#include <keen/core/storage.h>
#include <keen/dispatch/op.h>

#include <bit>
#include <memory>
#include <mutex>

namespace keen::detail {

class Recomputation;
struct Node;

/// An input: where its gradient goes, if anywhere, and what that gradient must be like.
struct Edge {
  Node* node;
  uint32_t first_size;
  uint8_t rank;
  Dtype dtype;
  Device device;
};

struct SavedTensor {
  Tensor value;      ///< Undefined once a backward pass has freed it.
  uint64_t version;  ///< Its storage's, when it was saved.

  void keep(const Header& header) {
    value = new_alias(header);
    version = header.storage->version.load(std::memory_order_relaxed);
  }
};

/// The part of a custom function's node that cannot be copied as bytes.
class Closure {
 public:
  virtual ~Closure() = default;
  virtual std::string name() const = 0;
  virtual void free_saved() = 0;
};

struct NumberedHook {
  unsigned number;
  /// Shared, so that it may remove itself.
  std::shared_ptr<Hook> function;
};

/// What few nodes have.
struct Extras {
  /// Guards the hooks and the retained gradient.
  std::mutex mutex;
  /// In rising order of their numbers.
  std::vector<NumberedHook> hooks;
  unsigned next_hook = 0;
  /// The tensor that called retain_grad(), while it lives and has this history.
  const Header* retainer = nullptr;
  Tensor retained;
  /// Where the op was called, under a DetectAnomalyGuard.
  std::unique_ptr<CallStack> origin;
  std::unique_ptr<Closure> closure;
  /// Inside checkpoint(), what has the saved values, and their first number there.
  std::shared_ptr<Recomputation> recomputation;
  size_t first_saved = 0;
};

struct Node : History {
  RefCount refs;
  uint32_t block_bytes = 0;
  /// Null for a leaf.
  const Op* op = nullptr;
  /// Larger than that of every node that this one depends on, and 0 for a leaf.
  uint64_t sequence = 0;
  uint32_t input_count = 0;
  uint32_t size_count = 0;
  /// Which values were saved, as bits of Saved.
  uint8_t saved_mask = 0;
  std::unique_ptr<Extras> extras;
  /// The thread that is reading or freeing the saved values, if any.
  std::atomic<const void*> user = nullptr;

  Extras& made_extras();
  /// The op's, for errors.
  std::string name() const;

  std::span<Edge> edges() { return {reinterpret_cast<Edge*>(this + 1), input_count}; }
  Dim* sizes() { return reinterpret_cast<Dim*>(edges().data() + input_count); }
  std::span<SavedTensor> saved() {
    return {reinterpret_cast<SavedTensor*>(sizes() + size_count), count_bits(saved_mask)};
  }
  SavedTensor& saved(unsigned bit) { return saved()[count_bits(saved_mask & (bit - 1))]; }
  void* attributes() { return saved().data() + saved().size(); }

  /// The baseline instruction set has no population count, and std::popcount would be a call.
  static constexpr size_t count_bits(unsigned byte) {
    constexpr uint64_t kOfNibble = 0x4332322132212110;
    return (kOfNibble >> (byte & 15) * 4 & 15) + (kOfNibble >> (byte >> 4) * 4 & 15);
  }
};

/// Where a leaf tensor's gradient gathers.
struct Leaf : Node {
  std::mutex mutex;
  Tensor grad;
  /// False once the tensor is gone, or no longer requires a gradient.
  bool gathers = false;
};

/// History::release for a Node.
void release_node(History* history, const Header* owner) noexcept;

struct NodeReleaser {
  void operator()(Node* node) const noexcept { release_node(node, nullptr); }
};
using NodePtr = std::unique_ptr<Node, NodeReleaser>;

inline NodePtr share(Node* node) {
  node->refs.add();
  return NodePtr(node);
}

/// The tensor's Leaf, made if it has none. The tensor must not be the recorded result of an op.
Leaf& leaf_of(Header& header);

/// A node for a call of `op`, with room for what the wanted gradients need but nothing saved yet.
NodePtr make_node(const Op& op, const void* attributes, Inputs inputs);

/// Takes a tensor off its node. The gradient that it retains goes with it to `successor`.
void leave_history(Header& header, Node& successor);

/// Makes a tensor the result of `node`.
inline void set_history(Header& header, NodePtr node) {
  if (header.history != nullptr) leave_history(header, *node);
  header.history = node.release();
  header.flags &= ~kLeaf;
  header.keys |= kTapeKey;
}

/// An op with the trait kSeveralGradients has one node, and each of its results has one of these,
/// whose attribute is its number and whose edge leads there.
extern const Op kResultOfSeveral;

/// A history for result `index` of `node`.
NodePtr history_of_result(Node& node, size_t index);

/// Throws if `saved` was freed or overwritten. `what` is "input", "result" or "saved value".
void check_saved(const Node& node, const SavedTensor& saved, const char* what);

/// Gives a view the history of a window on its base as that is now.
void refresh_view(Header& view);

/// Where the tensor's gradient goes, or null if it requires none.
inline Node* node_of(Header& header) {
  if (const Header* base = header.base; base != nullptr && (base->keys & kTapeKey) != 0) {
    // Another thread that only reads the view may be refreshing it.
    if (std::atomic_ref(header.epoch).load(std::memory_order_acquire) != base->epoch ||
        std::atomic_ref(header.history).load(std::memory_order_acquire) == nullptr) {
      refresh_view(header);
    }
  }
  return (header.keys & kTapeKey) != 0 ? static_cast<Node*>(header.history) : nullptr;
}

}  // namespace keen::detail
