// The preconditions of products, factorisations, the ops under layers, and optimisers' updates.

#include <keen/ops/primitives/attention.h>
#include <keen/ops/primitives/convolution.h>
#include <keen/ops/primitives/linalg.h>
#include <keen/ops/primitives/matmul.h>
#include <keen/ops/primitives/normalization.h>
#include <keen/ops/primitives/pooling.h>
#include <keen/ops/primitives/preconditions.h>
#include <keen/ops/primitives/quantized.h>
#include <keen/ops/primitives/recurrent.h>
#include <keen/ops/primitives/resampling.h>
#include <keen/ops/primitives/softmax.h>
#include <keen/ops/primitives/updates.h>

namespace keen::detail {
namespace {

/// The caller renames it.
constexpr const char* kOp = "call";

/// Two expressions for the size of an image may be equal without being the same.
bool may_be_equal(DimSpan a, DimSpan b) {
  return std::ranges::equal(a, b,
                            [](Dim x, Dim y) { return !known_less(x, y) && !known_less(y, x); });
}

void check_images(const Expect& expect, DimSpan shape) {
  expect.that(shape.size() == 4, "shapes of four sizes");
  check_sizes(kOp, shape);
}

/// Returns the shape of the result.
Shape check_convolution(const Expect& expect, const Convolution& c, DimSpan x, DimSpan weight) {
  check_images(expect, x);
  check_images(expect, weight);
  expect.within("number of groups", c.groups, 1, INT32_MAX)
      .that(weight[0].value() % c.groups == 0, "as many output channels in each group")
      .that(same(x[1], weight[1] * c.groups), "a weight for the channels of the input");
  const Size2 kernel{weight[2].value(), weight[3].value()};
  return SlidingWindow{kernel, c.stride, c.padding, c.dilation, false}.result_shape(kOp, x,
                                                                                    weight[0]);
}

void check_pooled(const Expect& expect, const Tensor& pooled, DimSpan shape, SlidingWindow window) {
  check_images(expect, shape);
  const auto fits = [&] {
    return may_be_equal(sizes_of(pooled), window.result_shape(kOp, shape, shape[1]));
  };
  expect.floating(0).that(fits(), "a gradient of the shape that the pool gives");
}

/// Checks x and its weight, and returns the dtype of that.
Dtype check_norm(const Expect& expect, const Tensor& x, const Shape& weight) {
  const Dtype wide = without_narrowing(x.dtype());
  expect.floating(0).dtype(1, wide).sizes(1, weight);
  return wide;
}

/// The query is input `first`.
void check_attention(const Attention& op, Inputs inputs, size_t first) {
  const Expect expect(inputs, first + 3 + (op.masked ? 1 : 0) + (op.dropout > 0 ? 1 : 0));
  expect.that(op.dropout >= 0 && op.dropout <= 1, "a dropout from 0 to 1");
  for (size_t i = 0; i < first + (op.masked ? 4 : 3); ++i) expect.wide(i).dtype_as(i, 0).rank(i, 4);
  const DimSpan q = sizes_of(inputs[first]);
  const DimSpan k = sizes_of(inputs[first + 1]);
  const Dim features = inputs[first + 2].sym_size(3);
  expect.sizes(first + 1, {q[0], k[1], k[2], q[3]})
      .sizes(first + 2, {q[0], k[1], k[2], features})
      .that(same(q[1], k[1]) || (known_less(0, k[1]) && same(q[1] % k[1], 0)),
            "the key's heads to divide the query's");
  if (op.masked) expect.sizes(first + 3, {q[0], q[1], q[2], k[2]});
  if (op.dropout > 0) expect.dtype(inputs.size() - 1, kInt64).sizes(inputs.size() - 1, {1});
  if (first != 0)
    expect.sizes(0, {q[0], q[1], q[2], features}).like(1, 0).sizes(2, {q[0], q[1], q[2], 2});
}

/// Returns the shape of an order of the matrices' rows.
Shape check_square(const Expect& expect, const Tensor& a) {
  expect.wide(0).rank(0, 2, kMaxRank);
  expect.that(same(a.sym_size(-1), a.sym_size(-2)), "square matrices");
  return sizes_of(a).first(a.dim() - 1);
}

Shape check_system(const Expect& expect, Inputs inputs) {
  const Shape rows = check_square(expect, inputs[0]);
  expect.rank(1, inputs[0].dim()).dtype_as(1, 0);
  Shape sides = rows;
  sides.push_back(inputs[1].sym_size(-1));
  expect.sizes(1, sides);
  return rows;
}

void check_update(Inputs inputs, int64_t moments, int64_t least, int64_t most) {
  const Expect expect(inputs, kFirstMember, SIZE_MAX);
  expect.within("number of moments", moments, least, most);
  const size_t members = kFirstMoment + moments;
  expect.that((inputs.size() - kFirstMember) % members == 0, "all the state of each parameter");
  for (const size_t i : {kRate, kMomentum}) expect.dtype(i, kFloat64).rank(i, 0);
  for (size_t i = kFirstMember; i < inputs.size(); i += members)
    expect.dtype_as(i, kFirstMember).dtype(i + kStep, kInt64).rank(i + kStep, 0);
}

}  // namespace

// Many of these need no attribute, but must be members for describe() to find them.
// NOLINTBEGIN(readability-convert-member-functions-to-static, bugprone-unused-raii)

void MatmulOp::check_call(Inputs inputs) const {
  Expect(inputs, 2, 3).rank(0, 2, 3).rank(1, inputs[0].dim());
}

void Conv2dOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 2, 3);
  check_convolution(expect.floating(0), *this, sizes_of(inputs[0]), sizes_of(inputs[1]));
}
void Conv2dInputGradOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 2);
  const Shape y = check_convolution(expect, convolution(), shape, sizes_of(inputs[1]));
  expect.floating(0).dtype_as(1, 0).that(may_be_equal(y, sizes_of(inputs[0])),
                                         "a gradient of the shape that the convolution gives");
}
void Conv2dWeightGradOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 2);
  const Shape y = check_convolution(expect, convolution(), sizes_of(inputs[0]), shape);
  expect.floating(0).dtype_as(1, 0).that(may_be_equal(y, sizes_of(inputs[1])),
                                         "a gradient of the shape that the convolution gives");
}

