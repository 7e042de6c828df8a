#pragma once

// Several views of one tensor.

#include <keen/core/tensor.h>

#include <vector>

namespace keen {

/// Pieces of `split_size` along `dim`; the last may be shorter.
std::vector<Tensor> split(const Tensor& x, int64_t split_size, int64_t dim = 0);
/// Pieces of these sizes, which must add up to that of `dim`.
std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<int64_t>& sizes,
                                     int64_t dim = 0);
/// split_with_sizes().
inline std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> sizes,
                                 int64_t dim = 0) {
  return split_with_sizes(x, sizes, dim);
}
/// At most `chunks` pieces, all of one size but the last.
std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim = 0);
/// Exactly `sections` pieces, whose sizes differ by at most 1.
std::vector<Tensor> tensor_split(const Tensor& x, int64_t sections, int64_t dim = 0);
/// Every index of `dim`, without that dimension.
std::vector<Tensor> unbind(const Tensor& x, int64_t dim = 0);

}  // namespace keen
