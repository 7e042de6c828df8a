#include <keen/nn/layers.h>

#include <keen/ops/creation.h>
#include <keen/ops/primitives/sliding_window.h>

#include <cmath>

namespace keen::nn {
namespace {

/// Draws a weight of `shape`, whose first size counts the outputs, and then a bias if there is one.
template <class Layer, class Options>
void initialise(const char* name, Layer& layer, const Shape& shape, const Options& options) {
  detail::as_op(name, [&] {
    const TensorOptions where{.dtype = options.dtype, .device = options.device};
    const Tensor weight = empty(shape, where);
    const int64_t fan_in = detail::product(detail::DimSpan(shape).subspan(1)).value();
    const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(fan_in);
    layer.weight = Parameter(weight.uniform_(-bound, bound));
    if (options.bias) layer.bias = Parameter(empty({shape[0]}, where).uniform_(-bound, bound));
  });
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) {
  initialise("Linear", *this, {out_features, in_features}, options);
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Size2 kernel_size,
               const Conv2dOptions& options)
    : options_{options.stride, options.padding, options.dilation, options.groups} {
  const int64_t groups = options.groups;
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    detail::fail(ErrorKind::kValue, "Conv2d",
                 "cannot split {} input and {} output channels into {} groups", in_channels,
                 out_channels, groups);
  }
  detail::check_window("Conv2d", kernel_size, options.stride, options.padding.size,
                       options.dilation);
  initialise("Conv2d", *this, {out_channels, in_channels / groups, kernel_size.h, kernel_size.w},
             options);
}

}  // namespace keen::nn
