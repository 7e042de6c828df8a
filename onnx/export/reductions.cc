#include <keen/onnx/export/op_call.h>
#include <keen/ops/primitives/reductions.h>
#include <keen/ops/primitives/scans.h>
#include <keen/ops/primitives/softmax.h>

namespace keen::detail::onnx {
namespace {

Term reduced(const char* name, const Reduce& op, const OpCall& c, Term x) {
  Integers axes;
  for (int64_t dim = 0; dim < c.rank(0); ++dim) {
    if ((op.mask(name, c.rank(0)) >> dim & 1) != 0) axes.push_back(dim);
  }
  return axes.empty() ? x : reduce(name, x, axes, op.keepdim);
}

/// The first input, in the dtype that the result is worked out in.
Term widened(const OpCall& c) { return for_arithmetic(cast(c[0], c.result().dtype())); }

Term located(const char* name, const Reduce& op, const OpCall& c) {
  const Term x = for_arithmetic(c[0]);
  if (op.dims.size() == 1 && c.rank(0) > 0)
    return node(name, {x}, {{"axis", op.dims[0]}, {"keepdims", int64_t{op.keepdim}}}, kInt64);
  if (op.dims.size() > 1) throw NoTranslation{"over several dimensions"};
  return reshape(node(name, {reshape(x, Shape{c.like(0).sym_numel()})}, {}, kInt64),
                 sizes_of(c.result()));
}

Term along_last(const char* name, const OpCall& c) {
  const Term x = for_arithmetic(c[0]);
  return c.rank(0) > 0 ? node(name, {x}) : reshape(node(name, {unsqueeze(x, {0})}), {});
}

}  // namespace

void add_reductions(Exporters& table) {
  using C = const OpCall&;
  table.add<SumOp>([](const Reduce& op, C c) { return reduced("ReduceSum", op, c, widened(c)); });
  table.add<ProdOp>([](const Reduce& op, C c) { return reduced("ReduceProd", op, c, widened(c)); });
  table.add<AmaxOp>([](const Reduce& op, C c) { return reduced("ReduceMax", op, c, widened(c)); });
  table.add<AminOp>([](const Reduce& op, C c) { return reduced("ReduceMin", op, c, widened(c)); });
  table.add<NansumOp>([](const Reduce& op, C c) {
    const Term x = widened(c);
    return reduced("ReduceSum", op, c, choose(node("IsNaN", {x}, {}, kBool), like(x, 0), x));
  });
  table.add<SumSquaresOp>([](const Reduce& op, C c) {
    const Term x = widened(c);
    return reduced("ReduceSum", op, c, node("Mul", {x, x}));
  });
  table.add<ArgmaxOp>([](const Reduce& op, C c) { return located("ArgMax", op, c); });
  table.add<ArgminOp>([](const Reduce& op, C c) { return located("ArgMin", op, c); });
  table.add<SoftmaxOp>([](SoftmaxOp, C c) { return along_last("Softmax", c); });
  table.add<LogSoftmaxOp>([](LogSoftmaxOp, C c) { return along_last("LogSoftmax", c); });
  table.add<CumsumOp>([](const CumsumOp& op, C c) {
    return node("CumSum", {widened(c), scalar(c.b, op.dim)}, {{"reverse", int64_t{op.reverse}}});
  });
  table.add<CumprodOp>([](const CumprodOp& op, C c) {
    c.need_opset(26);
    return node("CumProd", {widened(c), scalar(c.b, op.dim)});
  });
}

}  // namespace keen::detail::onnx