void MaxPool2dOp::check_call(Inputs inputs) const { Expect(inputs, 1).rank(0, 4); }
void MaxPool2dGradOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 2);
  check_images(expect, shape);
  // The op does not know whether the pool rounded up.
  SlidingWindow window{kernel, stride, padding, dilation, /*ceil_mode=*/true};
  window.ceil_mode = may_be_equal(sizes_of(inputs[0]), window.result_shape(kName, shape, shape[1]));
  check_pooled(expect, inputs[0], shape, window);
  expect.sizes_as(1, 0).dtype(1, inputs[0].dtype() == kFloat64 ? kInt64 : kInt32);
}
void AvgPool2dOp::check_call(Inputs inputs) const { Expect(inputs, 1).rank(0, 4).sizes(0, shape); }
void AvgPool2dGradOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 1);
  check_pooled(expect, inputs[0], shape, {kernel, stride, padding, 1, ceil_mode});
}

void ResampleOp::check_call(Inputs inputs) const {
  Expect(inputs, 1)
      .floating(0)
      .dim(0, dim)
      .within("filter", filter, 0, static_cast<int64_t>(Filter::kWideCubic))
      .that(step >= 0 && step <= 0x1p62, "a step that is not negative")
      .that(!known_less(from, 1) && same(inputs[0].sym_size(dim), transposed ? to : from),
            "the size that it starts from to be the input's");
}
void AdaptiveArgmaxOp::check_call(Inputs inputs) const { Expect(inputs, 1).dim(0, dim); }

void LayerNormOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 3);
  expect.within("rank", rank, 1, inputs[0].dim()).like(2, 1);
  check_norm(expect, inputs[0], sizes_of(inputs[0]).last(rank));
}
void GroupNormOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 3);
  expect.rank(0, 2, kMaxRank).within("number of groups", groups, 1, INT64_MAX).like(2, 1);
  expect.that(same(inputs[0].sym_size(1) % groups, 0), "as many channels in each group");
  check_norm(expect, inputs[0], {inputs[0].sym_size(1)});
}
void RowNormGradOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 4);
  check_images(expect, form);
  expect.that(
      same(product(form), inputs[0].sym_numel()) && same(form[1] * form[2], inputs[1].sym_numel()),
      "a form with the elements of the input and of the weight");
  const Dtype wide = check_norm(expect, inputs[0], sizes_of(inputs[1]));
  expect.dtype(2, wide).sizes(2, {form[0] * form[1], 2}).like(3, 0);
}
void ChannelMomentsOp::check_call(Inputs inputs) const {
  Expect(inputs, 1).floating(0).rank(0, 2, kMaxRank);
}
void BatchNormOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 4);
  expect.rank(0, 2, kMaxRank).like(2, 1).dtype_as(3, 1).sizes(3, {2, inputs[0].sym_size(1)});
  check_norm(expect, inputs[0], {inputs[0].sym_size(1)});
}
void BatchNormGradOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 4);
  expect.rank(0, 2, kMaxRank).like(3, 0).dtype_as(2, 1).sizes(2, {2, inputs[0].sym_size(1)});
  check_norm(expect, inputs[0], {inputs[0].sym_size(1)});
}

void SoftmaxOp::check_call(Inputs inputs) const { Expect(inputs, 1); }
void LogSoftmaxOp::check_call(Inputs inputs) const { Expect(inputs, 1); }
void AttentionOp::check_call(Inputs inputs) const { check_attention(*this, inputs, 0); }
void AttentionGradOp::check_call(Inputs inputs) const { check_attention(*this, inputs, 3); }
void AttentionKeepOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 1);
  check_images(expect, shape);
  expect.dtype(0, kInt64).sizes(0, {1}).that(dropout >= 0 && dropout <= 1, "a dropout from 0 to 1");
}

void RecurrentOp::check_call(Inputs inputs) const {
  Expect(inputs, 5).within("cell", cell, 0, kLstmCell).wide(0).dtype(4, kInt64);
}
void RecurrentGradOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 5);
  expect.within("cell", cell, 0, kLstmCell).wide(0).rank(0, 3).dtype(4, kInt64);
  for (const size_t i : {1, 2, 3}) expect.dtype_as(i, 0);
  const DimSpan y = sizes_of(inputs[0]);
  expect.that(keeps || same(y[0], 0), "every step to have been kept")
      .sizes(1, {states(), y[1], y[2]})
      .sizes(2, {keeps ? y[0] : Dim(1), y[1], kept() * y[2]})
      .sizes(3, {gates() * y[2], y[2]})
      .sizes(4, {y[1]});
}

void LuOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 1);
  check_square(expect, inputs[0]);
}
void LuSolveOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 4);
  expect.sizes(3, check_system(expect, inputs)).dtype(3, kInt64).like(2, 0);
}
void TriangularSolveOp::check_call(Inputs inputs) const { check_system(Expect(inputs, 2), inputs); }
void CholeskyOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 1);
  check_square(expect, inputs[0]);
}
void FromPivots::check_call(Inputs inputs) const {
  const Expect expect(inputs, 3);
  expect.sizes(2, check_square(expect, inputs[0])).dtype(2, kInt64).like(1, 0);
}

void DequantizeOp::check_call(Inputs inputs) const { Expect(inputs, 1); }
void QuantizedMatmulOp::check_call(Inputs inputs) const {
  const Expect expect(inputs, 2, 3);
  expect.floating(0).that(inputs[0].dtype() != kFloat64, "an input that is computed in float32");
  if (inputs.size() == 3) expect.dtype_as(2, 0);
}

void check_skip(Inputs inputs) {
  Expect(inputs, 1, SIZE_MAX).dtype(inputs.size() - 1, kBool).rank(inputs.size() - 1, 0);
}
void SgdOp::check_call(Inputs inputs) const { check_update(inputs, moments, 0, 1); }
void AdamOp::check_call(Inputs inputs) const { check_update(inputs, moments, 2, 3); }
void RmspropOp::check_call(Inputs inputs) const {
  check_update(inputs, moments, centered ? 2 : 1, centered ? 3 : 2);
}
void AdagradOp::check_call(Inputs inputs) const { check_update(inputs, moments, 1, 1); }

// NOLINTEND(readability-convert-member-functions-to-static, bugprone-unused-raii)

}  // namespace keen::detail
