#include <keen/core/geometry.h>
#include <keen/onnx/import/node_call.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/padding.h>
#include <keen/ops/rearranging.h>

#include <algorithm>

namespace keen::detail::onnx {
namespace {

Ints wrapped(const Integers& axes, int64_t rank) {
  Ints dims;
  for (const int64_t axis : axes) dims.push_back(static_cast<int64_t>(wrap_dim("", axis, rank)));
  return dims;
}

/// The axes of an input, or the first `count`.
Ints axes_or_first(const NodeCall& c, size_t input, size_t count, int64_t rank) {
  Integers axes(count);
  for (size_t i = 0; i < count; ++i) axes[i] = static_cast<int64_t>(i);
  axes = c.list("axes", input).value_or(axes);
  if (axes.size() != count || (rank == 0 && count > 0))
    c.refuse("the axes {} do not fit its other inputs", axes);
  return wrapped(axes, rank);
}

/// The sizes of any tensor, known or not.
Shape sizes_in(const NodeCall& c) { return c.value(0).tensor.sym_sizes(); }

Value shape(const NodeCall& c) {
  const Shape sizes = sizes_in(c);
  const int64_t rank = std::ssize(sizes);
  const auto place = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
  };
  const int64_t start = place(c.integer("start", 0));
  const int64_t end = std::max(start, place(c.integer("end", rank)));
  return Value::sizes({sizes.begin() + start, sizes.begin() + end}, {end - start});
}

Tensor reshape(const NodeCall& c) {
  const Tensor x = c[0];
  Shape shape = c.value(1).dims();
  const bool keeps_zeros = c.flag("allowzero");
  for (size_t i = 0; i < shape.size() && !keeps_zeros; ++i) {
    if (same(shape[i], 0)) shape[i] = x.sym_size(static_cast<int64_t>(i));
  }
  return x.reshape(shape);
}

Tensor flatten(const NodeCall& c) {
  const Tensor x = c[0];
  const size_t axis = c.integer("axis") == x.dim() ? x.dim() : c.axis(x.dim());
  return x.reshape({product(sizes_of(x).first(axis)), product(sizes_of(x).subspan(axis))});
}

Tensor squeeze(const NodeCall& c) {
  const Tensor x = c[0];
  const std::optional<Integers> axes = c.list("axes", 1);
  if (!axes) return x.squeeze();
  for (const int64_t axis : *axes) {
    if (!same(x.sym_size(axis), 1))
      c.refuse("axis {} of {} does not have the size 1", axis, x.sym_sizes());
  }
  return axes->empty() ? x : x.squeeze(*axes);
}

Tensor unsqueeze(const NodeCall& c) {
  Tensor x = c[0];
  const Integers axes = c.list("axes", 1).value_or(Integers());
  Ints dims = wrapped(axes, x.dim() + std::ssize(axes));
  std::ranges::sort(dims);
  if (std::ranges::adjacent_find(dims) != dims.end()) c.refuse("the axes {} repeat", axes);
  for (const int64_t dim : dims) x = x.unsqueeze(dim);
  return x;
}

Tensor transpose(const NodeCall& c) {
  const Tensor x = c[0];
  if (c.has("perm")) return x.permute(c.get<Integers>("perm"));
  Ints reversed;
  for (int64_t dim = x.dim(); dim-- > 0;) reversed.push_back(dim);
  return x.permute(reversed);
}

Tensors split(const NodeCall& c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x.dim());
  const Dim size = x.sym_size(axis);
  const auto count = static_cast<int64_t>(c.output_count());
  std::vector<Dim> lengths;
  if (c.is_given(1)) {
    lengths = c.value(1).dims();
  } else if (c.has("split")) {
    lengths.assign(c.get<Integers>("split").begin(), c.get<Integers>("split").end());
  } else {
    if (c.integer("num_outputs", count) != count)
      c.refuse("num_outputs is not the number of its outputs");
    // An exact quotient stays a simple expression.
    lengths.assign(count,
                   same(size / count * count, size) ? size / count : (size + count - 1) / count);
    lengths.back() = size - lengths[0] * (count - 1);
  }
  Tensors parts;
  Dim start = 0;
  for (const Dim length : lengths)
    parts.push_back(x.narrow(axis, std::exchange(start, start + length), length));
  if (std::ssize(parts) != count || known_less(start, size))
    c.refuse("cannot split {} into {} parts of {}", size, count, lengths);
  return parts;
}

Tensor slice_one(const Tensor& x, int64_t axis, Dim start, Dim end, int64_t step) {
  // Files say "to the end" with the limits of int64, beyond which no arithmetic has room.
  constexpr int64_t kFar = int64_t{1} << 60;
  const Dim size = x.sym_size(axis);
  const auto place = [&](Dim at) {
    const Dim near = at.is_symbolic() ? at : std::clamp(at.value(), -kFar, kFar);
    return near < 0 ? near + size : near;
  };
  if (step < 0) {
    const Dim first = larger(size - 1 - larger(place(start), 0), 0);
    return x.flip(axis).slice(axis, first, larger(size - 1 - place(end), 0),
                              -std::max(step, -kFar));
  }
  // A table that is cut to a dynamic length must have that length, and not the smaller of two, to
  // meet the tensors that it is for. Each run checks that the table is long enough.
  if (end.is_symbolic() && !size.is_symbolic() && step == 1 && known_less(-1, start) &&
      known_less(-1, end - start))
    return x.narrow(axis, start, end - start);
  return x.slice(axis, larger(place(start), 0), larger(place(end), 0), std::min(step, kFar));
}

