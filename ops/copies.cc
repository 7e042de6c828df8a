#include <keen/ops/copies.h>

#include <keen/dispatch/modes.h>
#include <keen/dispatch/tracing.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/primitives/copies.h>
#include <keen/ops/primitives/elementwise_family.h>

#include <algorithm>

namespace keen {
namespace {

void check_list(const char* op, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) detail::fail(ErrorKind::kValue, op, "expected at least one tensor");
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) detail::fail(ErrorKind::kValue, op, "tensor {} is undefined", i);
  }
}

std::vector<Tensor> with_rank_at_least(std::vector<Tensor> tensors, int64_t rank) {
  for (Tensor& x : tensors) {
    while (x.dim() < rank) x = x.unsqueeze(0);
  }
  return tensors;
}

}  // namespace

Tensor Tensor::clone() const {
  return detail::call(detail::CloneOp{dtype(), device(), /*row_major=*/false}, *this);
}

Tensor Tensor::to(Device device, Dtype dtype) const {
  if (device == this->device() && dtype == this->dtype()) return *this;
  return detail::as_op("to", [&] {
    return detail::call(detail::CloneOp{dtype, device, /*row_major=*/false}, *this);
  });
}

Tensor Tensor::to(Dtype dtype) const { return to(device(), dtype); }
Tensor Tensor::to(Device device) const { return to(device, dtype()); }

Tensor Tensor::to(const TensorOptions& options) const {
  if (options.requires_grad) {
    detail::fail(ErrorKind::kValue, "to", "cannot set requires_grad; call requires_grad_()");
  }
  return to(options.device.value_or(device()), options.dtype.value_or(dtype()));
}

const Tensor& Tensor::copy_(const Tensor& source) const {
  return detail::call_in_place(detail::CopyOp{}, *this, source);
}

const Tensor& Tensor::fill_(const Operand& value) const {
  detail::as_op("fill", [&] {
    if (value.tensor() != nullptr) detail::check_rank("fill", "value", *value.tensor(), 0);
    Tensor(*this) = value;
  });
  return *this;
}

const Tensor& Tensor::fill_diagonal_(const Operand& value) const {
  detail::as_op("fill_diagonal", [&] {
    detail::check_rank("fill_diagonal", "tensor", *this, 2);
    diagonal().fill_(value);
  });
  return *this;
}

// NOLINTNEXTLINE(misc-unconventional-assign-operator): it is copy_() under another name.
const Tensor& Tensor::operator=(const Operand& value) && {
  if (value.tensor() != nullptr) return copy_(*value.tensor());
  return copy_(detail::make_literal(value.number(), dtype()));
}

Scalar Tensor::item() const {
  detail::check_has_values("item", *this);
  if (numel() != 1) {
    detail::fail(ErrorKind::kShape, "item", "expected one element, but the shape is {}", sizes());
  }
  const Tensor host = detail::on_host("item", *this);
  const void* data = detail::host_data("item", host);
  return detail::with_type(dtype(),
                           [&]<class T>(T) { return Scalar(*static_cast<const T*>(data)); });
}

void detail::read_elements(const Tensor& tensor, Dtype dtype, void* out) {
  const Tensor host = on_host("to_vector", tensor);
  host_data("to_vector", host);
  copy_elements(sizes_of(host), {out, dtype, row_major_strides(sizes_of(host))}, host);
}

Tensor detail::on_host(const char* op, const Tensor& x) {
  check_has_values(op, x);
  if (x.is_quantized()) {
    const Untraced untraced;
    return on_host(op, x.dequantize());
  }
  if (x.is_cpu()) return x;
  const CloneOp clone{x.dtype(), kCPU, /*row_major=*/true};
  const std::array inputs{&x};
  Tensor result;
  Call call{op_of<CloneOp>(), &clone, Inputs(inputs), &result};
  execute(call);
  return result;
}

Tensor Tensor::pin_memory() const {
  return detail::as_op("pin_memory", [&] {
    detail::check_has_values("pin_memory", *this);
    detail::refuse_in_trace("pin_memory", "pin the tensor outside it");
    if (!is_cpu())
      detail::fail(ErrorKind::kDevice, "pin_memory", "expected a tensor on cpu, but got one on {}",
                   device());
    if (is_pinned()) return *this;
    const detail::DimSpan sizes = detail::sizes_of(*this);
    return detail::new_tensor(sizes, detail::row_major_strides(sizes), dtype(), kCPU,
                              detail::any_pinned_allocator())
        .copy_(*this);
  });
}

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  check_list("cat", tensors);
  // As in PyTorch, a tensor of the shape [0] joins those of any shape.
  const auto is_shaped = [](const Tensor& x) {
    return !detail::same(detail::sizes_of(x), Shape{0});
  };
  const auto model = std::ranges::find_if(tensors, is_shaped);
  if (model != tensors.end() && model->dim() > 1 && !std::ranges::all_of(tensors, is_shaped)) {
    Shape nothing = model->sym_sizes();
    nothing[detail::wrap_dim("cat", dim, nothing.size())] = 0;
    std::vector<Tensor> shaped = tensors;
    for (Tensor& x : shaped) x = is_shaped(x) ? x : x.view(nothing);
    return cat(shaped, dim);
  }
  const detail::CatOp op{
      static_cast<int64_t>(detail::dimension_index("cat", detail::header_of(tensors[0]), dim))};
  const detail::Scratch<const Tensor*> inputs(std::ssize(tensors));
  for (int64_t i = 0; i < std::ssize(tensors); ++i) inputs[i] = &tensors[i];
  Tensor result;
  detail::dispatch(detail::op_of<detail::CatOp>(), &op,
                   detail::Inputs({inputs.data(), tensors.size()}), &result);
  return result;
}

Tensor hstack(const std::vector<Tensor>& tensors) {
  check_list("hstack", tensors);
  return detail::as_op(
      "hstack", [&] { return cat(with_rank_at_least(tensors, 1), tensors[0].dim() > 1 ? 1 : 0); });
}

Tensor vstack(const std::vector<Tensor>& tensors) {
  check_list("vstack", tensors);
  return detail::as_op("vstack", [&] { return cat(with_rank_at_least(tensors, 2)); });
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  check_list("stack", tensors);
  return detail::as_op("stack", [&] {
    std::vector<Tensor> slices;
    slices.reserve(tensors.size());
    for (const Tensor& tensor : tensors) {
      if (!detail::same(detail::sizes_of(tensor), detail::sizes_of(tensors[0]))) {
        detail::fail(ErrorKind::kShape, "stack", "tensor {} has the shape {} and tensor 0 has {}",
                     slices.size(), tensor.sym_sizes(), tensors[0].sym_sizes());
      }
      slices.push_back(tensor.unsqueeze(dim));
    }
    return cat(slices, dim);
  });
}

}  // namespace keen
