#pragma once

#include <keen/core/tensor.h>

namespace keen {

namespace detail {
/// The int64 tensor [seed, position] that random ops move on.
const Tensor& state_of(const Generator& generator);
}  // namespace detail

/// A stream of random numbers: Philox4x32-10. Element i of a result depends only on the seed, on
/// how much was drawn before and on i: not on the layout or the number of threads. Copies of the
/// handle share the stream, and several threads may draw from it at once.
class Generator {
 public:
  explicit Generator(uint64_t seed = 0);

  /// Restarts the stream.
  const Generator& manual_seed(uint64_t seed) const;
  /// The seed that the stream last started from.
  uint64_t initial_seed() const;
  /// A copy of the seed and the position, as two int64 values.
  Tensor get_state() const;
  /// Goes on from what get_state() gave.
  const Generator& set_state(const Tensor& state) const;
  /// A stream of its own that goes on from the same place.
  Generator clone() const { return Generator().set_state(get_state()); }

 private:
  friend const Tensor& detail::state_of(const Generator& generator);

  Tensor state_;
};

/// What random ops draw from unless they are given another. Its seed starts as 0.
const Generator& default_generator();

/// Restarts default_generator().
void manual_seed(uint64_t seed);

}  // namespace keen
