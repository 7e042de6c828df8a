#pragma once

#include <keen/autograd/tensor_function.h>

#include <type_traits>

namespace keen {
namespace detail {
std::vector<Tensor> checkpoint(TensorFunction function, const std::vector<Tensor>& inputs);
}  // namespace detail

/// Returns `function(inputs...)`, which is a Tensor or a vector of them, but keeps only the inputs
/// for the backward pass: that runs the function again. It gets the same random numbers then, and
/// batch_norm() leaves its running statistics alone. Gradients reach what the function captures
/// too. What a custom function saves inside it is kept as usual.
///
/// The function is copied, and whatever it refers to must live, unchanged, until that pass. For a
/// module, write `checkpoint([&](Tensor x) { return block(x); }, x)`.
template <class Function, std::derived_from<Tensor>... Tensors>
auto checkpoint(Function function, const Tensors&... inputs) {
  using Result = std::invoke_result_t<Function&, decltype(Tensor(inputs))...>;
  const auto spread = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return
        [function = std::move(function)]([[maybe_unused]] const std::vector<Tensor>& list) mutable {
          return detail::as_list(function(Tensor(list[kIndex])...));
        };
  };
  return detail::from_list<Result>(
      detail::checkpoint(spread(std::index_sequence_for<Tensors...>()), {inputs...}));
}

namespace autograd {
using keen::checkpoint;
}  // namespace autograd
}  // namespace keen
