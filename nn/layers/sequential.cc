#include <keen/nn/layers/sequential.h>

#include <keen/core/fail.h>
#include <keen/nn/traversal.h>

namespace keen::nn {

using detail::fail;
using detail::short_name_of;

Sequential::Sequential() = default;
Sequential::Sequential(Sequential&& other) noexcept = default;

// It delegates, so that the destructor frees the first layers if a later one cannot be copied.
Sequential::Sequential(const Sequential& other) : Sequential() {
  Module::operator=(other);
  for (Entry entry : other.layers_) {
    const Module& layer = *entry.module;
    entry.module = entry.copy(layer);
    if (entry.module == nullptr)
      fail(ErrorKind::kValue, "clone", "a {} cannot be copied", short_name_of(typeid(layer)));
    add(entry);
  }
}

Sequential& Sequential::operator=(Sequential other) noexcept {
  layers_.swap(other.layers_);
  Module::operator=(std::move(other));
  return *this;
}

Sequential::~Sequential() {
  for (const Entry& entry : layers_) delete entry.module;
}

void Sequential::add(Entry entry) {
  try {
    layers_.push_back(entry);
  } catch (...) {
    delete entry.module;
    throw;
  }
}

Module& Sequential::operator[](int64_t index) const {
  if (index < -size() || index >= size())
    fail(ErrorKind::kIndex, "Sequential", "there is no layer {} among {}", index, size());
  return *layers_[index < 0 ? index + size() : index].module;
}

void Sequential::throw_wrong_type(int64_t index, const std::type_info& wanted) const {
  const Module& layer = (*this)[index];
  fail(ErrorKind::kValue, "Sequential", "layer {} is a {}, not a {}", index,
       short_name_of(typeid(layer)), short_name_of(wanted));
}

Tensor Sequential::forward(Tensor x) const {
  for (const Entry& entry : layers_) x = entry.call(*entry.module, std::move(x));
  return x;
}

Tensor Sequential::operator()(Tensor x) const { return detail::call_forward(*this, std::move(x)); }

void Sequential::visit_members(detail::MemberVisitor& visitor) {
  detail::check_macro(*this);
  visit_unnamed_members(visitor);
}

void Sequential::visit_unnamed_members(detail::MemberVisitor& visitor) {
  for (size_t i = 0; i < layers_.size(); ++i) visitor.visit(std::to_string(i), *layers_[i].module);
}

}  // namespace keen::nn
