#include <keen/onnx/export/op_call.h>
#include <keen/ops/creation.h>
#include <keen/ops/primitives/normalization.h>

namespace keen::detail::onnx {
namespace {

/// Each norm has its weights in the dtype that it computes in.
Term widened(const OpCall& c) { return cast(c[0], info(c.like(0).dtype()).compute); }

Term normalize_layer(const LayerNormOp& op, const OpCall& c) {
  const Term x = widened(c);
  const Attributes attributes{{"axis", -op.rank}, {"epsilon", op.eps}};
  if (op.centered) return node("LayerNormalization", {x, c[1], c[2]}, attributes);
  // Its bias is zeros.
  if (c.b.opset() >= 23) return node("RMSNormalization", {x, c[1]}, attributes);
  Integers axes;
  for (int64_t axis = -op.rank; axis < 0; ++axis) axes.push_back(axis);
  return x /
         node("Sqrt",
              {reduce("ReduceMean", node("Pow", {x, like(x, 2)}), axes, true) + like(x, op.eps)}) *
         c[1];
}

Term normalize_groups(const GroupNormOp& op, const OpCall& c) {
  const Term x = widened(c);
  if (c.b.opset() >= 21)
    return node("GroupNormalization", {x, c[1], c[2]},
                {{"num_groups", op.groups}, {"epsilon", op.eps}});
  const Shape form = op.form(c.sizes(0));
  const Term groups = reshape(x, Shape{form[0], form[1], form[2] * form[3]});
  const Terms in{groups, c.b.constant(ones({op.groups}, dtype_of(x))),
                 c.b.constant(zeros({op.groups}, dtype_of(x)))};
  Shape channels = Shape::filled(c.rank(0) - 1, 1);
  channels[0] = c.sizes(0)[1];
  return reshape(node("InstanceNormalization", in, {{"epsilon", op.eps}}), c.sizes(0)) *
             reshape(c[1], channels) +
         reshape(c[2], channels);
}

Term moments(ChannelMomentsOp /*op*/, const OpCall& c) {
  const Term x = widened(c);
  Integers axes{0};
  for (int64_t axis = 2; axis < c.rank(0); ++axis) axes.push_back(axis);
  const Term mean = reduce("ReduceMean", x, axes, true);
  const Term centered = x - mean;
  return reshape(concat({mean, reduce("ReduceMean", centered * centered, axes, true)}, 0),
                 sizes_of(c.result()));
}

}  // namespace

void add_normalization(Exporters& table) {
  table.add<LayerNormOp>(&normalize_layer);
  table.add<GroupNormOp>(&normalize_groups);
  table.add<ChannelMomentsOp>(&moments);
  table.add<BatchNormOp>([](const BatchNormOp& op, const OpCall& c) {
    return node("BatchNormalization",
                {widened(c), c[1], c[2], select(c[3], 0, 0), select(c[3], 0, 1)},
                {{"epsilon", op.eps}});
  });
}

}  // namespace keen::detail::onnx
