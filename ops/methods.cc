// The methods of Tensor that only call the free function of their name, or write its result in
// place.

#include <keen/ops/composing.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/indexing.h>
#include <keen/ops/linalg.h>
#include <keen/ops/matmul.h>
#include <keen/ops/primitives/creation.h>
#include <keen/ops/random.h>
#include <keen/ops/rearranging.h>
#include <keen/ops/scans.h>
#include <keen/ops/searching.h>
#include <keen/ops/sorting.h>
#include <keen/ops/splits.h>

namespace keen {

using detail::options_like;
using detail::overwrite;

Tensor Tensor::logit(std::optional<double> eps) const { return keen::logit(*this, eps); }

const Tensor& Tensor::logit_(std::optional<double> eps) const {
  return overwrite("logit", *this, [&](const Tensor& x) { return x.logit(eps); });
}

Tensor Tensor::round(int64_t decimals) const { return keen::round(*this, decimals); }

Tensor Tensor::nan_to_num(std::optional<double> nan, std::optional<double> posinf,
                          std::optional<double> neginf) const {
  return keen::nan_to_num(*this, nan, posinf, neginf);
}

Tensor Tensor::isclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return keen::isclose(*this, other, rtol, atol, equal_nan);
}

std::vector<Tensor> Tensor::tensor_split(int64_t sections, int64_t dim) const {
  return keen::tensor_split(*this, sections, dim);
}

Tensor Tensor::tile(const Shape& counts) const { return keen::tile(*this, counts); }

Tensor Tensor::flip(const Ints& dims) const { return keen::flip(*this, dims); }

Tensor Tensor::roll(const Ints& shifts, const Ints& dims) const {
  return keen::roll(*this, shifts, dims);
}

Tensor Tensor::tril(int64_t diagonal) const { return keen::tril(*this, diagonal); }

Tensor Tensor::triu(int64_t diagonal) const { return keen::triu(*this, diagonal); }

Tensor Tensor::repeat_interleave(Dim repeats, std::optional<int64_t> dim) const {
  return keen::repeat_interleave(*this, repeats, dim);
}

Tensor Tensor::repeat_interleave(const Tensor& repeats, std::optional<int64_t> dim) const {
  return keen::repeat_interleave(*this, repeats, dim);
}

Tensor Tensor::rot90(int64_t k, const Ints& dims) const { return keen::rot90(*this, k, dims); }

Tensor Tensor::diag(int64_t diagonal) const { return keen::diag(*this, diagonal); }

Tensor Tensor::diag_embed(int64_t offset, int64_t dim1, int64_t dim2) const {
  return keen::diag_embed(*this, offset, dim1, dim2);
}

Tensor Tensor::cumsum(int64_t dim, std::optional<Dtype> dtype) const {
  return keen::cumsum(*this, dim, dtype);
}

Tensor Tensor::cumprod(int64_t dim, std::optional<Dtype> dtype) const {
  return keen::cumprod(*this, dim, dtype);
}

Tensor Tensor::logcumsumexp(int64_t dim) const { return keen::logcumsumexp(*this, dim); }

ValuesAndIndices Tensor::cummax(int64_t dim) const { return keen::cummax(*this, dim); }

ValuesAndIndices Tensor::cummin(int64_t dim) const { return keen::cummin(*this, dim); }

Tensor Tensor::diff(int64_t n, int64_t dim) const { return keen::diff(*this, n, dim); }

ValuesAndIndices Tensor::sort(int64_t dim, bool descending) const {
  return keen::sort(*this, dim, descending);
}

Tensor Tensor::argsort(int64_t dim, bool descending) const {
  return keen::argsort(*this, dim, descending);
}

ValuesAndIndices Tensor::topk(Dim k, int64_t dim, bool largest, bool sorted) const {
  return keen::topk(*this, k, dim, largest, sorted);
}

ValuesAndIndices Tensor::kthvalue(Dim k, int64_t dim, bool keepdim) const {
  return keen::kthvalue(*this, k, dim, keepdim);
}

Tensor Tensor::median() const { return keen::median(*this); }

ValuesAndIndices Tensor::median(int64_t dim, bool keepdim) const {
  return keen::median(*this, dim, keepdim);
}

Tensor Tensor::quantile(const Operand& q, std::optional<int64_t> dim, bool keepdim,
                        std::string_view interpolation) const {
  return keen::quantile(*this, q, dim, keepdim, interpolation);
}

Tensor Tensor::nonzero() const { return keen::nonzero(*this); }

Tensor Tensor::bincount(const Tensor& weights, int64_t minlength) const {
  return keen::bincount(*this, weights, minlength);
}

Tensor Tensor::index_select(int64_t dim, const Tensor& index) const {
  return keen::index_select(*this, dim, index);
}

Tensor Tensor::index_add(int64_t dim, const Tensor& index, const Tensor& source,
                         Scalar alpha) const {
  return keen::index_add(*this, dim, index, source, alpha);
}

Tensor Tensor::index_copy(int64_t dim, const Tensor& index, const Tensor& source) const {
  return keen::index_copy(*this, dim, index, source);
}

Tensor Tensor::index_fill(int64_t dim, const Tensor& index, const Operand& value) const {
  return keen::index_fill(*this, dim, index, value);
}

