#pragma once

// Derivatives of a function at a point. The inputs need not require a gradient, and no tensor's
// grad() changes. Where the output does not depend on an input, its derivative is zeros.

#include <keen/core/tensor.h>

#include <functional>
#include <vector>

namespace keen {

struct JacobianOptions {
  /// Records the computation, so that the results can be differentiated.
  bool create_graph = false;
};

/// What can be differentiated: a function of one tensor, or of several.
using FunctionOfOne = std::function<Tensor(const Tensor&)>;
using FunctionOfSeveral = std::function<Tensor(const std::vector<Tensor>&)>;

/// A function's value, and the product of a derivative with a vector.
struct OutputAndProduct {
  Tensor output;
  Tensor product;
};

/// The same with one product for each input.
struct OutputAndProducts {
  Tensor output;
  std::vector<Tensor> products;
};

/// The derivative of each element of the output by each of x, with the output's dimensions first.
/// It takes one backward pass for each element of the output.
Tensor jacobian(const FunctionOfOne& function, const Tensor& x,
                const JacobianOptions& options = {});
std::vector<Tensor> jacobian(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs,
                             const JacobianOptions& options = {});

/// The second derivatives of a function with one element. For several inputs, result[i][j] has the
/// dimensions of input i and then those of input j.
Tensor hessian(const FunctionOfOne& function, const Tensor& x, const JacobianOptions& options = {});
std::vector<std::vector<Tensor>> hessian(const FunctionOfSeveral& function,
                                         const std::vector<Tensor>& inputs,
                                         const JacobianOptions& options = {});

/// v times the Jacobian, in one backward pass. `v` has the output's shape, and may be left out for
/// an output with one element.
OutputAndProduct vjp(const FunctionOfOne& function, const Tensor& x, const Tensor& v = {},
                     const JacobianOptions& options = {});
OutputAndProducts vjp(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs,
                      const Tensor& v = {}, const JacobianOptions& options = {});

/// The Jacobian times v, which has the shape of x: the derivative in that direction. It takes two
/// backward passes, so a custom function's backward() must itself be differentiable.
OutputAndProduct jvp(const FunctionOfOne& function, const Tensor& x, const Tensor& v,
                     const JacobianOptions& options = {});
OutputAndProduct jvp(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs,
                     const std::vector<Tensor>& v, const JacobianOptions& options = {});

/// The Hessian of a function with one element times v, without forming the Hessian.
OutputAndProduct hvp(const FunctionOfOne& function, const Tensor& x, const Tensor& v,
                     const JacobianOptions& options = {});

namespace autograd {
using keen::hessian;
using keen::hvp;
using keen::jacobian;
using keen::jvp;
using keen::vjp;
}  // namespace autograd
}  // namespace keen
