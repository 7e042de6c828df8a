// The multiplications and additions of the ops that do many for each element, by the usual counts:
// those of the plain algorithm, whichever a kernel takes.

#include <keen/ops/primitives/attention.h>
#include <keen/ops/primitives/convolution.h>
#include <keen/ops/primitives/linalg.h>
#include <keen/ops/primitives/matmul.h>
#include <keen/ops/primitives/quantized.h>
#include <keen/ops/primitives/recurrent.h>

namespace keen::detail {
namespace {

/// Of a product in which each element of `y` is a sum of `terms`.
double of_sums(const Tensor& y, int64_t terms) {
  return 2 * static_cast<double>(y.numel()) * static_cast<double>(terms);
}

double of_convolution(const Tensor& y, const Tensor& weight) {
  return of_sums(y, weight.size(1) * weight.size(2) * weight.size(3));
}

/// It has so many products of the size of that with the keys, and of that with the values.
double of_attention(const Attention& op, const Tensor& query, const Tensor& value, int with_keys,
                    int with_values) {
  const auto scores =
      static_cast<double>(query.size(0) * query.size(1) * query.size(2) * value.size(2));
  return (op.causal ? 1 : 2) * scores *
         static_cast<double>(with_keys * query.size(3) + with_values * value.size(3));
}

}  // namespace

// NOLINTBEGIN(readability-convert-member-functions-to-static): describe() looks for members.

double MatmulOp::flops(Inputs inputs, const Tensor& result) const {
  return of_sums(result, inputs[0].size(transpose_a ? -2 : -1));
}

double QuantizedMatmulOp::flops(Inputs inputs, const Tensor& result) const {
  return of_sums(result, inputs[0].size(1));
}

double Conv2dOp::flops(Inputs inputs, const Tensor& result) const {
  return of_convolution(result, inputs[1]);
}
double Conv2dInputGradOp::flops(Inputs inputs, const Tensor& /*result*/) const {
  return of_convolution(inputs[0], inputs[1]);
}
double Conv2dWeightGradOp::flops(Inputs inputs, const Tensor& result) const {
  return of_convolution(inputs[1], result);
}

double AttentionOp::flops(Inputs inputs, const Tensor& /*result*/) const {
  return of_attention(*this, inputs[0], inputs[2], 1, 1);
}
double AttentionGradOp::flops(Inputs inputs, const Tensor& /*result*/) const {
  return of_attention(*this, inputs[3], inputs[5], 3, 2);
}

double RecurrentOp::flops(Inputs inputs, const Tensor& /*result*/) const {
  return of_sums(inputs[0], inputs[1].size(1));
}
double RecurrentGradOp::flops(Inputs inputs, const Tensor& result) const {
  return of_sums(result, inputs[3].size(1));
}

double LuOp::flops(Inputs /*inputs*/, const Tensor& result) const {
  return of_sums(result, result.size(-1)) / 3;
}
double CholeskyOp::flops(Inputs /*inputs*/, const Tensor& result) const {
  return of_sums(result, result.size(-1)) / 6;
}
double LuSolveOp::flops(Inputs /*inputs*/, const Tensor& result) const {
  return of_sums(result, result.size(-2));
}
double TriangularSolveOp::flops(Inputs /*inputs*/, const Tensor& result) const {
  return of_sums(result, result.size(-2)) / 2;
}

// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace keen::detail
