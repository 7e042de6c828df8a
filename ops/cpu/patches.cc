// Convolution as a matrix product, for what no faster kernel takes. The patches under a band of
// output pixels are copied into rows, few enough to stay in the cache, and multiplied by the
// weights.

#include <keen/ops/cpu/patches.h>

#include <keen/core/pool.h>
#include <keen/device/parallel.h>
#include <keen/ops/cpu/copy.h>
#include <keen/ops/cpu/gemm.h>
#include <keen/ops/cpu/reduction_loops.h>
#include <keen/ops/primitives/sliding_window.h>

namespace keen::detail {
namespace {

/// The same output pixels of some images, in one group of channels. Only whole images share one.
struct Band {
  int64_t rows() const { return images * pixels; }

  int64_t image;
  int64_t images;
  int64_t group;
  int64_t first;
  int64_t pixels;
};

/// The patches of a convolution, each [kernel.h, kernel.w, channels of a group].
template <class T>
class Patches {
 public:
  Patches(const ImagePair& images, int64_t groups)
      : p_(images),
        groups_(groups),
        channels_(images.in_channels / groups),
        length_(images.kernel.h * images.kernel.w * channels_),
        image_bytes_(images.out_pixels() * length_ * sizeof(T)),
        band_images_(std::clamp<int64_t>(kBandBytes / image_bytes_, 1, images.batch)),
        band_pixels_(divide_up(images.out_pixels(), divide_up(image_bytes_, kBandBytes))) {}

  int64_t length() const { return length_; }
  int64_t outputs() const { return p_.out_channels / groups_; }
  /// Where a band starts in the output.
  int64_t out_offset(const Band& band) const {
    return band.image * p_.out_elements() + band.first * p_.out_channels + band.group * outputs();
  }

  /// How many threads should each take a share of the images.
  int parts() const { return threads_for(p_.batch, grain_for(p_.out_elements() * length_ / 8)); }

  /// Calls `body(band, rows)` for each band of a share, with room for its patches.
  template <class Body>
  void for_each_band(int part, int parts, const Body& body) const {
    const Scratch<T> rows(band_images_ * band_pixels_ * length_);
    const Share share(p_.batch, parts, part);
    for (int64_t image = share.begin; image < share.end; image += band_images_) {
      const int64_t images = std::min(band_images_, share.end - image);
      for (int64_t group = 0; group < groups_; ++group) {
        for (int64_t first = 0; first < p_.out_pixels(); first += band_pixels_) {
          body(Band{image, images, group, first, std::min(band_pixels_, p_.out_pixels() - first)},
               rows.data());
        }
      }
    }
  }

  void gather(const Band& band, const T* x, T* rows) const {
    if (p_.padding != 0) std::fill_n(rows, band.rows() * length_, T{0});
    for_each_run(band, [&](int64_t in_x, int64_t in_rows, int64_t count) {
      for (int64_t i = 0; i < count; ++i) rows[in_rows + i] = x[in_x + i];
    });
  }

  void scatter_add(const Band& band, const T* rows, T* x) const {
    for_each_run(band, [&](int64_t in_x, int64_t in_rows, int64_t count) {
      for (int64_t i = 0; i < count; ++i) x[in_x + i] += rows[in_rows + i];
    });
  }

 private:
  static constexpr int64_t kBandBytes = 128 << 10;

  /// Calls `run(offset in x, offset in the rows, count)` for all of a band that is not padding.
  template <class Run>
  void for_each_run(const Band& band, const Run& run) const {
    const bool taps_adjoin = groups_ == 1 && p_.dilation.w == 1;
    const int64_t base = band.image * p_.in_elements() + band.group * channels_;
    int64_t y = band.first / p_.out.w;
    int64_t x = band.first % p_.out.w;
    for (int64_t pixel = 0; pixel < band.pixels; ++pixel) {
      const ImagePair::Taps rows = p_.rows(y);
      const ImagePair::Taps columns = p_.columns(x);
      const int64_t together = taps_adjoin ? columns.end - columns.first : 1;
      for (int64_t r = rows.first; r < rows.end; ++r) {
        for (int64_t c = columns.first; c < columns.end; c += together) {
          const int64_t in_x = base + (rows.at(r) * p_.in.w + columns.at(c)) * p_.in_channels;
          const int64_t in_rows = pixel * length_ + (r * p_.kernel.w + c) * channels_;
          for (int64_t i = 0; i < band.images; ++i) {
            run(in_x + i * p_.in_elements(), in_rows + i * band.pixels * length_,
                together * channels_);
          }
        }
      }
      if (++x == p_.out.w) {
        x = 0;
        ++y;
      }
    }
  }

