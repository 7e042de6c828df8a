#pragma once

// Custom functions: code of your own with a derivative of your own.
//
//   struct Clip {
//     double limit;
//     Tensor forward(autograd::Context& c, Tensor x) {
//       c.save({x});
//       return x.clamp(-limit, limit);
//     }
//     Tensor backward(autograd::Context& c, Tensor dy) {
//       return dy * (c.saved(0).abs() < limit);
//     }
//   };
//   Tensor y = autograd::apply(Clip{1.0}, x);

#include <keen/autograd/tensor_function.h>

#include <memory>
#include <type_traits>
#include <typeinfo>

namespace keen {
namespace autograd {

/// What forward() hands on to backward(). Anything but tensors can be a member of the function.
class Context {
 public:
  /// In forward(): keeps tensors, after any that were kept before. Unlike members they are freed by
  /// the backward pass, are checked for writes in between, and take part in higher derivatives if
  /// they are inputs or results. They may be undefined.
  virtual void save(const std::vector<Tensor>& tensors) = 0;
  /// In backward(): number `i` of those.
  virtual Tensor saved(size_t i) = 0;
  /// Whether the gradient of tensor number `i` among the arguments is wanted.
  virtual bool needs_input_grad(size_t i) const = 0;
  /// In forward(): says that these results have no gradient.
  virtual void mark_non_differentiable(const std::vector<Tensor>& results) = 0;

 protected:
  ~Context() = default;
};

}  // namespace autograd

namespace detail {

using ForwardFunction = std::function<std::vector<Tensor>(autograd::Context&)>;
using BackwardFunction =
    std::function<std::vector<Tensor>(autograd::Context&, std::vector<Tensor>)>;

std::vector<Tensor> apply_function(const std::type_info& type, const std::vector<Tensor>& inputs,
                                   const ForwardFunction& forward, BackwardFunction backward);

template <class Argument>
void collect_tensors(std::vector<Tensor>& tensors, const Argument& argument) {
  if constexpr (std::convertible_to<Argument, Tensor>) {
    tensors.push_back(argument);
  } else if constexpr (std::convertible_to<Argument, std::optional<Tensor>>) {
    tensors.push_back(std::optional<Tensor>(argument).value_or(Tensor()));
  } else if constexpr (RangeOf<Argument, Tensor>) {
    tensors.insert(tensors.end(), argument.begin(), argument.end());
  }
}

}  // namespace detail

namespace autograd {

/// Returns `function.forward(context, arguments...)`, run with gradients off, and records it as one
/// op. It may return a Tensor or a vector of them, and must not write to an input that requires a
/// gradient. Where it is recorded, a result that shares memory with an input or another result is
/// copied.
///
/// `function.backward(context, gradients)` is given the same kind, with zeros for a result that
/// nothing depends on. It returns one gradient for each tensor among the arguments, those in
/// vectors and optionals included: a Tensor or a vector, in which an undefined one stands for
/// zeros.
template <class Function, class... Arguments>
auto apply(Function function, Arguments&&... arguments) {
  using Result = decltype(function.forward(std::declval<Context&>(), arguments...));
  std::vector<Tensor> inputs;
  (detail::collect_tensors(inputs, arguments), ...);
  const auto shared = std::make_shared<Function>(std::move(function));
  return detail::from_list<Result>(detail::apply_function(
      typeid(Function), inputs,
      [&](Context& context) { return detail::as_list(shared->forward(context, arguments...)); },
      [shared](Context& context, std::vector<Tensor> gradients) {
        auto given = detail::from_list<Result>(std::move(gradients));
        return detail::as_list(shared->backward(context, given));
      }));
}

}  // namespace autograd
}  // namespace keen
