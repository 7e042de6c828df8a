#include <keen/onnx/export/op_call.h>
#include <keen/ops/primitives/attention.h>
#include <keen/ops/primitives/indexing.h>
#include <keen/ops/primitives/linalg.h>
#include <keen/ops/primitives/matmul.h>
#include <keen/ops/primitives/quantized.h>

namespace keen::detail::onnx {
namespace {

Term multiply(const MatmulOp& op, const OpCall& c) {
  Terms in;
  for (const Term input : c.inputs) in.push_back(for_arithmetic(input));
  if (c.rank(0) == 2 && c.result().is_floating_point())
    return node("Gemm", in,
                {{"transA", int64_t{op.transpose_a}}, {"transB", int64_t{op.transpose_b}}});
  const Integers swapped = c.rank(0) == 2 ? Integers{1, 0} : Integers{0, 2, 1};
  const Term product = node("MatMul", {op.transpose_a ? permute(in[0], swapped) : in[0],
                                       op.transpose_b ? permute(in[1], swapped) : in[1]});
  return in.size() > 2 ? product + in[2] : product;
}

/// Input i with each of its heads as often as the query has heads for it.
Term for_each_head(const OpCall& c, size_t i) {
  const DimSpan s = c.sizes(i);
  const Dim heads = c.sizes(0)[1];
  if (same(s[1], heads) || same(s[1], 1)) return c[i];
  return reshape(expand(unsqueeze(c[i], {2}), Shape{s[0], s[1], heads / s[1], s[2], s[3]}),
                 Shape{s[0], heads, s[2], s[3]});
}

Term attend(const AttentionOp& op, const OpCall& c) {
  if (op.dropout > 0) throw NoTranslation{"with dropout"};
  // The standard's op leaves open what a query gives that sees no key, and takes the root of its
  // scale.
  if (c.b.opset() >= 23 && !op.masked && op.scale > 0 && dtype_of(c[0]) == kFloat32)
    return node("Attention", c.inputs, {{"is_causal", int64_t{op.causal}}, {"scale", op.scale}});
  const Term hidden = like(c[0], -std::numeric_limits<double>::infinity());
  Term scores =
      node("MatMul", {c[0], permute(for_each_head(c, 1), {0, 1, 3, 2})}) * like(c[0], op.scale);
  if (op.masked) scores = scores + c[3];
  if (op.causal)
    scores = choose(count_to(c.b, c.sizes(1)[2]) <= unsqueeze(count_to(c.b, c.sizes(0)[2]), {1}),
                    scores, hidden);
  Term weights = node("Softmax", {scores});
  if (op.masked)
    weights =
        choose(equals(reduce("ReduceMax", scores, {3}, true), hidden), like(scores, 0), weights);
  return node("MatMul", {weights, for_each_head(c, 2)});
}

/// ONNX has none of the packed formats, so a weight is written with its values.
Term unpacked(const OpCall& c, size_t i, PackedRows rows, Dtype dtype) {
  const Tensor bytes = c.constant(i);
  if (!bytes.defined()) throw NoTranslation{"of bytes that are not a constant"};
  return c.b.constant(call(DequantizeOp{rows.format, rows.columns, dtype}, bytes));
}

Term unpack(const DequantizeOp& op, const OpCall& c) {
  const std::optional<OpCall> maker = c.maker(0);
  if (!maker) return unpacked(c, 0, op.rows(), op.dtype);
  const auto* picks = maker->instruction.as<IndexSelectOp>();
  if (picks == nullptr || picks->dim != 0 || picks->count != 1 || maker->rank(0) != 2 ||
      !same(maker->sizes(0)[1], op.rows().row_bytes()))
    return unpacked(c, 0, op.rows(), op.dtype);
  return node("Gather", {unpacked(*maker, 0, op.rows(), op.dtype), (*maker)[1]});
}

Term multiply_packed(const QuantizedMatmulOp& op, const OpCall& c) {
  Terms in{for_arithmetic(c[0])};
  in.push_back(unpacked(c, 1, op.rows(), dtype_of(in[0])));
  if (c.inputs.size() == 3) in.push_back(for_arithmetic(c[2]));
  return node("Gemm", in, {{"transB", int64_t{op.transpose_b}}});
}

}  // namespace

void add_products(Exporters& table) {
  using C = const OpCall&;
  table.add<MatmulOp>(&multiply);
  table.add<DequantizeOp>(&unpack);
  table.add<QuantizedMatmulOp>(&multiply_packed);
  table.add<AttentionOp>(&attend);
  table.add<DetOp>([](DetOp, C c) { return node("Det", {c[0]}); });
}

}  // namespace keen::detail::onnx
