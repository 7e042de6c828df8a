// Ops whose index names single elements.

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/indexing.h>
#include <keen/ops/primitives/indexing.h>
#include <keen/ops/primitives/scattering.h>

namespace keen {
namespace {

using detail::as_op;
using detail::at_least_1d;
using detail::fail;

template <class Def>
Tensor scatter_with(const char* op, const Tensor& x, int64_t dim, const Tensor& index,
                    const Operand& source, bool in_place) {
  return detail::along_dimension(op, x, dim, [&](const Tensor& whole, int64_t at) {
    const Tensor places = at_least_1d(detail::as_indices(op, index));
    Tensor values = source.tensor() != nullptr ? at_least_1d(*source.tensor())
                                               : x.new_full({}, source.number()).expand_as(places);
    // The source may be larger than the index, and the rest of it is not used.
    for (int64_t i = 0; i < places.dim() && places.dim() == values.dim(); ++i) {
      if (detail::known_less(places.sym_size(i), values.sym_size(i)))
        values = values.narrow(i, 0, places.sym_size(i));
    }
    const Def def{{at}};
    return in_place ? detail::call_in_place(def, whole, places, values)
                    : detail::call(def, whole, places, values);
  });
}

/// The value that leaves an extremum as it is.
Scalar neutral_of(Dtype dtype, bool largest) {
  return detail::with_type(dtype, [&]<class T>(T) -> Scalar {
    if constexpr (std::is_integral_v<T>) {
      return largest ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
    } else {
      return largest ? -HUGE_VAL : HUGE_VAL;
    }
  });
}

}  // namespace

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  return as_op("gather", [&] {
    const detail::GatherOp op{static_cast<int64_t>(detail::wrap_dim("gather", dim, x.dim()))};
    const Tensor result =
        detail::call(op, at_least_1d(x), at_least_1d(detail::as_indices("gather", index)));
    return index.dim() == 0 ? detail::as_new(result.view({})) : result;
  });
}

Tensor take_along_dim(const Tensor& x, const Tensor& indices, std::optional<int64_t> dim) {
  constexpr const char* kOp = "take_along_dim";
  return as_op(kOp, [&] {
    if (!dim) return take(x, indices.flatten());
    detail::check_rank(kOp, "tensor of indices", indices, x.dim());
    const size_t at = detail::dimension_index(kOp, detail::header_of(x), *dim);
    Shape of_x = x.sym_sizes();
    Shape of_indices = indices.sym_sizes();
    const Dim size = std::exchange(of_x[at], 1);
    const Dim count = std::exchange(of_indices[at], 1);
    of_x = of_indices = detail::broadcast_shapes(kOp, of_x, of_indices);
    of_x[at] = size;
    of_indices[at] = count;
    const Tensor places =
        detail::call(detail::RavelOp{{size}, {*dim}}, detail::as_indices(kOp, indices));
    return gather(x.expand(of_x), *dim, places.expand(of_indices));
  });
}

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source) {
  return scatter_with<detail::ScatterOp>("scatter", x, dim, index, source, /*in_place=*/false);
}

const Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Operand& source) const {
  scatter_with<detail::ScatterOp>("scatter", *this, dim, index, source, /*in_place=*/true);
  return *this;
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  if (detail::autocasts()) return detail::promoting(scatter_add, x, dim, index, source);
  return scatter_with<detail::ScatterAddOp>("scatter_add", x, dim, index, source,
                                            /*in_place=*/false);
}

const Tensor& Tensor::scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) const {
  scatter_with<detail::ScatterAddOp>("scatter_add", *this, dim, index, source, /*in_place=*/true);
  return *this;
}

Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view reduce, bool include_self) {
  constexpr const char* kOp = "scatter_reduce";
  return as_op(kOp, [&] {
    detail::check_same_dtype(kOp, x, source);
    return detail::computing_wide(x, [&](const Tensor& wide) {
      const auto combine = [&]<class Def>(Def, Scalar neutral) {
        const Tensor start = include_self ? wide : scatter(wide, dim, index, neutral);
        return scatter_with<Def>(kOp, start, dim, index, source.to(wide.dtype()),
                                 /*in_place=*/false);
      };
      if (reduce == "sum") return combine(detail::ScatterAddOp{}, 0);
      if (reduce == "prod") return combine(detail::ScatterProdOp{}, 1);
      if (reduce == "amax") return combine(detail::ScatterMaxOp{}, neutral_of(x.dtype(), true));
      if (reduce == "amin") return combine(detail::ScatterMinOp{}, neutral_of(x.dtype(), false));
      if (reduce != "mean")
        fail(ErrorKind::kValue, kOp, R"(expected sum, prod, mean, amax or amin, but got "{}")",
             reduce);
      if (x.dtype() == kBool) fail(ErrorKind::kDtype, kOp, "bools have no mean; convert with to()");
      const Tensor sums = combine(detail::ScatterAddOp{}, 0);
      const Tensor one = ones({}, {kInt64, x.device()});
      const Tensor counts =
          scatter_add((one * include_self).expand_as(x), dim, index, one.expand_as(index))
              .clamp_min(1);
      return x.is_floating_point() ? sums / counts : floor_divide(sums, counts).to(x.dtype());
    });
  });
}

}  // namespace keen
