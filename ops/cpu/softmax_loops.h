#pragma once

#include <cstdint>

namespace keen::detail {

/// The steps of a softmax over consecutive elements, for float and double.
template <class T>
struct SoftmaxLoops {
  static const SoftmaxLoops& get();

  /// Of at least one element. It may miss a NaN, which the sum below does not.
  T (*maximum)(const T* x, int64_t count);
  /// Writes exp(x - most) to y, and returns the sum.
  T (*exponentiate)(const T* x, T most, T* y, int64_t count);
  /// Multiplies y by `scale`, and then makes g (g - mean) * y.
  void (*derive)(T* y, T scale, T* g, T mean, int64_t count);
};

}  // namespace keen::detail
