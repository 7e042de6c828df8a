#pragma once

#include <keen/core/tensor.h>

#include <string_view>

namespace keen {

struct InterpolateOptions {
  /// Give this or `scale_factor`: one value for all the resized dimensions, or one for each.
  Shape size = {};
  detail::PerDimension<double> scale_factor = {};
  /// "nearest", "nearest-exact" or "area"; "linear", "bilinear" or "trilinear", for one, two or
  /// three dimensions; or "bicubic", for two.
  std::string_view mode = "nearest";
  /// For the linear and cubic modes: the centres of the first and last elements line up, and not
  /// their edges.
  bool align_corners = false;
  /// Samples by the ratio of the two sizes, and not by `scale_factor`.
  bool recompute_scale_factor = false;
  /// For "bilinear" and "bicubic": widens the filter when shrinking.
  bool antialias = false;
};

/// Resizes the one to three dimensions after [batch, channels]. x is floating-point, or for the
/// nearest modes uint8.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace keen
