#pragma once

// Random numbers, from default_generator() unless another generator is given.

#include <keen/ops/creation.h>
#include <keen/ops/generator.h>

namespace keen {

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
Tensor rand(const Shape& shape, const Generator& generator, const TensorOptions& options = {});
/// Normal, with mean 0 and variance 1.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
Tensor randn(const Shape& shape, const Generator& generator, const TensorOptions& options = {});
/// Integers in [low, high), int64 by default.
Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options = {});
Tensor randint(int64_t low, int64_t high, const Shape& shape, const Generator& generator,
               const TensorOptions& options = {});
Tensor randint(int64_t high, const Shape& shape, const TensorOptions& options = {});
Tensor randint(int64_t high, const Shape& shape, const Generator& generator,
               const TensorOptions& options = {});
/// 0 to n - 1 in random order, int64 by default.
Tensor randperm(Dim n, const TensorOptions& options = {});
Tensor randperm(Dim n, const Generator& generator, const TensorOptions& options = {});

/// With the shape of `like`, and its dtype and device unless others are given.
Tensor rand_like(const Tensor& like, const TensorOptions& options = {});
Tensor randn_like(const Tensor& like, const TensorOptions& options = {});
Tensor randint_like(const Tensor& like, int64_t low, int64_t high,
                    const TensorOptions& options = {});
Tensor randint_like(const Tensor& like, int64_t high, const TensorOptions& options = {});

// The results of these have no gradient. Their arguments' values are checked, but not on `meta` or
// in a trace.

/// Normal numbers with these means and deviations, of which at least one is a tensor. The two
/// broadcast.
Tensor normal(const Operand& mean, const Operand& std, GeneratorArg generator = {});
/// Normal numbers of one mean and deviation, in a new tensor.
Tensor normal(double mean, double std, const Shape& shape, GeneratorArg generator = {},
              const TensorOptions& options = {});
/// 1 with each of these probabilities, and else 0, in their dtype.
Tensor bernoulli(const Tensor& p, GeneratorArg generator = {});
/// Indices along the last dimension of a vector or a matrix, each as likely as its share of the
/// line's sum. Without `replacement`, a line must have `num_samples` weights that are not 0.
Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement = false,
                   GeneratorArg generator = {});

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
