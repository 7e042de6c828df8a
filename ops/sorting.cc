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
/// It is on the host if `device` has no float64.
Tensor ranks_of(const Operand& q, Dim count, Device device) {
  const bool is_on_host = detail::widest_float(device) != kFloat64;
  const Tensor shares = q.tensor() != nullptr
                            ? *q.tensor()
                            : full({}, q.number(), {kFloat64, is_on_host ? Device() : device});
  if (shares.dim() > 1) detail::check_rank("quantile", "q", shares, 1);
  if (q.tensor() != nullptr) {
    detail::check_range("quantile", "a q from 0 to 1", shares, 1);
  } else if (const auto share = q.number().to<double>(); !(share >= 0 && share <= 1)) {
    fail(ErrorKind::kValue, "quantile", "expected a q from 0 to 1, but got {}", share);
  }
  return ((is_on_host ? shares.cpu() : shares).to(kFloat64) * (count - 1)).flatten();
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
    const Tensor has_nan = ordered.narrow(-1, count - 1, 1).isnan();
    Tensor ranks = ranks_of(q, count, x.device());
    // float32 cannot hold a rank with its fraction, so there it counts from an even place below.
    Tensor origin;
    if (detail::widest_float(x.device()) == kFloat64) {
      ranks = where(has_nan, count - 1, ranks);
    } else {
      const Tensor even = floor(ranks / 2) * 2;
      origin = where(has_nan, count - 1, even.to(x.device(), kInt64));
      ranks = where(has_nan, 0, (ranks - even).to(x.device(), kFloat32));
    }
    const auto at = [&](const Tensor& places) {
      return ordered.gather(-1, origin.defined() ? origin + places.to(kInt64) : places.to(kInt64));
    };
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
