#pragma once

// The first result of each kind that a library gives on a device is compared with that of Keen's
// own kernel. The device compares, and a difference throws when the host next waits for it.

#include <keen/ops/gpu/contraction.h>

#include <string>

namespace keen::detail::gpu {

/// How a library may round, beyond summing in the computed type in any order and storing the sum.
struct Rounding {
  /// An error in proportion to the sum of the terms' absolute values.
  double of_terms = 0;
  /// Winograd's and Fourier's transforms mix elements that a sum does not have in it.
  bool transforms = false;
};

/// For two operands that are cut to TF32's 10 bits.
inline constexpr double kTf32Rounding = 0x1p-9;

/// The distance from 1 to the next number.
double epsilon_of(Dtype dtype);

/// A library's result, whose elements each sum up to `terms` products of those of `a` and `b`.
struct LibraryResult {
  /// "cuDNN's result for ...".
  std::string description;
  const Tensor& a;
  const Tensor& b;
  const Tensor& result;
  int64_t terms;
  Rounding rounding;
};

/// One way of calling a library.
struct Use {
  const char* op;
  Dtype dtype;
  uint32_t variant;
};

/// Numbers a set of choices, each of which leads to other code.
constexpr uint32_t variant_of(std::initializer_list<bool> choices) {
  uint32_t variant = 0;
  for (const bool choice : choices) variant = 2 * variant + (choice ? 1 : 0);
  return variant;
}

/// Whether it has yet to be compared on the running queue's device.
bool is_first(const Use& use);

/// Enqueues the comparison. `twin` writes Keen's own result to a tensor with the layout of the
/// library's. If the device has no room for that, the next use is the first again.
void compare_with_twin(const Use& use, const LibraryResult& given,
                       absl::FunctionRef<void(const Tensor& result, Terms terms)> twin);

/// Makes every use the first again, for tests.
void forget_uses();

}  // namespace keen::detail::gpu
