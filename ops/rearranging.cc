#include <keen/ops/rearranging.h>

#include <keen/ops/copies.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/copies.h>

#include <algorithm>

namespace keen {
namespace {

using detail::as_new;
using detail::as_op;
using detail::fail;

Tensor row_major_copy(const Tensor& x) {
  return detail::call(detail::CloneOp{x.dtype(), x.device(), /*row_major=*/true}, x);
}

/// `count` copies along `dim`, of each index or else of all of them together.
Tensor repeat_along(const Tensor& x, size_t dim, Dim count, bool of_each) {
  if (detail::known_less(count, 0))
    fail(ErrorKind::kValue, "repeat", "the count {} is negative", count);
  const size_t inserted = of_each ? dim + 1 : dim;
  Shape spread = x.sym_sizes();
  Shape shape = spread;
  spread.insert(inserted, count);
  shape[dim] *= count;
  return as_new(
      row_major_copy(x.unsqueeze(static_cast<int64_t>(inserted)).expand(spread)).view(shape));
}

/// What a mode of pad() adds on one side of `dim`.
Tensor border(const Tensor& x, int64_t dim, int64_t width, bool before, std::string_view mode,
              Scalar value) {
  const Dim size = x.sym_size(dim);
  Shape shape = x.sym_sizes();
  shape[dim] = width;
  if (mode == "constant" || width == 0) return full({}, value, x.options()).expand(shape);
  const int64_t needed = mode == "reflect" ? width + 1 : mode == "circular" ? width : 1;
  if (detail::known_less(size, needed)) {
    fail(ErrorKind::kShape, "pad", "a {} border of {} needs {} elements, but dimension {} has {}",
         mode, width, needed, dim, size);
  }
  if (mode == "replicate") return x.narrow(dim, before ? Dim(0) : size - 1, 1).expand(shape);
  if (mode == "circular") return x.narrow(dim, before ? size - width : Dim(0), width);
  return x.narrow(dim, before ? Dim(1) : size - 1 - width, width).flip(dim);
}

Tensor triangle(const char* op, const Tensor& x, int64_t diagonal, bool upper) {
  return as_op(op, [&] {
    if (x.dim() < 2) fail(ErrorKind::kShape, op, "expected matrices, but got {}", x.sym_sizes());
    const TensorOptions here{.device = x.device()};
    constexpr int64_t kFar = int64_t{1} << 61;
    const Tensor edges =
        arange(x.sym_size(-2), here).unsqueeze(1) + std::clamp(diagonal, -kFar, kFar);
    const Tensor columns = arange(x.sym_size(-1), here);
    return x.masked_fill(upper ? columns < edges : columns > edges, 0);
  });
}

}  // namespace

Tensor tile(const Tensor& x, const Shape& counts) {
  return as_op("tile", [&] {
    Tensor result = x;
    while (result.dim() < std::ssize(counts)) result = result.unsqueeze(0);
    const size_t lead = result.dim() - counts.size();
    // From the inside out, so that the largest copy has the longest runs.
    for (size_t i = counts.size(); i-- > 0;) {
      if (!detail::same(counts[i], 1)) result = repeat_along(result, lead + i, counts[i], false);
    }
    return result.is_alias_of(x) ? row_major_copy(result) : result;
  });
}

Tensor Tensor::repeat(const Shape& counts) const {
  if (std::ssize(counts) < dim()) {
    fail(ErrorKind::kShape, "repeat", "{} has no count for each dimension of {}", counts,
         sym_sizes());
  }
  return as_op("repeat", [&] { return keen::tile(*this, counts); });
}

Tensor repeat_interleave(const Tensor& x, Dim repeats, std::optional<int64_t> dim) {
  return as_op("repeat_interleave", [&] {
    if (!dim) return repeat_along(x.flatten(), 0, repeats, true);
    return repeat_along(x, detail::dimension_index("repeat", detail::header_of(x), *dim), repeats,
                        true);
  });
}

Tensor flip(const Tensor& x, const Ints& dims) { return detail::call(detail::FlipOp{dims}, x); }

Tensor roll(const Tensor& x, const Ints& shifts, const Ints& dims) {
  return as_op("roll", [&] {
    if (dims.empty() && shifts.size() == 1)
      return as_new(roll(x.flatten(), shifts, 0).view(x.sym_sizes()));
    if (shifts.empty() || shifts.size() != dims.size()) {
      fail(ErrorKind::kValue, "roll", "expected a shift for each of the dimensions {}, but got {}",
           dims, shifts);
    }
    Tensor result = x;
    for (size_t i = 0; i < dims.size(); ++i) {
      const Dim size = x.sym_size(dims[i]);
      const Dim wrapped = Dim(shifts[i]) % detail::larger(size, 1);
      result = cat({result.narrow(dims[i], detail::larger(size - wrapped, 0), wrapped),
                    result.narrow(dims[i], 0, size - wrapped)},
                   dims[i]);
    }
    return result;
  });
}

Tensor pad(const Tensor& x, const Ints& widths, std::string_view mode, Scalar value) {
  return as_op("pad", [&] {
    if (mode != "constant" && mode != "reflect" && mode != "replicate" && mode != "circular") {
      fail(ErrorKind::kValue, "pad",
           R"(expected the mode constant, reflect, replicate or circular, but got "{}")", mode);
    }
    if (mode != "constant" && value.to<double>() != 0)
      fail(ErrorKind::kValue, "pad", "the mode {} takes no value", mode);
    if (widths.size() % 2 != 0 || std::ssize(widths) > 2 * x.dim()) {
      fail(ErrorKind::kShape, "pad",
           "expected two widths for each of the last dimensions of {}, but got {}", x.sym_sizes(),
           widths);
    }
    Tensor result = widths.empty() ? x.clone() : x;
    for (int64_t i = 0; i < std::ssize(widths); i += 2) {
      const int64_t dim = x.dim() - 1 - i / 2;
      const Dim front = std::min<int64_t>(widths[i], 0);
      const Dim back = std::min<int64_t>(widths[i + 1], 0);
      const Tensor kept = result.narrow(dim, -front, result.sym_size(dim) + front + back);
      // A circle closes on what is left, and the other modes look at the whole.
      const Tensor& source = mode == "circular" ? kept : result;
      result = cat({border(source, dim, std::max<int64_t>(widths[i], 0), true, mode, value), kept,
                    border(source, dim, std::max<int64_t>(widths[i + 1], 0), false, mode, value)},
                   dim);
    }
    return result;
  });
}

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle("tril", x, diagonal, false); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle("triu", x, diagonal, true); }

Tensor Tensor::tile(const Shape& counts) const { return keen::tile(*this, counts); }
Tensor Tensor::flip(const Ints& dims) const { return keen::flip(*this, dims); }
Tensor Tensor::tril(int64_t diagonal) const { return keen::tril(*this, diagonal); }
Tensor Tensor::triu(int64_t diagonal) const { return keen::triu(*this, diagonal); }

Tensor Tensor::roll(const Ints& shifts, const Ints& dims) const {
  return keen::roll(*this, shifts, dims);
}

Tensor Tensor::repeat_interleave(Dim repeats, std::optional<int64_t> dim) const {
  return keen::repeat_interleave(*this, repeats, dim);
}

}  // namespace keen
