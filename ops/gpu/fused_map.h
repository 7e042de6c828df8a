#pragma once

#include <keen/ops/gpu/kernel.h>
#include <keen/ops/primitives/elementwise_family.h>

#include <vector>

namespace keen::detail::gpu {

/// Several elementwise ops as one kernel, which gives the bits that theirs would. They compute in
/// one floating-point type, and their results have one shape and lie alike, with no gaps.
class FusedMap {
 public:
  /// Inputs and steps together, which keeps a kernel within its arguments and its registers.
  static constexpr size_t kMostValues = 32;
  static constexpr int64_t kMostStrided = Layout::kMostArrays - 1;

  enum Reading : uint8_t {
    kInStep,   ///< It lies as the results do.
    kOne,      ///< It is one element on the device.
    kNumber,   ///< It is one element on the host.
    kStrided,  ///< Anything else.
  };
  static Reading reading_of(const Tensor& input, const Tensor& result);

  struct Step {
    const ElementwiseOp* op;
    Dtype operand_dtype;
    Dtype dtype;
    /// The inputs are numbered first, and then the steps.
    std::vector<size_t> operands;
    bool is_result;
  };

  FusedMap(std::vector<Reading> inputs, std::span<const Step> steps);

  /// On the running queue.
  void launch(Inputs inputs, std::span<const Tensor> results) const;

 private:
  std::vector<Reading> readings_;
  Dtype type_;
  std::shared_ptr<const Template> source_;
};

}  // namespace keen::detail::gpu
