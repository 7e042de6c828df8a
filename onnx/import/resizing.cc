#include <keen/core/geometry.h>
#include <keen/onnx/import/node_call.h>
#include <keen/ops/creation.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/resampling.h>

#include <algorithm>
#include <cmath>

namespace keen::detail::onnx {
namespace {

enum Mode : uint8_t { kNearest, kLinear, kCubic };
enum Mapping : uint8_t {
  kAsymmetric,
  kHalfPixel,
  kTorchHalfPixel,
  kSymmetric,
  kCorners,
  kCrop,
  kHalfPixelForNearest
};
enum Rounding : uint8_t { kFloor, kCeil, kPreferFloor, kPreferCeil };

/// The weight of a sample at this distance, for a Tensor or a number.
template <class X, class Choose>
X cubic_weight(const X& distance, double a, const Choose& choose) {
  const X near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const X far = (((distance - 5) * distance + 8) * distance - 4) * a;
  return choose(distance <= 1, near, far);
}

/// How one dimension changes.
struct Stretch {
  int64_t dim;
  Dim from;
  Dim to;
  /// 0 for the ratio of the two sizes.
  double scale = 0;
  double crop_start = 0;
  double crop_end = 1;
};

class Resizer {
 public:
  explicit Resizer(const NodeCall& c)
      : mode_(static_cast<Mode>(c.choice("mode", {"nearest", "linear", "cubic"}))),
        mapping_(static_cast<Mapping>(
            c.choice("coordinate_transformation_mode",
                     {"asymmetric", "half_pixel", "pytorch_half_pixel", "half_pixel_symmetric",
                      "align_corners", "tf_crop_and_resize", "tf_half_pixel_for_nn"}))),
        rounding_(static_cast<Rounding>(c.choice(
            "nearest_mode", {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}))),
        is_first_version_(c.opset() < 11),
        antialiases_(c.flag("antialias")),
        excludes_outside_(c.flag("exclude_outside")),
        cubic_(c.has("cubic_coeff_a") ? c.real("cubic_coeff_a") : 0),
        outside_(c.has("extrapolation_value") ? c.real("extrapolation_value") : 0) {}

  bool crops() const { return mapping_ == kCrop; }

  Tensor resize(const Tensor& given, const std::vector<Stretch>& stretches) const {
    Tensor x = given.is_floating_point() || mode_ == kNearest ? given : given.to(kFloat64);
    std::vector<Tensor> outsides;
    for (const Stretch& s : stretches) {
      if (same(s.from, s.to) && !crops() && (s.scale == 0 || s.scale == 1)) continue;
      if (const std::optional<Filter> filter = own_filter(s); filter && x.is_floating_point()) {
        const Tensor y = call(ResampleOp{s.dim, s.from, s.to, 0, static_cast<int64_t>(*filter),
                                         mapping_ == kCorners, false},
                              x);
        const bool may_take_first = mapping_ == kTorchHalfPixel && !known_less(1, s.to);
        x = may_take_first ? where(full({}, s.to, x.device()) == 1, x.narrow(s.dim, 0, 1), y) : y;
      } else {
        x = by_taps(x, s, outsides);
      }
    }
    for (const Tensor& is_outside : outsides) x = x.masked_fill(is_outside, outside_);
    return (x.dtype() == given.dtype() ? x : x.round()).to(given.dtype());
  }

 private:
  /// Keen's kernel, which takes dynamic sizes too, for the forms that PyTorch exports.
  std::optional<Filter> own_filter(const Stretch& s) const {
    const bool is_ratio = s.scale == 0 || (s.scale == std::floor(s.scale));
    if (!is_ratio || antialiases_ || known_less(s.to, 2)) return std::nullopt;
    if (mode_ == kNearest)
      return mapping_ == kAsymmetric && rounding_ == kFloor &&
                     (s.scale != 0 || s.to.is_symbolic() || s.from.is_symbolic())
                 ? std::optional(Filter::kNearest)
                 : std::nullopt;
    if (mapping_ == kAsymmetric || mapping_ > kCorners) return std::nullopt;
    if (mode_ == kLinear) return Filter::kLinear;
    return cubic_ == -0.75 && !excludes_outside_ ? std::optional(Filter::kCubic) : std::nullopt;
  }

  /// Where element i of the result lies in the input.
  double source_of(double i, const Stretch& s, double scale) const {
    const auto from = static_cast<double>(s.from.value());
    const double exact = s.scale != 0 ? scale * from : static_cast<double>(s.to.value());
    const double centered = (i + 0.5) / scale - 0.5;
    switch (mapping_) {
      case kAsymmetric: return s.scale != 0 ? i / scale : i * from / exact;
      case kHalfPixel: return centered;
      case kTorchHalfPixel: return s.to == 1 ? 0 : centered;
      case kSymmetric: return from / 2 * (1 - static_cast<double>(s.to.value()) / exact) + centered;
      case kCorners: return exact == 1 ? 0 : i * (from - 1) / (exact - 1);
      case kHalfPixelForNearest: return centered + 0.5;
      case kCrop: break;
    }
    return (s.crop_start + (s.crop_end - s.crop_start) * (exact == 1 ? 0.5 : i / (exact - 1))) *
           (from - 1);
  }

