#include <keen/ops/reductions.h>

#include <keen/dispatch/call.h>
#include <keen/dispatch/modes.h>
#include <keen/ops/primitives/reductions.h>
#include <keen/ops/primitives/views.h>

#include <cmath>
#include <limits>

namespace keen {
namespace {

using detail::as_op;
using detail::call;

Ints dims_from(std::optional<int64_t> dim) { return dim ? Ints(*dim) : Ints(); }

/// Picks by index, so that only the first of equal values has a gradient.
template <class Find>
ValuesAndIndices pick(const char* op, const Tensor& x, int64_t dim, bool keepdim) {
  return as_op(op, [&]() -> ValuesAndIndices {
    const Tensor indices = call(Find{{dim, true}}, x);
    const Tensor values = x.gather(dim, indices);
    if (keepdim) return {values, indices};
    return {detail::as_new(values.squeeze(dim)), detail::as_new(indices.squeeze(dim))};
  });
}

/// `function` of x, but `at_zero` with the gradient 0 where x is 0 and the slope would be infinite.
template <class Function>
Tensor away_from_zero(const Tensor& x, double at_zero, const Function& function) {
  const Tensor is_zero = x == 0;
  return where(is_zero, at_zero, function(where(is_zero, 1, x)));
}

Tensor root(const Tensor& x, double p) {
  return away_from_zero(x, p > 0 ? 0 : HUGE_VAL,
                        [&](Tensor y) { return pow(std::move(y), 1 / p); });
}

}  // namespace

Tensor Tensor::sum(std::optional<Dtype> dtype) const { return sum(Ints{}, false, dtype); }

Tensor Tensor::sum(const Ints& dims, bool keepdim, std::optional<Dtype> dtype) const {
  const detail::SumOp op{{dims, keepdim}};
  return dtype ? call(op, to(*dtype)).to(*dtype) : call(op, *this);
}

Tensor Tensor::sum_to_size(const Shape& shape) const {
  const detail::DimSpan sizes = header().sizes();
  if (!detail::broadcasts_to(shape, sizes)) {
    detail::fail(ErrorKind::kShape, "sum_to_size", "{} does not broadcast to {}", shape,
                 sym_sizes());
  }
  const size_t lead = sizes.size() - shape.size();
  Ints dims;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (i < lead || !detail::same(sizes[i], shape[i - lead]))
      dims.push_back(static_cast<int64_t>(i));
  }
  if (dims.empty()) return *this;
  if (dims.size() == lead) return sum(dims);
  return lead == 0 ? sum(dims, true) : detail::as_new(sum(dims, true).view(shape));
}

Tensor Tensor::mean(std::optional<Dtype> dtype) const { return mean(Ints{}, false, dtype); }

Tensor Tensor::mean(const Ints& dims, bool keepdim, std::optional<Dtype> dtype) const {
  detail::check_floating("mean", dtype.value_or(this->dtype()));
  const Dim count = detail::Reduce{dims, keepdim}.count("mean", header().sizes());
  return detail::computing_wide(to(dtype.value_or(this->dtype())),
                                [&](const Tensor& x) { return x.sum(dims, keepdim) / count; });
}

Tensor Tensor::var(const Ints& dims, bool unbiased, bool keepdim) const {
  return as_op("var", [&] {
    const Dim count = detail::Reduce{dims, keepdim}.count("var", header().sizes());
    return detail::computing_wide(*this, [&](const Tensor& x) {
      const Tensor squares = keen::square(x - x.mean(dims, true));
      return squares.sum(dims, keepdim) / detail::larger(count - (unbiased ? 1 : 0), 0);
    });
  });
}

Tensor Tensor::std(const Ints& dims, bool unbiased, bool keepdim) const {
  return as_op("std", [&] {
    return detail::computing_wide(
        *this, [&](const Tensor& x) { return root(x.var(dims, unbiased, keepdim), 2); });
  });
}

Tensor Tensor::amax(const Ints& dims, bool keepdim) const {
  return call(detail::AmaxOp{{dims, keepdim}}, *this);
}

Tensor Tensor::amin(const Ints& dims, bool keepdim) const {
  return call(detail::AminOp{{dims, keepdim}}, *this);
}

Tensor Tensor::max() const {
  return as_op("max", [&] { return amax(); });
}

Tensor Tensor::min() const {
  return as_op("min", [&] { return amin(); });
}

ValuesAndIndices Tensor::max(int64_t dim, bool keepdim) const {
  return pick<detail::ArgmaxOp>("max", *this, dim, keepdim);
}

ValuesAndIndices Tensor::min(int64_t dim, bool keepdim) const {
  return pick<detail::ArgminOp>("min", *this, dim, keepdim);
}

Tensor Tensor::argmax(std::optional<int64_t> dim, bool keepdim) const {
  return call(detail::ArgmaxOp{{dims_from(dim), keepdim}}, *this);
}

Tensor Tensor::argmin(std::optional<int64_t> dim, bool keepdim) const {
  return call(detail::ArgminOp{{dims_from(dim), keepdim}}, *this);
}

Tensor Tensor::any(const Ints& dims, bool keepdim) const {
  return as_op("any", [&] { return to(kBool).sum(dims, keepdim) != 0; });
}

Tensor Tensor::all(const Ints& dims, bool keepdim) const {
  return as_op("all", [&] { return logical_not().sum(dims, keepdim) == 0; });
}

Tensor Tensor::logsumexp(const Ints& dims, bool keepdim) const {
  return as_op("logsumexp", [&] {
    return detail::computing_wide(is_floating_point() ? *this : to(kFloat32), [&](const Tensor& x) {
      const bool is_empty = detail::same(x.sym_numel(), 0);
      const Tensor most = is_empty ? x.detach().sum(dims, true) : x.detach().amax(dims, true);
      const Tensor shift = where(most.isinf(), 0, most);
      const Tensor total = keen::exp(x - shift).sum(dims, keepdim);
      return away_from_zero(total, -HUGE_VAL, [](Tensor y) { return std::move(y).log(); }) +
             shift.view(total.sym_sizes());
    });
  });
}

Tensor Tensor::norm(double p, const Ints& dims, bool keepdim) const {
  return as_op("norm", [&] {
    detail::check_floating("norm", dtype());
    return detail::computing_wide(*this, [&](const Tensor& x) {
      if (p == 2) return root(x.square().sum(dims, keepdim), 2);
      if (p == 0) return (x.abs().sign() + x.isnan()).sum(dims, keepdim);
      if (p == 1) return x.abs().sum(dims, keepdim);
      if (std::isinf(p)) return p > 0 ? x.abs().amax(dims, keepdim) : x.abs().amin(dims, keepdim);
      return root(root(x.abs(), 1 / p).sum(dims, keepdim), p);
    });
  });
}

bool Tensor::equal(const Tensor& other) const {
  return as_op("equal",
               [&] { return sym_sizes() == other.sym_sizes() && eq(other).all().item<bool>(); });
}

bool Tensor::allclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return as_op("allclose", [&] {
    const NoGradGuard no_grad;
    const Dtype dtype =
        is_floating_point() ? promote_types(this->dtype(), other.dtype()) : kFloat64;
    const Tensor b = other.to(dtype);
    const Tensor distance = keen::abs(to(dtype) - b);
    const Tensor finite = distance < std::numeric_limits<double>::infinity();
    Tensor close = eq(other).logical_or(finite.logical_and(distance <= atol + rtol * b.abs()));
    if (equal_nan) close = close.logical_or(isnan().logical_and(other.isnan()));
    return close.all().item<bool>();
  });
}

}  // namespace keen
