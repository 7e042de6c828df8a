#include <keen/onnx/export/op_call.h>
#include <keen/ops/primitives/indexing.h>
#include <keen/ops/primitives/scattering.h>
#include <keen/ops/primitives/sorting.h>

namespace keen::detail::onnx {
namespace {

Term ravel(const RavelOp& op, const OpCall& c) {
  Term places;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    const Term size = scalar(c.b, op.sizes[i]);
    const Term own = choose(c[i] < like(c[i], 0), c[i] + size, c[i]);
    places = i == 0 ? own : places * size + own;
  }
  return places;
}

/// The first input, with the dimensions that an index names as one.
Term merged(const OpCall& c, int64_t dim, int64_t count) {
  return count == 1 ? c[0]
                    : reshape(c[0], with_merged(c.sizes(0), dim, count,
                                                product(c.sizes(0).subspan(dim, count))));
}

Term scatter(Term x, int64_t axis, Term places, Term values, const char* reduction) {
  return node("ScatterElements", {for_arithmetic(x), places, for_arithmetic(values)},
              {{"axis", axis}, {"reduction", reduction}});
}

Term index_put(const IndexPutOp& op, const OpCall& c) {
  Shape along = Shape::filled(c.rank(2) - op.dim, 1);
  along[0] = c.sizes(1)[0];
  const Term places = expand(reshape(c[1], along), c.sizes(2));
  return reshape(
      scatter(merged(c, op.dim, op.count), op.dim, places, c[2], op.accumulate ? "add" : "none"),
      c.sizes(0));
}

/// The indices of the first so many in order, of which equal ones keep theirs.
Term first_in_order(const OpCall& c, int64_t dim, Dim count, bool descending) {
  const Term x = for_arithmetic(c[0]);
  return c.b.nodes("TopK", {x, c.b.sizes(Shape{count})},
                   {{"axis", dim}, {"largest", int64_t{descending}}}, {dtype_of(x), kInt64})[1];
}

/// It compares every pair.
Term search(const SearchsortedOp& op, const OpCall& c) {
  const Term sorted = for_arithmetic(c.rank(0) > 1 ? unsqueeze(c[0], {-2}) : c[0]);
  const Term values = unsqueeze(for_arithmetic(c[1]), {-1});
  return reduce("ReduceSum", cast(op.right ? sorted <= values : sorted < values, kInt64),
                {c.rank(1)}, false);
}

Term nonzero(const NonzeroOp& op, const OpCall& c) {
  if (op.by_dimension && c.rank(0) > 0) return permute(node("NonZero", {c[0]}, {}, kInt64), {1, 0});
  const Term places =
      select(node("NonZero", {reshape(c[0], Shape{c.like(0).sym_numel()})}, {}, kInt64), 0, 0);
  return op.by_dimension ? slice(unsqueeze(places, {1}), 1, 0, 0) : places;
}

template <class Def>
void add_scatter(Exporters& table, const char* reduction, int64_t opset) {
  table.add<Def>([=](const Scatter& op, const OpCall& c) {
    c.need_opset(opset);
    return scatter(c[0], op.dim, c[1], c[2], reduction);
  });
}

}  // namespace

void add_indexing(Exporters& table) {
  using C = const OpCall&;
  table.add<RavelOp>(&ravel);
  table.add<IndexSelectOp>([](const IndexSelectOp& op, C c) {
    return node("Gather", {merged(c, op.dim, op.count), c[1]}, {{"axis", op.dim}});
  });
  table.add<IndexPutOp>(&index_put);
  table.add<GatherOp>(
      [](const GatherOp& op, C c) { return node("GatherElements", c.inputs, {{"axis", op.dim}}); });
  add_scatter<ScatterOp>(table, "none", 0);
  add_scatter<ScatterAddOp>(table, "add", 0);
  add_scatter<ScatterProdOp>(table, "mul", 0);
  add_scatter<ScatterMaxOp>(table, "max", 18);
  add_scatter<ScatterMinOp>(table, "min", 18);
  table.add<ArgsortOp>(
      [](const ArgsortOp& op, C c) { return first_in_order(c, op.dim, op.count, op.descending); });
  table.add<ArgkthOp>([](const ArgkthOp& op, C c) {
    return slice(first_in_order(c, op.dim, op.k, false), op.dim, op.k - 1, op.k);
  });
  table.add<SearchsortedOp>(&search);
  table.add<NonzeroOp>(&nonzero);
}

}  // namespace keen::detail::onnx
