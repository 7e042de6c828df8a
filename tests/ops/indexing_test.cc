#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Subscript, WithoutTensorsIsAViewAndWithThemACopy) {
  const Tensor x = arange(6).view({2, 3});
  x.index({1, Slice(None, None, 2)}).zero_();
  x.index({tensor({0})}).zero_();
  x.index({tensor(0), -1}).fill_(9);
  x[tensor(0)][0] = 7;
  EXPECT_TRUE(holds(x, {7, 1, 9, 0, 4, 0}));
}

TEST(Subscript, SaysWhatIsWrongWithIt) {
  const Tensor x = zeros({2, 3, 4});
  EXPECT_ERROR(kIndex, "index: index 4 is out of range for dimension 2 of size 4",
               x.index({0, None, Slice(), 4}));
  EXPECT_ERROR(kIndex, "index -5 is out of range for dimension 2 of size 4",
               x.index({0, Slice(), tensor({1, -5})}));
  EXPECT_ERROR(kIndex, "indices for 4 dimensions", x.index({0, 0, 0, 0}));
  EXPECT_ERROR(kIndex, "at most one Ellipsis", x.index({"...", 0, Ellipsis}));
  EXPECT_ERROR(kIndex, "but got \":\"", x.index({":"}));
  EXPECT_ERROR(kShape, "the mask [4] does not have the sizes [3]",
               x.index({Slice(), ones({4}, kBool)}));
  EXPECT_ERROR(kShape, "cannot broadcast [2] with [3]",
               x.index({tensor({0, 1}), tensor({0, 1, 2})}));
  EXPECT_ERROR(kDtype, "but got float32", x.index({ones({1})}));
  EXPECT_ERROR(kValue, "positive step", x.index({Slice(None, None, -1)}));
  EXPECT_ERROR(kValue, "undefined", x.index({Tensor()}));
  EXPECT_ERROR(kIndex, "use index()", x[tensor({0, 1})]);
  EXPECT_ERROR(kShape, "cannot broadcast the values [5] to the [2, 3, 4]",
               x.index_put_({tensor({0, 1})}, ones({5})));
}

TEST(Writes, ThatMeetABadIndexChangeNothing) {
  for (const Dtype dtype : {kFloat32, kFloat16, kInt8}) {
    const Tensor x = zeros({3}, dtype);
    const Tensor index = tensor({0, 1, 3});
    const Tensor values = ones({3}, dtype);
    const char* text = "index 3 is out of range for dimension 0 of size 3";
    EXPECT_ERROR(kIndex, text, x.index_put_({index}, values));
    EXPECT_ERROR(kIndex, text, x.index_add_(0, index, values));
    EXPECT_ERROR(kIndex, text, x.index_copy_(0, index, values));
    EXPECT_ERROR(kIndex, text, x.index_fill_(0, index, 1));
    EXPECT_ERROR(kIndex, text, x.scatter_(0, index, values));
    EXPECT_ERROR(kIndex, text, x.scatter_add_(0, index, values));
    EXPECT_ERROR(kIndex, text, x.scatter_reduce_(0, index, values, "amax"));
    EXPECT_ERROR(kShape, "the source has only 2", x.masked_scatter_(x == 0, ones({2}, dtype)));
    EXPECT_TRUE(holds(x, {0, 0, 0}));
  }
}

TEST(Writes, ReadTheirOwnDestinationAsItWas) {
  const Tensor reverse = tensor({2, 1, 0});
  const Tensor x = tensor({1, 2, 0});
  EXPECT_TRUE(holds(x.index_put_({reverse}, x), {0, 2, 1}));
  EXPECT_TRUE(holds(x.scatter_(0, reverse, x), {1, 2, 0}));
  EXPECT_TRUE(holds(x.scatter_add_(0, x, x), {1, 3, 2}));
}

TEST(Writes, LetTheLastOfRepeatedIndicesWinOnAnyNumberOfThreads) {
  const int64_t count = 4000;
  const Tensor index = arange(count) % 3;
  const Tensor values = arange(count).unsqueeze(1).expand({count, 64});
  const Tensor expected = tensor({{3999}, {3997}, {3998}}).expand({3, 64});
  EXPECT_TRUE(matches(zeros({3, 64}, kInt64).index_put_({index}, values), expected));
  EXPECT_TRUE(matches(
      zeros({3, 64}, kInt64).scatter_(0, index.unsqueeze(1).expand_as(values), values), expected));
}

