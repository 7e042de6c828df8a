#pragma once

// Small ops in one form, of which several can be written into one kernel: for each element of a
// shape, read some elements of arrays, perhaps fold more of them, and write some.

#include <keen/ops/gpu/kernel.h>

#include <optional>
#include <vector>

namespace keen::detail::gpu {

using Extents = std::vector<int64_t>;

/// Which element of an array a step means. All is counted in elements.
struct Place {
  size_t array;
  int64_t offset = 0;
  /// For the step's sizes, and then for its inner sizes if it is folded.
  Extents strides = {};
  /// From the part of one block to that of the next.
  int64_t row_stride = 0;

  friend bool operator==(const Place&, const Place&) = default;
};

/// In its source, what it reads is x0, x1 and so on, and it assigns to y0, y1 and so on. All have
/// the type T.
struct Step {
  Extents sizes;
  std::vector<Place> reads;
  std::vector<Place> writes;
  std::string source;

  /// Before `source`, `total` starts as `start`, and `fold` runs for each element of `inner`. Only
  /// that sees the first `folded` reads.
  Extents inner = {};
  size_t folded = 0;
  const char* start = nullptr;
  std::string fold = {};
};

/// A tensor of a call: its geometry, and where in which array it starts.
struct Located {
  const Tensor& tensor;
  size_t array;
  int64_t offset;
};

struct Lowered {
  /// What it computes in: float32 or float64.
  Dtype type;
  std::vector<Step> steps = {};
  /// How many arrays of that type it needs for itself.
  size_t temporaries = 0;
  /// How many its own kernel takes.
  int64_t launches = 1;
};

/// Nothing if the op has no such form, or not in these dtypes. A call in place has its first input
/// as its result. Temporaries are numbered from `first_temporary`.
std::optional<Lowered> lower(const Op& op, const void* attributes, std::span<const Located> inputs,
                             std::span<const Located> results, size_t first_temporary);

/// What the steps' sources need before the kernel, beside formula_functions().
const char* step_helpers();

/// The share of one of `rows` blocks, which take the step's outermost elements, with no size of 1.
/// Nothing if the sizes or the strides do not divide so.
std::optional<Step> share_of_row(const Step& whole, int64_t rows);

int64_t count_of(const Extents& sizes);

}  // namespace keen::detail::gpu
