#pragma once

#include <keen/autograd/jacobian.h>
#include <keen/core/tensor.h>

#include <vector>

namespace keen {

struct GradcheckOptions {
  double eps = 1e-6;  ///< Half the width of a central difference.
  double atol = 1e-5;
  double rtol = 1e-3;
};

/// Compares every element of the Jacobian of `function` with a finite difference, for those
/// `inputs` that require a gradient, which must be float64. The function is given copies. Returns
/// true, or throws an Error that names the first element that differs.
bool gradcheck(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs,
               const GradcheckOptions& options = {});

/// The same for the derivative of `function`, and so for its second derivative.
bool gradgradcheck(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs,
                   const GradcheckOptions& options = {});

}  // namespace keen
