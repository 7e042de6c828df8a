#include <keen/ops/reductions.h>

#include <keen/dispatch/call.h>
#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/primitives/reductions.h>
#include <keen/ops/primitives/scans.h>

#include <cmath>

namespace keen {
namespace {

using detail::as_op;
using detail::call;

Ints dims_from(std::optional<int64_t> dim) { return dim ? Ints(*dim) : Ints(); }

/// Picks by index, so that only the first of equal values has a gradient.
template <class Find>
ValuesAndIndices pick(const char* op, const Tensor& x, int64_t dim, bool keepdim) {
  return as_op(op, [&]() -> ValuesAndIndices {
    return detail::picked(x, dim, call(Find{{dim, true}}, x), keepdim);
  });
}

/// `function` of x, but `at_zero` with the gradient 0 where x is 0 and the slope would be infinite.
template <class Function>
Tensor away_from_zero(const Tensor& x, double at_zero, const Function& function) {
  const Tensor is_zero = x == 0;
  return where(is_zero, at_zero, function(where(is_zero, 1, x)));
}

/// The mean of nothing is NaN, but its derivatives are not.
Tensor average(Tensor sum, Dim count, Scalar divisor) {
  return detail::same(count, 0) ? std::move(sum) + NAN : std::move(sum) / divisor;
}

Scalar degrees_of_freedom(Dim count, Scalar correction) {
  if (!correction.is_floating_point()) return detail::larger(count - correction.to<Dim>(), 0);
  return std::max(static_cast<double>(count.value()) - correction.to<double>(), 0.0);
}

Tensor root(const Tensor& x, double p) {
  return away_from_zero(x, p > 0 ? 0 : HUGE_VAL, [&](Tensor y) {
    return p == 2 ? sqrt(std::move(y)) : pow(std::move(y), 1 / p);
  });
}

}  // namespace

Tensor Tensor::sum(std::optional<Dtype> dtype) const { return sum(Ints{}, false, dtype); }

Tensor Tensor::sum(const Ints& dims, bool keepdim, std::optional<Dtype> dtype) const {
  const detail::SumOp op{{dims, keepdim}};
  if (!dtype && detail::autocasts()) return call(op, detail::autocast_wide(*this));
  return dtype ? call(op, to(*dtype)).to(*dtype) : call(op, *this);
}

Tensor Tensor::sum_to_size(const Shape& shape) const {
  const detail::Uncast uncast;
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
  return detail::computing_wide(to(dtype.value_or(this->dtype())), [&](const Tensor& x) {
    return average(x.sum(dims, keepdim), count, count);
  });
}

Tensor Tensor::prod(std::optional<Dtype> dtype) const { return prod(Ints{}, false, dtype); }

Tensor Tensor::prod(const Ints& dims, bool keepdim, std::optional<Dtype> dtype) const {
  const detail::ProdOp op{{dims, keepdim}};
  if (!dtype && detail::widens(*this)) dtype = kFloat32;
  return as_op("prod", [&] { return dtype ? call(op, to(*dtype)).to(*dtype) : call(op, *this); });
}

// What comes before each element times what comes after it. That divides by nothing, so it holds at
// zeros, and so do its own derivatives.
void detail::ProdOp::derive(Backward& b) const {
  const Tensor x = b.input(0).to(without_narrowing(b.grad().dtype()));
  const uint32_t reduced = mask(kName, x.dim());
  Ints from;
  Ints to;
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    if ((reduced >> dim & 1) == 0) continue;
    to.push_back(std::ssize(from));
    from.push_back(dim);
  }
  const Tensor moved = x.movedim(from, to);
  const Tensor lines = reshaped(moved, {count(kName, sizes_of(x)), b.grad().sym_numel()});
  const Tensor before = shifted(lines, 0, false, 1).cumprod(0);
  const Tensor after = shifted(lines.flip(0), 0, false, 1).cumprod(0).flip(0);
  b.set(0, reshaped(before * after, moved.sym_sizes()).movedim(to, from) *
               line_up(kName, b.grad(), sizes_of(x)));
}

