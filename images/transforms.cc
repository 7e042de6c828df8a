#include <keen/images/transforms.h>

#include <keen/core/fail.h>
#include <keen/device/backend.h>
#include <keen/dispatch/modes.h>
#include <keen/images/byte_resize.h>
#include <keen/ops/copies.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/indexing.h>
#include <keen/ops/interpolate.h>
#include <keen/ops/random.h>
#include <keen/ops/rearranging.h>

#include <algorithm>
#include <cmath>

namespace keen::vision {
namespace {

using detail::fail;

/// For an error that transform() will name.
constexpr const char* kAnyOp = "vision";

/// Runs `body` under the name `op`, if x is an image or a batch.
template <class Body>
Tensor transform(const char* op, const Tensor& x, const Body& body) {
  return detail::as_op(op, [&] {
    if (x.dim() != 3 && x.dim() != 4) {
      fail(ErrorKind::kShape, op,
           "expected [channels, height, width] or [batch, channels, height, width], but got {}",
           x.sym_sizes());
    }
    return body();
  });
}

Size2 size_of(const Tensor& x) {
  const Size2 size{x.size(-2), x.size(-1)};
  if (size.h == 0 || size.w == 0)
    fail(ErrorKind::kShape, kAnyOp, "an image of shape {} has no pixel", x.sym_sizes());
  return size;
}

void check_size(Size2 size) {
  constexpr int64_t kLimit = int64_t{1} << 31;
  if (std::min(size.h, size.w) < 1 || std::max(size.h, size.w) >= kLimit)
    fail(ErrorKind::kValue, kAnyOp, "expected a positive size below 2^31, but got [{}, {}]", size.h,
         size.w);
}

/// The value of white, for the integers that images come in, and else 0.
double white_of(Dtype dtype) { return dtype == kUInt8 ? 255 : dtype == kUInt16 ? 65535 : 0; }

/// Rounds a half to the even side, as Python does in torchvision's formulas.
int64_t rounded(double value) { return static_cast<int64_t>(std::nearbyint(value)); }

Tensor crop(const Tensor& x, Size2 corner, Size2 size) {
  return x.narrow(-2, corner.h, size.h).narrow(-1, corner.w, size.w);
}

/// Uniform in [0, 1), on the host. One call of an op costs as much as hundreds of numbers.
std::vector<double> uniform_draws(int64_t count) {
  return rand({count}, kFloat64).to_vector<double>();
}

/// Where a part of that size starts, from two uniform draws.
Size2 corner_at(const double* draws, Size2 whole, Size2 part) {
  return {static_cast<int64_t>(draws[0] * static_cast<double>(whole.h - part.h + 1)),
          static_cast<int64_t>(draws[1] * static_cast<double>(whole.w - part.w + 1))};
}

Tensor resize_batch(const Tensor& x, Size2 size, std::string_view mode) {
  const bool blends = mode == "bilinear" || mode == "bicubic";
  if (!blends && mode != "nearest" && mode != "nearest-exact") {
    fail(ErrorKind::kValue, kAnyOp,
         R"(expected the interpolation bilinear, bicubic, nearest or nearest-exact, but got "{}")",
         mode);
  }
  if (size_of(x) == size) return x;
  if (blends && x.dtype() == kUInt8 && x.is_cpu() && !detail::is_tracing()) {
    using enum detail::ResizeFilter;
    return resize_bytes(x, size, mode == "bilinear" ? kBilinear : kBicubic);
  }
  const InterpolateOptions options{.size = {size.h, size.w}, .mode = mode, .antialias = blends};
  if (x.is_floating_point()) return interpolate(x, options);
  if (!blends)
    return interpolate(x.to(x.element_size() > 2 ? detail::widest_float(x.device()) : kFloat32),
                       options)
        .to(x.dtype());
  const double white = white_of(x.dtype());
  if (white == 0) {
    fail(ErrorKind::kDtype, kAnyOp,
         R"(cannot blend {} pixels; for a mask, set the interpolation to "nearest-exact")",
         x.dtype());
  }
  return interpolate(x.to(kFloat32), options).clamp(0, white).round().to(x.dtype());
}

Tensor resize_to(const Tensor& x, Size2 size, std::string_view mode) {
  check_size(size);
  if (x.dim() == 4) return resize_batch(x, size, mode);
  return detail::as_new(resize_batch(x.unsqueeze(0), size, mode).squeeze(0));
}

Size2 with_shorter_side(Size2 from, int64_t size, std::optional<int64_t> max_size) {
  check_size(size);
  int64_t shorter = size;
  int64_t longer = size * std::max(from.h, from.w) / std::min(from.h, from.w);
  if (max_size && *max_size < size)
    fail(ErrorKind::kValue, kAnyOp, "max_size {} is below the size {}", *max_size, size);
  if (max_size && longer > *max_size) {
    shorter = std::max<int64_t>(*max_size * shorter / longer, 1);
    longer = *max_size;
  }
  return from.w <= from.h ? Size2{longer, shorter} : Size2{shorter, longer};
}

Tensor padded_for_crop(const Tensor& x, Size2 size, const RandomCropOptions& options) {
  const std::string_view mode = options.padding_mode;
  if (mode != "constant" && mode != "edge" && mode != "reflect") {
    fail(ErrorKind::kValue, kAnyOp,
         R"(expected the padding_mode constant, edge or reflect, but got "{}")", mode);
  }
  auto [rows, columns] = options.padding;
  if (rows < 0 || columns < 0)
    fail(ErrorKind::kValue, kAnyOp, "the padding [{}, {}] is negative", rows, columns);
  const Size2 from = size_of(x);
  const Size2 missing{size.h - from.h - 2 * rows, size.w - from.w - 2 * columns};
  if (std::max(missing.h, missing.w) > 0 && !options.pad_if_needed) {
    fail(ErrorKind::kShape, kAnyOp,
         "cannot crop [{}, {}] from {} with the padding [{}, {}]; resize it, or set pad_if_needed",
         size.h, size.w, x.sym_sizes(), rows, columns);
  }
  // All that is missing goes on both sides, so that the image may lie anywhere in the crop.
  rows += std::max<int64_t>(missing.h, 0);
  columns += std::max<int64_t>(missing.w, 0);
  if (rows == 0 && columns == 0) return x;
  const Ints widths{columns, columns, rows, rows};
  if (mode == "constant") return pad(x, widths, mode, options.fill);
  return pad(x, widths, mode == "edge" ? "replicate" : mode);
}

/// `length` indices of dimension 2 or 3, from a start of its own for each image. No value goes
/// through the host, so a GPU need not wait and a trace can record it.
Tensor random_windows(const Tensor& batch, int64_t dim, int64_t length) {
  Shape sizes = batch.sym_sizes();
  const Tensor starts = randint(batch.size(dim) - length + 1, {sizes[0], 1, 1, 1}, batch.device());
  const Tensor steps = arange(length, batch.device());
  sizes[dim] = length;
  return gather(batch, dim, (starts + (dim == 2 ? steps.unsqueeze(1) : steps)).expand(sizes));
}

void check_range(const char* name, const std::array<double, 2>& range) {
  if (!(range[0] > 0 && range[0] <= range[1] && std::isfinite(range[1]))) {
    fail(ErrorKind::kValue, kAnyOp, "expected a positive {} as {{least, most}}, but got {{{}, {}}}",
         name, range[0], range[1]);
  }
}

/// Tries ten areas and ratios. If none fits, takes as much of the middle as the ratios allow.
Tensor random_part(const Tensor& x, const RandomResizedCropOptions& options) {
  constexpr int64_t kTries = 10;
  const Size2 whole = size_of(x);
  const auto height = static_cast<double>(whole.h);
  const auto width = static_cast<double>(whole.w);
  const auto [narrowest, widest] = options.ratio;
  const std::vector<double> draws = uniform_draws(2 * kTries + 2);
  for (int64_t i = 0; i < kTries; ++i) {
    const double area =
        height * width * std::lerp(options.scale[0], options.scale[1], draws[2 * i]);
    const double ratio = narrowest * std::pow(widest / narrowest, draws[2 * i + 1]);
    const double rows = std::nearbyint(std::sqrt(area / ratio));
    const double columns = std::nearbyint(std::sqrt(area * ratio));
    if (rows >= 1 && rows <= height && columns >= 1 && columns <= width) {
      const Size2 part{rounded(rows), rounded(columns)};
      return crop(x, corner_at(&draws[2 * kTries], whole, part), part);
    }
  }
  const Size2 part{rounded(std::clamp(width / narrowest, 1.0, height)),
                   rounded(std::clamp(height * widest, 1.0, width))};
  return crop(x, {(whole.h - part.h) / 2, (whole.w - part.w) / 2}, part);
}

Tensor random_flip(const char* op, const Tensor& x, int64_t dim, const RandomFlipOptions& options) {
  return transform(op, x, [&] {
    if (!(options.p >= 0 && options.p <= 1))
      fail(ErrorKind::kValue, op, "expected a p from 0 to 1, but got {}", options.p);
    if (options.per_image && x.dim() == 4)
      return where(rand({x.sym_size(0), 1, 1, 1}, x.device()) < options.p, x.flip(dim), x);
    return uniform_draws(1)[0] < options.p ? x.flip(dim) : x;
  });
}

/// `values` as a tensor that broadcasts along the channels of x.
Tensor per_channel(const char* name, const std::vector<double>& values, const Tensor& x) {
  if (values.size() != 1 && std::ssize(values) != x.size(-3)) {
    fail(ErrorKind::kShape, kAnyOp, "got {} values of the {} for the {} channels of {}",
         values.size(), name, x.size(-3), x.sym_sizes());
  }
  const Dtype dtype = detail::info(x.dtype()).compute;
  return tensor(values, {.dtype = dtype, .device = x.device()}).view({-1, 1, 1});
}

}  // namespace

Tensor resize(const Tensor& x, int64_t size, const ResizeOptions& options) {
  return transform("resize", x, [&] {
    return resize_to(x, with_shorter_side(size_of(x), size, options.max_size),
                     options.interpolation);
  });
}

Tensor resize(const Tensor& x, Size2 size, const ResizeOptions& options) {
  return transform("resize", x, [&] {
    if (options.max_size)
      fail(ErrorKind::kValue, kAnyOp, "max_size is for a size that gives only the shorter side");
    return resize_to(x, size, options.interpolation);
  });
}

Tensor center_crop(const Tensor& x, Size2 size) {
  return transform("center_crop", x, [&] {
    check_size(size);
    const Size2 from = size_of(x);
    const Size2 kept{std::min(size.h, from.h), std::min(size.w, from.w)};
    const auto half = [](int64_t spare) { return rounded(static_cast<double>(spare) / 2); };
    const Tensor middle = crop(x, {half(from.h - kept.h), half(from.w - kept.w)}, kept);
    if (kept == size) return middle;
    const int64_t rows = size.h - kept.h;
    const int64_t columns = size.w - kept.w;
    return pad(middle, {columns / 2, (columns + 1) / 2, rows / 2, (rows + 1) / 2});
  });
}

Tensor random_crop(const Tensor& x, Size2 size, const RandomCropOptions& options) {
  return transform("random_crop", x, [&] {
    check_size(size);
    const Tensor padded = padded_for_crop(x, size, options);
    if (options.per_image && x.dim() == 4)
      return random_windows(random_windows(padded, 2, size.h), 3, size.w);
    return crop(padded, corner_at(uniform_draws(2).data(), size_of(padded), size), size);
  });
}

Tensor random_resized_crop(const Tensor& x, Size2 size, const RandomResizedCropOptions& options) {
  return transform("random_resized_crop", x, [&] {
    check_range("scale", options.scale);
    check_range("ratio", options.ratio);
    const auto one_draw = [&](const Tensor& images) {
      return resize_to(random_part(images, options), size, options.interpolation);
    };
    if (!options.per_image || x.dim() == 3 || x.size(0) == 0) return one_draw(x);
    std::vector<Tensor> images = x.unbind();
    for (Tensor& image : images) image = one_draw(image);
    return stack(images);
  });
}

Tensor horizontal_flip(const Tensor& x) {
  return transform("horizontal_flip", x, [&] { return x.flip(-1); });
}

Tensor vertical_flip(const Tensor& x) {
  return transform("vertical_flip", x, [&] { return x.flip(-2); });
}

Tensor random_horizontal_flip(const Tensor& x, const RandomFlipOptions& options) {
  return random_flip("random_horizontal_flip", x, -1, options);
}

Tensor random_vertical_flip(const Tensor& x, const RandomFlipOptions& options) {
  return random_flip("random_vertical_flip", x, -2, options);
}

Tensor to_float(const Tensor& x, Dtype dtype) {
  return transform("to_float", x, [&] {
    if (!is_floating_point(dtype))
      fail(ErrorKind::kDtype, kAnyOp, "expected a floating-point dtype, but got {}", dtype);
    if (x.is_floating_point()) return x.to(dtype);
    const double white = white_of(x.dtype());
    if (white == 0)
      fail(ErrorKind::kDtype, kAnyOp, "expected uint8 or uint16 pixels, but got {}", x.dtype());
    return (x.to(detail::info(dtype).compute) / white).to(dtype);
  });
}

Tensor normalize(const Tensor& x, const std::vector<double>& mean, const std::vector<double>& std) {
  return transform("normalize", x, [&] {
    if (!x.is_floating_point()) {
      fail(ErrorKind::kDtype, kAnyOp,
           "expected a floating-point image, but got {}; call to_float() first", x.dtype());
    }
    if (std::ranges::count(std, 0.0) != 0) fail(ErrorKind::kValue, kAnyOp, "a std is 0");
    return ((x - per_channel("mean", mean, x)) / per_channel("std", std, x)).to(x.dtype());
  });
}

}  // namespace keen::vision
