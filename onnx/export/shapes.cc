#include <keen/onnx/export/op_call.h>
#include <keen/ops/primitives/copies.h>
#include <keen/ops/primitives/padding.h>
#include <keen/ops/primitives/views.h>

namespace keen::detail::onnx {
namespace {

/// The order that moves these dimensions to the end.
Integers with_last(int64_t rank, const Integers& dims) {
  Integers order;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (std::ranges::count(dims, dim) == 0) order.push_back(dim);
  }
  order.insert(order.end(), dims.begin(), dims.end());
  return order;
}

Term take(Term x, int64_t axis, Term places) {
  return node("Gather", {x, places}, {{"axis", axis}});
}

Term diagonal(const DiagonalOp& op, const OpCall& c) {
  const Dim columns = c.sizes(0)[op.dim2];
  Shape flat = sizes_of(c.result());
  const Dim length = std::exchange(flat.back(), c.sizes(0)[op.dim1] * columns);
  const Term matrices = reshape(permute(c[0], with_last(c.rank(0), {op.dim1, op.dim2})), flat);
  const Dim first = op.offset >= 0 ? Dim(op.offset) : -op.offset * columns;
  return take(matrices, -1, count_to(c.b, length) * scalar(c.b, columns + 1) + scalar(c.b, first));
}

Term unfold(const UnfoldOp& op, const OpCall& c) {
  const Term starts = count_to(c.b, c.result().sym_size(op.dim)) * scalar(c.b, op.step);
  return permute(take(c[0], op.dim, unsqueeze(starts, {1}) + count_to(c.b, op.size)),
                 with_last(c.rank(0) + 1, {op.dim + 1}));
}

Term window(const WindowOp& op, const OpCall& c) {
  Term places = scalar(c.b, op.offset);
  for (size_t i = 0; i < op.sizes.size(); ++i)
    places = unsqueeze(places, {-1}) + count_to(c.b, op.sizes[i]) * scalar(c.b, op.strides[i]);
  return take(c[0], 0, places);
}

Term flip(const FlipOp& op, const OpCall& c) {
  Term x = c[0];
  for (size_t i = 0; i < op.dims.size() && c.rank(0) > 0; ++i)
    x = slice(x, op.dims[i], -1, INT64_MIN, -1);
  return x;
}

Term pad(const PadOp& op, const OpCall& c) {
  Term x = for_arithmetic(c[0]);
  const auto border = static_cast<Border>(op.border);
  Integers widths = op.before.vec();
  widths.insert(widths.end(), op.after.begin(), op.after.end());
  if (border == Border::kConstant) return node("Pad", {x, c.b.integers(widths), like(x, op.value)});
  if (std::ranges::min(widths) >= 0 && border != Border::kCircular)
    return node("Pad", {x, c.b.integers(widths)},
                {{"mode", border == Border::kReflect ? "reflect" : "edge"}});
  // Runtimes differ on a border beside a crop, and only later opsets can wrap.
  for (int64_t dim = 0; dim < c.rank(0); ++dim) {
    if (op.before[dim] == 0 && op.after[dim] == 0) continue;
    const Term at = count_to(c.b, c.result().sym_size(dim)) - scalar(c.b, op.before[dim]);
    const Term last = scalar(c.b, c.sizes(0)[dim] - 1);
    const Term places = border == Border::kReflect ? last - node("Abs", {last - node("Abs", {at})})
                        : border == Border::kReplicate
                            ? node("Clip", {at, like(at, 0), last})
                            : node("Mod", {at, scalar(c.b, c.sizes(0)[dim])});
    x = take(x, dim, places);
  }
  return x;
}

}  // namespace

void add_shapes(Exporters& table) {
  using C = const OpCall&;
  table.add<ViewOp>([](const ViewOp& op, C c) { return reshape(c[0], op.shape); });
  table.add<PermuteOp>([](const PermuteOp& op, C c) { return permute(c[0], op.dims.vec()); });
  table.add<ExpandOp>([](const ExpandOp& op, C c) { return expand(c[0], op.shape); });
  table.add<SliceOp>([](const SliceOp& op, C c) {
    return slice(c[0], op.dim, op.start, op.start + larger((op.length - 1) * op.step + 1, 0),
                 op.step);
  });
  table.add<SelectOp>([](const SelectOp& op, C c) { return select(c[0], op.dim, op.index); });
  table.add<DiagonalOp>(&diagonal);
  table.add<UnfoldOp>(&unfold);
  table.add<WindowOp>(&window);
  table.add<DetachOp>([](DetachOp, C c) { return c[0]; });
  table.add<ViewDtypeOp>([](const ViewDtypeOp& op, C c) {
    if (element_size(op.dtype) != element_size(c.like(0).dtype()))
      throw NoTranslation{"to another width"};
    c.need_opset(26);
    return node("BitCast", {c[0]}, {{"to", code_of(op.dtype)}}, op.dtype);
  });
  table.add<CloneOp>([](CloneOp, C c) { return c[0]; });
  table.add<CopyOp>(
      [](CopyOp, C c) { return same(c.sizes(0), c.sizes(1)) ? c[1] : expand(c[1], c.sizes(0)); });
  table.add<FlipOp>(&flip);
  table.add<TriangleOp>([](const TriangleOp& op, C c) {
    return node("Trilu", {for_arithmetic(c[0]), scalar(c.b, op.diagonal)},
                {{"upper", int64_t{op.upper}}});
  });
  table.add<CatOp>([](const CatOp& op, C c) {
    Terms parts;
    for (const Term input : c.inputs) parts.push_back(cast(input, c.result().dtype()));
    return concat(parts, op.dim);
  });
  table.add<PadOp>(&pad);
}

}  // namespace keen::detail::onnx
