// A signal is pooled as an image of one row, and a volume plane by plane and then along its depth.

#include <keen/ops/pooling.h>

#include <keen/ops/composing.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/pooling.h>
#include <keen/ops/primitives/resampling.h>

namespace keen {
namespace {

using detail::call;
using detail::on_batch;
using detail::plane_of;
using detail::reshaped;

/// The setting for the images that columns_of() gives.
Size2 depth_of(Size3 size, int64_t neutral) { return {size.d, neutral}; }

/// Pooled planes as images [batch, channels, depth, pixels], with no copy.
Tensor columns_of(const Tensor& planes, const Tensor& volumes) {
  const Shape p = planes.sym_sizes();
  return reshaped(detail::as_volumes(planes, volumes.sym_size(0), volumes.sym_size(2)),
                  {volumes.sym_size(0), p[1], volumes.sym_size(2), p[2] * p[3]});
}

Tensor volumes_of(const Tensor& columns, const Tensor& planes) {
  return columns.unflatten(3, {planes.sym_size(2), planes.sym_size(3)});
}

/// `part` is plane_of() or depth_of().
template <class Size>
std::array<Tensor, 2> maxima(const Tensor& images, Size kernel, const MaxPoolOptions<Size>& o,
                             Size2 (*part)(Size, int64_t) = plane_of) {
  return call(detail::MaxPool2dOp{part(kernel, 1), part(o.stride.value_or(kernel), 1),
                                  part(o.padding, 0), part(o.dilation, 1), o.ceil_mode},
              images);
}

template <class Size>
Tensor averages(const Tensor& images, Size kernel, const AvgPoolOptions<Size>& o,
                Size2 (*part)(Size, int64_t) = plane_of) {
  if (o.divisor_override == 0)
    detail::fail(ErrorKind::kValue, "avg_pool", "divisor_override must not be 0");
  return call(
      detail::AvgPool2dOp{{images.sym_sizes(), part(kernel, 1), part(o.stride.value_or(kernel), 1),
                           part(o.padding, 0), o.ceil_mode, o.count_include_pad,
                           o.divisor_override.value_or(0)}},
      images);
}

/// `pool(batch, indices)` returns the values, and sets the indices.
template <class Pool>
ValuesAndIndices with_indices(const char* op, const Tensor& x, int64_t rank, const Pool& pool) {
  Tensor indices;
  const Tensor values =
      on_batch(op, x, rank, [&](const Tensor& batch) { return pool(batch, indices); });
  return {values, detail::as_new(reshaped(indices.to(kInt64), values.sym_sizes()))};
}

Tensor adaptive_average(const char* op, const Tensor& x, const Shape& size) {
  return on_batch(op, x, std::ssize(size), [&](const Tensor& batch) {
    detail::check_floating(op, x.dtype());
    Ints dims;
    for (int64_t dim = 2; dim < batch.dim(); ++dim) dims.push_back(dim);
    const bool is_global = detail::same(size, Shape::filled(size.size(), 1)) &&
                           !detail::same(detail::product(detail::sizes_of(batch).subspan(2)), 0);
    return is_global ? batch.mean(dims, true)
                     : detail::resample(batch, size, {}, detail::Filter::kArea);
  });
}

Tensor adaptive_maximum(const char* op, const Tensor& x, const Shape& size) {
  return on_batch(op, x, std::ssize(size), [&](Tensor batch) {
    // From the last dimension, so that the first of equal values in row-major order has the
    // gradient.
    for (int64_t dim = batch.dim() - 1; dim >= 2; --dim) {
      batch = batch.gather(dim, call(detail::AdaptiveArgmaxOp{dim, size[dim - 2]}, batch));
    }
    return batch;
  });
}

}  // namespace

Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const MaxPool1dOptions& options) {
  return on_batch("max_pool1d", x, 1, [&](const Tensor& signals) {
    return maxima(signals.unsqueeze(2), kernel_size, options)[0].squeeze(2);
  });
}

Tensor max_pool2d(const Tensor& x, Size2 kernel_size, const MaxPool2dOptions& options) {
  return on_batch("max_pool2d", x, 2,
                  [&](const Tensor& images) { return maxima(images, kernel_size, options)[0]; });
}

