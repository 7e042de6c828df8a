#include <keen/ops/searching.h>

#include <keen/ops/composing.h>
#include <keen/ops/copies.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/sorting.h>
#include <keen/ops/read_size.h>

namespace keen {
namespace {

using detail::as_op;
using detail::fail;

/// The order of the rows of a matrix, as in a dictionary.
Tensor order_of_rows(const Tensor& rows) {
  if (rows.size(1) == 0 || detail::known_less(rows.sym_size(0), 2))
    return arange(rows.sym_size(0), rows.device());
  Tensor order = rows.select(1, -1).argsort();
  for (int64_t column = rows.size(1) - 2; column >= 0; --column) {
    order = order.index_select(0, rows.select(1, column).index_select(0, order).argsort());
  }
  return order;
}

UniqueResult distinct(const char* op, const Tensor& x, std::optional<int64_t> dim, bool sorts) {
  return as_op(op, [&]() -> UniqueResult {
    const Tensor source = dim ? x.detach() : detail::reshaped(x.detach(), {x.sym_numel()});
    const Dim count = source.sym_size(dim.value_or(0));
    const Tensor slices = source.movedim(dim.value_or(0), 0);
    Tensor rows =
        detail::reshaped(slices, {count, detail::product(detail::sizes_of(slices).subspan(1))});
    const Tensor order = sorts ? order_of_rows(rows) : Tensor();
    if (sorts) rows = rows.index_select(0, order);

    const Tensor differs = rows.slice(0, 1) != rows.slice(0, 0, -1);
    const Tensor is_first = cat({differs.new_ones({detail::smaller(count, 1)}),
                                 dim ? differs.any(1) : differs.select(1, 0)});
    const Tensor firsts = detail::places_of(op, is_first);
    Tensor inverse = is_first.cumsum(0) - 1;
    if (sorts) inverse = empty_like(inverse).scatter_(0, order, inverse);
    return {source.index_select(dim.value_or(0), sorts ? order.index_select(0, firsts) : firsts),
            dim ? inverse : detail::as_new(inverse.view(x.sym_sizes())),
            cat({firsts, firsts.new_full({1}, count)}).diff()};
  });
}

}  // namespace

Tensor detail::places_of(const char* op, const Tensor& mask, bool by_dimension) {
  const Dim most = mask.sym_numel();
  const Dim count = read_size(op, mask.sum(), most.is_symbolic() ? kLargestReadSize : most.value());
  return call(NonzeroOp{count, by_dimension}, mask);
}

Tensor searchsorted(const Tensor& sorted, const Operand& values, bool out_int32, bool right) {
  return as_op("searchsorted", [&] {
    const bool is_real = values.tensor() == nullptr && values.number().is_floating_point();
    const Dtype of_number = sorted.is_floating_point() ? sorted.dtype()
                            : is_real                  ? detail::widest_float(sorted.device())
                                                       : kInt64;
    const Tensor sought = values.tensor() != nullptr
                              ? *values.tensor()
                              : full({}, values.number(), {of_number, sorted.device()});
    const Dtype dtype = promote_types(sorted.dtype(), sought.dtype());
    return detail::call(detail::SearchsortedOp{right}, sorted.to(dtype), sought.to(dtype))
        .to(out_int32 ? kInt32 : kInt64);
  });
}

Tensor bucketize(const Tensor& values, const Tensor& boundaries, bool out_int32, bool right) {
  return as_op("bucketize", [&] {
    detail::check_rank("bucketize", "tensor of boundaries", boundaries, 1);
    return searchsorted(boundaries, values, out_int32, right);
  });
}

Tensor isin(const Tensor& elements, const Tensor& test_elements, bool /*assume_unique*/,
            bool invert) {
  return as_op("isin", [&] {
    if (detail::same(test_elements.sym_numel(), 0)) return full_like(elements, invert, kBool);
    const Tensor sorted = test_elements.detach().flatten().sort().values;
    const Tensor nearest =
        sorted.take(searchsorted(sorted, elements).clamp_max(sorted.sym_numel() - 1));
    return invert ? nearest != elements : nearest == elements;
  });
}

Tensor nonzero(const Tensor& x) {
  return as_op("nonzero",
               [&] { return detail::places_of("nonzero", x.to(kBool), /*by_dimension=*/true); });
}

std::vector<Tensor> where(const Tensor& condition) {
  return as_op("where", [&] { return nonzero(detail::at_least_1d(condition)).unbind(1); });
}

Tensor bincount(const Tensor& x, const Tensor& weights, int64_t minlength) {
  constexpr const char* kOp = "bincount";
  return as_op(kOp, [&] {
    detail::check_rank(kOp, "input", x, 1);
    if (x.is_floating_point() || x.dtype() == kBool)
      fail(ErrorKind::kDtype, kOp, "expected integers, but got {}", x.dtype());
    if (minlength < 0)
      fail(ErrorKind::kValue, kOp, "expected a minlength of at least 0, but got {}", minlength);
    if (weights.defined()) detail::check_shape(kOp, "weight", weights, x.sym_sizes());
    const Tensor bins = x.to(kInt64);
    // The -1 stands in for the largest of no values.
    const Tensor largest = detail::known_less(0, x.sym_numel())
                               ? bins.max().clamp_min(-1)
                               : cat({bins, full({1}, -1, {kInt64, x.device()})}).max();
    const Dim length = detail::larger(detail::read_size(kOp, largest + 1), minlength);
    const Tensor terms = weights.defined()
                             ? weights.to(weights.dtype() == kFloat32 ? kFloat32 : kFloat64)
                             : ones({}, {kInt64, x.device()}).expand_as(x);
    return terms.new_zeros({length}).scatter_add(0, bins, terms);
  });
}

UniqueResult unique(const Tensor& x, std::optional<int64_t> dim) {
  return distinct("unique", x, dim, /*sorts=*/true);
}

UniqueResult unique_consecutive(const Tensor& x, std::optional<int64_t> dim) {
  return distinct("unique_consecutive", x, dim, /*sorts=*/false);
}

}  // namespace keen
