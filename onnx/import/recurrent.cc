#include <keen/onnx/import/node_call.h>
#include <keen/ops/activations.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/matmul.h>
#include <keen/ops/recurrent.h>

namespace keen::detail::onnx {
namespace {

using Names = std::vector<std::string>;
using Activation = std::function<Tensor(const Tensor&)>;

/// Hands out a node's activations in order, each with the settings that it takes.
class Activations {
 public:
  explicit Activations(const NodeCall& c) : c_(c) {}

  Activation next(const std::string& name) {
    using X = const Tensor&;
    if (name == "Relu") return [](X x) { return relu(x); };
    if (name == "Tanh") return [](X x) { return tanh(x); };
    if (name == "Sigmoid") return [](X x) { return sigmoid(x); };
    if (name == "Softsign") return [](X x) { return softsign(x); };
    if (name == "Softplus") return [](X x) { return softplus(x); };
    if (name == "LeakyRelu") return [a = alpha(0.01)](X x) { return leaky_relu(x, a); };
    if (name == "ThresholdedRelu") return [a = alpha(1)](X x) { return threshold(x, a, 0); };
    if (name == "Elu") return [a = alpha(1)](X x) { return elu(x, a); };
    if (name == "Affine") return [a = alpha(1), b = beta(0)](X x) { return x * a + b; };
    if (name == "ScaledTanh") return [a = alpha(1), b = beta(1)](X x) { return tanh(x * b) * a; };
    if (name == "HardSigmoid")
      return [a = alpha(0.2), b = beta(0.5)](X x) { return clamp(x * a + b, 0, 1); };
    c_.refuse("the activation {} is not supported", name);
  }

 private:
  double take(const char* name, size_t& taken, double otherwise) const {
    if (!c_.has(name) || taken >= c_.get<std::vector<double>>(name).size()) return otherwise;
    return c_.get<std::vector<double>>(name)[taken++];
  }
  double alpha(double otherwise) { return take("activation_alpha", alphas_, otherwise); }
  double beta(double otherwise) { return take("activation_beta", betas_, otherwise); }

