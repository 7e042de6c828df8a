#include <keen/core/tensor.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>

namespace keen {
namespace {

Ints integers(detail::DimSpan dims) {
  Ints values;
  for (const Dim dim : dims) values.push_back(dim.value());
  return values;
}

}  // namespace

Ints Tensor::sizes() const { return integers(header().sizes()); }
Ints Tensor::strides() const { return integers(header().strides()); }

namespace detail {

void throw_undefined() {
  fail(ErrorKind::kValue, "Tensor",
       "the tensor is undefined: it was never assigned, was moved from, or is a gradient that has "
       "not been computed");
}

size_t dimension_index(const char* op, const Header& header, int64_t dim) {
  if (header.rank == 0) throw_bad_dimension(op, dim, 0);
  return wrap_dim(op, dim, header.rank);
}

}  // namespace detail
}  // namespace keen
