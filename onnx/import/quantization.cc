#include <keen/onnx/import/node_call.h>
#include <keen/onnx/import/windows.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/matmul.h>

namespace keen::detail::onnx {
namespace {

/// A scale or a zero point, shaped to meet x: one for all, for each index of `axis`, or for each
/// block of so many.
Tensor spread(const Tensor& each, const Tensor& x, int64_t axis, int64_t block = 0) {
  if (block > 0) return each.repeat_interleave(block, axis).narrow(axis, 0, x.sym_size(axis));
  if (same(each.sym_numel(), 1)) return each.view({});
  if (each.dim() != 1) return each;
  Shape shape{x.sym_size(axis)};
  while (std::ssize(shape) < (axis < 0 ? -axis : x.dim() - axis)) shape.push_back(1);
  return each.view(shape);
}

/// In float64, where the sums of products of such integers are exact.
Tensor less_zero(const Tensor& x, const Tensor& zero, int64_t axis) {
  return zero.defined() ? x.to(kFloat64) - spread(zero.to(kFloat64), x, axis) : x.to(kFloat64);
}

Tensor rounded_to(const Tensor& steps, const Tensor& zero, Dtype dtype) {
  const auto [low, high] = with_type(dtype, []<class T>(T) -> std::pair<double, double> {
    if constexpr (std::integral<T>)
      return {std::numeric_limits<T>::min(), static_cast<double>(std::numeric_limits<T>::max())};
    return {};
  });
  const Tensor whole = round(steps.to(kFloat64));
  return clamp(zero.defined() ? whole + zero.to(kFloat64) : whole, low, high).to(dtype);
}

Tensor quantize(const NodeCall& c) {
  const int64_t axis = c.integer("axis", 1);
  const int64_t block = c.integer("block_size", 0);
  const Dtype precision = c.dtype("precision", c[1].is_floating_point() ? c[1].dtype() : kFloat32);
  const Tensor x = c[0].to(precision);
  const Tensor steps = x / spread(c[1].to(precision), x, axis, block);
  const Tensor zero = c.is_given(2) ? spread(c[2].to(kFloat32), x, axis, block) : Tensor();
  const Dtype dtype = c.dtype("output_dtype", c.is_given(2) ? c[2].dtype() : kUInt8);
  const bool saturates = c.integer("saturate", 1) != 0;
  if (!is_floating_point(dtype)) return rounded_to(steps, zero, dtype);
  return converted(zero.defined() ? steps + zero : steps, dtype, saturates);
}

Tensor dequantize(const NodeCall& c) {
  const int64_t axis = c.integer("axis", 1);
  const int64_t block = c.integer("block_size", 0);
  Tensor x = c[0].to(kFloat32);
  if (c.is_given(2)) x = x - spread(c[2].to(kFloat32), x, axis, block);
  return (x * spread(c[1].to(kFloat32), x, axis, block)).to(c.dtype("output_dtype", c[1].dtype()));
}

Tensor requantized_product(const NodeCall& c) {
  const Tensor sums = matmul(less_zero(c[0], c[2], -2), less_zero(c[3], c[5], -1));
  const Tensor scale = spread(c[1].to(kFloat32), sums, -2) * spread(c[4].to(kFloat32), sums, -1) /
                       spread(c[6].to(kFloat32), sums, -2);
  return rounded_to(sums * scale.to(kFloat64), spread(c[7], sums, -2), c[7].dtype());
}

Tensor requantized_convolution(const NodeCall& c) {
  const Tensor sums = convolve(c, less_zero(c[0], c[2], 1), less_zero(c[3], c[5], 0),
                               c.is_given(8) ? c[8].to(kFloat64) : Tensor());
  return rounded_to(sums * (c[1] * spread(c[4], sums, 1) / c[6]).to(kFloat64), c[7], c[7].dtype());
}

}  // namespace

void add_quantization(Importers& table) {
  using C = const NodeCall&;
  table.add("QuantizeLinear", &quantize);
  table.add("DequantizeLinear", &dequantize);
  table.add("MatMulInteger", [](C c) {
    return matmul(less_zero(c[0], c[2], -2), less_zero(c[1], c[3], -1)).to(kInt32);
  });
  table.add("ConvInteger", [](C c) {
    return convolve(c, less_zero(c[0], c[2], 1), less_zero(c[1], c[3], 0), {}).to(kInt32);
  });
  table.add("QLinearMatMul", &requantized_product);
  table.add("QLinearConv", &requantized_convolution);
}

}  // namespace keen::detail::onnx
