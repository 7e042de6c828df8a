#include <keen/ops/pooling.h>

#include <keen/ops/primitives/pooling.h>

namespace keen {

Tensor max_pool2d(const Tensor& x, Size2 kernel_size, const MaxPool2dOptions& options) {
  const detail::MaxPool2dOp op{kernel_size, options.stride.value_or(kernel_size), options.padding,
                               options.dilation, options.ceil_mode};
  return detail::on_images("max_pool2d", x,
                           [&](const Tensor& images) { return detail::call(op, images)[0]; });
}

Tensor avg_pool2d(const Tensor& x, Size2 kernel_size, const AvgPool2dOptions& options) {
  if (options.divisor_override == 0) {
    detail::fail(ErrorKind::kValue, "avg_pool2d", "divisor_override must not be 0");
  }
  return detail::on_images("avg_pool2d", x, [&](const Tensor& images) {
    const detail::AvgPool2dOp op{
        {images.sym_sizes(), kernel_size, options.stride.value_or(kernel_size), options.padding,
         options.ceil_mode, options.count_include_pad, options.divisor_override.value_or(0)}};
    return detail::call(op, images);
  });
}

}  // namespace keen
