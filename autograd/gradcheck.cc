#include <keen/autograd/gradcheck.h>

#include <keen/autograd/grad.h>
#include <keen/core/fail.h>
#include <keen/dispatch/modes.h>
#include <keen/ops/copies.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>

#include <cmath>

namespace keen {
namespace {

using detail::fail;

/// Row-major copies, of which those that require a gradient are leaves.
std::vector<Tensor> fresh_leaves(const std::vector<Tensor>& inputs) {
  std::vector<Tensor> copies;
  bool any = false;
  for (const Tensor& input : inputs) {
    if (input.requires_grad() && input.dtype() != kFloat64) {
      fail(ErrorKind::kDtype, "gradcheck", "input {} is {}, but finite differences need float64",
           copies.size(), input.dtype());
    }
    any = any || input.requires_grad();
    copies.push_back(empty_like(input).copy_(input.detach()).requires_grad_(input.requires_grad()));
  }
  if (!any) fail(ErrorKind::kValue, "gradcheck", "no input requires a gradient");
  return copies;
}

/// For each element of `output`, its gradient for `input`.
std::vector<std::vector<double>> jacobian_rows(const Tensor& output, const Tensor& input) {
  std::vector<std::vector<double>> rows(output.numel(), std::vector<double>(input.numel()));
  for (int64_t i = 0; i < output.numel() && output.requires_grad(); ++i) {
    const Tensor unit = zeros_like(output);
    unit.view({-1})[i] = 1;
    const Tensor row = grad(
        output, {input}, {.grad_outputs = {unit}, .retain_graph = true, .allow_unused = true})[0];
    if (row.defined()) rows[i] = row.to_vector<double>();
  }
  return rows;
}

}  // namespace

bool gradcheck(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs,
               const GradcheckOptions& options) {
  const AutoGradMode recording(true);
  const std::vector<Tensor> leaves = fresh_leaves(inputs);
  for (size_t input = 0; input < leaves.size(); ++input) {
    if (!leaves[input].requires_grad()) continue;
    const auto rows = jacobian_rows(function(leaves), leaves[input]);
    const Tensor values = leaves[input].detach().flatten();
    for (int64_t j = 0; j < leaves[input].numel(); ++j) {
      const double centre = values[j].item<double>();
      values[j] = centre + options.eps;
      const std::vector<double> above = function(leaves).to_vector<double>();
      values[j] = centre - options.eps;
      const std::vector<double> below = function(leaves).to_vector<double>();
      values[j] = centre;
      for (size_t i = 0; i < rows.size(); ++i) {
        const double slope = (above.at(i) - below.at(i)) / (2 * options.eps);
        if (std::abs(rows[i][j] - slope) <= options.atol + options.rtol * std::abs(slope)) continue;
        fail(ErrorKind::kAutograd, "gradcheck",
             "the derivative of output element {} by element {} of input {} is {} on the tape, but "
             "{} "
             "by finite differences",
             i, j, input, rows[i][j], slope);
      }
    }
  }
  return true;
}

bool gradgradcheck(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs,
                   const GradcheckOptions& options) {
  const AutoGradMode recording(true);
  // The gradient that comes from above is one more input, with fixed and uneven values.
  std::vector<Tensor> extended = fresh_leaves(inputs);
  const Tensor output = function(extended);
  extended.push_back(cos(arange(output.numel(), kFloat64)).view(output.sizes()).requires_grad_());
  const auto derivative = [&](const std::vector<Tensor>& all) {
    const std::vector<Tensor> arguments(all.begin(), all.end() - 1);
    const Tensor result = function(arguments);
    std::vector<Tensor> pieces{zeros({0}, kFloat64)};
    for (const Tensor& argument : arguments) {
      if (!argument.requires_grad() || !result.requires_grad()) continue;
      const GradOptions through{
          .grad_outputs = {all.back()}, .create_graph = true, .allow_unused = true};
      const Tensor piece = grad(result, {argument}, through)[0];
      if (piece.defined()) pieces.push_back(piece.flatten());
    }
    return cat(pieces);
  };
  return detail::as_op("gradgradcheck", [&] { return gradcheck(derivative, extended, options); });
}

}  // namespace keen
