#pragma once

// Ops on the order of elements. NaN counts as the largest value, and equal values keep their order.

#include <keen/core/tensor.h>

#include <concepts>
#include <string_view>

namespace keen {

/// The values along `dim` in order, and where each was.
ValuesAndIndices sort(const Tensor& x, int64_t dim = -1, bool descending = false);
/// The indices of sort().
Tensor argsort(const Tensor& x, int64_t dim = -1, bool descending = false);
/// LibTorch's forms with a leading `stable` would be read as a dimension.
template <std::same_as<bool> Bool, class... Rest>
ValuesAndIndices sort(const Tensor&, Bool, Rest...) = delete;
template <std::same_as<bool> Bool, class... Rest>
Tensor argsort(const Tensor&, Bool, Rest...) = delete;
/// The `k` largest or smallest values. They are in order, whatever `sorted` says.
ValuesAndIndices topk(const Tensor& x, Dim k, int64_t dim = -1, bool largest = true,
                      bool sorted = true);
/// The k-th smallest value, counted from 1.
ValuesAndIndices kthvalue(const Tensor& x, Dim k, int64_t dim = -1, bool keepdim = false);
/// The middle value, or the lower of the two, or NaN if there is one. Equal values share the
/// gradient.
Tensor median(const Tensor& x);
/// The same along `dim`, where the index that it names has all the gradient.
ValuesAndIndices median(const Tensor& x, int64_t dim, bool keepdim = false);
/// The value that a share `q` of the others lie below, or NaN if there is one. `q` is a number or a
/// tensor of at most one dimension, which comes first in the result. Between two values,
/// `interpolation` is "linear", "lower", "higher", "nearest" or "midpoint".
Tensor quantile(const Tensor& x, const Operand& q, std::optional<int64_t> dim = {},
                bool keepdim = false, std::string_view interpolation = "linear");

}  // namespace keen
