#include <keen/ops/scans.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/primitives/scans.h>

namespace keen {
namespace {

using detail::along_dimension;
using detail::call;

template <class Def>
Tensor accumulate(const Tensor& x, int64_t dim, std::optional<Dtype> dtype) {
  if (!dtype && detail::widens(x)) dtype = kFloat32;
  return along_dimension(Def::kName, x, dim, [&](const Tensor& lines, int64_t index) {
    const Tensor source = lines.to(dtype.value_or(x.dtype()));
    detail::check_arithmetic(Def::kName, source.dtype());
    const Tensor result = call(Def{index}, source.is_floating_point() ? source : source.to(kInt64));
    return result.to(dtype.value_or(result.dtype()));
  });
}

ValuesAndIndices running_extremum(const char* op, const Tensor& x, int64_t dim, bool largest) {
  return detail::picked(x, dim,
                        along_dimension(op, x, dim, [&](const Tensor& lines, int64_t index) {
                          return call(detail::RunningExtremumOp{index, largest}, lines);
                        }));
}

}  // namespace

Tensor cumsum(const Tensor& x, int64_t dim, std::optional<Dtype> dtype) {
  return accumulate<detail::CumsumOp>(x, dim, dtype);
}

Tensor cumprod(const Tensor& x, int64_t dim, std::optional<Dtype> dtype) {
  return accumulate<detail::CumprodOp>(x, dim, dtype);
}

Tensor logcumsumexp(const Tensor& x, int64_t dim) {
  return along_dimension("logcumsumexp", x, dim, [](const Tensor& lines, int64_t index) {
    return detail::computing_wide(
        lines, [&](const Tensor& wide) { return call(detail::LogcumsumexpOp{index}, wide); });
  });
}

ValuesAndIndices cummax(const Tensor& x, int64_t dim) {
  return running_extremum("cummax", x, dim, true);
}
ValuesAndIndices cummin(const Tensor& x, int64_t dim) {
  return running_extremum("cummin", x, dim, false);
}

Tensor diff(const Tensor& x, int64_t n, int64_t dim) {
  if (n < 0) detail::fail(ErrorKind::kValue, "diff", "expected an n of at least 0, but got {}", n);
  return detail::as_op("diff", [&] {
    const Dim length = x.sym_size(dim);
    if (detail::same(x.sym_numel(), 0))
      return x.narrow(dim, 0, detail::larger(length - n, 0)).clone();
    return detail::computing_wide(x, [&](Tensor result) {
      for (int64_t i = 0; i < n && !detail::known_less(length, i + 1); ++i) {
        const Tensor later = result.slice(dim, 1);
        const Tensor earlier = result.slice(dim, 0, -1);
        result = x.dtype() == kBool ? later != earlier : later - earlier;
      }
      return result.is_same(x) ? x.clone() : result;
    });
  });
}

}  // namespace keen
