#pragma once

// Random numbers, from one Philox4x32-10 stream for the process. Element i of a result depends only
// on the seed, on how much was drawn before and on i: not on the layout or the number of threads.

#include <keen/ops/creation.h>

namespace keen {

/// Restarts the stream. A program that never calls this has the seed 0.
void manual_seed(uint64_t seed);

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Normal, with mean 0 and variance 1.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
Tensor rand_like(const Tensor& like, const TensorOptions& options = {});
Tensor randn_like(const Tensor& like, const TensorOptions& options = {});
/// Integers in [low, high), int64 by default.
Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options = {});
Tensor randint(int64_t high, const Shape& shape, const TensorOptions& options = {});
/// 0 to n - 1 in random order, int64 by default.
Tensor randperm(Dim n, const TensorOptions& options = {});

// The same with a dtype or a device for the options.
Tensor rand(const Shape& shape, const detail::Placement auto& where) {
  return rand(shape, detail::options_from(where));
}
Tensor randn(const Shape& shape, const detail::Placement auto& where) {
  return randn(shape, detail::options_from(where));
}
Tensor rand_like(const Tensor& like, const detail::Placement auto& where) {
  return rand_like(like, detail::options_from(where));
}
Tensor randn_like(const Tensor& like, const detail::Placement auto& where) {
  return randn_like(like, detail::options_from(where));
}
Tensor randint(int64_t low, int64_t high, const Shape& shape, const detail::Placement auto& where) {
  return randint(low, high, shape, detail::options_from(where));
}
Tensor randint(int64_t high, const Shape& shape, const detail::Placement auto& where) {
  return randint(high, shape, detail::options_from(where));
}
Tensor randperm(Dim n, const detail::Placement auto& where) {
  return randperm(n, detail::options_from(where));
}

}  // namespace keen
