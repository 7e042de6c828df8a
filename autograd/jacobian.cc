#include <keen/autograd/jacobian.h>

#include <keen/autograd/grad.h>
#include <keen/dispatch/modes.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/primitives/checks.h>

namespace keen {
namespace {

using detail::as_op;
using Tensors = std::vector<Tensor>;

/// The function at the inputs, each under a node of its own: the same tensor may be given twice, or
/// be captured as well.
struct Evaluation {
  Evaluation(const char* op, const FunctionOfSeveral& function, const Tensors& point,
             const JacobianOptions& options)
      : create_graph(options.create_graph) {
    as_op(op, [&] {
      for (const Tensor& x : point) {
        inputs.push_back(create_graph && x.requires_grad() ? x.view_as(x)
                                                           : x.detach().requires_grad_());
      }
    });
    output = function(inputs);
    as_op(op, [&] { detail::check_floating(op, output.dtype()); });
  }

  Tensor finished(const Tensor& result) const { return create_graph ? result : result.detach(); }

  const AutoGradMode recording{true};
  bool create_graph;
  Tensors inputs;
  Tensor output;
};

/// The sum of each of `v` times the Jacobian of its output.
Tensors pull_back(const char* op, const Tensors& outputs, const Tensors& inputs, const Tensors& v,
                  bool create_graph) {
  GradOptions options{.retain_graph = true, .create_graph = create_graph, .allow_unused = true};
  Tensors recorded;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (v[i].defined()) detail::check_shape(op, "vector", v[i], outputs[i].sym_sizes());
    if (!outputs[i].requires_grad()) continue;
    recorded.push_back(outputs[i]);
    options.grad_outputs.push_back(v[i]);
  }
  Tensors gradients = as_op(op, [&] { return grad(recorded, inputs, options); });
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(inputs[i]);
  }
  return gradients;
}

Tensors jacobians_of(const char* op, const Tensor& output, const Tensors& inputs,
                     bool create_graph) {
  std::vector<Tensors> rows(inputs.size());
  for (int64_t element = 0; element < output.numel(); ++element) {
    const Tensor unit = output.new_zeros({output.numel()});
    unit[element] = 1;
    const Tensors gradients = pull_back(op, {output}, inputs, {unit.view_as(output)}, create_graph);
    for (size_t i = 0; i < inputs.size(); ++i) rows[i].push_back(gradients[i]);
  }
  Tensors jacobians;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = output.sym_sizes();
    for (const Dim size : inputs[i].sym_sizes()) shape.push_back(size);
    jacobians.push_back(rows[i].empty() ? inputs[i].new_zeros(shape)
                                        : stack(rows[i]).reshape(shape));
  }
  return jacobians;
}

/// The recorded gradients of a function with one element.
Tensors slopes_of(const char* op, const Evaluation& at) {
  if (at.output.sym_numel() != 1) {
    detail::fail(ErrorKind::kShape, op,
                 "the function must return one element, but returned the shape {}",
                 at.output.sym_sizes());
  }
  return pull_back(op, {at.output}, at.inputs, {Tensor()}, /*create_graph=*/true);
}

FunctionOfSeveral of_first(const FunctionOfOne& function) {
  return [&function](const Tensors& inputs) { return function(inputs[0]); };
}

}  // namespace

Tensors jacobian(const FunctionOfSeveral& function, const Tensors& inputs,
                 const JacobianOptions& options) {
  const Evaluation at("jacobian", function, inputs, options);
  return jacobians_of("jacobian", at.output, at.inputs, options.create_graph);
}

std::vector<Tensors> hessian(const FunctionOfSeveral& function, const Tensors& inputs,
                             const JacobianOptions& options) {
  const Evaluation at("hessian", function, inputs, options);
  std::vector<Tensors> blocks;
  for (const Tensor& slope : slopes_of("hessian", at)) {
    blocks.push_back(jacobians_of("hessian", slope, at.inputs, options.create_graph));
  }
  return blocks;
}

OutputAndProducts vjp(const FunctionOfSeveral& function, const Tensors& inputs, const Tensor& v,
                      const JacobianOptions& options) {
  const Evaluation at("vjp", function, inputs, options);
  return {at.finished(at.output),
          pull_back("vjp", {at.output}, at.inputs, {v}, options.create_graph)};
}

OutputAndProduct jvp(const FunctionOfSeveral& function, const Tensors& inputs, const Tensors& v,
                     const JacobianOptions& options) {
  if (v.size() != inputs.size()) {
    detail::fail(ErrorKind::kValue, "jvp", "there are {} inputs but {} vectors", inputs.size(),
                 v.size());
  }
  const Evaluation at("jvp", function, inputs, options);
  // u times the Jacobian is linear in u, and its Jacobian is the transpose of the function's.
  const Tensor u = zeros_like(at.output).requires_grad_();
  const Tensors pulled = pull_back("jvp", {at.output}, at.inputs, {u}, /*create_graph=*/true);
  return {at.finished(at.output), pull_back("jvp", pulled, {u}, v, options.create_graph)[0]};
}

OutputAndProduct hvp(const FunctionOfOne& function, const Tensor& x, const Tensor& v,
                     const JacobianOptions& options) {
  const Evaluation at("hvp", of_first(function), {x}, options);
  return {at.finished(at.output),
          pull_back("hvp", slopes_of("hvp", at), at.inputs, {v}, options.create_graph)[0]};
}

Tensor jacobian(const FunctionOfOne& function, const Tensor& x, const JacobianOptions& options) {
  return jacobian(of_first(function), Tensors{x}, options)[0];
}

Tensor hessian(const FunctionOfOne& function, const Tensor& x, const JacobianOptions& options) {
  return hessian(of_first(function), Tensors{x}, options)[0][0];
}

OutputAndProduct vjp(const FunctionOfOne& function, const Tensor& x, const Tensor& v,
                     const JacobianOptions& options) {
  auto [output, products] = vjp(of_first(function), Tensors{x}, v, options);
  return {std::move(output), std::move(products[0])};
}

OutputAndProduct jvp(const FunctionOfOne& function, const Tensor& x, const Tensor& v,
                     const JacobianOptions& options) {
  return jvp(of_first(function), Tensors{x}, Tensors{v}, options);
}

}  // namespace keen