Tensor Tensor::nansum(const Ints& dims, bool keepdim) const {
  return as_op("nansum", [&] {
    return is_floating_point() ? call(detail::NansumOp{{dims, keepdim}}, *this)
                               : sum(dims, keepdim);
  });
}

Tensor Tensor::nanmean(const Ints& dims, bool keepdim) const {
  return as_op("nanmean", [&] {
    detail::check_floating("nanmean", dtype());
    return detail::computing_wide(*this, [&](const Tensor& x) {
      return x.nansum(dims, keepdim) / x.eq(x).sum(dims, keepdim);
    });
  });
}

Tensor Tensor::count_nonzero(const Ints& dims) const {
  return as_op("count_nonzero", [&] { return to(kBool).sum(dims); });
}

Tensor Tensor::var(const Ints& dims, std::optional<Scalar> correction, bool keepdim) const {
  return as_op("var", [&] {
    const Dim count = detail::Reduce{dims, keepdim}.count("var", header().sizes());
    return detail::computing_wide(*this, [&](const Tensor& x) {
      const Tensor squares = keen::square(x - x.mean(dims, true));
      return average(squares.sum(dims, keepdim), count,
                     degrees_of_freedom(count, correction.value_or(1)));
    });
  });
}

Tensor Tensor::std(const Ints& dims, std::optional<Scalar> correction, bool keepdim) const {
  return as_op("std", [&] {
    return detail::computing_wide(
        *this, [&](const Tensor& x) { return root(x.var(dims, correction, keepdim), 2); });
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
  return as_op("all", [&] {
    return to(kBool).sum(dims, keepdim) ==
           detail::Reduce{dims, keepdim}.count("all", header().sizes());
  });
}

Tensor Tensor::logsumexp(const Ints& dims, bool keepdim) const {
  if (detail::widens(*this)) return to(kFloat32).logsumexp(dims, keepdim);
  return as_op("logsumexp", [&] {
    return detail::computing_wide(is_floating_point() ? *this : to(kFloat32), [&](const Tensor& x) {
      const bool is_empty = detail::same(x.sym_numel(), 0);
      const Tensor most = is_empty ? x.detach().sum(dims, true) : x.detach().amax(dims, true);
      const Tensor shift = keen::where(most.isinf(), 0, most);
      const Tensor total = keen::exp(x - shift).sum(dims, keepdim);
      return away_from_zero(total, -HUGE_VAL, [](Tensor y) { return std::move(y).log(); }) +
             shift.view(total.sym_sizes());
    });
  });
}

Tensor Tensor::norm(std::optional<double> p, const Ints& dims, bool keepdim) const {
  if (detail::widens(*this)) return to(kFloat32).norm(p, dims, keepdim);
  return as_op("norm", [&] {
    detail::check_floating("norm", dtype());
    return detail::computing_wide(*this, [&, power = p.value_or(2)](const Tensor& x) {
      if (power == 2) return root(call(detail::SumSquaresOp{{dims, keepdim}}, x), 2);
      if (power == 0) return (x.abs().sign() + x.isnan()).sum(dims, keepdim);
      if (power == 1) return x.abs().sum(dims, keepdim);
      if (std::isinf(power))
        return power > 0 ? x.abs().amax(dims, keepdim) : x.abs().amin(dims, keepdim);
      return root(root(x.abs(), 1 / power).sum(dims, keepdim), power);
    });
  });
}

bool Tensor::equal(const Tensor& other) const {
  return as_op("equal", [&] {
    if (sym_sizes() != other.sym_sizes()) return false;
    // Large tensors that differ mostly do so early.
    const int64_t head = dim() > 0 && numel() >= (1 << 16) ? size(0) / 64 : 0;
    return (head == 0 || narrow(0, 0, head).equal(other.narrow(0, 0, head))) &&
           eq(other).all().item<bool>();
  });
}

bool Tensor::allclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return as_op("allclose",
               [&] { return isclose(other, rtol, atol, equal_nan).all().item<bool>(); });
}

}  // namespace keen
