#include <keen/onnx/export/op_call.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/primitives/creation.h>
#include <keen/ops/primitives/matmul.h>
#include <keen/ops/primitives/recurrent.h>

namespace keen::detail::onnx {
namespace {

/// Keen's gates along the first dimension in ONNX's order, under a new one for the direction.
Term reordered(Term x, const RecurrentOp& op, Dim hidden) {
  const Integers order = op.cell == kLstmCell  ? Integers{0, 3, 1, 2}
                         : op.cell == kGruCell ? Integers{1, 0, 2}
                                               : Integers{0};
  Builder& b = *x.builder;
  if (const Tensor value = b.value_of(x); value.defined())
    return b.constant(value.unflatten(0, {op.gates(), hidden})
                          .index_select(0, tensor(order))
                          .flatten(0, 1)
                          .unsqueeze(0));
  Terms parts;
  for (const int64_t gate : order) parts.push_back(slice(x, 0, gate * hidden, (gate + 1) * hidden));
  return unsqueeze(concat(parts, 0), {0});
}

Term side_by_side(Term first, Term second) {
  Builder& b = *first.builder;
  if (!b.value_of(first).defined() || !b.value_of(second).defined())
    return concat({first, second}, 1);
  return b.constant(cat({b.value_of(first), b.value_of(second)}, 1));
}

/// Keen's op takes the input's share of the gates, and ONNX's the input and its weights.
struct Projection {
  explicit Projection(const OpCall& c) {
    const DimSpan gates = c.sizes(0);
    const Dtype dtype = c.like(0).dtype();
    bias = c.b.constant(zeros({gates[2]}, dtype));
    const std::optional<OpCall> product = c.maker(0);
    const MatmulOp* op = product ? product->instruction.as<MatmulOp>() : nullptr;
    if (!product || op == nullptr || op->transpose_a || !op->transpose_b || product->rank(0) != 2 ||
        !same(product->sizes(1)[0], gates[2])) {
      x = c[0];
      weight = c.b.constant(eye(gates[2], dtype));
      return;
    }
    x = reshape((*product)[0], Shape{gates[0], gates[1], product->sizes(0)[1]});
    weight = (*product)[1];
    if (product->inputs.size() > 2) bias = (*product)[2];
  }

  Term x;
  Term weight;
  Term bias;
};

bool has_lengths(const OpCall& c) {
  const std::optional<OpCall> made = c.maker(4);
  const FullOp* op = made ? made->instruction.as<FullOp>() : nullptr;
  return op == nullptr || op->value.is_symbolic() || op->value.to<int64_t>() != INT64_MAX;
}

Terms run_layer(const RecurrentOp& op, const OpCall& c) {
  const Dim hidden = c.sizes(1)[1];
  const Projection input(c);
  // Runtimes differ on a sequence of no steps, so each gets one, whose results are then undone.
  const Term lengths =
      has_lengths(c)
          ? cast(node("Clip", {c[4], scalar(c.b, 1), scalar(c.b, c.sizes(0)[0])}), kInt32)
          : Term();
  Terms in{input.x, reordered(input.weight, op, hidden), reordered(c[1], op, hidden),
           side_by_side(reordered(input.bias, op, hidden), reordered(c[2], op, hidden)), lengths};
  for (int64_t state = 0; state < op.states(); ++state)
    in.push_back(slice(c[3], 0, state, state + 1));
  Attributes attributes{{"hidden_size", hidden.value()},
                        {"direction", op.reverse ? "reverse" : "forward"}};
  if (op.cell == kGruCell) attributes.push_back({"linear_before_reset", 1});
  if (op.cell == kReluCell) attributes.push_back({"activations", std::vector<std::string>{"Relu"}});
  const char* name = op.cell == kLstmCell ? "LSTM" : op.cell == kGruCell ? "GRU" : "RNN";
  const Terms out = c.b.nodes(name, in, attributes, std::vector(1 + op.states(), dtype_of(c[0])));
  const Term outputs = node("Squeeze", {out[0], c.b.integers({1})});
  const Term states = concat({out.begin() + 1, out.end()}, 0);
  if (!has_lengths(c)) return {outputs, {}, states};
  const Term has_steps = unsqueeze(like(c[4], 0) < c[4], {1});
  return {choose(has_steps, outputs, like(outputs, 0)), {}, choose(has_steps, states, c[3])};
}

}  // namespace

void add_recurrent(Exporters& table) { table.add<RecurrentOp>(&run_layer); }

}  // namespace keen::detail::onnx
