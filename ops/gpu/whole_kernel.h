#pragma once

#include <keen/ops/gpu/steps.h>
#include <keen/ops/gpu/updates.h>

#include <map>

namespace keen::detail::gpu {

/// Steps as one kernel, with a block for each row. Steps of one shape that read each other element
/// for element share a loop, and pass their values in registers. Between loops is a barrier.
class WholeKernel {
 public:
  struct Array {
    enum Kind : uint8_t {
      kArgument,
      kNumber,    ///< One element on the host.
      kInternal,  ///< Nothing else sees it, so it is in shared memory or nowhere.
    };
    Kind kind;
    Dtype dtype;
    /// Of an argument or a number, among the tensors that launch() gets.
    size_t position = 0;
  };

  struct Work {
    Dtype type;
    int64_t rows;
    /// Each is the share of one row. No block touches what another writes.
    std::span<const Step> steps;
    std::map<size_t, Array> arrays;
    /// If the steps are in part an optimiser's.
    const UpdateRule* update = nullptr;
  };

  /// Compilers take more than linear time over barriers.
  static constexpr size_t kMostLoops = 48;

  /// Nothing if it would need too much shared memory, or too many arguments or barriers.
  static std::optional<WholeKernel> write(const Work& work, const hardware::Properties& card);

  size_t loops() const { return loops_; }
  bool writes(size_t position) const {
    return position < roles_.size() && roles_[position] == kOut;
  }

  /// Whether no kernel with this source is kept.
  bool is_new() const;
  /// Makes it ready to launch.
  void keep();

  /// On the running queue. `update` is the call of the optimiser's op, if there is one.
  void launch(std::span<const Tensor* const> tensors, const Launch* update) const;

 private:
  enum Role : uint8_t { kUnused, kIn, kOut, kValue };

  Dtype type_ = kFloat32;
  int64_t rows_ = 0;
  int threads_ = 0;
  size_t loops_ = 0;
  std::vector<Role> roles_;
  const UpdateRule* update_ = nullptr;
  std::string body_;
  std::shared_ptr<const Template> source_;
};

/// Where an element lies in the part of its array that one of `rows` blocks has, which is the same
/// `pitch` elements of each plane of the array. `distance` is an offset or a stride.
struct RowPart {
  int64_t rows;
  int64_t pitch;

  int64_t within_plane(int64_t distance) const {
    return rows == 1 ? distance : distance % (rows * pitch);
  }
  int64_t packed(int64_t distance) const {
    return rows == 1 ? distance : distance / (rows * pitch) * pitch + within_plane(distance);
  }
};

/// The largest of `measure(offset)` plus multiples of `measure(stride)` that the step reaches.
template <class Measure>
int64_t furthest(const Step& step, const Place& place, const Measure& measure) {
  int64_t last = measure(place.offset);
  for (size_t dim = 0; dim < place.strides.size(); ++dim) {
    const int64_t size =
        dim < step.sizes.size() ? step.sizes[dim] : step.inner[dim - step.sizes.size()];
    last += (size - 1) * measure(place.strides[dim]);
  }
  return last;
}

}  // namespace keen::detail::gpu
