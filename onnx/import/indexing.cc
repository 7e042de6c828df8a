#include <keen/core/geometry.h>
#include <keen/onnx/import/node_call.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/indexing.h>
#include <keen/ops/primitives/indexing.h>
#include <keen/ops/searching.h>
#include <keen/ops/sorting.h>

namespace keen::detail::onnx {
namespace {

/// ONNX counts a negative index from the end.
Tensor from_start(const Tensor& indices, Dim size) {
  const Tensor wide = indices.to(kInt64);
  return where(wide < 0, wide + size, wide);
}

Shape joined(DimSpan first, DimSpan second) {
  Shape shape = first;
  for (const Dim size : second) shape.push_back(size);
  return shape;
}

Tensor gather(const NodeCall& c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x.dim());
  if (c.value(1).is_known() && c.value(1).tensor.dim() == 0) return x.select(axis, c.size_in(1));
  const Tensor indices = c[1];
  const Shape shape =
      joined(joined(sizes_of(x).first(axis), sizes_of(indices)), sizes_of(x).subspan(axis + 1));
  return x.index_select(axis, from_start(indices.reshape({indices.sym_numel()}), x.sym_size(axis)))
      .reshape(shape);
}

Tensor scatter_along(const NodeCall& c, const Tensor& x, int64_t axis, const Tensor& places,
                     const Tensor& updates) {
  constexpr std::array kReductions{"", "sum", "prod", "amax", "amin"};
  const size_t reduction = c.choice("reduction", {"none", "add", "mul", "max", "min"});
  return reduction == 0 ? x.scatter(axis, places, updates)
                        : x.scatter_reduce(axis, places, updates, kReductions[reduction]);
}

Tensor scatter_elements(const NodeCall& c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x.dim());
  return scatter_along(c, x, axis, from_start(c[1], x.sym_size(axis)), c[2]);
}

/// x as rows, and for each tuple of indices the row that it names within its batch.
struct Rows {
  Rows(const NodeCall& c, const Tensor& x, const Tensor& indices, int64_t batch_dims) {
    if (batch_dims < 0 || batch_dims >= indices.dim() || indices.size(-1) < 1 ||
        batch_dims + indices.size(-1) > x.dim() ||
        !same(sizes_of(x).first(batch_dims), sizes_of(indices).first(batch_dims)))
      c.refuse("the indices {} do not fit the data {}", indices.sym_sizes(), x.sym_sizes());
    const int64_t count = indices.size(-1);
    const DimSpan tuples = sizes_of(indices).first(indices.dim() - 1);
    const DimSpan named = sizes_of(x).subspan(batch_dims, count);
    const DimSpan rest = sizes_of(x).subspan(batch_dims + count);
    const Dim batches = product(tuples.first(batch_dims));
    const Tensors columns =
        indices.to(kInt64).reshape({batches, product(tuples.subspan(batch_dims)), count}).unbind(2);
    RavelOp ravel{named, {}};
    std::vector<const Tensor*> operands;
    for (const Tensor& column : columns) {
      ravel.dims.push_back(batch_dims + std::ssize(operands));
      operands.push_back(&column);
    }
    dispatch(op_of<RavelOp>(), &ravel, Inputs(operands), &places);
    places = (places + arange(batches, c.options(kInt64)).unsqueeze(1) * product(named)).flatten();
    matrix = x.reshape({batches * product(named), product(rest)});
    picked = joined(tuples, rest);
  }

  Tensor matrix;
  Tensor places;
  Shape picked;
};

Tensor gather_nd(const NodeCall& c) {
  const Rows rows(c, c[0], c[1], c.integer("batch_dims", 0));
  return rows.matrix.index_select(0, rows.places).reshape(rows.picked);
}

Tensor scatter_nd(const NodeCall& c) {
  const Tensor x = c[0];
  const Rows rows(c, x, c[1], 0);
  const Tensor updates = c[2].reshape({rows.places.sym_size(0), rows.matrix.sym_size(1)});
  return scatter_along(c, rows.matrix, 0, rows.places.unsqueeze(1).expand_as(updates), updates)
      .reshape(x.sym_sizes());
}

Tensor compress(const NodeCall& c) {
  const Tensor x = c.has("axis") ? c[0] : c[0].flatten();
  return x.index_select(c.has("axis") ? c.axis(x.dim()) : 0, nonzero(c[1]).select(1, 0));
}

Tensors unique_elements(const NodeCall& c) {
  const Tensor x = c.has("axis") ? c[0] : c[0].flatten();
  const int64_t axis = c.has("axis") ? c.axis(x.dim()) : 0;
  const auto [values, inverse, counts] = unique(x, axis);
  const Tensor firsts = zeros_like(counts).scatter_reduce(
      0, inverse, arange(x.sym_size(axis), c.options(kInt64)), "amin", false);
  if (c.flag("sorted")) return {values, firsts, inverse, counts};
  const Tensor order = argsort(firsts);
  return {values.index_select(axis, order), firsts.index_select(0, order),
          argsort(order).index_select(0, inverse), counts.index_select(0, order)};
}

Tensor reverse_sequence(const NodeCall& c) {
  const Tensor x = c[0].movedim({c.integer("batch_axis"), c.integer("time_axis")}, {0, 1});
  const Tensor lengths = c[1].unsqueeze(1);
  const Tensor times = arange(x.sym_size(1), c.options(kInt64));
  Tensor sources = where(times < lengths, lengths - 1 - times, times);
  while (sources.dim() < x.dim()) sources = sources.unsqueeze(-1);
  return x.gather(1, sources.expand_as(x))
      .movedim({0, 1}, {c.integer("batch_axis"), c.integer("time_axis")});
}

Tensor tensor_scatter(const NodeCall& c) {
  const Tensor cache = c[0];
  const Tensor update = c[1];
  const int64_t axis = c.axis(cache.dim());
  Shape along = Shape::filled(cache.dim(), 1);
  Shape batch = along;
  along[axis] = update.sym_size(axis);
  batch[0] = -1;
  Tensor places = arange(along[axis], c.options(kInt64)).view(along);
  if (c.is_given(2)) places = places + c[2].reshape(batch);
  if (c.choice("mode", {"linear", "circular"}) == 1) places = places % cache.sym_size(axis);
  return cache.scatter(axis, places.expand_as(update), update);
}

}  // namespace

void add_indexing(Importers& table) {
  using C = const NodeCall&;
  table.add("Gather", &gather);
  table.add("GatherElements", [](C c) {
    const Tensor x = c[0];
    const int64_t axis = c.axis(x.dim());
    return x.gather(axis, from_start(c[1], x.sym_size(axis)));
  });
  table.add("GatherND", &gather_nd);
  table.add("Scatter", &scatter_elements);
  table.add("ScatterElements", &scatter_elements);
  table.add("ScatterND", &scatter_nd);
  table.add("TensorScatter", &tensor_scatter);
  table.add("Compress", &compress);
  table.add("NonZero", [](C c) { return nonzero(for_arithmetic(c[0])).t(); });
  table.add("Unique", &unique_elements);
  table.add("ReverseSequence", &reverse_sequence);
}

}  // namespace keen::detail::onnx
