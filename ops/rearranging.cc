#include <keen/ops/rearranging.h>

#include <keen/ops/composing.h>
#include <keen/ops/copies.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/padding.h>
#include <keen/ops/read_size.h>

#include <algorithm>

namespace keen {
namespace {

using detail::as_new;
using detail::as_op;
using detail::fail;
using detail::row_major_clone;

/// A view with one more dimension at `dim`, along which x repeats `count` times.
Tensor spread_along(const Tensor& x, size_t dim, Dim count) {
  if (detail::known_less(count, 0))
    fail(ErrorKind::kValue, "repeat", "the count {} is negative", count);
  Shape spread = x.sym_sizes();
  spread.insert(dim, count);
  return x.unsqueeze(static_cast<int64_t>(dim)).expand(spread);
}

Tensor repeat_each(const Tensor& x, size_t dim, Dim count) {
  const Tensor spread = spread_along(x, dim + 1, count);
  Shape shape = x.sym_sizes();
  shape[dim] *= count;
  return as_new(row_major_clone(spread).view(shape));
}

Tensor triangle(const char* op, const Tensor& x, int64_t diagonal, bool upper) {
  constexpr int64_t kFar = int64_t{1} << 61;
  return as_op(op, [&] {
    return detail::call(detail::TriangleOp{std::clamp(diagonal, -kFar, kFar), upper}, x);
  });
}

/// Views the last three dimensions as five, reorders those, and gives the copy three again.
Tensor move_pixels(const Tensor& x, const Shape& five, const Ints& order, const Shape& three) {
  Shape result = detail::sizes_of(x).first(x.dim() - 3);
  Shape split{detail::product(result)};
  Ints dims{0};
  for (const Dim size : five) split.push_back(size);
  for (const int64_t dim : order) dims.push_back(dim + 1);
  for (const Dim size : three) result.push_back(size);
  return as_new(row_major_clone(detail::reshaped(x, split).permute(dims)).view(result));
}

void check_pixels(const char* op, const Tensor& x, int64_t factor) {
  if (x.dim() < 3)
    fail(ErrorKind::kShape, op, "expected [..., channels, h, w], but got {}", x.sym_sizes());
  if (factor < 1) fail(ErrorKind::kValue, op, "expected a positive factor, but got {}", factor);
}

}  // namespace

Tensor tile(const Tensor& x, const Shape& counts) {
  return as_op("tile", [&] {
    Tensor result = x;
    while (result.dim() < std::ssize(counts)) result = result.unsqueeze(0);
    const size_t lead = result.dim() - counts.size();
    // One copy of an expanded view does it all, if the rank leaves room for a dimension for each
    // count.
    Shape shape = result.sym_sizes();
    for (size_t i = counts.size(); i-- > 0;) {
      if (detail::same(counts[i], 1)) continue;
      if (result.dim() == kMaxRank) result = row_major_clone(result).view(shape);
      result = spread_along(result, lead + i, counts[i]);
      shape[lead + i] *= counts[i];
    }
    return as_new(row_major_clone(result).view(shape));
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
    if (!dim) return repeat_each(x.flatten(), 0, repeats);
    return repeat_each(x, detail::dimension_index("repeat", detail::header_of(x), *dim), repeats);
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
      const Dim period = detail::larger(size, 1);
      // A Dim does not hold the lowest integers.
      const Dim wrapped =
          Dim(period.is_symbolic() ? shifts[i] : shifts[i] % period.value()) % period;
      result = cat({result.narrow(dims[i], detail::larger(size - wrapped, 0), wrapped),
                    result.narrow(dims[i], 0, size - wrapped)},
                   dims[i]);
    }
    return result;
  });
}

