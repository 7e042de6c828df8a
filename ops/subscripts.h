#pragma once

// What goes between the braces of Tensor::index() and Tensor::index_put_().
//
//   x[1, 2:, ::2]        x.index({1, Slice(2), Slice(None, None, 2)})
//   x[..., None]         x.index({Ellipsis, None})
//   x[rows, columns]     x.index({rows, columns})
//   x[x < 0] = 0         x.index_put_({x < 0}, 0)

#include <keen/core/tensor.h>

#include <concepts>
#include <optional>

namespace keen {

// NOLINTBEGIN(readability-identifier-naming): LibTorch's names.
/// A new dimension of size 1, or a bound of a Slice that is left out.
inline constexpr std::nullopt_t None = std::nullopt;
/// All the dimensions that the other indices leave. "..." is the same.
inline constexpr struct EllipsisType {
} Ellipsis;
// NOLINTEND(readability-identifier-naming)

/// start:stop:step, with a positive step.
struct Slice {
  explicit Slice(std::optional<Dim> start = {}, std::optional<Dim> stop = {},
                 std::optional<int64_t> step = {})
      : start(start), stop(stop), step(step.value_or(1)) {}

  std::optional<Dim> start;
  std::optional<Dim> stop;
  int64_t step;
};

/// An integer, a Slice, None, Ellipsis, a bool, or a tensor: of int64 or int32 indices, which
/// broadcast with each other and count from the end if negative, or a bool mask over as many
/// dimensions as it has.
class TensorIndex {
 public:
  TensorIndex(Dim index) : kind_(kInteger), slice_(index) {}
  template <std::integral T>
  TensorIndex(T index) : kind_(std::same_as<T, bool> ? kFlag : kInteger), slice_(index) {}
  TensorIndex(Slice slice) : kind_(kSlice), slice_(slice) {}
  TensorIndex(std::nullopt_t) : kind_(kNewDimension) {}
  TensorIndex(EllipsisType) : kind_(kEllipsis) {}
  TensorIndex(const char* ellipsis);
  TensorIndex(Tensor tensor) : kind_(kTensor), tensor_(std::move(tensor)) {}

 private:
  friend class Tensor;
  struct Subscript;
  enum Kind : uint8_t { kInteger, kFlag, kSlice, kNewDimension, kEllipsis, kTensor };

  Kind kind_;
  /// An integer or a bool is its start.
  Slice slice_;
  Tensor tensor_;
};

/// For programs that say `using namespace torch::indexing`.
namespace indexing {
using keen::Ellipsis;
using keen::None;
using keen::Slice;
using keen::TensorIndex;
}  // namespace indexing

}  // namespace keen
