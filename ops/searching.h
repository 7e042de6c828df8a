#pragma once

// Ops that find and count values. Where the shape of a result depends on them, the op throws on
// `meta`, and a trace gives the result a dynamic size.

#include <keen/core/tensor.h>

namespace keen {

/// For each value, the index along the last dimension of `sorted` before which it belongs: before
/// equal ones, or after them if `right`. `sorted` is a vector, or has a line for each line of
/// `values`.
Tensor searchsorted(const Tensor& sorted, const Operand& values, bool out_int32 = false,
                    bool right = false);
/// searchsorted() with the arguments the other way round, in a vector of boundaries.
Tensor bucketize(const Tensor& values, const Tensor& boundaries, bool out_int32 = false,
                 bool right = false);
/// Whether each of `elements` is among `test_elements`, or with `invert` is not. `assume_unique` is
/// ignored.
Tensor isin(const Tensor& elements, const Tensor& test_elements, bool assume_unique = false,
            bool invert = false);
/// The indices of the elements that are not zero, one row for each, in row-major order.
Tensor nonzero(const Tensor& x);
/// The columns of nonzero(), as index() takes them.
std::vector<Tensor> where(const Tensor& condition);
/// How often each integer from 0 up is in the vector x, or the sum of its `weights`.
Tensor bincount(const Tensor& x, const Tensor& weights = {}, int64_t minlength = 0);

/// The result of unique() and unique_consecutive().
struct UniqueResult {
  Tensor values;
  Tensor inverse_indices;  ///< Where in `values` each element of the input is.
  Tensor counts;           ///< How often each of `values` is there.
};

/// The distinct elements in order or, with `dim`, the distinct slices. No NaN equals another. It
/// has no gradient.
UniqueResult unique(const Tensor& x, std::optional<int64_t> dim = {});
/// One element, or slice, of each run of equal ones.
UniqueResult unique_consecutive(const Tensor& x, std::optional<int64_t> dim = {});
/// LibTorch's flags would be read as a dimension. All three results are always there.
template <std::same_as<bool> Bool, class... Rest>
UniqueResult unique(const Tensor&, Bool, Rest...) = delete;
template <std::same_as<bool> Bool, class... Rest>
UniqueResult unique_consecutive(const Tensor&, Bool, Rest...) = delete;

}  // namespace keen
