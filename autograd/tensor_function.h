#pragma once

// Lets a function take a callable of any number of tensors.

#include <keen/core/tensor.h>

#include <concepts>
#include <functional>
#include <utility>
#include <vector>

namespace keen::detail {

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

inline std::vector<Tensor> as_list(Tensor tensor) { return {std::move(tensor)}; }
inline std::vector<Tensor> as_list(std::vector<Tensor> tensors) { return tensors; }
template <class Other>
  requires(!std::convertible_to<Other, Tensor> && !std::convertible_to<Other, std::vector<Tensor>>)
std::vector<Tensor> as_list(const Other& /*result*/) {
  static_assert(
      std::is_void_v<Other>,
      "the function must return a Tensor or a std::vector<Tensor>, as in std::vector{a, b}");
  return {};
}

/// The inverse of as_list() for a function that returns Result.
template <class Result>
auto from_list(std::vector<Tensor> tensors) {
  if constexpr (std::convertible_to<Result, Tensor>) {
    return std::move(tensors[0]);
  } else {
    return tensors;
  }
}

}  // namespace keen::detail
