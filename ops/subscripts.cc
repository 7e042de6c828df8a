#include <keen/ops/subscripts.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/primitives/indexing.h>

namespace keen {

using detail::fail;

namespace {
constexpr const char* kOp = "index";
}  // namespace

TensorIndex::TensorIndex(const char* ellipsis) : kind_(kEllipsis) {
  if (ellipsis == nullptr || std::string_view(ellipsis) != "...") {
    fail(ErrorKind::kIndex, kOp, R"(the only text that is an index is "...", but got "{}")",
         ellipsis != nullptr ? ellipsis : "");
  }
}

/// A subscript in two steps: a view by everything that is no tensor, and then the tensors in that
/// view.
struct TensorIndex::Subscript {
  /// An index over one dimension of the view, or a mask over several.
  struct Selector {
    int64_t dim;
    int64_t count;
    Tensor tensor;
    /// The first dimension in the tensor that was indexed, for errors.
    int64_t original;
  };

  /// The view with the selected dimensions side by side, and the places in those.
  struct Selection {
    Tensor view;
    int64_t dim;
    int64_t count;
    Tensor places;
    Shape shape;  ///< Of what index() returns.
  };

  Subscript(const Tensor& x, const std::vector<TensorIndex>& indices) : view(x) {
    int64_t named = 0;
    int64_t ellipses = 0;
    for (const TensorIndex& index : indices) {
      named += dimensions_of(index);
      ellipses += index.kind_ == kEllipsis;
    }
    if (ellipses > 1)
      fail(ErrorKind::kIndex, kOp, "expected at most one Ellipsis, but got {}", ellipses);
    if (named > x.dim())
      fail(ErrorKind::kIndex, kOp, "there are indices for {} dimensions, but the shape is {}",
           named, x.sym_sizes());
    for (const TensorIndex& index : indices) {
      const int64_t count = index.kind_ == kEllipsis ? x.dim() - named : dimensions_of(index);
      apply(index, count);
      original_ += count;
    }
  }

  Selection select() const {
    Shape sizes;
    Ints originals;
    Ints selected;
    Shape broadcast;
    std::vector<Tensor> indices;
    for (const Selector& selector : selectors) {
      sizes.push_back(
          detail::product(detail::sizes_of(view).subspan(selector.dim, selector.count)));
      originals.push_back(selector.original);
      for (int64_t i = 0; i < selector.count; ++i) selected.push_back(selector.dim + i);
      indices.push_back(selector.tensor.dtype() == kBool ? detail::places_of(kOp, selector.tensor)
                                                         : selector.tensor);
      broadcast = detail::broadcast_shapes(kOp, broadcast, detail::sizes_of(indices.back()));
    }

    // The indices' dimensions take the place of those that they select, or come first if those are
    // apart.
    Selection result{view, selected.front(), std::ssize(selected), indices[0], {}};
    if (selected.back() - selected.front() >= result.count) {
      Ints front;
      while (front.size() < selected.size()) front.push_back(std::ssize(front));
      result.view = view.movedim(selected, front);
      result.dim = 0;
    }
    result.shape = detail::with_merged(detail::sizes_of(result.view), result.dim, result.count, 1);
    result.shape.erase(result.dim);
    for (size_t i = 0; i < broadcast.size(); ++i) result.shape.insert(result.dim + i, broadcast[i]);

    if (is_lone_mask()) return result;
    std::vector<const Tensor*> inputs;
    inputs.reserve(indices.size());
    for (Tensor& index : indices)
      inputs.push_back(&(index = index.to(view.device()).expand(broadcast)));
    const detail::RavelOp ravel{sizes, originals};
    detail::dispatch(detail::op_of<detail::RavelOp>(), &ravel, detail::Inputs(inputs),
                     &result.places);
    result.places = result.places.flatten();
    return result;
  }

  bool is_lone_mask() const {
    return selectors.size() == 1 && selectors[0].tensor.dtype() == kBool;
  }

  Tensor view;
  std::vector<Selector> selectors;

 private:
  static int64_t dimensions_of(const TensorIndex& index) {
    if (index.kind_ == kTensor) return index.tensor_.dtype() == kBool ? index.tensor_.dim() : 1;
    return index.kind_ == kInteger || index.kind_ == kSlice ? 1 : 0;
  }

