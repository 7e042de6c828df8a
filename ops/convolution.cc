// Every convolution is a two-dimensional one: a signal is an image of one row, and the taps along a
// volume's depth become channels.

#include <keen/ops/convolution.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/convolution.h>
#include <keen/ops/rearranging.h>

namespace keen {
namespace {

using detail::call;
using detail::fail;
using detail::on_batch;
using detail::plane_of;
using detail::reshaped;

/// The zeros before and after one dimension that keep its size.
std::pair<int64_t, int64_t> same_padding(int64_t kernel, int64_t stride, int64_t dilation) {
  if (stride != 1)
    fail(ErrorKind::kValue, "conv", R"(the padding "same" needs a stride of 1, but got {})",
         stride);
  const int64_t total = (Dim(kernel - 1) * dilation).value();
  return {total / 2, total - total / 2};
}

Tensor convolve_images(Tensor x, const Tensor& weight, const Tensor& bias,
                       const Conv2dOptions& options) {
  detail::Conv2dOp op{{options.stride, options.padding.size, options.dilation, options.groups}};
  if (options.padding.same) {
    const auto [top, bottom] = same_padding(weight.size(2), op.stride.h, op.dilation.h);
    const auto [left, right] = same_padding(weight.size(3), op.stride.w, op.dilation.w);
    op.padding = {top, left};
    if (top != bottom || left != right) x = pad(x, {0, right - left, 0, bottom - top});
  }
  return bias.defined() ? call(op, x, weight, bias) : call(op, x, weight);
}

template <class Size>
Conv2dOptions plane_of(const ConvOptions<Size>& o) {
  Conv2dOptions plane{plane_of(o.stride, 1), plane_of(o.padding.size, 0), plane_of(o.dilation, 1),
                      o.groups};
  plane.padding.same = o.padding.same;
  return plane;
}

template <class Size>
ConvTranspose2dOptions plane_of(const ConvTransposeOptions<Size>& o) {
  return {plane_of(o.stride, 1), plane_of(o.padding, 0), plane_of(o.output_padding, 0), o.groups,
          plane_of(o.dilation, 1)};
}

void check_channels(const Tensor& x, const Tensor& weight, int64_t groups, bool transposed) {
  detail::check_floating("conv", x.dtype());
  detail::check_same_dtype("conv", x, weight);
  detail::check_rank("conv", "weight", weight, x.dim());
  if (groups < 1 || weight.size(0) % groups != 0) {
    fail(ErrorKind::kValue, "conv", "cannot split the {} {} channels into {} groups",
         weight.size(0), transposed ? "input" : "output", groups);
  }
  const Dim channels = transposed ? weight.sym_size(0) : weight.sym_size(1) * groups;
  if (!detail::same(x.sym_size(1), channels)) {
    fail(ErrorKind::kShape, "conv",
         "the weight {} in {} group(s) expects {} input channels, but the input {} has {}",
         weight.sym_sizes(), groups, channels, x.sym_sizes(), x.sym_size(1));
  }
}

/// Along one dimension of a transposed convolution.
Dim transposed_size(Dim size, int64_t kernel, int64_t stride, int64_t padding, int64_t extra,
                    int64_t dilation) {
  detail::check_window("conv", kernel, stride, padding, dilation);
  if (extra < 0 || extra >= std::max(stride, dilation)) {
    fail(ErrorKind::kValue, "conv",
         "expected an output_padding from 0 to below the stride {} or the dilation {}, but got {}",
         stride, dilation, extra);
  }
  const Dim result = (size - 1) * stride - 2 * padding + dilation * (kernel - 1) + extra + 1;
  if (detail::known_less(result, 1) || detail::same(size, 0)) {
    fail(ErrorKind::kShape, "conv",
         "a size of {} with the kernel {} and the padding {} leaves no result", size, kernel,
         padding);
  }
  return result;
}

Tensor spread_images(Tensor x, const Tensor& weight, const ConvTranspose2dOptions& o) {
  const Shape shape{x.sym_size(0), weight.sym_size(1) * o.groups,
                    transposed_size(x.sym_size(2), weight.size(2), o.stride.h, o.padding.h,
                                    o.output_padding.h, o.dilation.h),
                    transposed_size(x.sym_size(3), weight.size(3), o.stride.w, o.padding.w,
                                    o.output_padding.w, o.dilation.w)};
  // With an output_padding of a stride or more, the convolution of the result would be larger than
  // x.
  const Size2 missing{o.output_padding.h / o.stride.h, o.output_padding.w / o.stride.w};
  if (missing != 0) x = pad(x, {0, missing.w, 0, missing.h});
  return call(detail::Conv2dInputGradOp{{o.stride, o.padding, o.dilation, o.groups, shape}}, x,
              weight);
}

/// Runs a transposed convolution, adds its bias, and rounds once.
template <class Spread>
Tensor transposed(const char* op, int64_t rank, const Tensor& x, const Tensor& weight,
                  const Tensor& bias, int64_t groups, const Spread& spread) {
  return on_batch(op, x, rank, [&](const Tensor& batch) {
    check_channels(batch, weight, groups, /*transposed=*/true);
    return detail::computing_wide(batch, [&](const Tensor& wide) {
      Tensor result = spread(wide, weight.to(wide.dtype()));
      if (!bias.defined()) return result;
      detail::check_same_dtype(op, x, bias);
      detail::check_shape(op, "bias", bias, {result.sym_size(1)});
      Shape along = Shape::filled(rank + 1, 1);
      along[0] = result.sym_size(1);
      return std::move(result) + bias.view(along);
    });
  });
}

/// The type picks `convolve` from among its overloads.
template <class Options>
Tensor under_autocast(
    std::type_identity_t<Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const Options&)>
        convolve,
    const Tensor& x, const Tensor& weight, const Tensor& bias, const Options& options) {
  return detail::narrowing(convolve, x, weight, bias, options);
}

}  // namespace

