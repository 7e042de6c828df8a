// Chooses a kernel: one product where there is one tap, Winograd's where it suits, oneDNN's, or
// products of patches.

#include <keen/ops/primitives/convolution.h>

#include <keen/core/logging.h>
#include <keen/core/storage.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/onednn.h>
#include <keen/ops/cpu/patches.h>
#include <keen/ops/cpu/winograd.h>

#include <optional>

namespace keen::detail {
namespace {

ImagePair images_of(const Convolution& op, const Tensor& x, const Tensor& weight, const Tensor& y) {
  return {sizes_of(x), sizes_of(y), {size_of(weight, 2), size_of(weight, 3)},
          op.stride,   op.padding,  op.dilation};
}

template <class T>
constexpr bool kTriesOneDnn = std::is_same_v<T, float> && onednn::kAvailable;

bool is_pointwise(const ImagePair& p, int64_t groups) {
  return p.kernel == 1 && p.padding == 0 && groups == 1;
}

/// The pixels of x that a pointwise convolution reads.
Tensor visited(const Tensor& x, const ImagePair& p) {
  Shape strides = strides_of(x);
  // A step that is never taken could only overflow.
  strides[2] *= p.out.h > 1 ? p.stride.h : 1;
  strides[3] *= p.out.w > 1 ? p.stride.w : 1;
  return new_alias(header_of(x), Shape{p.batch, p.in_channels, p.out.h, p.out.w}, strides, 0);
}

/// [outputs, inputs] of a pointwise convolution.
template <class T>
Matrix<T> matrix_of(const Tensor& weight) {
  return {elements<T>(weight), stride_of(weight, 0), stride_of(weight, 1)};
}

template <class T>
void forward_kernel(const Launch& launch) {
  const auto& op = attributes_of<Conv2dOp>(launch);
  const Tensor& weight = launch.inputs[1];
  const Tensor& result = launch.results[0];
  const bool has_bias = launch.inputs.size() == 3;
  if (result.numel() == 0) return;
  if (weight.numel() == 0) {
    const Tensor* bias = &launch.inputs[launch.inputs.size() - 1];
    const Shape pixels{result.numel() / size_of(result, 1), size_of(result, 1)};
    if (!has_bias) return fill_zeros(result);
    return copy_elements(pixels, {elements<T>(result), result.dtype(), {pixels[1], 1}}, *bias);
  }
  const ImagePair images = images_of(op, launch.inputs[0], weight, result);
  std::optional<Arranged> dense_bias;
  const T* bias = has_bias ? dense_bias.emplace(launch.inputs[2]).data<T>() : nullptr;
  if (is_pointwise(images, op.groups)) {
    log_kernel(Conv2dOp::kName, "pointwise");
    const Tensor pixels = visited(launch.inputs[0], images);
    const Arranged x(pixels, channels_last());
    return gemm<T>({images.batch * images.out_pixels(),
                    images.out_channels,
                    images.in_channels,
                    {x.data<T>(), images.in_channels, 1},
                    matrix_of<T>(weight).transposed(),
                    elements<T>(result),
                    images.out_channels,
                    bias},
                   {take_epilogue(launch), 0, packed_weight(launch)});
  }
  const Arranged x(launch.inputs[0], channels_last());
  const auto plainly = [&](T* y) {
    if constexpr (kTriesOneDnn<T>) {
      if (onednn::convolve<T>(images, op.groups, x.data<T>(), Arranged(weight).data<T>(), bias, y,
                              packed_weight(launch)))
        return;
    }
    log_kernel(Conv2dOp::kName, "patches");
    InPatches<T>{images, op.groups}.convolve(x.data<T>(), weight, bias, y);
  };
  if constexpr (std::same_as<T, float>) {
    if (winograd::suits(images, op.groups)) {
      log_kernel(Conv2dOp::kName, "Winograd");
      return winograd::convolve({images, false, x.data<T>(), Arranged(weight).data<T>(), bias,
                                 elements<T>(result), take_epilogue(launch), packed_weight(launch)},
                                plainly);
    }
  }
  plainly(elements<T>(result));
}

template <class T>
void input_gradient_kernel(const Launch& launch) {
  const Convolution op = attributes_of<ConvolutionGrad>(launch).convolution();
  const Tensor& weight = launch.inputs[1];
  const Tensor& result = launch.results[0];
  if (result.numel() == 0 || weight.numel() == 0) return fill_zeros(result);
  const ImagePair images = images_of(op, result, weight, launch.inputs[0]);
  const Arranged dy(launch.inputs[0], channels_last());
  if (is_pointwise(images, op.groups)) {
    log_kernel(Conv2dInputGradOp::kName, "pointwise");
    const bool has_gaps = images.in != images.out;
    const Tensor pixels = visited(result, images);
    const Tensor dense =
        has_gaps
            ? allocate_tensor(sizes_of(pixels), strides_in_order(sizes_of(pixels), channels_last()),
                              result.dtype(), kCPU)
            : result;
    gemm<T>({images.batch * images.out_pixels(),
             images.in_channels,
             images.out_channels,
             {dy.data<T>(), images.out_channels, 1},
             matrix_of<T>(weight),
             elements<T>(dense),
             images.in_channels},
            {has_gaps ? nullptr : take_epilogue(launch), 0, packed_weight(launch)});
    if (!has_gaps) return;
    fill_zeros(result);
    return copy_elements(pixels, dense);
  }
  const auto plainly = [&](T* dx) {
    if constexpr (kTriesOneDnn<T>) {
      if (onednn::input_gradient(images, op.groups, dy.data<T>(), Arranged(weight).data<T>(), dx,
                                 packed_weight(launch)))
        return;
    }
    log_kernel(Conv2dInputGradOp::kName, "patches");
    InPatches<T>{images, op.groups}.input_gradient(dy.data<T>(), weight, dx);
  };
  if constexpr (std::same_as<T, float>) {
    if (winograd::suits(images, op.groups)) {
      log_kernel(Conv2dInputGradOp::kName, "Winograd");
      return winograd::convolve({images, true, dy.data<T>(), Arranged(weight).data<T>(), nullptr,
                                 elements<T>(result), take_epilogue(launch), packed_weight(launch)},
                                plainly);
    }
  }
  plainly(elements<T>(result));
}

template <class T>
void weight_gradient_kernel(const Launch& launch) {
  const Convolution op = attributes_of<ConvolutionGrad>(launch).convolution();
  const Tensor& result = launch.results[0];
  if (result.numel() == 0 || launch.inputs[1].numel() == 0) return fill_zeros(result);
  const ImagePair images = images_of(op, launch.inputs[0], result, launch.inputs[1]);
  const Arranged x(launch.inputs[0], channels_last());
  const Arranged dy(launch.inputs[1], channels_last());
  T* dweight = elements<T>(result);
  if constexpr (std::same_as<T, float>) {
    if (winograd::suits_weight_gradient(images, op.groups) &&
        winograd::weight_gradient(images, x.data<T>(), dy.data<T>(), dweight))
      return log_kernel(Conv2dWeightGradOp::kName, "Winograd");
  }
  if constexpr (kTriesOneDnn<T>) {
    if (onednn::weight_gradient(images, op.groups, x.data<T>(), dy.data<T>(), dweight)) return;
  }
  log_kernel(Conv2dWeightGradOp::kName, "patches");
  InPatches<T>{images, op.groups}.weight_gradient(x.data<T>(), dy.data<T>(), result);
}

/// Any of the three in oneDNN, with no wide copies. False if it declines.
template <class T>
bool run_in_library(const Launch& launch) {
  const Tensor& result = launch.results[0];
  const Tensor& first = launch.inputs[0];
  const Tensor& second = launch.inputs[1];
  if (result.numel() == 0 || first.numel() == 0 || second.numel() == 0) return false;
  const Arranged pixels(first, channels_last());
  if (&launch.op == &op_of<Conv2dOp>()) {
    const auto& op = attributes_of<Conv2dOp>(launch);
    std::optional<Arranged> bias;
    return onednn::convolve<T>(
        images_of(op, first, second, result), op.groups, pixels.data<T>(),
        Arranged(second).data<T>(),
        launch.inputs.size() == 3 ? bias.emplace(launch.inputs[2]).data<T>() : nullptr,
        elements<T>(result), packed_weight(launch));
  }
  const Convolution op = attributes_of<ConvolutionGrad>(launch).convolution();
  if (&launch.op == &op_of<Conv2dInputGradOp>()) {
    return onednn::input_gradient<T>(images_of(op, result, second, first), op.groups,
                                     pixels.data<T>(), Arranged(second).data<T>(),
                                     elements<T>(result), packed_weight(launch));
  }
  return onednn::weight_gradient<T>(images_of(op, first, result, second), op.groups,
                                    pixels.data<T>(), Arranged(second, channels_last()).data<T>(),
                                    elements<T>(result));
}

template <Kernel kForFloat32, Kernel kForFloat64>
void in_any_dtype(const Launch& launch) {
  if constexpr (onednn::kAvailable) {
    if (launch.results[0].dtype() == kBFloat16 && onednn::has_bfloat16() &&
        run_in_library<BFloat16>(launch))
      return;
  }
  by_floating_dtype<kForFloat32, kForFloat64>(launch);
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<Conv2dOp>(&in_any_dtype<forward_kernel<float>, forward_kernel<double>>) &&
    register_cpu_kernel<Conv2dInputGradOp>(
        &in_any_dtype<input_gradient_kernel<float>, input_gradient_kernel<double>>) &&
    register_cpu_kernel<Conv2dWeightGradOp>(
        &in_any_dtype<weight_gradient_kernel<float>, weight_gradient_kernel<double>>);

}  // namespace
}  // namespace keen::detail
