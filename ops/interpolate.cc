#include <keen/ops/interpolate.h>

#include <keen/ops/autocast.h>
#include <keen/ops/composing.h>
#include <keen/ops/primitives/resampling.h>

#include <cmath>

namespace keen {
namespace {

using detail::fail;
using detail::Filter;

constexpr const char* kOp = "interpolate";

Filter filter_of(const InterpolateOptions& options, int64_t rank) {
  struct Mode {
    std::string_view name;
    Filter filter;
    int64_t rank;  ///< 0 for any.
  };
  static constexpr Mode kModes[] = {
      {"nearest", Filter::kNearest, 0}, {"nearest-exact", Filter::kNearestExact, 0},
      {"area", Filter::kArea, 0},       {"linear", Filter::kLinear, 1},
      {"bilinear", Filter::kLinear, 2}, {"trilinear", Filter::kLinear, 3},
      {"bicubic", Filter::kCubic, 2}};
  const Mode* mode = std::ranges::find(kModes, options.mode, &Mode::name);
  if (mode == std::end(kModes)) {
    fail(
        ErrorKind::kValue, kOp,
        R"(expected the mode nearest, nearest-exact, area, linear, bilinear, trilinear or bicubic, but got "{}")",
        options.mode);
  }
  if (mode->rank != 0 && mode->rank != rank)
    fail(ErrorKind::kShape, kOp, "the mode {} is for a {}-d input, but got a {}-d one", mode->name,
         mode->rank + 2, rank + 2);
  if (options.align_corners && mode->rank == 0)
    fail(ErrorKind::kValue, kOp, "the mode {} has no align_corners", mode->name);
  if (options.antialias && mode->rank != 2)
    fail(ErrorKind::kValue, kOp, "the mode {} has no antialias", mode->name);
  if (!options.antialias) return mode->filter;
  return mode->filter == Filter::kLinear ? Filter::kWideLinear : Filter::kWideCubic;
}

Dim scaled_size(Dim size, double factor) {
  if (!(factor > 0 && factor < 0x1p31))
    fail(ErrorKind::kValue, kOp, "expected a positive scale_factor below 2^31, but got {}", factor);
  // A dynamic size can be multiplied only by a fraction that is exact.
  constexpr int64_t kUnit = 1024;
  if (size.is_symbolic() && factor == std::floor(factor))
    return size * static_cast<int64_t>(factor);
  if (size.is_symbolic() && factor * kUnit == std::floor(factor * kUnit))
    return size * static_cast<int64_t>(factor * kUnit) / kUnit;
  return detail::checked_number<int64_t>(kOp, static_cast<double>(size.value()) * factor);
}

}  // namespace

Tensor detail::resample(const Tensor& x, const Shape& size, std::span<const double> steps,
                        Filter filter, bool align_corners) {
  // Shrinking goes first, so that the tensors in between are small. Passes along the last dimension
  // cost the most for each element, so they are done where the fewest are left.
  Ints order;
  for (int64_t dim = 2; dim < x.dim(); ++dim) {
    if (known_less(size[dim - 2], x.sym_size(dim))) order.push_back(dim);
  }
  for (int64_t dim = x.dim() - 1; dim >= 2; --dim) {
    if (!known_less(size[dim - 2], x.sym_size(dim))) order.push_back(dim);
  }
  return computing_wide(x, [&](Tensor result) {
    for (const int64_t dim : order) {
      const ResampleOp op{dim,
                          x.sym_size(dim),
                          size[dim - 2],
                          steps.empty() ? 0 : steps[dim - 2],
                          static_cast<int64_t>(filter),
                          align_corners,
                          false};
      result = call(op, result);
    }
    return result;
  });
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  if (detail::autocasts()) return detail::widening(interpolate, x, options);
  return detail::as_op(kOp, [&] {
    const int64_t rank = x.dim() - 2;
    if (rank < 1 || rank > 3)
      fail(ErrorKind::kShape, kOp,
           "expected [batch, channels] and one to three more dimensions, but got {}",
           x.sym_sizes());
    const Filter filter = filter_of(options, rank);
    const auto& factors = options.scale_factor;
    const int64_t given = std::ssize(options.size) + std::ssize(factors);
    if (options.size.empty() == factors.empty() || (given != 1 && given != rank)) {
      fail(ErrorKind::kValue, kOp,
           "expected either a size or a scale_factor, with 1 or {} values, but got {} and {}", rank,
           options.size.size(), factors.size());
    }
    Shape size;
    detail::PerDimension<double> steps;
    for (int64_t i = 0; i < rank; ++i) {
      const int64_t at = given == 1 ? 0 : i;
      size.push_back(factors.empty() ? options.size[at]
                                     : scaled_size(x.sym_size(i + 2), factors[at]));
      if (!factors.empty() && !options.recompute_scale_factor) steps.push_back(1 / factors[at]);
      if (detail::known_less(size[i], 1))
        fail(ErrorKind::kShape, kOp, "cannot resize dimension {} of {} to {}", i + 2, x.sym_sizes(),
             size[i]);
    }
    const bool copies_bytes =
        x.dtype() == kUInt8 && (filter == Filter::kNearest || filter == Filter::kNearestExact);
    return detail::resample(copies_bytes ? x.to(kFloat32) : x, size, steps, filter,
                            options.align_corners)
        .to(x.dtype());
  });
}

}  // namespace keen
