#pragma once

// The policy of Autocast is applied by the public functions, as PyTorch's is, since a primitive
// cannot tell which of them it is a part of. So a graph holds the conversions as ordinary calls.
// None is cached: a stale copy of a weight, or one made with gradients off, cannot exist.

#include <keen/core/tensor.h>
#include <keen/dispatch/thread_state.h>

namespace keen::detail {

/// Whether an Autocast may convert it.
inline bool is_castable(const Tensor& x) {
  return x.defined() && info(x.dtype()).compute == kFloat32 && !is_storage_only(x.dtype());
}

/// Whether an op that needs range must convert it first.
inline bool widens(const Tensor& x) {
  return autocasts() && is_castable(x) && x.dtype() != kFloat32;
}

/// x in float32 if widens(), and else itself.
inline Tensor autocast_wide(const Tensor& x) { return widens(x) ? x.to(kFloat32) : x; }

/// x in `dtype` if it is castable. A quantised tensor stays so.
Tensor autocast_to(Dtype dtype, const Tensor& x);
inline Tensor autocast_narrow(const Tensor& x) { return autocast_to(thread_state.autocast, x); }

/// Calls `function` outside the Autocast, with the tensors among its arguments in `dtype`.
template <class Function, class... Args>
auto casting(Dtype dtype, const Function& function, const Args&... arguments) {
  const Uncast uncast;
  const auto cast = [&]<class T>(const T& argument) -> decltype(auto) {
    if constexpr (std::derived_from<T, Tensor>) {
      return autocast_to(dtype, argument);
    } else {
      return (argument);
    }
  };
  return function(cast(arguments)...);
}

template <class Function, class... Args>
auto narrowing(const Function& function, const Args&... arguments) {
  return casting(thread_state.autocast, function, arguments...);
}

template <class Function, class... Args>
auto widening(const Function& function, const Args&... arguments) {
  return casting(kFloat32, function, arguments...);
}

/// For an op whose operands must agree: they stay narrow only if all have the Autocast's dtype.
template <class Function, class... Args>
auto promoting(const Function& function, const Args&... arguments) {
  const auto differs = []<class T>(const T& argument) {
    if constexpr (std::derived_from<T, Tensor>)
      return is_castable(argument) && argument.dtype() != thread_state.autocast;
    return false;
  };
  return casting((differs(arguments) || ...) ? kFloat32 : thread_state.autocast, function,
                 arguments...);
}

}  // namespace keen::detail
