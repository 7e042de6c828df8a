#pragma once

#include <keen/dispatch/backward.h>
#include <keen/ops/elementwise.h>
#include <keen/ops/primitives/checks.h>

namespace keen::detail {

/// The attributes of every reduction. No dimensions means all.
struct Reduce {
  Ints dims;
  bool keepdim;
  KEEN_ATTRIBUTES(dims, keepdim)

  uint32_t mask(const char* op, size_t rank) const {
    return dims.empty() ? ~0U : dimension_mask(op, dims, rank);
  }

  Shape reduced_shape(const char* op, DimSpan sizes, bool keep) const {
    const uint32_t reduced = mask(op, sizes.size());
    Shape shape;
    for (size_t i = 0; i < sizes.size(); ++i) {
      if ((reduced >> i & 1) == 0) {
        shape.push_back(sizes[i]);
      } else if (keep) {
        shape.push_back(1);
      }
    }
    return shape;
  }

  /// How many elements go into each of the result.
  Dim count(const char* op, DimSpan sizes) const {
    const uint32_t reduced = mask(op, sizes.size());
    Dim total = 1;
    for (size_t i = 0; i < sizes.size(); ++i) total *= (reduced >> i & 1) != 0 ? sizes[i] : Dim(1);
    return total;
  }

  /// A result or its gradient, shaped to broadcast against an input of these sizes.
  Tensor line_up(const char* op, const Tensor& result, DimSpan sizes) const {
    return keepdim || result.dim() == 0 ? result : result.view(reduced_shape(op, sizes, true));
  }

  /// The shape function of a reduction that picks one of its elements.
  void check_call(Inputs inputs) const;
  void infer_pick(const char* op, const Tensor& x, Spec& result) const {
    check_arithmetic(op, x.dtype());
    if (same(count(op, sizes_of(x)), 0)) {
      fail(ErrorKind::kShape, op, "there is no element to pick along {} of the shape {}",
           dims.empty() ? "the dimensions" : "dimension " + to_string(dims), x.sym_sizes());
    }
    result.sizes = reduced_shape(op, sizes_of(x), keepdim);
  }

  /// The derivative of an extremum, whose gradient goes in equal parts to the elements that have
  /// it.
  void share_among_ties(const char* op, Backward& b) const {
    const Tensor& x = b.input(0);
    const Tensor chosen = logical_or(x == line_up(op, b.result(0), sizes_of(x)), isnan(x));
    b.set(0, where(chosen, line_up(op, b.grad(), sizes_of(x)) / chosen.sum(dims, true), 0));
  }
};

struct SumOp : Reduce {
  static constexpr char kName[] = "sum";

  void infer(Inputs inputs, Spec& result) const {
    check_arithmetic(kName, result.dtype);
    result.dtype = is_floating_point(result.dtype) ? result.dtype : kInt64;
    result.sizes = reduced_shape(kName, sizes_of(inputs[0]), keepdim);
  }
  void derive(Backward& b) const {
    b.set(0, line_up(kName, b.grad(), b.input_sizes(0)).expand(b.input_sizes(0)));
  }
};

struct NansumOp : Reduce {
  static constexpr char kName[] = "nansum";
  static constexpr Saves kSaves = {kInput0};

  void infer(Inputs inputs, Spec& result) const {
    check_floating(kName, result.dtype);
    result.sizes = reduced_shape(kName, sizes_of(inputs[0]), keepdim);
  }
  void derive(Backward& b) const {
    b.set(0, where(isnan(b.input(0)), 0, line_up(kName, b.grad(), b.input_sizes(0))));
  }
};

/// One pass over the input, and no tensor of squares.
struct SumSquaresOp : Reduce {
  static constexpr char kName[] = "sum_squares";
  static constexpr Saves kSaves = {kInput0};

  void infer(Inputs inputs, Spec& result) const {
    check_floating(kName, result.dtype);
    result.sizes = reduced_shape(kName, sizes_of(inputs[0]), keepdim);
  }
  void derive(Backward& b) const {
    b.set(0, b.input(0) * line_up(kName, b.grad() * 2, b.input_sizes(0)));
  }
};

struct ProdOp : Reduce {
  static constexpr char kName[] = "prod";
  static constexpr Saves kSaves = {kInput0};

  void infer(Inputs inputs, Spec& result) const { SumOp{*this}.infer(inputs, result); }
  void derive(Backward& b) const;
};

struct AmaxOp : Reduce {
  static constexpr char kName[] = "amax";
  static constexpr Saves kSaves = {kInput0 | kResult0};

  void infer(Inputs inputs, Spec& result) const { infer_pick(kName, inputs[0], result); }
  void derive(Backward& b) const { share_among_ties(kName, b); }
};

struct AminOp : Reduce {
  static constexpr char kName[] = "amin";
  static constexpr Saves kSaves = {kInput0 | kResult0};

  void infer(Inputs inputs, Spec& result) const { infer_pick(kName, inputs[0], result); }
  void derive(Backward& b) const { share_among_ties(kName, b); }
};

struct ArgmaxOp : Reduce {
  static constexpr char kName[] = "argmax";

  void infer(Inputs inputs, Spec& result) const {
    infer_pick(kName, inputs[0], result);
    result.dtype = kInt64;
  }
};

struct ArgminOp : Reduce {
  static constexpr char kName[] = "argmin";

  void infer(Inputs inputs, Spec& result) const {
    infer_pick(kName, inputs[0], result);
    result.dtype = kInt64;
  }
};

}  // namespace keen::detail