  ImagePair p_;
  int64_t groups_;
  int64_t channels_;
  int64_t length_;
  int64_t image_bytes_;
  int64_t band_images_;
  int64_t band_pixels_;
};

}  // namespace

template <class T>
void InPatches<T>::convolve(const T* x, const Tensor& weight, const T* bias, T* y) const {
  const Arranged columns(weight, {2, 3, 1, 0});
  const Patches<T> patches(images, groups);
  const int parts = patches.parts();
  run_parts(parts, [&](int part) {
    patches.for_each_band(part, parts, [&](const Band& band, T* rows) {
      const int64_t channel = band.group * patches.outputs();
      patches.gather(band, x, rows);
      gemm<T>({.m = band.rows(),
               .n = patches.outputs(),
               .k = patches.length(),
               .a = {rows, patches.length(), 1},
               .b = {columns.data<T>() + channel, images.out_channels, 1},
               .c = y + patches.out_offset(band),
               .c_stride = images.out_channels,
               .addend = bias != nullptr ? bias + channel : nullptr});
    });
  });
}

template <class T>
void InPatches<T>::input_gradient(const T* dy, const Tensor& weight, T* dx) const {
  const Arranged filters(weight, channels_last());
  const Patches<T> patches(images, groups);
  const int parts = patches.parts();
  run_parts(parts, [&](int part) {
    patches.for_each_band(part, parts, [&](const Band& band, T* rows) {
      if (band.group == 0 && band.first == 0) {
        std::fill_n(dx + band.image * images.in_elements(), band.images * images.in_elements(),
                    T{0});
      }
      const int64_t length = patches.length();
      gemm<T>({.m = band.rows(),
               .n = length,
               .k = patches.outputs(),
               .a = {dy + patches.out_offset(band), images.out_channels, 1},
               .b = {filters.data<T>() + band.group * patches.outputs() * length, length, 1},
               .c = rows,
               .c_stride = length});
      patches.scatter_add(band, rows, dx);
    });
  });
}

template <class T>
void InPatches<T>::weight_gradient(const T* x, const T* dy, const Tensor& result) const {
  // Each thread sums its images into a gradient of its own, with the output channels innermost.
  const Patches<T> patches(images, groups);
  const int parts = patches.parts();
  const int64_t count = result.numel();
  const Scratch<T> partial(parts * count);
  run_parts(parts, [&](int part) {
    std::fill_n(&partial[part * count], count, T{0});
    patches.for_each_band(part, parts, [&](const Band& band, T* rows) {
      T* total = &partial[part * count + band.group * patches.outputs()];
      patches.gather(band, x, rows);
      gemm<T>({.m = patches.length(),
               .n = patches.outputs(),
               .k = band.rows(),
               .a = {rows, 1, patches.length()},
               .b = {dy + patches.out_offset(band), images.out_channels, 1},
               .c = total,
               .c_stride = images.out_channels,
               .addend = total,
               .addend_stride = images.out_channels});
    });
  });
  const Tensor total = allocate_tensor(
      sizes_of(result), strides_in_order(sizes_of(result), {2, 3, 1, 0}), result.dtype(), kCPU);
  fold_loops<T>(Fold::kSum).rows(partial.data(), parts, count, count, elements<T>(total));
  copy_elements(result, total);
}

template struct InPatches<float>;
template struct InPatches<double>;

}  // namespace keen::detail
