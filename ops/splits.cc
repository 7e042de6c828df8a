#include <keen/ops/splits.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>

#include <algorithm>

namespace keen {

using detail::as_op;
using detail::fail;

namespace {

/// An empty or expanded tensor can have more pieces than there is memory for their headers.
int64_t checked_count(int64_t count) {
  constexpr int64_t kMost = int64_t{1} << 26;
  if (count > kMost)
    fail(ErrorKind::kValue, "split", "{} pieces are too many: the limit is {}", count, kMost);
  return count;
}

std::vector<int64_t> list_of(int64_t count, int64_t size) {
  std::vector<int64_t> sizes(checked_count(count), size);
  return sizes;
}

}  // namespace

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
    const int64_t size = x.size(dim);
    if (split_size < (size == 0 ? 0 : 1)) {
      fail(ErrorKind::kValue, "split", "expected a positive size, but got {}", split_size);
    }
    std::vector<int64_t> sizes = list_of(size == 0 ? 1 : (size - 1) / split_size + 1, split_size);
    sizes.back() = size - (std::ssize(sizes) - 1) * split_size;
    return split_with_sizes(x, sizes, dim);
  });
}

std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim) {
  if (chunks < 1)
    fail(ErrorKind::kValue, "chunk", "expected at least one chunk, but got {}", chunks);
  return as_op("chunk", [&] {
    const int64_t size = x.size(dim);
    if (size == 0) return split_with_sizes(x, list_of(chunks, 0), dim);
    return split(x, (size - 1) / chunks + 1, dim);
  });
}

std::vector<Tensor> tensor_split(const Tensor& x, int64_t sections, int64_t dim) {
  if (sections < 1)
    fail(ErrorKind::kValue, "tensor_split", "expected at least one section, but got {}", sections);
  return as_op("tensor_split", [&] {
    std::vector<int64_t> sizes = list_of(sections, x.size(dim) / sections);
    for (int64_t i = 0; i < x.size(dim) % sections; ++i) ++sizes[i];
    return split_with_sizes(x, sizes, dim);
  });
}

std::vector<Tensor> unbind(const Tensor& x, int64_t dim) {
  return as_op("unbind", [&] {
    std::vector<Tensor> slices(checked_count(x.size(dim)));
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