  double nearest(double at, double scale) const {
    if (is_first_version_ && scale < 1) return std::ceil(at);
    return rounding_ == kFloor         ? std::floor(at)
           : rounding_ == kCeil        ? std::ceil(at)
           : rounding_ == kPreferFloor ? std::ceil(at - 0.5)
                                       : std::floor(at + 0.5);
  }

  double weight_at(double distance) const {
    if (mode_ == kLinear) return std::max(1 - distance, 0.0);
    return distance >= 2 ? 0 : cubic_weight(distance, cubic_, [](bool is, double a, double b) {
      return is ? a : b;
    });
  }

  Tensor by_taps(const Tensor& x, const Stretch& s, std::vector<Tensor>& outsides) const {
    const int64_t count = s.to.value();
    const auto last = static_cast<double>(s.from.value() - 1);
    if (last < 0 || count < 1) return x.narrow(s.dim, 0, count);
    const double scale = s.scale != 0 ? s.scale : static_cast<double>(count) / (last + 1);
    const double squeeze = antialiases_ ? std::min(scale, 1.0) : 1;
    const auto radius = static_cast<int64_t>(std::ceil(static_cast<double>(mode_) / squeeze));
    const int64_t taps = mode_ == kNearest ? 1 : 2 * radius;
    if (count > INT32_MAX / taps)
      fail(ErrorKind::kShape, "", "cannot resize {} to {}", s.from, s.to);
    Integers places;
    std::vector<double> weights;
    std::vector<bool> is_outside;
    for (int64_t i = 0; i < count; ++i) {
      const double at = source_of(static_cast<double>(i), s, scale);
      is_outside.push_back(!(at >= 0 && at <= last));
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double place = mode_ == kNearest
                                 ? nearest(at, scale)
                                 : std::floor(at) + static_cast<double>(tap - radius + 1);
        const double within = place > 0 ? std::min(place, last) : 0;
        places.push_back(static_cast<int64_t>(within));
        weights.push_back(
            excludes_outside_ && within != place ? 0 : weight_at(std::abs(place - at) * squeeze));
      }
    }
    Shape along = Shape::filled(x.dim() - s.dim, 1);
    along[0] = count;
    if (crops()) outsides.push_back(tensor(is_outside, x.device()).view(along));
    Tensor picked = x.index_select(s.dim, tensor(places, x.device()));
    if (mode_ == kNearest) return picked;
    along.insert(1, taps);
    const Tensor shares = tensor(weights, x.device()).view(along);
    return (picked.unflatten(s.dim, {count, taps}) * (shares / shares.sum(1, true)).to(x.dtype()))
        .sum(s.dim + 1);
  }

  Mode mode_;
  Mapping mapping_;
  Rounding rounding_;
  bool is_first_version_;
  bool antialiases_;
  bool excludes_outside_;
  double cubic_;
  double outside_;
};

/// Gives all the stretches the one scale that fits within their sizes, or that covers them.
void keep_aspect_ratio(std::vector<Stretch>& stretches, bool covers) {
  double scale = covers ? 0 : HUGE_VAL;
  for (const Stretch& s : stretches) {
    const double own = static_cast<double>(s.to.value()) /
                       static_cast<double>(std::max<int64_t>(s.from.value(), 1));
    scale = covers ? std::max(scale, own) : std::min(scale, own);
  }
  for (Stretch& s : stretches)
    s = {s.dim, s.from,       std::llround(scale * static_cast<double>(s.from.value())),
         scale, s.crop_start, s.crop_end};
}

Tensor resize(const NodeCall& c) {
  const Tensor x = c[0];
  const Resizer resizer(c);
  Integers axes;
  for (int64_t dim = 0; dim < x.dim(); ++dim) axes.push_back(dim);
  if (c.has("axes")) axes = c.get<Integers>("axes");
  const auto has_elements = [&](size_t input) {
    return c.is_given(input) && !same(c.value(input).tensor.sym_numel(), 0);
  };
  const bool has_sizes = has_elements(3);
  const std::vector<Dim> sizes = has_sizes ? c.value(3).dims() : std::vector<Dim>();
  const std::vector<double> scales =
      has_sizes ? std::vector<double>() : c.value(c.opset() < 11 ? 1 : 2).numbers<double>();
  const std::vector<double> crop =
      resizer.crops() && has_elements(1) ? c.value(1).numbers<double>() : std::vector<double>();
  if (sizes.size() + scales.size() != axes.size())
    c.refuse("expected {} scales or sizes", axes.size());

  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim from = x.sym_size(axes[i]);
    Stretch& s = stretches.emplace_back(Stretch{
        static_cast<int64_t>(wrap_dim("", axes[i], x.dim())), from, has_sizes ? sizes[i] : from});
    if (std::ranges::count(stretches, s.dim, &Stretch::dim) > 1)
      c.refuse("the axes {} repeat", axes);
    if (!crop.empty())
      std::tie(s.crop_start, s.crop_end) = std::pair(crop.at(i), crop.at(i + axes.size()));
    if (has_sizes) continue;
    s.scale = scales[i];
    if (!(s.scale > 0 && s.scale < 1e6)) c.refuse("the scale {} is out of range", s.scale);
    s.to =
        s.scale == std::floor(s.scale)
            ? from * static_cast<int64_t>(s.scale)
            : static_cast<int64_t>(static_cast<float>(from.value()) * static_cast<float>(s.scale));
  }
  const size_t policy =
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != 0 && has_sizes) keep_aspect_ratio(stretches, policy == 2);
  return resizer.resize(x, stretches);
}