bool detail::is_same_padding(const char* name) {
  const std::string_view text = name != nullptr ? name : "";
  if (text != "same" && text != "valid")
    fail(ErrorKind::kValue, "conv", R"(expected the padding "same" or "valid", but got "{}")",
         text);
  return text == "same";
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv1dOptions& options) {
  if (detail::autocasts()) return under_autocast(&conv1d, x, weight, bias, options);
  return on_batch("conv1d", x, 1, [&](const Tensor& signals) {
    check_channels(signals, weight, options.groups, /*transposed=*/false);
    return convolve_images(signals.unsqueeze(2), weight.unsqueeze(2), bias, plane_of(options))
        .squeeze(2);
  });
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv2dOptions& options) {
  if (detail::autocasts()) return under_autocast(&conv2d, x, weight, bias, options);
  return on_batch("conv2d", x, 2, [&](const Tensor& images) {
    check_channels(images, weight, options.groups, /*transposed=*/false);
    return convolve_images(images, weight, bias, options);
  });
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv3dOptions& o) {
  if (detail::autocasts()) return under_autocast(&conv3d, x, weight, bias, o);
  return on_batch("conv3d", x, 3, [&](Tensor volumes) {
    check_channels(volumes, weight, o.groups, /*transposed=*/false);
    const Ints w = weight.sizes();
    detail::check_window("conv3d", w[2], o.stride.d, o.padding.size.d, o.dilation.d);
    const auto [front, back] = o.padding.same ? same_padding(w[2], o.stride.d, o.dilation.d)
                                              : std::pair(o.padding.size.d, o.padding.size.d);
    const int64_t reach = (w[2] - 1) * o.dilation.d + 1;
    const Shape v = volumes.sym_sizes();
    if (detail::known_less(v[2] + front + back, reach) || detail::same(v[2], 0)) {
      fail(ErrorKind::kShape, "conv3d",
           "a kernel that reaches over a depth of {} does not fit in the input {} with the padding "
           "{}",
           reach, v, front);
    }
    if (back != 0) volumes = pad(volumes, {0, 0, 0, 0, front, back});
    // [batch, depth, h, w, channel, tap], copied once, to what conv2d wants.
    const Tensor taps = volumes.unfold(2, reach, o.stride.d)
                            .slice(5, {}, {}, o.dilation.d)
                            .permute({0, 2, 3, 4, 1, 5});
    const Dim depth = taps.sym_size(1);
    const Tensor images =
        reshaped(taps, {v[0] * depth, v[3], v[4], v[1] * w[2]}).permute({0, 3, 1, 2});
    const Tensor planes = convolve_images(images, reshaped(weight, {w[0], w[1] * w[2], w[3], w[4]}),
                                          bias, plane_of(o));
    return detail::as_volumes(planes, v[0], depth);
  });
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose1dOptions& options) {
  if (detail::autocasts()) return under_autocast(&conv_transpose1d, x, weight, bias, options);
  return transposed("conv_transpose1d", 1, x, weight, bias, options.groups,
                    [&](const Tensor& signals, const Tensor& filters) {
                      return spread_images(signals.unsqueeze(2), filters.unsqueeze(2),
                                           plane_of(options))
                          .squeeze(2);
                    });
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dOptions& options) {
  if (detail::autocasts()) return under_autocast(&conv_transpose2d, x, weight, bias, options);
  return transposed("conv_transpose2d", 2, x, weight, bias, options.groups,
                    [&](const Tensor& images, const Tensor& filters) {
                      return spread_images(images, filters, options);
                    });
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose3dOptions& o) {
  if (detail::autocasts()) return under_autocast(&conv_transpose3d, x, weight, bias, o);
  return transposed(
      "conv_transpose3d", 3, x, weight, bias, o.groups,
      [&](const Tensor& volumes, const Tensor& filters) {
        const Shape v = volumes.sym_sizes();
        const Ints w = filters.sizes();
        const Dim depth =
            transposed_size(v[2], w[2], o.stride.d, o.padding.d, o.output_padding.d, o.dilation.d);
        // Each tap along the depth gives planes of its own, with the output's channels innermost.
        // They are then added where they overlap.
        const Tensor images = detail::as_images(volumes);
        const Tensor planes = spread_images(
            images, reshaped(filters.transpose(1, 2), {w[0], w[2] * w[1], w[3], w[4]}),
            plane_of(o));
        const Dim h = planes.sym_size(2);
        const Dim width = planes.sym_size(3);
        const Tensor taps =
            reshaped(planes.permute({0, 2, 3, 1}), {v[0], v[2], h, width, o.groups, w[2], w[1]})
                .movedim(5, -1);
        const Tensor sums =
            detail::add_windows(taps, 1, depth + 2 * o.padding.d, o.stride.d, o.dilation.d)
                .narrow(1, o.padding.d, depth);
        const Tensor packed = reshaped(o.padding.d > 0 ? detail::row_major_clone(sums) : sums,
                                       {v[0], depth, h, width, o.groups * w[1]});
        return detail::as_relaid(packed.movedim(-1, 1));
      });
}

}  // namespace keen
