#pragma once

// Indices are int64, and the input has at least one dimension: the public functions see to that.

#include <keen/dispatch/backward.h>
#include <keen/ops/creation.h>
#include <keen/ops/indexing.h>
#include <keen/ops/primitives/checks.h>

namespace keen::detail {

/// Throws unless `index` has the rank of x and, outside `dim`, no larger size.
inline void check_index_fits(const char* op, const Tensor& x, int64_t dim, const Tensor& index) {
  bool fits = index.dim() == x.dim();
  for (int64_t i = 0; fits && i < x.dim(); ++i) {
    fits = i == dim || !known_less(x.sym_size(i), index.sym_size(i));
  }
  if (!fits) {
    fail(
        ErrorKind::kShape, op,
        "the index {} must have the rank of the input {} and, outside dimension {}, no larger size",
        index.sym_sizes(), x.sym_sizes(), dim);
  }
}

/// (x, index)
struct GatherOp {
  static constexpr char kName[] = "gather";
  static constexpr Saves kSaves = {kInput1};
  int64_t dim;
  KEEN_ATTRIBUTES(dim)

  void infer(Inputs inputs, Spec& result) const {
    check_index_fits(kName, inputs[0], dim, inputs[1]);
    result.sizes = sizes_of(inputs[1]);
  }
  void derive(Backward& b) const {
    const Tensor nothing = zeros({}, b.grad().options()).expand(b.input_sizes(0));
    b.set(0, scatter_add(nothing, dim, b.input(1), b.grad()));
  }
};

/// (x, index, source), the last two of one shape.
struct ScatterAddOp {
  static constexpr char kName[] = "scatter_add";
  static constexpr Saves kSaves = {0, 0, kInput1};
  int64_t dim;
  KEEN_ATTRIBUTES(dim)

  void infer(Inputs inputs, Spec& result) const {
    check_index_fits(kName, inputs[0], dim, inputs[1]);
    check_shape(kName, "source", inputs[2], sizes_of(inputs[1]));
    const std::array values{&inputs[0], &inputs[2]};
    check_same_dtype(kName, Inputs(values));
    check_arithmetic(kName, result.dtype);
    result.sizes = sizes_of(inputs[0]);
  }
  void derive(Backward& b) const {
    if (b.needs(2)) b.set(2, gather(b.grad(), dim, b.input(1)));
    if (b.needs(0)) b.set(0, b.take_grad());
  }
};

/// (x, index). gather() could do it, but this copies whole rows.
struct IndexSelectOp {
  static constexpr char kName[] = "index_select";
  static constexpr Saves kSaves = {kInput1};
  int64_t dim;
  KEEN_ATTRIBUTES(dim)

  void infer(Inputs inputs, Spec& result) const {
    check_rank(kName, "index", inputs[1], 1);
    result.sizes = sizes_of(inputs[0]);
    result.sizes[dim] = inputs[1].sym_size(0);
  }
  void derive(Backward& b) const {
    Shape along = Shape::filled(b.grad().dim(), 1);
    along[dim] = b.grad().sym_size(dim);
    const Tensor nothing = zeros({}, b.grad().options()).expand(b.input_sizes(0));
    b.set(0, scatter_add(nothing, dim, b.input(1).view(along).expand_as(b.grad()), b.grad()));
  }
};

}  // namespace keen::detail
