// The methods of Tensor that concern its own gradient.

#include <keen/autograd/node.h>
#include <keen/core/fail.h>
#include <keen/dispatch/tracing.h>

#include <algorithm>

namespace keen {
namespace {

detail::Node& node_for(const char* op, const Tensor& tensor) {
  detail::Node* node = detail::node_of(detail::header_of(tensor));
  if (node == nullptr) {
    detail::fail(ErrorKind::kAutograd, op,
                 "the tensor requires no gradient; call requires_grad_() first");
  }
  return *node;
}

Tensor& gradient_of_leaf(detail::Header& header) {
  detail::Leaf& leaf = detail::leaf_of(header);
  if (detail::TraceListener* trace = detail::trace_listener()) trace->use_gradient(leaf);
  return leaf.grad;
}

}  // namespace

const Tensor& Tensor::requires_grad_(bool requires_grad) const {
  constexpr const char* kOp = "requires_grad";
  if (requires_grad == this->requires_grad()) return *this;
  if (!is_floating_point()) {
    detail::fail(ErrorKind::kDtype, kOp, "only a floating-point tensor has a gradient, not {}",
                 dtype());
  }
  if (is_quantized()) {
    detail::fail(ErrorKind::kAutograd, kOp,
                 "a quantised tensor cannot be trained; dequantize() it, or keep it frozen with "
                 "nn::Parameter(weight, false)");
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
  if (retains_grad()) return static_cast<detail::Node*>(header_->history)->extras->retained;
  return header().has(detail::kLeaf) ? gradient_of_leaf(*header_) : none;
}

void Tensor::retain_grad() const {
  detail::Node& node = node_for("retain_grad", *this);
  if (!is_leaf()) node.made_extras().retainer = header_;
}

bool Tensor::retains_grad() const {
  const auto* node = static_cast<const detail::Node*>(header().history);
  return node != nullptr && node->extras != nullptr && node->extras->retainer == header_;
}

unsigned detail::add_hook(const Tensor& tensor, Hook hook) {
  Extras& extras = node_for("register_hook", tensor).made_extras();
  const std::scoped_lock lock(extras.mutex);
  extras.hooks.push_back({extras.next_hook, std::make_shared<Hook>(std::move(hook))});
  return extras.next_hook++;
}

void Tensor::remove_hook(unsigned number) const {
  detail::Extras& extras = node_for("remove_hook", *this).made_extras();
  std::shared_ptr<detail::Hook> removed;  // Freeing what it captured may lock the mutex.
  const std::scoped_lock lock(extras.mutex);
  if (number >= extras.next_hook) {
    detail::fail(ErrorKind::kValue, "remove_hook",
                 "the tensor has no hook {}; after a write in place, earlier hooks belong to its "
                 "earlier value",
                 number);
  }
  const auto found = std::ranges::find(extras.hooks, number, &detail::NumberedHook::number);
  if (found == extras.hooks.end()) return;
  removed = std::move(found->function);
  extras.hooks.erase(found);
}

Tensor& Tensor::mutable_grad() const {
  if (retains_grad()) return static_cast<detail::Node*>(header_->history)->extras->retained;
  if (!is_leaf()) {
    detail::fail(ErrorKind::kAutograd, "mutable_grad",
                 "the recorded result of an op keeps no gradient; call retain_grad() first");
  }
  if (detail::Header* base = std::exchange(header_->base, nullptr)) detail::release(base);
  return gradient_of_leaf(*header_);
}

}  // namespace keen
