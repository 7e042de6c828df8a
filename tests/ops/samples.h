#pragma once

// The table that drives every generic test of every op, in samples_test.cc. Its rows are in the
// files samples_*.cc.

#include <keen/keen.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/ops/array.h"

namespace keen::test {

/// A size that the tests choose: small, zero, large or symbolic.
inline constexpr int64_t kN = -1;

/// Random numbers from [low, high), of the dtype under test unless it has one of its own.
struct Input {
  Index sizes;
  double low = -2;
  double high = 2;
  std::optional<Dtype> dtype = {};
};

enum Property : uint8_t {
  /// It also runs on int64 and int32, with its inputs rounded down.
  kIntegers = 1 << 0,
  /// Its result has no gradient.
  kConstant = 1 << 1,
  /// With kN = 0 it is an error.
  kNeedsElements = 1 << 2,
  /// It reads or writes what a trace or the meta device does not have.
  kEagerOnly = 1 << 3,
  /// It is too large for finite differences, or for a large kN.
  kHeavy = 1 << 4,
};

using Tensors = std::vector<Tensor>;

struct Sample {
  /// The ops that it is for, forward or backward, with spaces between. It must really call them. A
  /// word that names no op is only part of the name.
  std::string name;
  std::vector<Input> inputs;
  /// It may move from the inputs, which lets their buffers be reused.
  std::function<Tensor(Tensors&)> op;
  std::function<Array(const Arrays&)> expected;
  unsigned properties = 0;
};

using Samples = std::vector<Sample>;

void add_elementwise_samples(Samples& samples);
void add_shape_samples(Samples& samples);
void add_rearranging_samples(Samples& samples);
void add_reduction_samples(Samples& samples);
void add_network_samples(Samples& samples);
void add_loss_samples(Samples& samples);
void add_stateful_samples(Samples& samples);

}  // namespace keen::test
