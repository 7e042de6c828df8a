#include <keen/ops/convolution.h>

#include <keen/ops/primitives/convolution.h>

namespace keen {

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv2dOptions& options) {
  const detail::Conv2dOp op{{options.stride, options.padding, options.dilation, options.groups}};
  return detail::on_images("conv2d", x, [&](const Tensor& images) {
    return bias.defined() ? detail::call(op, images, weight, bias)
                          : detail::call(op, images, weight);
  });
}

}  // namespace keen
