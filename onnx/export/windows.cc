#include <keen/onnx/export/op_call.h>
#include <keen/ops/primitives/convolution.h>
#include <keen/ops/primitives/pooling.h>

namespace keen::detail::onnx {
namespace {

Integers pair_of(Size2 size) { return {size.h, size.w}; }
Integers around(Size2 before, Size2 after) { return {before.h, before.w, after.h, after.w}; }

Attributes attributes_of(const Convolution& op, DimSpan weight) {
  return {{"kernel_shape", Integers{weight[2].value(), weight[3].value()}},
          {"strides", pair_of(op.stride)},
          {"pads", around(op.padding, op.padding)},
          {"dilations", pair_of(op.dilation)},
          {"group", op.groups}};
}

Term convolve(const Conv2dOp& op, const OpCall& c) {
  Terms in;
  for (const Term input : c.inputs) in.push_back(for_arithmetic(input));
  return node("Conv", in, attributes_of(op, c.sizes(1)));
}

Term convolve_transposed(const Conv2dInputGradOp& op, const OpCall& c) {
  const auto extra = [&](size_t dim, int64_t stride, int64_t padding, int64_t dilation) {
    const Dim rest = op.shape[dim] - ((c.sizes(0)[dim] - 1) * stride - 2 * padding +
                                      (c.sizes(1)[dim] - 1) * dilation + 1);
    if (rest.is_symbolic()) throw NoTranslation{"of an image whose size is dynamic"};
    return rest.value();
  };
  const Size2 more{extra(2, op.stride.h, op.padding.h, op.dilation.h),
                   extra(3, op.stride.w, op.padding.w, op.dilation.w)};
  const Terms in{for_arithmetic(c[0]), for_arithmetic(c[1])};
  Attributes attributes = attributes_of(op.convolution(), c.sizes(1));
  if (more.h < op.stride.h && more.w < op.stride.w) {
    attributes.push_back({"output_padding", pair_of(more)});
    return node("ConvTranspose", in, attributes);
  }
  // Runtimes take no output_padding that only the dilation allows.
  std::erase_if(attributes, [](const OnnxAttribute& each) { return each.name == "pads"; });
  const Integers widths{0, 0, -op.padding.h,         -op.padding.w,
                        0, 0, more.h - op.padding.h, more.w - op.padding.w};
  return node("Pad", {node("ConvTranspose", in, attributes), c.b.integers(widths)});
}

/// Until opset 22, ceil_mode may keep a window that Keen drops. So where the sizes are fixed, wider
/// pads at the end stand in for it.
Attributes window_of(const OpCall& c, SlidingWindow w, Size2 done = 0) {
  Size2 after = w.padding;
  const DimSpan in = c.sizes(0);
  const DimSpan out = sizes_of(c.result());
  if (w.ceil_mode && !in[2].is_symbolic() && !in[3].is_symbolic()) {
    after.h = std::max(after.h, ((out[2] - 1) * w.stride.h + (w.kernel.h - 1) * w.dilation.h + 1 -
                                 in[2] - w.padding.h)
                                    .value());
    after.w = std::max(after.w, ((out[3] - 1) * w.stride.w + (w.kernel.w - 1) * w.dilation.w + 1 -
                                 in[3] - w.padding.w)
                                    .value());
    w.ceil_mode = after.h >= w.kernel.h || after.w >= w.kernel.w;
    if (w.ceil_mode) after = w.padding;
  }
  return {{"kernel_shape", pair_of(w.kernel)},
          {"strides", pair_of(w.stride)},
          {"ceil_mode", int64_t{w.ceil_mode}},
          {"pads", around({w.padding.h - done.h, w.padding.w - done.w},
                          {after.h - done.h, after.w - done.w})}};
}

Terms pool_largest(const MaxPool2dOp& op, const OpCall& c) {
  Attributes attributes =
      window_of(c, {op.kernel, op.stride, op.padding, op.dilation, op.ceil_mode});
  attributes.push_back({"dilations", pair_of(op.dilation)});
  const Term x = for_arithmetic(c[0]);
  const Terms both = c.b.nodes("MaxPool", {x}, attributes, {dtype_of(x), kInt64});
  // ONNX counts places through the whole batch.
  return {both[0], node("Mod", {both[1], scalar(c.b, c.sizes(0)[2] * c.sizes(0)[3])})};
}

Term pool_mean(const AvgPool2dOp& op, const OpCall& c) {
  const SlidingWindow window{op.kernel, op.stride, op.padding, 1, op.ceil_mode};
  const Term x = for_arithmetic(c[0]);
  if (op.ceil_mode && (op.divisor != 0 || op.count_include_pad) &&
      (c.sizes(0)[2].is_symbolic() || c.sizes(0)[3].is_symbolic()))
    throw NoTranslation{"with ceil_mode, of an image whose size is dynamic"};
  if (op.ceil_mode && op.count_include_pad && op.divisor == 0) {
    // The true pads count, and those for ceil_mode do not.
    const Integers widths{0, 0, op.padding.h, op.padding.w, 0, 0, op.padding.h, op.padding.w};
    return node("AveragePool", {node("Pad", {x, c.b.integers(widths)})},
                window_of(c, window, op.padding));
  }
  Attributes attributes = window_of(c, window);
  attributes.push_back({"count_include_pad", int64_t{op.count_include_pad || op.divisor != 0}});
  const Term mean = node("AveragePool", {x}, attributes);
  return op.divisor == 0 ? mean
                         : mean * like(x, static_cast<double>(op.kernel.h * op.kernel.w) /
                                              static_cast<double>(op.divisor));
}

}  // namespace

void add_windows(Exporters& table) {
  table.add<Conv2dOp>(&convolve);
  table.add<Conv2dInputGradOp>(&convolve_transposed);
  table.add<MaxPool2dOp>(&pool_largest);
  table.add<AvgPool2dOp>(&pool_mean);
}

}  // namespace keen::detail::onnx
