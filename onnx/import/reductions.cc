#include <keen/core/geometry.h>
#include <keen/onnx/import/node_call.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/scans.h>
#include <keen/ops/reductions.h>
#include <keen/ops/sorting.h>

namespace keen::detail::onnx {
namespace {

using Reducer = Tensor (*)(const Tensor&, const Ints&, bool);

Translate reducing(Reducer reduce, Tensor (*widen)(const Tensor&) = &for_arithmetic) {
  return [reduce, widen](const NodeCall& c) {
    const Tensor x = c[0];
    const Integers axes = c.list("axes", 1).value_or(Integers());
    const bool keeps = c.flag("keepdims");
    // What an op does before and after it sums still applies.
    if (c.flag("noop_with_empty_axes") && axes.empty())
      return reduce(widen(x).unsqueeze(0), 0, false).to(x.dtype());
    return reduce(widen(x), axes, keeps).to(x.dtype());
  };
}

Tensor as_real(const Tensor& x) { return x.is_floating_point() ? x : x.to(kFloat64); }

Tensor as_stored(const Tensor& x) { return x; }

/// Of no elements, it is the other end of the range of the dtype that x is stored in.
template <bool kIsLargest>
Tensor extremum(const Tensor& x, const Ints& dims, bool keeps) {
  const Tensor wide = for_arithmetic(x);
  if (!same(x.sym_numel(), 0)) return kIsLargest ? wide.amax(dims, keeps) : wide.amin(dims, keeps);
  const Scalar neutral = with_type(x.dtype(), []<class T>(T) -> Scalar {
    if constexpr (std::integral<T>)
      return kIsLargest ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
    return (kIsLargest ? -1 : 1) * std::numeric_limits<double>::infinity();
  });
  return full_like(wide.sum(dims, keeps), neutral, x.dtype());
}

Translate locating(Tensor (*find)(const Tensor&, std::optional<int64_t>, bool)) {
  return [find](const NodeCall& c) {
    const Tensor x = for_arithmetic(c[0]);
    const int64_t axis = c.axis(x.dim());
    if (!c.flag("select_last_index")) return find(x, axis, c.flag("keepdims"));
    return (x.sym_size(axis) - 1) - find(x.flip(axis), axis, c.flag("keepdims"));
  };
}

Translate scanning(bool multiplies) {
  return [multiplies](const NodeCall& c) {
    Tensor x = for_arithmetic(c[0]);
    const auto axis = static_cast<int64_t>(wrap_dim("", c.integer_in(1), x.dim()));
    if (x.dim() == 0) c.refuse("a tensor with no dimensions has no axis");
    if (c.flag("reverse")) x = x.flip(axis);
    if (c.flag("exclusive")) x = shifted(x, axis, false, multiplies ? 1 : 0);
    x = multiplies ? x.cumprod(axis) : x.cumsum(axis);
    return (c.flag("reverse") ? x.flip(axis) : x).to(c[0].dtype());
  };
}

Tensors top_k(const NodeCall& c) {
  const Tensor x = c[0];
  // They are always in order.
  c.accept("sorted");
  const Dim k = c.has("k") ? c.integer("k") : c.size_in(1);
  const auto [values, indices] =
      topk(for_arithmetic(x), k, c.axis(x.dim()), c.integer("largest", 1) != 0);
  return {values.to(x.dtype()), indices};
}

}  // namespace

void add_reductions(Importers& table) {
  using X = const Tensor&;
  using D = const Ints&;
  table.add("ReduceSum", reducing([](X x, D dims, bool keeps) { return x.sum(dims, keeps); }));
  table.add("ReduceProd", reducing([](X x, D dims, bool keeps) { return x.prod(dims, keeps); }));
  table.add("ReduceMean",
            reducing([](X x, D dims, bool keeps) { return as_real(x).mean(dims, keeps); }));
  table.add("ReduceMax", reducing(&extremum<true>, &as_stored));
  table.add("ReduceMin", reducing(&extremum<false>, &as_stored));
  // These have function bodies only from opset 18 on.
  table.add("ReduceL1", reducing([](X x, D dims, bool keeps) { return x.abs().sum(dims, keeps); }));
  table.add("ReduceL2",
            reducing([](X x, D dims, bool keeps) { return as_real(x).norm(2, dims, keeps); }));
  table.add("ReduceSumSquare",
            reducing([](X x, D dims, bool keeps) { return x.square().sum(dims, keeps); }));
  table.add("ReduceLogSum",
            reducing([](X x, D dims, bool keeps) { return as_real(x).sum(dims, keeps).log(); }));
  table.add("ReduceLogSumExp",
            reducing([](X x, D dims, bool keeps) { return as_real(x).logsumexp(dims, keeps); }));
  table.add("ArgMax", locating(&argmax));
  table.add("ArgMin", locating(&argmin));
  table.add("CumSum", scanning(false));
  table.add("CumProd", scanning(true));
  table.add("TopK", &top_k);
}

}  // namespace keen::detail::onnx