Tensor max_pool3d(const Tensor& x, Size3 kernel_size, const MaxPool3dOptions& options) {
  return on_batch("max_pool3d", x, 3, [&](const Tensor& volumes) {
    const Tensor planes = maxima(detail::as_images(volumes), kernel_size, options)[0];
    return volumes_of(maxima(columns_of(planes, volumes), kernel_size, options, depth_of)[0],
                      planes);
  });
}

ValuesAndIndices max_pool1d_with_indices(const Tensor& x, int64_t kernel_size,
                                         const MaxPool1dOptions& options) {
  return with_indices("max_pool1d", x, 1, [&](const Tensor& signals, Tensor& indices) {
    const auto [values, places] = maxima(signals.unsqueeze(2), kernel_size, options);
    indices = places;
    return values.squeeze(2);
  });
}

ValuesAndIndices max_pool2d_with_indices(const Tensor& x, Size2 kernel_size,
                                         const MaxPool2dOptions& options) {
  return with_indices("max_pool2d", x, 2, [&](const Tensor& images, Tensor& indices) {
    const auto [values, places] = maxima(images, kernel_size, options);
    indices = places;
    return values;
  });
}

ValuesAndIndices max_pool3d_with_indices(const Tensor& x, Size3 kernel_size,
                                         const MaxPool3dOptions& options) {
  return with_indices("max_pool3d", x, 3, [&](const Tensor& volumes, Tensor& indices) {
    const auto [planes, pixels] = maxima(detail::as_images(volumes), kernel_size, options);
    const auto [values, places] =
        maxima(columns_of(planes, volumes), kernel_size, options, depth_of);
    // The place in its own volume of each plane's maximum, of which the second pass has chosen one.
    const Tensor starts = arange(volumes.sym_size(2), x.device()).unsqueeze(1) *
                          (volumes.sym_size(3) * volumes.sym_size(4));
    const auto flat = [](const Tensor& t) {
      return reshaped(t, {t.sym_size(0), t.sym_size(1), t.sym_size(2) * t.sym_size(3)});
    };
    indices = flat(columns_of(pixels, volumes) + starts).gather(2, flat(places));
    return volumes_of(values, planes);
  });
}

Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const AvgPool1dOptions& options) {
  return on_batch("avg_pool1d", x, 1, [&](const Tensor& signals) {
    return averages(signals.unsqueeze(2), kernel_size, options).squeeze(2);
  });
}

Tensor avg_pool2d(const Tensor& x, Size2 kernel_size, const AvgPool2dOptions& options) {
  return on_batch("avg_pool2d", x, 2,
                  [&](const Tensor& images) { return averages(images, kernel_size, options); });
}

Tensor avg_pool3d(const Tensor& x, Size3 kernel_size, const AvgPool3dOptions& options) {
  return on_batch("avg_pool3d", x, 3, [&](const Tensor& volumes) {
    return detail::computing_wide(volumes, [&](const Tensor& wide) {
      const Tensor planes = averages(detail::as_images(wide), kernel_size, options);
      AvgPool3dOptions rest = options;
      if (rest.divisor_override) rest.divisor_override = 1;
      return volumes_of(averages(columns_of(planes, wide), kernel_size, rest, depth_of), planes);
    });
  });
}

Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size) {
  return adaptive_average("adaptive_avg_pool1d", x, {output_size});
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2 output_size) {
  return adaptive_average("adaptive_avg_pool2d", x, {output_size.h, output_size.w});
}

Tensor adaptive_avg_pool3d(const Tensor& x, Size3 output_size) {
  return adaptive_average("adaptive_avg_pool3d", x, {output_size.d, output_size.h, output_size.w});
}

Tensor adaptive_max_pool1d(const Tensor& x, int64_t output_size) {
  return adaptive_maximum("adaptive_max_pool1d", x, {output_size});
}

Tensor adaptive_max_pool2d(const Tensor& x, Size2 output_size) {
  return adaptive_maximum("adaptive_max_pool2d", x, {output_size.h, output_size.w});
}

Tensor adaptive_max_pool3d(const Tensor& x, Size3 output_size) {
  return adaptive_maximum("adaptive_max_pool3d", x, {output_size.d, output_size.h, output_size.w});
}

}  // namespace keen
