#pragma once

// Parameter types of elementwise functions. They remember whether the argument was a temporary,
// whose buffer can then hold the result. Taking a Tensor by value would tell the same, but would
// cost every other argument two locked instructions, which is as much as a whole small op.

#include <keen/core/scalar.h>

#include <concepts>
#include <optional>

namespace keen {

class Tensor;

/// A tensor argument. Only for parameters: it does not keep the tensor alive.
class TensorArg {
 public:
  TensorArg(const Tensor& tensor) : tensor_(&tensor), temporary_(false) {}
  TensorArg(Tensor&& tensor) : tensor_(&tensor), temporary_(true) {}

  const Tensor& operator*() const { return *tensor_; }
  const Tensor* operator->() const { return tensor_; }
  bool is_temporary() const { return temporary_; }

 private:
  const Tensor* tensor_;
  bool temporary_;
};

/// A tensor or a number. Only for parameters: it does not keep the tensor alive.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Tensor&& tensor) : tensor_(&tensor), temporary_(true) {}
  Operand(TensorArg tensor) : tensor_(&*tensor), temporary_(tensor.is_temporary()) {}
  template <std::convertible_to<Scalar> T>
  Operand(T number) : number_(number) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  Scalar number() const { return number_; }
  bool is_temporary() const { return temporary_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_;
  bool temporary_ = false;
};

/// A limit of clamp(): a tensor, a number, or `{}` or std::nullopt for none.
using Bound = std::optional<Operand>;

}  // namespace keen
