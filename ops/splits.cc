#include <keen/ops/splits.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>

#include <algorithm>

namespace keen {

using detail::as_op;
using detail::fail;

std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<int64_t>& sizes,
                                     int64_t dim) {
  return as_op("split_with_sizes", [&] {
    std::vector<Tensor> pieces;
    pieces.reserve(sizes.size());
    Dim start = 0;
    for (const int64_t size : sizes) {
      pieces.push_back(x.narrow(dim, start, size));
      start += size;
    }
    if (start != x.sym_size(dim)) {
      fail(ErrorKind::kShape, "split_with_sizes",
           "the sizes add up to {}, but dimension {} of {} has {}", start, dim, x.sym_sizes(),
           x.sym_size(dim));
    }
    return pieces;
  });
}

std::vector<Tensor> split(const Tensor& x, int64_t split_size, int64_t dim) {
  return as_op("split", [&] {
    int64_t left = x.size(dim);
    if (split_size < (left == 0 ? 0 : 1)) {
      fail(ErrorKind::kValue, "split", "expected a positive size, but got {}", split_size);
    }
    std::vector<int64_t> sizes;
    for (; left > 0 || sizes.empty(); left -= sizes.back())
      sizes.push_back(std::min(left, split_size));
    return split_with_sizes(x, sizes, dim);
  });
}

std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim) {
  if (chunks < 1)
    fail(ErrorKind::kValue, "chunk", "expected at least one chunk, but got {}", chunks);
  return as_op("chunk", [&] {
    const int64_t size = x.size(dim);
    if (size == 0) return split_with_sizes(x, std::vector<int64_t>(chunks), dim);
    return split(x, (size - 1) / chunks + 1, dim);
  });
}

std::vector<Tensor> unbind(const Tensor& x, int64_t dim) {
  return as_op("unbind", [&] {
    std::vector<Tensor> slices(x.size(dim));
    for (size_t i = 0; i < slices.size(); ++i) slices[i] = x.select(dim, i);
    return slices;
  });
}

std::vector<Tensor> Tensor::split(int64_t split_size, int64_t dim) const {
  return keen::split(*this, split_size, dim);
}

std::vector<Tensor> Tensor::split_with_sizes(const std::vector<int64_t>& sizes, int64_t dim) const {
  return keen::split_with_sizes(*this, sizes, dim);
}

std::vector<Tensor> Tensor::chunk(int64_t chunks, int64_t dim) const {
  return keen::chunk(*this, chunks, dim);
}

std::vector<Tensor> Tensor::unbind(int64_t dim) const { return keen::unbind(*this, dim); }

}  // namespace keen