Tensor slice(const NodeCall& c) {
  Tensor x = c[0];
  const auto bounds = [&](const char* name, size_t input) {
    if (!c.has(name)) return c.value(input).dims();
    return std::vector<Dim>(c.get<Integers>(name).begin(), c.get<Integers>(name).end());
  };
  const std::vector<Dim> starts = bounds("starts", 1);
  const std::vector<Dim> ends = bounds("ends", 2);
  const Ints axes = axes_or_first(c, 3, starts.size(), x.dim());
  const Integers steps = c.list("steps", 4).value_or(Integers(starts.size(), 1));
  for (size_t i = 0; i < starts.size(); ++i)
    x = slice_one(x, axes[i], starts[i], ends.at(i), steps.at(i));
  return x;
}

/// By indices, where the border is wider than Keen's own may be.
Tensor with_wide_border(const Tensor& x, int64_t axis, int64_t before, int64_t after,
                        Border border) {
  const int64_t size = x.size(axis);
  const int64_t period = border == Border::kReflect ? std::max<int64_t>(2 * size - 2, 1) : size;
  const Tensor places =
      remainder(arange(-Dim(before), Dim(size) + after, {kInt64, x.device()}), period);
  return x.index_select(axis,
                        border == Border::kReflect ? minimum(places, period - places) : places);
}

Tensor pad(const NodeCall& c) {
  Tensor x = c[0];
  const Integers widths = c.list("pads", 1).value_or(Integers());
  const Ints axes = axes_or_first(c, 3, c.is_given(3) ? widths.size() / 2 : x.dim(), x.dim());
  if (widths.size() != 2 * axes.size())
    c.refuse("expected {} pads, but got {}", 2 * axes.size(), widths);
  const auto border =
      static_cast<Border>(c.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  PadOp op{Ints::filled(x.dim(), 0), Ints::filled(x.dim(), 0), static_cast<int64_t>(border), 0};
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto [before, after] = std::pair(widths[i], widths[i + axes.size()]);
    if ((border == Border::kReflect || border == Border::kCircular) &&
        known_less(x.sym_size(axes[i]) - 1, std::max(before, after))) {
      x = with_wide_border(x, axes[i], before, after, border);
    } else {
      op.before[axes[i]] = before;
      op.after[axes[i]] = after;
    }
  }
  if (c.has("value")) op.value = c.real("value");
  if (!c.is_given(2) || border != Border::kConstant) return call(op, x);
  if (c.value(2).kind != Value::kConstant)
    return where(call(op, ones_like(x, kBool)), call(op, x), c[2].view({}));
  op.value = x.is_floating_point() ? Scalar(c.real_in(2)) : Scalar(c.integer_in(2));
  return call(op, x);
}

Tensor depth_to_space(const NodeCall& c) {
  const Tensor x = c[0];
  const int64_t block = c.integer("blocksize");
  if (c.choice("mode", {"DCR", "CRD"}) == 1) return pixel_shuffle(x, block);
  return pixel_shuffle(x.unflatten(1, {Dim(block) * block, -1}).transpose(1, 2).flatten(1, 2),
                       block);
}

Tensor space_to_depth(const NodeCall& c) {
  const int64_t block = c.integer("blocksize");
  return pixel_unshuffle(c[0], block)
      .unflatten(1, {-1, Dim(block) * block})
      .transpose(1, 2)
      .flatten(1, 2);
}

}  // namespace

void add_shapes(Importers& table) {
  using C = const NodeCall&;
  table.add_unfolded("Identity", [](C c) { return c.value(0); });
  table.add_unfolded("Shape", &shape);
  table.add_unfolded("Size", [](C c) { return Value::sizes({product(sizes_in(c))}, {}); });
  table.add("Reshape", &reshape);
  table.add("Flatten", &flatten);
  table.add("Squeeze", &squeeze);
  table.add("Unsqueeze", &unsqueeze);
  table.add("Transpose", &transpose);
  table.add("Concat", [](C c) { return cat(c.tensors(), c.integer("axis")); });
  table.add("Split", &split);
  table.add("Slice", &slice);
  table.add("Expand",
            [](C c) { return c[0].expand(broadcast_shapes("", sizes_in(c), c.value(1).dims())); });
  table.add("Tile", [](C c) { return c[0].repeat(c.value(1).dims()); });
  table.add("Pad", &pad);
  table.add("DepthToSpace", &depth_to_space);
  table.add("SpaceToDepth", &space_to_depth);
  table.add("Trilu", [](C c) {
    const int64_t diagonal = c.is_given(1) ? c.integer_in(1) : 0;
    return c.flag("upper") ? triu(c[0], diagonal) : tril(c[0], diagonal);
  });
}

}  // namespace keen::detail::onnx
