// Pooling on channels-last images, so that a vector holds neighbouring channels of one pixel.

#include <keen/ops/primitives/pooling.h>

#include <keen/device/parallel.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/image_pair.h>
#include <keen/ops/cpu/targets.h>

#include <limits>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keen/ops/cpu/pooling.cc"
#include <hwy/foreach_target.h>
#include <keen/ops/cpu/pack.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace keen::detail::HWY_NAMESPACE {
namespace {

template <class T>
using Place = hwy::MakeSigned<T>;

template <class To, class From>
Mask<To> same_lanes(Mask<From> mask) {
  return Mask<To>(hn::RebindMask(hn::ScalableTag<To>(), mask.raw));
}

// Each function does the row y of one image's result.

template <class T>
[[gnu::flatten]] void max_row(const ImagePair& __restrict p, int64_t y, const T* image, T* maxima,
                              Place<T>* places) {
  using V = Pack<T>;
  using Places = Pack<Place<T>>;
  const int64_t channels = p.in_channels;
  const ImagePair::Taps rows = p.rows(y);
  for (int64_t x = 0; x < p.out.w; ++x, maxima += channels, places += channels) {
    const ImagePair::Taps columns = p.columns(x);
    // With dilation, a window can miss the image altogether.
    const int64_t first = std::clamp<int64_t>(
        rows.at(rows.first) * p.in.w + columns.at(columns.first), 0, p.in_pixels() - 1);
    for (int64_t c = 0; c < channels; c += V::kLanes) {
      V best(-std::numeric_limits<T>::infinity());
      Places where(first);
      for (int64_t r = rows.first; r < rows.end; ++r) {
        for (int64_t t = columns.first; t < columns.end; ++t) {
          const int64_t pixel = rows.at(r) * p.in.w + columns.at(t);
          const V value = V::load(image + pixel * channels + c, channels - c);
          const Mask<T> wins = (value > best) | is_nan(value);
          best = choose(wins, value, best);
          where = choose(same_lanes<Place<T>>(wins), Places(pixel), where);
        }
      }
      best.store(maxima + c, channels - c);
      where.store(places + c, channels - c);
    }
  }
}

template <class T>
[[gnu::flatten]] void max_gradient_row(const ImagePair& __restrict p, int64_t y, const T* dy,
                                       const Place<T>* places, T* image) {
  using V = Pack<T>;
  using Places = Pack<Place<T>>;
  const int64_t channels = p.in_channels;
  const ImagePair::Taps rows = p.rows(y);
  for (int64_t x = 0; x < p.out.w; ++x, dy += channels, places += channels) {
    const ImagePair::Taps columns = p.columns(x);
    for (int64_t c = 0; c < channels; c += V::kLanes) {
      const V gradient = V::load(dy + c, channels - c);
      const Places where = Places::load(places + c, channels - c);
      for (int64_t r = rows.first; r < rows.end; ++r) {
        for (int64_t t = columns.first; t < columns.end; ++t) {
          const int64_t pixel = rows.at(r) * p.in.w + columns.at(t);
          T* dx = image + pixel * channels + c;
          const V share = choose(same_lanes<T>(where == Places(pixel)), gradient, V(0));
          (V::load(dx, channels - c) + share).store(dx, channels - c);
        }
      }
    }
  }
}

/// Averages `image` into `pooled` or, for the gradient, spreads `pooled` over `image`.
template <class T>
[[gnu::flatten]] void average_row(const ImagePair& __restrict p, const AveragePool& op,
                                  bool is_gradient, int64_t y, T* image, T* pooled) {
  using V = Pack<T>;
  const int64_t channels = p.in_channels;
  const ImagePair::Taps rows = p.rows(y);
  for (int64_t x = 0; x < p.out.w; ++x, pooled += channels) {
    const ImagePair::Taps columns = p.columns(x);
    const int64_t inside = (rows.end - rows.first) * (columns.end - columns.first);
    const int64_t padded = std::min(p.kernel.h, p.in.h + p.padding.h - rows.origin) *
                           std::min(p.kernel.w, p.in.w + p.padding.w - columns.origin);
    const V divisor(op.divisor != 0 ? op.divisor : op.count_include_pad ? padded : inside);
    for (int64_t c = 0; c < channels; c += V::kLanes) {
      const V share = is_gradient ? V::load(pooled + c, channels - c) / divisor : V(0);
      V total(0);
      for (int64_t r = rows.first; r < rows.end; ++r) {
        for (int64_t t = columns.first; t < columns.end; ++t) {
          T* at = image + (rows.at(r) * p.in.w + columns.at(t)) * channels + c;
          const V value = V::load(at, channels - c);
          if (is_gradient) (value + share).store(at, channels - c);
          total = total + value;
        }
      }
      if (!is_gradient) (total / divisor).store(pooled + c, channels - c);
    }
  }
}

}  // namespace
}  // namespace keen::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keen::detail {
namespace {

/// Calls `row(y, offset of the image, offset of the result's row)` for every row of the result.
template <class Row>
void for_each_row(const ImagePair& p, const Row& row) {
  const int64_t length = p.out.w * p.out_channels;
  if (length == 0) return;
  // With padding, a window may be far larger than the image.
  const int64_t taps = std::min(p.kernel.h, p.in.h) * std::min(p.kernel.w, p.in.w);
  const int64_t grain = grain_for(length * taps);
  parallel_for(p.batch * p.out.h, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin, y = begin % p.out.h, image = begin / p.out.h; i < end; ++i) {
      row(y, image * p.in_elements(), i * length);
      if (++y < p.out.h) continue;
      y = 0;
      ++image;
    }
  });
}