TEST(RepeatedIndices, AddTheirGradientsInEveryOp) {
  const Tensor twice = tensor({0, 0});
  const Tensor x = leaf({5, 6});
  for (const Tensor& y :
       {x.gather(0, twice), x.index({twice}), x.take(twice), x.index_select(0, twice),
        x.take_along_dim(twice, 0), embedding(x.view({2, 1}), twice).view({2})}) {
    EXPECT_TRUE(holds(grad(y, {x}, {.grad_outputs = {tensor({0.2, 0.3})}})[0], {0.5, 0}, 1e-7));
  }
}

TEST(TakeAlongDim, CountsNegativeIndicesFromTheEnd) {
  const Tensor x = arange(6).view({2, 3});
  EXPECT_TRUE(holds(take_along_dim(x, tensor({{-1}}), 1).flatten(), {2, 5}));
  EXPECT_TRUE(holds(take_along_dim(x, tensor({{-1}})), {5}));
  EXPECT_ERROR(kIndex, "-7", take_along_dim(x, tensor({{-7}})));
}

TEST(NarrowFloats, AccumulateWideThroughIndicesAndScans) {
  const Tensor values = ones({4096}, kFloat16);
  const Tensor index = zeros({4096}, kInt64);
  const Tensor zero = zeros({1}, kFloat16);
  EXPECT_TRUE(holds(zero.index_add(0, index, values), {4096}));
  EXPECT_TRUE(holds(zero.index_put({index}, values, true), {4096}));
  EXPECT_TRUE(holds(zero.scatter_reduce(0, index, values, "mean", false), {1}));
  EXPECT_TRUE(holds(values.cumsum(0)[-1], {4096}));
  EXPECT_TRUE(holds(einsum("i,i", {values, values}), {4096}));
  EXPECT_TRUE(holds(adaptive_avg_pool1d(ones({1, 200'000}, kFloat16), 2), {1, 1}));
  EXPECT_TRUE(holds(adaptive_avg_pool2d(ones({1, 200'000, 2}), 2), {1, 1, 1, 1}, 1e-5));
}

TEST(ScatterReduce, WithoutItselfStartsFromNothing) {
  for (const Dtype dtype : {kInt8, kInt64, kFloat32}) {
    const auto reduce = [&](const char* way, int sign) {
      return tensor({7, 8}, dtype)
          .scatter_reduce(0, tensor({0, 0}), tensor({5, 3}, dtype) * sign, way, false);
    };
    EXPECT_TRUE(holds(reduce("amax", -1), {-3, 8}));
    EXPECT_TRUE(holds(reduce("amin", 1), {3, 8}));
    EXPECT_TRUE(holds(reduce("prod", -1), {15, 8}));
    EXPECT_TRUE(holds(reduce("sum", -1), {-8, 8}));
  }
}

TEST(Isin, FindsNothingInAnEmptySet) {
  const Tensor none = zeros({0}, kInt64);
  EXPECT_TRUE(holds(isin(arange(2), none), {0, 0}));
  EXPECT_TRUE(holds(isin(arange(2), none, false, true), {1, 1}));
}

TEST(Unfold, RefusesAWriteWhereWindowsOverlap) {
  const Tensor x = arange(5);
  for (const int64_t step : {1, 2})
    EXPECT_ERROR(kAliasing, "overlap", x.unfold(0, 3, step).add_(1));
  x.unfold(0, 2, 3).neg_();
  EXPECT_TRUE(holds(x, {0, -1, 2, -3, -4}));
  EXPECT_ERROR(kValue, "windows of 6", x.unfold(0, 6, 1));
}

TEST(Unfold, KeepsItsGradientAfterAWriteToItsBase) {
  const Tensor x = leaf({1, 2, 3, 4});
  const Tensor y = x + 0;
  const Tensor windows = y.unfold(0, 2, 1);
  y.mul_(10);
  windows.sum().backward();
  EXPECT_TRUE(holds(x.grad(), {10, 20, 20, 10}));
}

TEST(ViewAsDtype, SharesBytesAndChecksThatTheyDivide) {
  const Tensor x = tensor({1.0, 2.0, 4.0, 8.0});
  x.slice(0, 2).view(kInt32).add_(1 << 23);
  EXPECT_TRUE(holds(x, {1, 2, 8, 16}));
  EXPECT_EQ(x.slice(0, 2).view(kUInt8).storage_offset(), 8);
  EXPECT_TRUE(holds(x.view(kBFloat16), {0, 1, 0, 2, 0, 8, 0, 16}));
  EXPECT_ERROR(kShape, "the offset 1 as float64", x.slice(0, 1, 3).view(kFloat64));
  EXPECT_ERROR(kShape, "float32 [3]", x.slice(0, 0, 3).view(kFloat64));
  EXPECT_ERROR(kShape, "strides [2]", x.slice(0, 0, 4, 2).view(kUInt8));
}

TEST(Sort, PutsNaNLastAndKeepsEqualValuesInOrder) {
  const Tensor x = tensor({kNaN, 0.0, -kInf, -0.0, -kNaN, 1.0});
  EXPECT_TRUE(holds(x.argsort(), {2, 1, 3, 5, 0, 4}));
  EXPECT_TRUE(holds(x.argsort(-1, true), {0, 4, 5, 1, 3, 2}));
  EXPECT_TRUE(holds(x.topk(3).indices, {0, 4, 5}));
  EXPECT_TRUE(holds(x.median(), {kNaN}));
  EXPECT_TRUE(holds(x.quantile(0.25), {kNaN}));
  EXPECT_TRUE(
      holds(tensor({INT64_MAX, INT64_MIN, INT64_MAX - 1, int64_t{0}}).argsort(), {1, 3, 2, 0}));
  EXPECT_ERROR(kIndex, "topk: cannot take 7 elements", x.topk(7));
  EXPECT_ERROR(kIndex, "k from 1 to 6, but got 0", x.kthvalue(0));
  EXPECT_ERROR(kValue, "q from 0 to 1, but got 1.5", x.quantile(1.5));
}

TEST(IndexAdd, CountsEachRowOnceWhenThreadsShareOutThePlaces) {
  const int threads = get_num_threads();
  set_num_threads(3);
  const Tensor sums = zeros({7, 256}).index_add(0, arange(1000) % 7, ones({1000, 256}));
  set_num_threads(threads);
  const Tensor counts = tensor({143.F, 143.F, 143.F, 143.F, 143.F, 143.F, 142.F});
  EXPECT_TRUE(matches(sums, counts.view({7, 1}).expand({7, 256})));
}

TEST(Methods, ThatIndexAndScanLeaveTheirTensorAsItIs) {
  const Tensor x = tensor({3.F, 1.F, 4.F});
  EXPECT_TRUE(holds(x.repeat_interleave(tensor({2, 0, 1}), 0), {3, 3, 4}));
  EXPECT_TRUE(holds(x.index_copy(0, tensor({2, 0}), tensor({7.F, 8.F})), {8, 1, 7}));
  EXPECT_TRUE(holds(x.index_fill(0, tensor({1}), 9), {3, 9, 4}));
  EXPECT_TRUE(holds(x.masked_scatter(x > 2, tensor({7.F, 8.F})), {7, 1, 8}));
  EXPECT_TRUE(holds(tensor({1, 0, 1}).bincount(x, 3), {1, 7, 0}));
  EXPECT_TRUE(holds(x.cummax(0).indices, {0, 0, 2}));
  EXPECT_TRUE(holds(x.cummin(0).values, {3, 1, 1}));
  EXPECT_TRUE(matches(x.median(0, true).values, tensor({3.F})));
  EXPECT_TRUE(holds(x, {3, 1, 4}));
}

TEST(Methods, OfArithmeticTakeTheirOperandsInOrder) {
  const Tensor x = tensor({7.F, -7.F});
  const Tensor y = tensor({2.F, 4.F});
  EXPECT_TRUE(holds(x.add(y, 3), {13, 5}));
  EXPECT_TRUE(holds(x.sub(y, 3), {1, -19}));
  EXPECT_TRUE(holds(x.div(y, "floor"), {3, -2}));
  EXPECT_TRUE(holds(x.clone().div_(y, "trunc"), {3, -1}));
  EXPECT_TRUE(holds(x.lerp(y, 0.25), {5.75, -4.25}));
  EXPECT_TRUE(holds(x.addcmul(x, y, 2), {35, -63}));
  EXPECT_TRUE(holds(x.addcdiv(x, y, 2), {14, -10.5}));
  EXPECT_TRUE(holds(x, {7, -7}));
}

}  // namespace
}  // namespace keen::test
