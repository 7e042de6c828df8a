// The methods of Tensor that concern a leaf and its gradient.

#include <keen/autograd/node.h>
#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>

namespace keen {

const Tensor& Tensor::requires_grad_(bool requires_grad) const {
  constexpr const char* kOp = "requires_grad";
  if (requires_grad == this->requires_grad()) return *this;
  if (!is_floating_point()) {
    detail::fail(ErrorKind::kDtype, kOp, "only a floating-point tensor has a gradient, not {}",
                 dtype());
  }
  if (!is_leaf()) {
    detail::fail(ErrorKind::kAutograd, kOp,
                 "cannot turn it off for the recorded result of an op; use detach()");
  }
  // A leaf is the root of its own views, whatever it was taken from.
  if (detail::Header* base = std::exchange(header_->base, nullptr)) detail::release(base);
  detail::Leaf& leaf = detail::leaf_of(*header_);
  const std::scoped_lock lock(leaf.mutex);
  leaf.gathers = requires_grad;
  header_->keys ^= detail::kTapeKey;
  ++header_->epoch;
  return *this;
}

const Tensor& Tensor::grad() const {
  static const Tensor none;
  return header().has(detail::kLeaf) ? detail::leaf_of(*header_).grad : none;
}

Tensor& Tensor::mutable_grad() const {
  detail::refuse_in_trace("mutable_grad", "set or clear gradients outside it");
  if (!is_leaf()) {
    detail::fail(ErrorKind::kAutograd, "mutable_grad",
                 "the recorded result of an op keeps no gradient; ask grad() for it");
  }
  if (detail::Header* base = std::exchange(header_->base, nullptr)) detail::release(base);
  return detail::leaf_of(*header_).grad;
}

}  // namespace keen