  const NodeCall& c_;
  size_t alphas_ = 0;
  size_t betas_ = 0;
};

/// One direction of a layer, with its gates in Keen's order.
struct Direction {
  /// The input's share of each gate, at every step.
  Tensor gates;
  Tensor weight;
  Tensor bias;
  Tensor states;
  Tensor lengths;
  bool reverses;
  Tensor peepholes;
  std::vector<Activation> activations = {};
};

/// The next states, in plain ops: for the forms that Keen's kernel does not have.
Tensors step(const NodeCall& c, Cell cell, const Direction& d, const Tensor& input,
             const Tensors& states) {
  const auto activate = [&](size_t which, const Tensor& sum) {
    return d.activations[which](c.has("clip") ? clamp(sum, -c.real("clip"), c.real("clip")) : sum);
  };
  const Tensor& h = states[0];
  const Tensor recalled = linear(h, d.weight, d.bias);
  if (cell == kTanhCell) return {activate(0, input + recalled)};
  if (cell == kGruCell) {
    const Tensors sums = (input + recalled).chunk(3, 1);
    const Tensor reset = activate(0, sums[0]);
    const Tensor past = c.flag("linear_before_reset")
                            ? reset * recalled.chunk(3, 1)[2]
                            : linear(reset * h, d.weight.chunk(3)[2], d.bias.chunk(3)[2]);
    return {lerp(activate(1, input.chunk(3, 1)[2] + past), h, activate(0, sums[1]))};
  }
  const Tensors sums = (input + recalled).chunk(4, 1);
  const auto gate = [&](size_t which, size_t peephole, const Tensor& memory) {
    return activate(0, d.peepholes.defined()
                           ? sums[which] + d.peepholes.chunk(3).at(peephole) * memory
                           : sums[which]);
  };
  const Tensor admitted = gate(0, 0, states[1]);
  const Tensor kept = c.flag("input_forget") ? 1 - admitted : gate(1, 2, states[1]);
  const Tensor memory = kept * states[1] + admitted * activate(1, sums[2]);
  return {gate(3, 1, memory) * d.activations[2](memory), memory};
}

Sequence step_by_step(const NodeCall& c, Cell cell, const Direction& d) {
  const int64_t count = d.gates.size(0);
  Tensors states = d.states.unbind();
  Tensors outputs(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t t = d.reverses ? count - 1 - i : i;
    const Tensors next = step(c, cell, d, d.gates[t], states);
    const Tensor is_active =
        d.lengths.defined() ? (d.lengths > t).unsqueeze(1) : ones({}, c.options(kBool));
    for (size_t s = 0; s < states.size(); ++s) states[s] = where(is_active, next[s], states[s]);
    outputs[t] = where(is_active, next[0], 0);
  }
  return {stack(outputs), stack(states)};
}

/// Another rank would broadcast in step(), whose gates would then not be where it looks for them.
void check_ranks(const NodeCall& c) {
  constexpr std::array<int64_t, 8> kRanks{3, 3, 3, 2, 1, 3, 3, 2};
  for (size_t i = 0; i < kRanks.size(); ++i) {
    if (const Tensor& x = c.value(i).tensor; x.defined() && x.dim() != kRanks[i])
      c.refuse("its input {} must have {} dimensions, but is {}", i, kRanks[i], x.sym_sizes());
  }
}

/// `order` has, for each of Keen's gates, its place among ONNX's.
Tensors run_layer(const NodeCall& c, Cell cell, const Integers& order, const Names& usual) {
  check_ranks(c);
  const bool is_batch_first = c.flag("layout");
  const auto time_first = [&](const Tensor& x) { return is_batch_first ? x.transpose(0, 1) : x; };
  const auto reordered = [&](const Tensor& x) {
    const Tensors parts = x.unflatten(0, {std::ssize(order), -1}).unbind();
    Tensors gates;
    for (const int64_t place : order) gates.push_back(parts[place]);
    return cat(gates);
  };
  const Tensor x = time_first(c[0]);
  const Dim hidden = c[2].sym_size(2);
  if (c.integer("hidden_size", hidden.value()) != hidden)
    c.refuse("its hidden_size is not that of R, {}", hidden);
  const size_t way = c.choice("direction", {"forward", "reverse", "bidirectional"});
  Activations activations(c);
  Tensors outputs;
  Tensors lasts;
  for (int64_t i = 0; i < (way == 2 ? 2 : 1); ++i) {
    const Tensor biases = (c.is_given(3) ? c[3][i] : x.new_zeros({2 * std::ssize(order) * hidden}))
                              .unflatten(0, {2, -1});
    Tensors firsts;
    for (size_t input = 5; input <= (cell == kLstmCell ? 6U : 5U); ++input)
      firsts.push_back(c.is_given(input) ? time_first(c[input])[i]
                                         : x.new_zeros({x.sym_size(1), hidden}));
    Direction d{linear(x, reordered(c[1][i]), reordered(biases[0])),
                reordered(c[2][i]),
                reordered(biases[1]),
                stack(firsts),
                c[4],
                way == 1 || i == 1,
                c.is_given(7) ? c[7][i] : Tensor()};
    Names names = usual;
    for (size_t n = 0; n < names.size(); ++n) {
      if (c.has("activations")) names[n] = c.get<Names>("activations").at(i * names.size() + n);
      d.activations.push_back(activations.next(names[n]));
    }
    const bool is_relu = names == Names{"Relu"};
    const bool has_kernel = (names == usual || is_relu) && !c.has("clip") &&
                            !c.flag("input_forget") && !c.is_given(7) &&
                            (cell != kGruCell || c.flag("linear_before_reset"));
    const Sequence result = has_kernel ? recurrent(is_relu ? kReluCell : cell, d.gates, d.weight,
                                                   d.bias, d.states, d.lengths, d.reverses)
                                       : step_by_step(c, cell, d);
    outputs.push_back(result.outputs);
    lasts.push_back(result.states);
  }
  // No activation may have needed them, nor any step.
  for (const char* name :
       {"activation_alpha", "activation_beta", "input_forget", "linear_before_reset"})
    c.accept(name);
  Tensors results{is_batch_first ? stack(outputs, 2).transpose(0, 1) : stack(outputs, 1)};
  for (const Tensor& last : stack(lasts, 1).unbind()) results.push_back(time_first(last));
  return results;
}

}  // namespace

void add_recurrent(Importers& table) {
  using C = const NodeCall&;
  table.add("RNN", [](C c) { return run_layer(c, kTanhCell, {0}, {"Tanh"}); });
  table.add("GRU", [](C c) { return run_layer(c, kGruCell, {1, 0, 2}, {"Sigmoid", "Tanh"}); });
  table.add("LSTM",
            [](C c) { return run_layer(c, kLstmCell, {0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"}); });
}

}  // namespace keen::detail::onnx
