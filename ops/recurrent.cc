#include <keen/ops/recurrent.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/matmul.h>
#include <keen/ops/primitives/recurrent.h>

namespace keen::detail {
namespace {

using Tensors = std::vector<Tensor>;

/// One step of the whole batch, in ops that have every derivative.
struct TensorStep {
  Tensors& operator[](Row row) { return rows.at(static_cast<size_t>(row)); }
  Tensor get(Row row, size_t part) { return (*this)[row][part]; }
  void put(Row row, size_t part, const Tensor& value) {
    if ((*this)[row].size() <= part) (*this)[row].resize(part + 1);
    (*this)[row][part] = value;
  }
  Tensor zero() { return zeros_like(get(Row::kState, 0)); }
  Tensor one() { return ones_like(get(Row::kState, 0)); }
  static Tensor sigmoid(const Tensor& x) { return x.sigmoid(); }
  static Tensor tanh(const Tensor& x) { return x.tanh(); }
  static Tensor if_positive(const Tensor& x, const Tensor& y) { return where(x <= 0, 0, y); }

  std::array<Tensors, kRowKinds> rows;
};

struct Gradients {
  Tensor x;
  Tensor recurrent;
  Tensor states;
  /// What the weight multiplied at each step.
  Tensor earlier_outputs;
};

/// Runs the sequence again, and then back.
template <class Kind>
Gradients composed_gradients(Backward& b, const Tensor& outputs_grad, const Tensor& states_grad,
                             bool reverse) {
  const Tensor& weight = b.input(1);
  const int64_t count = b.input(0).size(0);
  const auto time_of = [&](int64_t step) { return reverse ? count - 1 - step : step; };
  const auto is_active = [&](int64_t t) { return (b.input(4) > t).unsqueeze(1); };
  const auto gates_of = [](const Tensor& x) { return x.tensor_split(Kind::kGates, 1); };

  std::vector<TensorStep> steps(count);
  Tensors states = b.input(3).unbind();
  for (int64_t step = 0; step < count; ++step) {
    const int64_t t = time_of(step);
    TensorStep& io = steps[t];
    io[Row::kInput] = gates_of(where(is_active(t), b.input(0)[t], 0));
    io[Row::kRecurrent] = gates_of(linear(states[0], weight, b.input(2)));
    io[Row::kState] = states;
    Kind::forward(io);
    for (size_t s = 0; s < states.size(); ++s) {
      std::swap(states[s], io[Row::kState][s]);
      states[s] = where(is_active(t), states[s], io[Row::kState][s]);
    }
  }

  Tensors x(count);
  Tensors recurrent(count);
  Tensors earlier(count);
  Tensors pull = states_grad.unbind();
  for (int64_t step = count - 1; step >= 0; --step) {
    const int64_t t = time_of(step);
    const Tensor active = is_active(t);
    TensorStep& io = steps[t];
    io[Row::kStateGrad] = pull;
    io[Row::kStateGrad][0] = pull[0] + outputs_grad[t];
    Kind::backward(io);
    x[t] = where(active, cat(io[Row::kInputGrad], 1), 0);
    recurrent[t] =
        io[Row::kRecurrentGrad].empty() ? x[t] : where(active, cat(io[Row::kRecurrentGrad], 1), 0);
    earlier[t] = io[Row::kState][0];
    for (size_t s = 0; s < pull.size(); ++s)
      pull[s] = where(active, io[Row::kStateGrad][s], pull[s]);
    pull[0] = pull[0].addmm(recurrent[t], weight);
  }
  return {stack(x), stack(recurrent), stack(pull), stack(earlier)};
}

}  // namespace

void RecurrentOp::derive(Backward& b) const {
  const DimSpan sizes = b.input_sizes(0);
  const Dim hidden = b.input_sizes(1)[1];
  const auto grad_or_zeros = [&](size_t i, const Shape& shape) {
    return b.grad(i).defined() ? b.grad(i) : zeros(shape, b.input(1).options());
  };
  const Tensor outputs_grad = grad_or_zeros(0, {sizes[0], sizes[1], hidden});
  const Tensor states_grad = grad_or_zeros(2, b.input_sizes(3));

  Gradients found;
  if (same(sizes[0], 0) || (keeps && !is_grad_enabled())) {
    const auto [x, recurrent, states] = call(RecurrentGradOp{*this}, outputs_grad, states_grad,
                                             b.result(1), b.input(1), b.input(4));
    found = {x, cell == kGruCell ? recurrent : x, states,
             b.result(1).narrow(0, 0, sizes[0]).narrow(2, 0, hidden)};
  } else {
    found = with_cell(cell, [&]<class Kind>(Kind) {
      return composed_gradients<Kind>(b, outputs_grad, states_grad, reverse);
    });
  }
  const Dim rows = sizes[0] * sizes[1];
  const Tensor recurrent = reshaped(found.recurrent, {rows, sizes[2]});
  if (b.needs(1)) b.set(1, recurrent.t().mm(reshaped(found.earlier_outputs, {rows, hidden})));
  if (b.needs(2)) b.set(2, recurrent.sum(0));
  b.set(3, std::move(found.states));
  b.set(0, std::move(found.x));
}

Sequence recurrent(Cell cell, const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const Tensor& states, const Tensor& lengths, bool reverse) {
  if (autocasts()) {
    // The kernel computes in float32, so rounding the weight or the states would gain nothing.
    const Dtype dtype = x.dtype();
    const Sequence wide = widening(recurrent, cell, x, weight, bias, states, lengths, reverse);
    return {wide.outputs.to(dtype), wide.states.to(dtype)};
  }
  constexpr const char* kOp = RecurrentOp::kName;
  check_floating(kOp, x.dtype());
  check_rank(kOp, "input", x, 3);
  check_same_dtype(kOp, x, weight, bias.defined() ? bias : x, states);
  const Dtype wide = without_narrowing(x.dtype());
  const Tensor offsets =
      bias.defined() ? bias.to(wide) : zeros({x.sym_size(2)}, {wide, x.device()});
  const Tensor ends = lengths.defined() ? as_indices(kOp, lengths).to(x.device())
                                        : full({x.sym_size(1)}, INT64_MAX, {kInt64, x.device()});
  const bool keeps = is_grad_enabled() && (x.requires_grad() || weight.requires_grad() ||
                                           offsets.requires_grad() || states.requires_grad());
  const auto results = call(RecurrentOp{{cell, reverse, keeps}}, x.to(wide), weight.to(wide),
                            offsets, states.to(wide), ends);
  return {results[0].to(x.dtype()), results[2].to(x.dtype())};
}

}  // namespace keen::detail
