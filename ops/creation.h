#pragma once

// New tensors: float32 and on the CPU, unless the values or the last argument say otherwise. That
// argument is `{.dtype = ..., .device = ..., .requires_grad = ...}`, or just a dtype or a device.

#include <keen/core/tensor.h>

#include <concepts>
#include <functional>
#include <initializer_list>
#include <span>
#include <vector>

namespace keen {
namespace detail {
Tensor identity(Dim rows, Dim columns, const TensorOptions& options);

template <class T>
concept Placement = std::same_as<T, Dtype> || std::convertible_to<const T&, Device>;

inline TensorOptions options_from(Dtype dtype) { return {.dtype = dtype}; }
inline TensorOptions options_from(Device device) { return {.device = device}; }

/// A number, or braces around any number of these. Only for parameters: it does not own its items.
class Literal {
 public:
  template <std::convertible_to<Scalar> T>
  Literal(T value) : value_(value), is_list_(false) {}
  Literal(std::initializer_list<Literal> items) : first_(std::data(items)), count_(items.size()) {}

  bool is_list() const { return is_list_; }
  Scalar value() const { return value_; }
  std::span<const Literal> items() const { return {first_, count_}; }

 private:
  Scalar value_;
  const Literal* first_ = nullptr;
  size_t count_ = 0;
  bool is_list_ = true;
};

Tensor copy_from_host(const void* data, size_t count, Dtype dtype, const TensorOptions& options);
Tensor borrow_from_host(void* data, size_t count, Dtype dtype, const Shape& shape,
                        std::function<void()> deleter);

}  // namespace detail

/// From nested braces: float32 if any number is real, else int64, or bool if all are.
Tensor tensor(const detail::Literal& values, const TensorOptions& options = {});

/// Copies a vector, keeping its element type.
template <class T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  if constexpr (std::same_as<T, bool>) {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    return detail::copy_from_host(bytes.data(), bytes.size(), kBool, options);
  } else {
    return detail::copy_from_host(values.data(), values.size(), kDtypeOf<T>, options);
  }
}

/// A row-major tensor over the caller's memory, with no copy. `deleter` is called once no tensor
/// uses the memory any more; if this function throws, it is not called.
template <class T, size_t kExtent>
  requires(!std::is_const_v<T>)
Tensor from_span(std::span<T, kExtent> values, const Shape& shape,
                 std::function<void()> deleter = {}) {
  return detail::borrow_from_host(values.data(), values.size(), kDtypeOf<T>, shape,
                                  std::move(deleter));
}

/// With uninitialised elements.
Tensor empty(const Shape& shape, const TensorOptions& options = {});
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});
/// The dtype defaults to that of `value`: bool, int64 or float32.
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});

// Row-major, with the shape of `like`, and its dtype and device unless others are given.
Tensor empty_like(const Tensor& like, const TensorOptions& options = {});
Tensor zeros_like(const Tensor& like, const TensorOptions& options = {});
Tensor ones_like(const Tensor& like, const TensorOptions& options = {});
Tensor full_like(const Tensor& like, Scalar value, const TensorOptions& options = {});

/// start, start + step, ... up to but without `end`. int64 if all three are integers.
Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar end, const TensorOptions& options = {});
Tensor arange(Scalar end, const TensorOptions& options = {});
/// `steps` evenly spaced values from `start` to `end`, both included.
Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options = {});
/// The identity matrix, or as much of one as fits in n rows and m columns.
Tensor eye(Dim n, const TensorOptions& options = {});
Tensor eye(Dim n, std::integral auto m, const TensorOptions& options = {}) {
  return detail::identity(n, m, options);
}

// The same with a dtype or a device for the options.
Tensor tensor(const detail::Literal& values, const detail::Placement auto& where) {
  return tensor(values, detail::options_from(where));
}
template <class T>
Tensor tensor(const std::vector<T>& values, const detail::Placement auto& where) {
  return tensor(values, detail::options_from(where));
}
Tensor empty(const Shape& shape, const detail::Placement auto& where) {
  return empty(shape, detail::options_from(where));
}
Tensor zeros(const Shape& shape, const detail::Placement auto& where) {
  return zeros(shape, detail::options_from(where));
}
Tensor ones(const Shape& shape, const detail::Placement auto& where) {
  return ones(shape, detail::options_from(where));
}
Tensor full(const Shape& shape, Scalar value, const detail::Placement auto& where) {
  return full(shape, value, detail::options_from(where));
}
Tensor empty_like(const Tensor& like, const detail::Placement auto& where) {
  return empty_like(like, detail::options_from(where));
}
Tensor zeros_like(const Tensor& like, const detail::Placement auto& where) {
  return zeros_like(like, detail::options_from(where));
}
Tensor ones_like(const Tensor& like, const detail::Placement auto& where) {
  return ones_like(like, detail::options_from(where));
}
Tensor full_like(const Tensor& like, Scalar value, const detail::Placement auto& where) {
  return full_like(like, value, detail::options_from(where));
}
Tensor arange(Scalar start, Scalar end, Scalar step, const detail::Placement auto& where) {
  return arange(start, end, step, detail::options_from(where));
}
Tensor arange(Scalar start, Scalar end, const detail::Placement auto& where) {
  return arange(start, end, detail::options_from(where));
}
Tensor arange(Scalar end, const detail::Placement auto& where) {
  return arange(end, detail::options_from(where));
}
Tensor linspace(double start, double end, int64_t steps, const detail::Placement auto& where) {
  return linspace(start, end, steps, detail::options_from(where));
}
Tensor eye(Dim n, const detail::Placement auto& where) {
  return eye(n, detail::options_from(where));
}
Tensor eye(Dim n, std::integral auto m, const detail::Placement auto& where) {
  return eye(n, m, detail::options_from(where));
}

}  // namespace keen
