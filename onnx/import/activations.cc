#include <keen/onnx/import/node_call.h>
#include <keen/ops/activations.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/activations.h>
#include <keen/ops/random.h>
#include <keen/ops/softmax.h>

namespace keen::detail::onnx {
namespace {

/// Before opset 13, these work on all the dimensions from the axis on, as one.
Translate along_axis(Tensor (*op)(const Tensor&, int64_t)) {
  return [op](const NodeCall& c) {
    const Tensor x = c[0];
    const int64_t axis = c.axis(x.dim());
    if (c.opset() >= 13 || axis == x.dim() - 1) return op(x, axis);
    return op(x.flatten(axis), axis).reshape(x.sym_sizes());
  };
}

Tensor hardmax(const Tensor& x, int64_t axis) {
  return zeros_like(x).scatter(axis, x.argmax(axis, true), 1);
}

Tensors dropout(const NodeCall& c) {
  const Tensor x = c[0];
  // With no input for it, the op is never in training.
  c.accept("ratio");
  c.accept("seed");
  const bool trains = c.is_given(2) && c.integer_in(2) != 0;
  const double ratio = !trains ? 0 : c.is_given(1) ? c.real_in(1) : 0.5;
  // Opset 9 has the mask in the dtype of x.
  const Dtype mask = c.opset() < 10 ? x.dtype() : kBool;
  if (ratio == 0) return {x, c.wants(1) ? ones_like(x, mask) : Tensor()};
  if (!(ratio > 0 && ratio < 1)) c.refuse("expected a ratio from 0 to below 1, but got {}", ratio);
  if (c.has("seed"))
    c.refuse("the attribute seed is not supported; manual_seed() repeats Keen's draws");
  const Tensor kept = rand_like(x, kFloat32) >= ratio;
  return {x * kept / (1 - ratio), kept};
}

}  // namespace

void add_activations(Importers& table) {
  using C = const NodeCall&;
  table.add("Relu", [](C c) { return relu(c[0]); });
  table.add("Sigmoid", [](C c) { return sigmoid(c[0]); });
  table.add("Softsign", [](C c) { return softsign(c[0]); });
  table.add("Softplus", [](C c) { return softplus(c[0], 1, 40); });
  table.add("Mish", [](C c) { return mish(c[0]); });
  table.add("HardSwish", [](C c) { return hardswish(c[0]); });
  table.add("HardSigmoid",
            [](C c) { return clamp(c[0] * c.real("alpha") + c.real("beta"), 0, 1); });
  table.add("LeakyRelu", [](C c) { return leaky_relu(c[0], c.real("alpha")); });
  table.add("PRelu", [](C c) {
    return c[0].is_floating_point() ? apply<LeakyReluOp>(c[0], c[1])
                                    : where(c[0] > 0, c[0], c[0] * c[1]);
  });
  table.add("Elu", [](C c) { return elu(c[0], c.real("alpha")); });
  table.add("Selu", [](C c) { return apply<EluOp>(c[0], c.real("alpha"), c.real("gamma")); });
  table.add("Gelu", [](C c) {
    return gelu(c[0], c.choice("approximate", {"none", "tanh"}) == 0 ? "none" : "tanh");
  });
  table.add("Softmax", along_axis([](const Tensor& x, int64_t axis) { return softmax(x, axis); }));
  table.add("LogSoftmax",
            along_axis([](const Tensor& x, int64_t axis) { return log_softmax(x, axis); }));
  table.add("Hardmax", along_axis(&hardmax));
  table.add_unfolded("Dropout", &dropout);
}

}  // namespace keen::detail::onnx
