#include <keen/ops/sorting.h>

#include <keen/ops/composing.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/sorting.h>

#include <cmath>

namespace keen {
namespace {

using detail::along_dimension;
using detail::as_op;
using detail::call;
using detail::fail;
using detail::picked;

/// The place of each quantile among `count` values in order, before it is rounded.
Tensor ranks_of(const Operand& q, Dim count, const Tensor& x) {
  const Tensor shares = q.tensor() != nullptr
                            ? *q.tensor()
                            : full({}, q.number(), {detail::widest_float(x.device()), x.device()});
  if (shares.dim() > 1) detail::check_rank("quantile", "q", shares, 1);
  if (q.tensor() != nullptr) {
    detail::check_range("quantile", "a q from 0 to 1", shares, 1);
  } else if (const auto share = q.number().to<double>(); !(share >= 0 && share <= 1)) {
    fail(ErrorKind::kValue, "quantile", "expected a q from 0 to 1, but got {}", share);
  }
  return (shares.to(detail::widest_float(shares.device())) * (count - 1)).flatten();
}

}  // namespace

Tensor argsort(const Tensor& x, int64_t dim, bool descending) {
  return along_dimension("argsort", x, dim, [&](const Tensor& lines, int64_t index) {
    return call(detail::ArgsortOp{index, descending, lines.sym_size(index)}, lines);
  });
}

ValuesAndIndices sort(const Tensor& x, int64_t dim, bool descending) {
  return as_op("sort", [&] { return picked(x, dim, argsort(x, dim, descending)); });
}

ValuesAndIndices topk(const Tensor& x, Dim k, int64_t dim, bool largest, bool /*sorted*/) {
  return picked(x, dim, along_dimension("topk", x, dim, [&](const Tensor& lines, int64_t index) {
                  return call(detail::ArgsortOp{index, largest, k}, lines);
                }));
}

ValuesAndIndices kthvalue(const Tensor& x, Dim k, int64_t dim, bool keepdim) {
  return picked(x, dim,
                along_dimension("kthvalue", x, dim,
                                [&](const Tensor& lines, int64_t index) {
                                  return call(detail::ArgkthOp{index, k, /*nan_wins=*/false},
                                              lines);
                                }),
                keepdim);
}

ValuesAndIndices median(const Tensor& x, int64_t dim, bool keepdim) {
  return picked(x, dim,
                along_dimension("median", x, dim,
                                [&](const Tensor& lines, int64_t index) {
                                  return call(
                                      detail::ArgkthOp{index, (lines.sym_size(index) + 1) / 2,
                                                       /*nan_wins=*/true},
                                      lines);
                                }),
                keepdim);
}

Tensor median(const Tensor& x) {
  return as_op("median", [&] {
    if (x.is_floating_point() && detail::same(x.sym_numel(), 0)) return x.sum() + NAN;
    const Tensor middle = median(detail::reshaped(x.detach(), {x.sym_numel()}), 0).values;
    if (!x.requires_grad() || !is_grad_enabled()) return middle;
    return where(logical_or(x == middle, isnan(x)), x, -HUGE_VAL).amax();
  });
}

Tensor quantile(const Tensor& x, const Operand& q, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  constexpr const char* kOp = "quantile";
  return as_op(kOp, [&] {
    detail::check_floating(kOp, x.dtype());
    const bool rounds =
        interpolation == "lower" || interpolation == "higher" || interpolation == "nearest";
    if (!rounds && interpolation != "linear" && interpolation != "midpoint") {
      fail(ErrorKind::kValue, kOp,
           R"(expected the interpolation linear, lower, higher, nearest or midpoint, but got "{}")",
           interpolation);
    }
    if (detail::same(x.sym_numel(), 0))
      fail(ErrorKind::kShape, kOp, "there is no element in the shape {}", x.sym_sizes());
    const Tensor lines =
        dim ? detail::at_least_1d(x).movedim(*dim, -1) : detail::reshaped(x, {x.sym_numel()});
    const Tensor ordered = sort(lines).values;
    const Dim count = ordered.sym_size(-1);
    const Tensor ranks =
        where(ordered.narrow(-1, count - 1, 1).isnan(), count - 1, ranks_of(q, count, x));
    const auto at = [&](const Tensor& places) { return ordered.gather(-1, places.to(kInt64)); };
    Tensor values = at(interpolation == "higher"    ? ceil(ranks)
                       : interpolation == "nearest" ? round(ranks)
                                                    : floor(ranks));
    if (!rounds) {
      const Tensor weight = interpolation == "linear"
                                ? frac(ranks).to(detail::without_narrowing(x.dtype()))
                                : values.new_full({}, 0.5);
      values = lerp(values, at(ceil(ranks)), weight).to(x.dtype());
    }

    const detail::Reduce reduce{dim ? Ints(*dim) : Ints(), keepdim};
    Shape shape = reduce.reduced_shape(kOp, detail::sizes_of(x), keepdim);
    if (q.tensor() != nullptr && q.tensor()->dim() == 1) shape.insert(0, q.tensor()->sym_size(0));
    return detail::as_new(values.movedim(-1, 0).contiguous().view(shape));
  });
}

}  // namespace keen