  void apply(const TensorIndex& index, int64_t count) {
    const Slice& slice = index.slice_;
    switch (index.kind_) {
      case kInteger: return pick(slice.start.value_or(0));
      case kFlag: return apply_mask(full({}, slice.start != 0, view.device()));
      case kSlice:
        if (slice.start || slice.stop || slice.step != 1)
          view = view.slice(next_, slice.start, slice.stop, slice.step);
        ++next_;
        return;
      case kNewDimension: view = view.unsqueeze(next_++); return;
      case kEllipsis: next_ += count; return;
      case kTensor:
        if (index.tensor_.dtype() == kBool) return apply_mask(index.tensor_);
        const Tensor places = detail::as_indices(kOp, index.tensor_);
        if (places.dim() == 0) return pick(places.item<int64_t>());
        selectors.push_back({next_++, 1, places, original_});
    }
  }

  void pick(Dim index) {
    const Dim size = view.sym_size(next_);
    if (detail::known_less(index, -size) || detail::known_less(size - 1, index)) {
      fail(ErrorKind::kIndex, kOp, "index {} is out of range for dimension {} of size {}", index,
           original_, size);
    }
    view = view.select(next_, index);
  }

  void apply_mask(const Tensor& mask) {
    if (mask.dim() == 0) {
      view = view.unsqueeze(next_);
      return apply_mask(mask.view({1}));
    }
    const Shape covered = detail::sizes_of(view).subspan(next_, mask.dim());
    if (!detail::same(covered, detail::sizes_of(mask))) {
      fail(ErrorKind::kShape, kOp,
           "the mask {} does not have the sizes {} of the dimensions from {}", mask.sym_sizes(),
           covered, original_);
    }
    selectors.push_back({next_, mask.dim(), mask, original_});
    next_ += mask.dim();
  }

  /// The dimension that the next index is for, in the view and in the tensor that was indexed.
  int64_t next_ = 0;
  int64_t original_ = 0;
};

Tensor Tensor::index(const std::vector<TensorIndex>& indices) const {
  return detail::as_op(kOp, [&] {
    const TensorIndex::Subscript subscript(*this, indices);
    if (subscript.selectors.empty())
      return subscript.view.is_same(*this) ? view_as(*this) : subscript.view;
    const auto [source, dim, count, places, shape] = subscript.select();
    return detail::reshaped(detail::call(detail::IndexSelectOp{dim, count}, source, places), shape);
  });
}

const Tensor& Tensor::index_put_(const std::vector<TensorIndex>& indices, const Operand& value,
                                 bool accumulate) const {
  detail::as_op("index_put", [&] {
    const TensorIndex::Subscript subscript(*this, indices);
    if (accumulate && value.tensor() != nullptr && value.tensor()->is_floating_point() &&
        !is_floating_point()) {
      fail(ErrorKind::kDtype, "index_put", "cannot add {} values to a {} tensor",
           value.tensor()->dtype(), dtype());
    }
    Tensor values = detail::value_like(*this, value);
    const auto fit = [&](const Shape& shape) {
      while (values.dim() > std::ssize(shape) && detail::same(values.sym_size(0), 1))
        values = values.select(0, 0);
      if (!detail::broadcasts_to(detail::sizes_of(values), shape)) {
        fail(ErrorKind::kShape, "index_put",
             "cannot broadcast the values {} to the {} that the indices select", values.sym_sizes(),
             shape);
      }
      return values.to(device()).expand(shape);
    };
    const Tensor& view = subscript.view;
    if (subscript.selectors.empty()) {
      accumulate ? view.add_(fit(view.sym_sizes())) : view.copy_(fit(view.sym_sizes()));
    } else if (subscript.is_lone_mask() && values.dim() == 0 && !accumulate &&
               !detail::is_storage_only(dtype())) {
      // This needs no count of the true elements, so it can be traced.
      Tensor mask = subscript.selectors[0].tensor;
      while (subscript.selectors[0].dim + mask.dim() < view.dim()) mask = mask.unsqueeze(-1);
      view.masked_fill_(mask, values);
    } else {
      const auto [target, dim, count, places, shape] = subscript.select();
      const Shape packed =
          detail::with_merged(detail::sizes_of(target), dim, count, places.sym_size(0));
      detail::call_in_place(detail::IndexPutOp{dim, count, accumulate}, target, places,
                            detail::reshaped(fit(shape), packed));
    }
  });
  return *this;
}

Tensor Tensor::index_put(const std::vector<TensorIndex>& indices, const Operand& value,
                         bool accumulate) const {
  const bool promotes =
      value.tensor() != nullptr && value.tensor()->dtype() == kFloat32 && detail::widens(*this);
  return (promotes ? to(kFloat32) : clone()).index_put_(indices, value, accumulate);
}

}  // namespace keen