/// Samples images at any places.
class GridSampler {
 public:
  explicit GridSampler(const NodeCall& c)
      : mode_(static_cast<Mode>(c.opset() < 20
                                    ? c.choice("mode", {"nearest", "bilinear", "bicubic"})
                                    : c.choice("mode", {"nearest", "linear", "cubic"}))),
        border_(static_cast<Border>(c.choice("padding_mode", {"zeros", "border", "reflection"}))),
        aligns_(c.flag("align_corners")) {}

  Tensor sample(const Tensor& given, const Tensor& grid) const {
    const Tensor x = given.to(info(grid.dtype()).compute).flatten(2);
    const Tensor points = grid.to(x.dtype()).flatten(1, -2).unsqueeze(1);
    std::vector<Tap> taps{{zeros({}, {kInt64, x.device()}), x.new_ones({})}};
    for (int64_t dim = 2; dim < given.dim(); ++dim) {
      std::vector<Tap> finer;
      const int64_t size = given.size(dim);
      // A point has its coordinates in the opposite order.
      for (const Tap& own : taps_of(points.select(3, given.dim() - 1 - dim), size)) {
        for (const Tap& outer : taps)
          finer.push_back({outer.place * size + own.place, outer.weight * own.weight});
      }
      taps = std::move(finer);
    }
    Tensor sum = x.new_zeros({});
    for (const Tap& tap : taps)
      sum = sum + x.gather(2, tap.place.expand({-1, x.sym_size(1), -1})) * tap.weight;
    return sum.unflatten(2, sizes_of(grid).subspan(1, grid.dim() - 2)).to(given.dtype());
  }

 private:
  enum Border : uint8_t { kZeros, kClamped, kReflected };

  struct Tap {
    Tensor place;
    Tensor weight;
  };

  Tensor within(const Tensor& at, int64_t size) const {
    const double low = aligns_ ? 0 : -0.5;
    const double span = static_cast<double>(size - 1) - 2 * low;
    if (border_ != kReflected || span == 0) return clamp(at, 0, size - 1);
    return clamp(span - abs(remainder(at - low, 2 * span) - span) + low, 0, size - 1);
  }

  std::vector<Tap> taps_of(const Tensor& coordinate, int64_t size) const {
    Tensor at = aligns_ ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
    if (border_ != kZeros && mode_ != kCubic) at = within(at, size);
    std::vector<Tap> taps;
    for (int offset = mode_ == kCubic ? -1 : 0; offset <= mode_; ++offset) {
      const Tensor place = mode_ == kNearest ? round(at) : floor(at) + offset;
      const Tensor distance = abs(at - place);
      Tensor weight = mode_ == kNearest ? ones_like(at)
                      : mode_ == kLinear
                          ? 1 - distance
                          : cubic_weight(distance, -0.75,
                                         [](auto is, auto a, auto b) { return where(is, a, b); });
      if (border_ == kZeros) weight = where((place >= 0) & (place < size), weight, 0);
      taps.push_back({within(place.nan_to_num(), size).to(kInt64), weight});
    }
    return taps;
  }

  Mode mode_;
  Border border_;
  bool aligns_;
};

}  // namespace

void add_resizing(Importers& table) {
  table.add("Resize", &resize);
  table.add("Upsample", &resize);
  table.add("GridSample", [](const NodeCall& c) {
    const Tensor x = c[0];
    const Tensor grid = c[1];
    if (x.dim() < 3 || grid.dim() != x.dim() || grid.size(-1) != x.dim() - 2 ||
        known_less(grid.sym_size(0), x.sym_size(0)))
      c.refuse("the grid {} does not fit the input {}", grid.sym_sizes(), x.sym_sizes());
    return GridSampler(c).sample(x, grid);
  });
}

}  // namespace keen::detail::onnx