Tensor pad(const Tensor& x, const Ints& widths, std::string_view mode, Scalar value) {
  return as_op("pad", [&] {
    const auto* name = std::ranges::find(detail::kBorderNames, mode);
    if (name == detail::kBorderNames.end()) {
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
    detail::PadOp op{Ints::filled(x.dim(), 0), Ints::filled(x.dim(), 0),
                     name - detail::kBorderNames.begin(), value};
    for (size_t i = 0; i < widths.size(); ++i)
      (i % 2 == 0 ? op.before : op.after)[x.dim() - 1 - i / 2] = widths[i];
    // A circle closes on what is left after cropping, and the other modes look at the whole.
    Tensor kept = x;
    for (int64_t dim = 0; dim < x.dim() && mode == "circular"; ++dim) {
      const int64_t front = std::min<int64_t>(op.before[dim], 0);
      const int64_t back = std::min<int64_t>(op.after[dim], 0);
      if (front != 0 || back != 0)
        kept = kept.narrow(dim, -Dim(front), x.sym_size(dim) + front + back);
      op.before[dim] -= front;
      op.after[dim] -= back;
    }
    return detail::call(op, kept);
  });
}

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle("tril", x, diagonal, false); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle("triu", x, diagonal, true); }

Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<int64_t> dim) {
  constexpr const char* kOp = "repeat_interleave";
  return as_op(kOp, [&] {
    const Tensor source = dim ? x : x.flatten();
    const Dim size = source.sym_size(dim.value_or(0));
    Tensor counts = detail::as_indices(kOp, repeats);
    if (counts.dim() > 1 || (!detail::same(counts.sym_numel(), 1) && counts.sym_numel() != size)) {
      fail(ErrorKind::kShape, kOp, "expected one count or {}, but got the shape {}", size,
           counts.sym_sizes());
    }
    counts = counts.expand({size});
    if (detail::has_values(counts) && counts.min().item<int64_t>() < 0)
      fail(ErrorKind::kValue, kOp, "the count {} is negative", counts.min().item());
    if (detail::has_values(counts) &&
        counts.sum(detail::widest_float(counts.device())).item<double>() > 0x1p61)
      fail(ErrorKind::kValue, kOp, "the counts add up to more than a tensor can hold");
    // The index moves on at the end of each run.
    const Dim total = detail::read_size(kOp, counts.sum());
    const Tensor steps = counts.new_zeros({total + 1})
                             .scatter_add_(0, counts.cumsum(0), counts.new_ones({}).expand({size}));
    return source.index_select(dim.value_or(0), steps.narrow(0, 0, total).cumsum(0));
  });
}

Tensor rot90(const Tensor& x, int64_t k, const Ints& dims) {
  return as_op("rot90", [&] {
    if (dims.size() != 2 || x.dim() < 2)
      fail(ErrorKind::kShape, "rot90", "expected two dimensions of {}, but got {}", x.sym_sizes(),
           dims);
    detail::dimension_mask("rot90", dims, x.dim());
    const int64_t quarters = k & 3;
    if (quarters % 2 == 0) return quarters == 0 ? x.clone() : x.flip(dims);
    return as_new(x.flip(dims[quarters == 1 ? 1 : 0]).transpose(dims[0], dims[1]));
  });
}

Tensor diag_embed(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  return as_op("diag_embed", [&] {
    const Dim side = x.sym_size(-1) + detail::larger(offset, -Dim(offset));
    const uint32_t mask = detail::dimension_mask("diag_embed", {dim1, dim2}, x.dim() + 1);
    Shape shape;
    for (int64_t i = 0, next = 0; i <= x.dim(); ++i)
      shape.push_back((mask >> i & 1) != 0 ? side : x.sym_size(next++));
    Tensor result = x.new_zeros(shape);
    result.diagonal(offset, dim1, dim2).copy_(x);
    return result;
  });
}

Tensor diag(const Tensor& x, int64_t diagonal) {
  if (x.dim() != 1 && x.dim() != 2)
    fail(ErrorKind::kShape, "diag", "expected a vector or a matrix, but got {}", x.sym_sizes());
  return as_op("diag", [&] {
    return x.dim() == 1 ? diag_embed(x, diagonal) : x.diagonal(diagonal).clone();
  });
}

Tensor pixel_shuffle(const Tensor& x, int64_t factor) {
  return as_op("pixel_shuffle", [&] {
    check_pixels("pixel_shuffle", x, factor);
    const Dim block = Dim(factor) * factor;
    const Dim c = x.sym_size(-3) / block;
    const Dim h = x.sym_size(-2);
    const Dim w = x.sym_size(-1);
    if (c * block != x.sym_size(-3))
      fail(ErrorKind::kShape, "pixel_shuffle", "the channels of {} are no multiple of {}",
           x.sym_sizes(), block);
    return move_pixels(x, {c, factor, factor, h, w}, {0, 3, 1, 4, 2}, {c, h * factor, w * factor});
  });
}

Tensor pixel_unshuffle(const Tensor& x, int64_t factor) {
  return as_op("pixel_unshuffle", [&] {
    check_pixels("pixel_unshuffle", x, factor);
    const Dim c = x.sym_size(-3);
    const Dim h = x.sym_size(-2) / factor;
    const Dim w = x.sym_size(-1) / factor;
    if (h * factor != x.sym_size(-2) || w * factor != x.sym_size(-1)) {
      fail(ErrorKind::kShape, "pixel_unshuffle",
           "the height and width of {} are no multiples of {}", x.sym_sizes(), factor);
    }
    return move_pixels(x, {c, h, factor, w, factor}, {0, 2, 4, 1, 3}, {c * factor * factor, h, w});
  });
}

}  // namespace keen
