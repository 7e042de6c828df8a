#include <keen/onnx/export/op_call.h>
#include <keen/ops/creation.h>
#include <keen/ops/primitives/creation.h>
#include <keen/ops/primitives/random.h>

namespace keen::detail::onnx {
namespace {

Term filled(Builder& b, DimSpan shape, Scalar value, Dtype dtype) {
  if (shape.empty() || value.is_symbolic() || dtype == kBFloat16)
    return shape.empty() ? b.number(value, dtype) : expand(b.number(value, dtype), shape);
  return node("ConstantOfShape", {b.sizes(shape)}, {{"value", full({1}, value, dtype)}}, dtype);
}

/// The runtime's own generator draws them.
Term uniform(Builder& b, DimSpan shape, double low, double high, Dtype dtype) {
  return node("RandomUniformLike", {filled(b, shape, 0, info(dtype).compute)},
              {{"low", low}, {"high", high}});
}

Term arange(const ArangeOp& op, const OpCall& c) {
  const Dtype dtype =
      op.start.is_floating_point() || op.step.is_floating_point() ? kFloat64 : kInt64;
  const auto is = [](Scalar value, double number) {
    return !value.is_symbolic() && value.to<double>() == number;
  };
  Term counts = cast(count_to(c.b, op.count), dtype);
  if (!is(op.step, 1)) counts = counts * like(counts, op.step);
  return is(op.start, 0) ? counts : counts + like(counts, op.start);
}

}  // namespace

void add_creation(Exporters& table) {
  using C = const OpCall&;
  table.add<EmptyOp>([](const EmptyOp& op, C c) { return filled(c.b, op.shape, 0, op.dtype); });
  table.add<FullOp>(
      [](const FullOp& op, C c) { return filled(c.b, op.shape, op.value, op.dtype); });
  table.add<ArangeOp>(&arange);
  table.add<UniformOp>(
      [](const UniformOp& op, C c) { return uniform(c.b, op.shape, op.from, op.to, op.dtype); });
  table.add<NormalOp>([](const NormalOp& op, C c) {
    return node("RandomNormalLike", {filled(c.b, op.shape, 0, info(op.dtype).compute)},
                {{"mean", op.mean}, {"scale", op.deviation}});
  });
  table.add<RandintOp>([](const RandintOp& op, C c) {
    const double span = static_cast<double>(op.high) - static_cast<double>(op.low);
    if (span > 0x1p53) throw NoTranslation{"of more than 2^53 values"};
    const Term unit = uniform(c.b, op.shape, 0, 1, kFloat64);
    return cast(unit * like(unit, span), kInt64) + scalar(c.b, op.low);
  });
  table.add<RandpermOp>([](const RandpermOp& op, C c) {
    const Term keys = uniform(c.b, Shape{op.count}, 0, 1, kFloat64);
    return c.b.nodes("TopK", {keys, c.b.sizes(Shape{op.count})}, {}, {kFloat64, kInt64})[1];
  });
}

}  // namespace keen::detail::onnx
