#include <keen/ops/indexing.h>

#include <keen/dispatch/call.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/indexing.h>

namespace keen {
namespace {

Tensor at_least_1d(const Tensor& x) { return x.dim() == 0 ? x.view({1}) : x; }

/// The index as kernels want it: int64, with at least one dimension.
Tensor prepare(const char* op, const Tensor& index) {
  if (index.dtype() != kInt64 && index.dtype() != kInt32) {
    detail::fail(ErrorKind::kDtype, op, "expected int64 or int32 indices, but got {}",
                 index.dtype());
  }
  return at_least_1d(index.to(kInt64));
}

int64_t dimension_of(const char* op, const Tensor& x, int64_t dim) {
  return static_cast<int64_t>(detail::wrap_dim(op, dim, x.dim()));
}

}  // namespace

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  return detail::as_op("index_select", [&] {
    const detail::IndexSelectOp op{dimension_of("index_select", x, dim)};
    const Tensor result = detail::call(op, at_least_1d(x), prepare("index_select", index));
    return x.dim() == 0 ? detail::as_new(result.view({})) : result;
  });
}

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  return detail::as_op("gather", [&] {
    const detail::GatherOp op{dimension_of("gather", x, dim)};
    const Tensor result = detail::call(op, at_least_1d(x), prepare("gather", index));
    return index.dim() == 0 ? detail::as_new(result.view({})) : result;
  });
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  return detail::as_op("scatter_add", [&] {
    const detail::ScatterAddOp op{dimension_of("scatter_add", x, dim)};
    const Tensor places = prepare("scatter_add", index);
    Tensor values = at_least_1d(source);
    // The source may be larger than the index, and the rest of it is not used.
    for (int64_t i = 0; i < places.dim() && places.dim() == values.dim(); ++i) {
      if (detail::known_less(places.sym_size(i), values.sym_size(i))) {
        values = values.narrow(i, 0, places.sym_size(i));
      }
    }
    const Tensor result = detail::call(op, at_least_1d(x), places, values);
    return x.dim() == 0 ? detail::as_new(result.view({})) : result;
  });
}

Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx) {
  return detail::as_op("embedding", [&] {
    detail::check_rank("embedding", "weight", weight, 2);
    Shape shape = indices.sym_sizes();
    shape.push_back(weight.sym_size(1));
    const Tensor rows = detail::as_new(weight.index_select(0, indices.flatten()).view(shape));
    if (padding_idx < 0 || !rows.requires_grad()) return rows;
    return where((indices == padding_idx).unsqueeze(-1), rows.detach(), rows);
  });
}

Tensor one_hot(const Tensor& indices, int64_t num_classes) {
  return detail::as_op("one_hot", [&] {
    Shape shape = indices.sym_sizes();
    shape.push_back(num_classes == -1 ? Dim(indices.max().item<int64_t>()) + 1 : Dim(num_classes));
    const TensorOptions options{.dtype = kInt64, .device = indices.device()};
    const Tensor places = indices.unsqueeze(-1);
    return scatter_add(zeros({}, options).expand(shape), -1, places,
                       ones({}, options).expand_as(places));
  });
}

Tensor Tensor::index_select(int64_t dim, const Tensor& index) const {
  return keen::index_select(*this, dim, index);
}

Tensor Tensor::gather(int64_t dim, const Tensor& index) const {
  return keen::gather(*this, dim, index);
}

Tensor Tensor::scatter_add(int64_t dim, const Tensor& index, const Tensor& source) const {
  return keen::scatter_add(*this, dim, index, source);
}

}  // namespace keen