/// The same for a gradient `dx`, which starts as zeros. Windows overlap, so threads take whole
/// images.
template <class T, class Row>
void for_each_gradient_row(const ImagePair& p, T* dx, const Row& row) {
  const int64_t length = p.out.w * p.out_channels;
  if (length == 0) return;
  parallel_for(p.batch, grain_for(p.in_elements()), [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      std::fill_n(dx + image * p.in_elements(), p.in_elements(), T{0});
      for (int64_t y = 0; y < p.out.h; ++y) {
        row(y, image * p.in_elements(), (image * p.out.h + y) * length);
      }
    }
  });
}

template <class T>
void max_kernel(const Launch& launch) {
  const auto& op = attributes_of<MaxPool2dOp>(launch);
  const ImagePair p(sizes_of(launch.inputs[0]), sizes_of(launch.results[0]), op.kernel, op.stride,
                    op.padding, op.dilation);
  const Arranged x(launch.inputs[0], channels_last());
  const auto row = KEEN_FOR_ISA(max_row<T>);
  for_each_row(p, [&](int64_t y, int64_t in, int64_t out) {
    row(p, y, x.data<T>() + in, elements<T>(launch.results[0]) + out,
        elements<hwy::MakeSigned<T>>(launch.results[1]) + out);
  });
}

template <class T>
void max_gradient_kernel(const Launch& launch) {
  const auto& op = attributes_of<MaxPool2dGradOp>(launch);
  const ImagePair p(op.shape, sizes_of(launch.inputs[0]), op.kernel, op.stride, op.padding,
                    op.dilation);
  const Arranged dy(launch.inputs[0], channels_last());
  const Arranged places(launch.inputs[1], channels_last());
  T* dx = elements<T>(launch.results[0]);
  const auto row = KEEN_FOR_ISA(max_gradient_row<T>);
  for_each_gradient_row(p, dx, [&](int64_t y, int64_t in, int64_t out) {
    row(p, y, dy.data<T>() + out, places.data<hwy::MakeSigned<T>>() + out, dx + in);
  });
}

template <class T>
void average_kernel(const Launch& launch) {
  const auto& op = attributes_of<AveragePool>(launch);
  const ImagePair p(op.shape, sizes_of(launch.results[0]), op.kernel, op.stride, op.padding, 1);
  const Arranged x(launch.inputs[0], channels_last());
  const auto row = KEEN_FOR_ISA(average_row<T>);
  for_each_row(p, [&](int64_t y, int64_t in, int64_t out) {
    row(p, op, /*is_gradient=*/false, y, x.data<T>() + in, elements<T>(launch.results[0]) + out);
  });
}

template <class T>
void average_gradient_kernel(const Launch& launch) {
  const auto& op = attributes_of<AveragePool>(launch);
  const ImagePair p(op.shape, sizes_of(launch.inputs[0]), op.kernel, op.stride, op.padding, 1);
  const Arranged dy(launch.inputs[0], channels_last());
  T* dx = elements<T>(launch.results[0]);
  const auto row = KEEN_FOR_ISA(average_row<T>);
  for_each_gradient_row(p, dx, [&](int64_t y, int64_t in, int64_t out) {
    row(p, op, /*is_gradient=*/true, y, dx + in, dy.data<T>() + out);
  });
}

[[maybe_unused]] const bool kKernels =
    register_cpu_kernel<MaxPool2dOp>(&by_floating_dtype<max_kernel<float>, max_kernel<double>>) &&
    register_cpu_kernel<MaxPool2dGradOp>(
        &by_floating_dtype<max_gradient_kernel<float>, max_gradient_kernel<double>>) &&
    register_cpu_kernel<AvgPool2dOp>(
        &by_floating_dtype<average_kernel<float>, average_kernel<double>>) &&
    register_cpu_kernel<AvgPool2dGradOp>(
        &by_floating_dtype<average_gradient_kernel<float>, average_gradient_kernel<double>>);

}  // namespace
}  // namespace keen::detail
#endif
