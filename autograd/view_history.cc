// A write through a view changes the history of its base, and with that of every other view. The
// base counts such changes, and a view that has fallen behind catches up when it is next used. Both
// need only where the view lies in the base, and not the ops that made it.

#include <keen/autograd/view_history.h>

#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/views.h>

namespace keen::detail {
namespace {

/// A view and its base, as windows on the base's memory.
struct Placement {
  Shape base_sizes;
  Shape base_strides;
  Shape sizes;
  Shape strides;
  Dim offset;
  KEEN_ATTRIBUTES(base_sizes, base_strides, sizes, strides, offset)

  WindowOp base() const { return {base_sizes, base_strides, 0}; }
  WindowOp view() const { return {sizes, strides, offset}; }
  Dim memory() const { return extent(base_sizes, base_strides); }
};

Placement placement_of(const Header& view) {
  const Header& base = *view.base;
  return {base.sizes(), base.strides(), view.sizes(), view.strides(), view.offset - base.offset};
}

/// (base): the view. These two ops are only ever recorded, and never run.
struct ViewOfBase : Placement {
  static constexpr char kName[] = "view";
  void derive(Backward& b) const {
    Tensor gradient = call(base(), view().spread(b.grad(), memory()));
    // Elements of the base that share memory share its gradient.
    if (has_overlapping_strides(base_sizes, base_strides)) {
      return b.set(0, gradient / call(base(), base().spread(ones_like(gradient), memory())));
    }
    Dim copies = 1;
    for (size_t i = 0; i < base_sizes.size(); ++i) {
      if (same(base_strides[i], 0)) copies *= base_sizes[i];
    }
    b.set(0, same(copies, 1) ? std::move(gradient) : gradient / copies);
  }
};

/// (base, view): the base, with the view's new values in their place.
struct WriteBack : Placement {
  static constexpr char kName[] = "write through a view";
  void derive(Backward& b) const {
    const Tensor flat = base().spread(b.grad(), memory());
    const Tensor part = call(view(), flat);
    if (b.needs(1)) b.set(1, part.clone());
    if (!b.needs(0)) return;
    part.zero_();
    b.set(0, call(base(), flat));
  }
};

constexpr Op kViewOfBase = describe<ViewOfBase>();
constexpr Op kWriteBack = describe<WriteBack>();

Tensor base_of(const Header& view) {
  view.base->refs.add();
  return adopt(view.base);
}

}  // namespace

void refresh_view(Header& view) {
  // Recursive, since giving up the old history may destroy a user's closure.
  static std::recursive_mutex mutex;
  const std::scoped_lock lock(mutex);
  if (view.epoch == view.base->epoch && view.history != nullptr) return;
  const Tensor base = base_of(view);
  const ViewOfBase op{placement_of(view)};
  const std::array inputs{&base};
  NodePtr node = make_node(kViewOfBase, &op, Inputs(inputs));
  if (view.history != nullptr) leave_history(view, *node);
  // node_of() goes on without the lock once it has seen both of the last two.
  if ((view.keys & kTapeKey) == 0) view.keys |= kTapeKey;
  std::atomic_ref(view.history).store(node.release(), std::memory_order_release);
  std::atomic_ref(view.epoch).store(view.base->epoch, std::memory_order_release);
}

void record_overwrite(const Tensor& destination, NodePtr node) {
  Header& header = header_of(destination);
  set_history(header, std::move(node));
  if (header.base == nullptr) {
    ++header.epoch;
    return;
  }
  const Tensor base = base_of(header);
  const WriteBack op{placement_of(header)};
  const std::array inputs{&base, &destination};
  set_history(*header.base, make_node(kWriteBack, &op, Inputs(inputs)));
  ++header.base->epoch;
}

}  // namespace keen::detail
