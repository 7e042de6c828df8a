#pragma once

#include <keen/core/tensor.h>

#include <optional>
#include <vector>

namespace keen::detail::onnx {

/// A constant with more elements is treated as any tensor.
inline constexpr int64_t kMostKnown = 4096;

/// Where a module's tensors are, and what to() has made of their dtypes.
struct Setting {
  Device device = {};
  std::optional<Dtype> real = {};

  Dtype dtype(Dtype declared) const {
    return is_floating_point(declared) && !is_storage_only(declared) ? real.value_or(declared)
                                                                     : declared;
  }
};

/// What flows between nodes. Exporters work sizes out with ops on small tensors, so the host keeps
/// track of all that follows from constants and shapes alone: reading that waits for no device, and
/// is right in a trace too.
struct Value {
  enum Kind : uint8_t {
    kAbsent,
    kTensor,
    kConstant,  ///< The tensor is on the CPU, and no trace has seen it.
    kSizes,     ///< The same, but it holds the words of Dims, of which some are symbolic.
    kSequence,
  };

  Value() = default;
  Value(Tensor plain) : kind(plain.defined() ? kTensor : kAbsent), tensor(std::move(plain)) {}
  static Value constant(Tensor known);
  /// A kConstant if none is symbolic.
  static Value sizes(const std::vector<Dim>& dims, const Shape& shape, Dtype dtype = kInt64);
  static Value sequence(std::vector<Tensor> tensors);

  bool is_known() const { return kind == kConstant || kind == kSizes; }
  Dtype dtype() const { return kind == kSizes ? sizes_dtype : tensor.dtype(); }
  /// The elements of an integer tensor. Unless it is known, that throws in a trace.
  std::vector<Dim> dims() const;
  /// The same for any numbers, none of them symbolic.
  template <class T>
  std::vector<T> numbers() const;
  /// For an op. It is undefined if the value is absent.
  Tensor on(const Setting& setting) const;

  Kind kind = kAbsent;
  Dtype sizes_dtype = kInt64;
  Tensor tensor;
  std::vector<Tensor> items;
};

using Values = std::vector<Value>;

}  // namespace keen::detail::onnx
