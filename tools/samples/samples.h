#pragma once

// The table that drives every generic test of every op: `keen selftest`, tests/ops/samples_test.cc,
// and the comparison with PyTorch in tests/conformance. Its rows are in the files beside this one.

#include <keen/keen.h>

#include <functional>
#include <string>
#include <vector>

#include "tools/samples/array.h"

namespace keen::test {

/// A size that the tests choose: small, zero, large or symbolic.
inline constexpr int64_t kN = -1;
/// Another, which is never symbolic. It is 5 unless a test says otherwise.
inline constexpr int64_t kM = -2;

/// What is done to an input's random numbers.
enum class Pattern : uint8_t {
  kPlain,
  kSorted,    ///< Along the last dimension.
  kDominant,  ///< Matrices get a large diagonal, so that they are far from singular.
  kSigns,     ///< 1 or -1.
  kDistinct,  ///< Indices that do not repeat along the last dimension.
};

/// Random numbers from [low, high), of the dtype under test unless it has one of its own.
struct Input {
  Index sizes;
  double low = -2;
  double high = 2;
  std::optional<Dtype> dtype = {};
  Pattern pattern = Pattern::kPlain;
  /// kN, kM or a number, by which `low` and `high` are multiplied.
  int64_t unit = 1;
  /// It never requires a gradient.
  bool constant = false;

  bool has_gradient() const { return !dtype && !constant; }
};

inline Input positive(Index sizes) { return {std::move(sizes), 0.5, 3}; }
inline Input probabilities(Index sizes) { return {std::move(sizes), 0.05, 0.95}; }
inline Input flags(Index sizes) { return {std::move(sizes), 0, 2, kBool}; }
inline Input patterned(Index sizes, Pattern pattern) {
  return {.sizes = std::move(sizes), .pattern = pattern};
}
inline Input constant(Input input) {
  input.constant = true;
  return input;
}
/// Indices below `bound`.
inline Input places(Index sizes, int64_t bound, Pattern pattern = Pattern::kPlain) {
  return {std::move(sizes), 0, 1, kInt64, pattern, bound};
}
/// The same, of which half count from the end.
inline Input signed_places(Index sizes, int64_t bound) {
  return {std::move(sizes), -1, 1, kInt64, Pattern::kPlain, bound};
}

/// tests/conformance/table.py has the same numbers.
enum Property : uint16_t {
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
  /// The shape of its result depends on values, so it throws on meta.
  kReadsValues = 1 << 5,
  /// Its elements are sums of many terms, whose rounding errors grow with their size.
  kSums = 1 << 6,
  /// PyTorch leaves open which of equal values it picks.
  kAnyOfTies = 1 << 7,
  /// Only its distribution is compared with PyTorch's.
  kRandom = 1 << 8,
};

using Tensors = std::vector<Tensor>;

struct Sample {
  /// The ops that it is for, forward or backward, with spaces between. It must really call them. A
  /// word that names no op is only part of the name.
  std::string name;
  std::vector<Input> inputs;
  /// Its result is on the inputs' device. It may move from the inputs, which lets their buffers be
  /// reused.
  std::function<Tensor(Tensors&)> op;
  /// Without it, Keen's result in float64 stands in, and only the comparison with PyTorch is
  /// independent.
  std::function<Array(const Arrays&)> expected;
  unsigned properties = 0;
  /// The same call on the inputs a, b, c, d and e, for PyTorch: in Python, or in C++ that
  /// translates word for word.
  std::string torch = {};
  /// Where devices may rightly give different results: what they must agree on, from the result.
  std::function<Tensor(const Tensor&)> invariant = {};
};

using Samples = std::vector<Sample>;

const Samples& table();

/// The values of a sample's inputs. Each is exact in float32, so all dtypes see the same.
Arrays draw_inputs(const Sample& sample, int64_t n, int64_t m, Dtype dtype, uint32_t seed);

/// The same values with the dimensions reversed in memory, and `step` elements apart.
Tensor scattered(const Tensor& x, int64_t step);
/// Its two halves: a row-major tensor with all that memory, gaps included, and the view of it.
Tensor scattered_memory(const Tensor& x, int64_t step);
Tensor scattered_view(const Tensor& memory);

/// What all random permutations of one length share: their sorted elements, and then whether they
/// are far from sorted, which a short one need not be.
Tensor signs_of_a_shuffle(const Tensor& order);

/// A fixed, uneven gradient for `like`, exact in every dtype.
Tensor wave_like(const Tensor& like, int64_t phase = 0);

/// How far a result may be off, as a fraction of its largest element: a hundred roundings or so,
/// and a few for a narrow float, which is rounded only between ops.
double tolerance(Dtype dtype);

/// An expression in the inputs a to e, and its text.
struct Expression {
  using In = const Tensor&;
  Tensor (*function)(In, In, In, In, In);
  const char* text;
};

/// Adds samples that have some properties in common.
struct Rows {
  Samples& samples;
  unsigned shared = 0;

  /// `python` is for an expression that does not translate. An empty one means that PyTorch has no
  /// counterpart.
  void operator()(const char* name, std::vector<Input> inputs, Expression expression,
                  unsigned properties = 0, const char* python = nullptr) const;
};

void add_elementwise_samples(Samples& samples);
void add_shape_samples(Samples& samples);
void add_rearranging_samples(Samples& samples);
void add_reduction_samples(Samples& samples);
void add_network_samples(Samples& samples);
void add_loss_samples(Samples& samples);
void add_stateful_samples(Samples& samples);
void add_formula_samples(Samples& samples);
void add_layout_samples(Samples& samples);
void add_statistic_samples(Samples& samples);
void add_indexing_samples(Samples& samples);
void add_algebra_samples(Samples& samples);
void add_layer_samples(Samples& samples);
void add_objective_samples(Samples& samples);
void add_distribution_samples(Samples& samples);
void add_recurrence_samples(Samples& samples);
void add_quantization_samples(Samples& samples);

}  // namespace keen::test

#define OF(...)                                                             \
  ::keen::test::Expression {                                                \
    []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b,  \
       [[maybe_unused]] const Tensor& c, [[maybe_unused]] const Tensor& d,  \
       [[maybe_unused]] const Tensor& e) -> Tensor { return __VA_ARGS__; }, \
        #__VA_ARGS__                                                        \
  }