Tensor Tensor::gather(int64_t dim, const Tensor& index) const {
  return keen::gather(*this, dim, index);
}

Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Operand& source) const {
  return keen::scatter(*this, dim, index, source);
}

Tensor Tensor::scatter_add(int64_t dim, const Tensor& index, const Tensor& source) const {
  return keen::scatter_add(*this, dim, index, source);
}

Tensor Tensor::scatter_reduce(int64_t dim, const Tensor& index, const Tensor& source,
                              std::string_view reduce, bool include_self) const {
  return keen::scatter_reduce(*this, dim, index, source, reduce, include_self);
}

Tensor Tensor::take(const Tensor& index) const { return keen::take(*this, index); }

Tensor Tensor::take_along_dim(const Tensor& indices, std::optional<int64_t> dim) const {
  return keen::take_along_dim(*this, indices, dim);
}

Tensor Tensor::masked_select(const Tensor& mask) const { return keen::masked_select(*this, mask); }

Tensor Tensor::masked_scatter(const Tensor& mask, const Tensor& source) const {
  return keen::masked_scatter(*this, mask, source);
}

Tensor Tensor::matmul(const Tensor& other) const { return keen::matmul(*this, other); }

Tensor Tensor::mm(const Tensor& other) const { return keen::mm(*this, other); }

Tensor Tensor::bmm(const Tensor& other) const { return keen::bmm(*this, other); }

Tensor Tensor::dot(const Tensor& other) const { return keen::dot(*this, other); }

Tensor Tensor::outer(const Tensor& other) const { return keen::outer(*this, other); }

Tensor Tensor::mv(const Tensor& vector) const { return keen::mv(*this, vector); }

Tensor Tensor::addmm(const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) const {
  return keen::addmm(*this, a, b, beta, alpha);
}

Tensor Tensor::baddbmm(const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) const {
  return keen::baddbmm(*this, a, b, beta, alpha);
}

Tensor Tensor::trace() const { return keen::trace(*this); }

Tensor Tensor::inverse() const { return keen::inverse(*this); }

Tensor Tensor::det() const { return keen::det(*this); }

Tensor Tensor::logdet() const { return keen::logdet(*this); }

SignAndLogabsdet Tensor::slogdet() const { return keen::slogdet(*this); }

Tensor Tensor::cholesky(bool upper) const { return keen::cholesky(*this, upper); }

Tensor Tensor::cholesky_solve(const Tensor& factor, bool upper) const {
  return keen::cholesky_solve(*this, factor, upper);
}

Tensor Tensor::matrix_power(int64_t n) const { return keen::matrix_power(*this, n); }

Tensor Tensor::bernoulli(GeneratorArg generator) const { return keen::bernoulli(*this, generator); }

Tensor Tensor::bernoulli(double p, GeneratorArg generator) const {
  return new_empty(sym_sizes()).bernoulli_(p, generator);
}

Tensor Tensor::multinomial(int64_t num_samples, bool replacement, GeneratorArg generator) const {
  return keen::multinomial(*this, num_samples, replacement, generator);
}

Tensor Tensor::polygamma(int64_t n) const { return keen::polygamma(n, *this); }

Tensor Tensor::where(const Tensor& condition, const Operand& other) const {
  return keen::where(condition, *this, other);
}

Tensor Tensor::new_empty(const Shape& shape, const TensorOptions& options) const {
  return empty(shape, options_like(*this, options));
}

Tensor Tensor::new_zeros(const Shape& shape, const TensorOptions& options) const {
  return zeros(shape, options_like(*this, options));
}

Tensor Tensor::new_ones(const Shape& shape, const TensorOptions& options) const {
  return ones(shape, options_like(*this, options));
}

Tensor Tensor::new_full(const Shape& shape, Scalar value, const TensorOptions& options) const {
  return full(shape, value, options_like(*this, options));
}

const Tensor& Tensor::tril_(int64_t diagonal) const {
  return overwrite("tril", *this, [&](const Tensor& x) { return x.tril(diagonal); });
}

const Tensor& Tensor::triu_(int64_t diagonal) const {
  return overwrite("triu", *this, [&](const Tensor& x) { return x.triu(diagonal); });
}

const Tensor& Tensor::cumsum_(int64_t dim) const {
  return overwrite("cumsum", *this, [&](const Tensor& x) { return x.cumsum(dim, dtype()); });
}

const Tensor& Tensor::cumprod_(int64_t dim) const {
  return overwrite("cumprod", *this, [&](const Tensor& x) { return x.cumprod(dim, dtype()); });
}

const Tensor& Tensor::scatter_reduce_(int64_t dim, const Tensor& index, const Tensor& source,
                                      std::string_view reduce, bool include_self) const {
  return overwrite("scatter_reduce", *this, [&](const Tensor& x) {
    return x.scatter_reduce(dim, index, source, reduce, include_self);
  });
}

const Tensor& Tensor::addmm_(const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) const {
  return overwrite("addmm", *this, [&](const Tensor& x) { return x.addmm(a, b, beta, alpha); });
}

const Tensor& Tensor::baddbmm_(const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) const {
  return overwrite("baddbmm", *this, [&](const Tensor& x) { return x.baddbmm(a, b, beta, alpha); });
}

}  // namespace keen
