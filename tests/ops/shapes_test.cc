#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Views, ShareMemory) {
  const Tensor x = zeros({2, 3});
  x.t()[2].fill_(1);
  x.view({-1}).slice(0, 0, {}, 3).add_(5);
  x.unsqueeze(0).expand({4, 2, 3})[3][1][1] = 7;
  EXPECT_TRUE(holds(x, {5, 0, 1, 5, 7, 1}));
  EXPECT_TRUE(x.contiguous().is_same(x));
  EXPECT_TRUE(x.t().reshape({3, 1, 2}).is_alias_of(x));
  EXPECT_FALSE(x.t().reshape({6}).is_alias_of(x));
}

TEST(Views, TakeEmptyBracesForAShapeAndNotForADtype) {
  const Tensor number = tensor({7}).view({});
  EXPECT_EQ(number.dim(), 0);
  EXPECT_TRUE(holds(number, {7}));
}

TEST(Bools, AreNeverMadeOfOtherBytesAndSurviveThem) {
  EXPECT_ERROR(kDtype, "must be 0 or 1", full({4}, 255, kUInt8).view(kBool));
  const Tensor mask = zeros({1, 300}, kBool);
  mask.view(kUInt8).fill_(255);
  EXPECT_TRUE(holds(mask.sum(), {300}));
  EXPECT_TRUE(matches(mask.nonzero().select(1, 1), arange(300)));
}

TEST(Pieces, AreRefusedInNumbersThatNoMemoryHolds) {
  const Tensor endless = ones({1}).expand({int64_t{1} << 40});
  EXPECT_ERROR(kValue, "too many", endless.unbind());
  EXPECT_ERROR(kValue, "too many", endless.split(1));
  EXPECT_ERROR(kValue, "too many", endless.chunk(INT64_MAX));
  EXPECT_EQ(empty({0, int64_t{1} << 40}).diff(int64_t{1} << 39).size(1), int64_t{1} << 39);
}

TEST(Sizes, OfViewsDoNotOverflow) {
  EXPECT_ERROR(kShape, "too large", ones({1}, kFloat64).expand({int64_t{1} << 60}).nbytes());
  EXPECT_ERROR(kShape, "too large",
               ones({1}).expand({int64_t{1} << 32}).unfold(0, int64_t{1} << 31, 1));
}

TEST(EmptyTensors, TakeNoTimeHoweverLongTheirOtherSizes) {
  constexpr int64_t kEndless = int64_t{1} << 40;
  EXPECT_EQ(unique(empty({0, kEndless}), 0).values.size(1), kEndless);
  EXPECT_EQ(max_pool2d(empty({kEndless, 0, 2, 2}), 2).size(0), kEndless);
  EXPECT_EQ(avg_pool2d(empty({kEndless, 0, 2, 2}), 2).size(0), kEndless);
}

TEST(Pooling, TakesAWindowFarLargerThanTheImage) {
  const Tensor x = arange(16.0).view({1, 4, 2, 2});
  EXPECT_TRUE(holds(max_pool2d(x, INT32_MAX, {.padding = INT32_MAX / 2}), {3, 7, 11, 15}));
}

TEST(Roll, TakesAnyShift) {
  // Both are 1 modulo 3.
  EXPECT_TRUE(holds(roll(arange(3), INT64_MIN), {2, 0, 1}));
  EXPECT_TRUE(holds(roll(arange(3), INT64_MAX), {2, 0, 1}));
}

TEST(Arguments, ThatLibTorchReadsAsFlagsOrAsADeviceDoNotCompile) {
  const auto takes = [](auto... given) {
    return requires { unique_consecutive(Tensor(), given...); };
  };
  EXPECT_TRUE(takes(1));
  EXPECT_FALSE(takes(true));
  EXPECT_FALSE((std::is_constructible_v<Device, std::nullptr_t>));
}

TEST(Views, ClampASliceAndNothingElse) {
  const Tensor x = arange(4);
  EXPECT_TRUE(holds(x.slice(0, -9, INT64_MAX), {0, 1, 2, 3}));
  EXPECT_TRUE(holds(x.slice(0, 3, 1), {}));
  EXPECT_TRUE(holds(x.slice(0, 1, {}, INT64_MAX), {1}));
  EXPECT_ERROR(kIndex, "narrow: 3 indices from 2 are out of range", x.narrow(0, 2, 3));
  EXPECT_ERROR(kIndex, "index 4 is out of range for dimension 0 of size 4", x[4]);
  EXPECT_ERROR(kIndex, "index -5", x[-5]);
  EXPECT_ERROR(kIndex, "0-d tensor has no dimension", x[0][0]);
  EXPECT_ERROR(kValue, "positive step", x.slice(0, 0, 4, 0));
}

TEST(Views, RefuseShapesThatDoNotFit) {
  const Tensor x = zeros({2, 3});
  EXPECT_ERROR(kShape, "[4, -1] to [2, 3], which has 6 elements", x.view({4, -1}));
  EXPECT_ERROR(kShape, "one -1", x.view({-1, -1}));
  EXPECT_ERROR(kShape, "could be any size", zeros({0, 3}).view({0, -1}));
  EXPECT_ERROR(kShape, "use reshape()", x.t().view({6}));
  EXPECT_ERROR(kShape, "only a size of 1", x.expand({4, 3}));
  EXPECT_ERROR(kIndex, "twice", x.permute({1, -1}));
  EXPECT_ERROR(kIndex, "expected -2 to 1", x.transpose(0, 2));
  EXPECT_ERROR(kIndex, "twice", x.sum({0, 0}));
}

TEST(Views, PermuteEqualAndUnitSizes) {
  const Tensor y = arange(25).view({1, 5, 5}).permute({2, 1, 0}).contiguous();
  EXPECT_EQ(y.sizes(), Ints({5, 5, 1}));
  EXPECT_TRUE(holds(y[1], {1, 6, 11, 16, 21}));
}

TEST(Sizes, GoPastThirtyOneBits) {
  constexpr int64_t kCount = (int64_t{1} << 31) + 5;
  const Tensor x = ones({kCount}, kUInt8);
  x[-1] = 3;
  EXPECT_EQ(x.sum().item<int64_t>(), kCount + 2);
  EXPECT_TRUE(holds(x.slice(0, kCount - 2), {1, 3}));
}

TEST(Matmul, OfAnEmptyInnerSizeIsZeros) {
  EXPECT_TRUE(matches(matmul(ones({3, 2, 0}), ones({3, 0, 3})), zeros({3, 2, 3})));
  EXPECT_TRUE(holds(linear(ones({2, 0}), ones({1, 0}), tensor({4.0})), {4, 4}));
}

// Small integers make every product and sum exact, in any order.
TEST(Matmul, IsExactAtEveryEdgeOfATile) {
  for (const int64_t m : {1, 2, 3, 5, 6, 7, 8, 13, 14}) {
    for (const int64_t n : {1, 7, 8, 9, 16, 17, 33, 49, 64, 65, 131}) {
      for (const int64_t k : {1, 5, 333}) {
        const Tensor a = randint(-4, 5, {m, k}, kFloat32);
        const Tensor b = randint(-4, 5, {k, n}, kFloat32);
        const Tensor expected = (a.unsqueeze(2) * b).sum(1);
        ASSERT_TRUE(matches(matmul(a, b), expected)) << m << ' ' << n << ' ' << k;
        ASSERT_TRUE(matches(matmul(a.t().contiguous().t(), b.t().contiguous().t()), expected));
      }
    }
  }
  EXPECT_TRUE(holds(matmul(tensor({{2.0}}).expand({2, 3}), tensor({1.0, 2.0}).expand({3, 2})),
                    {6, 12, 6, 12}));
}

TEST(Matmul, SharesOutALongInnerSizeAndDoesNotDrift) {
  constexpr int64_t kLength = 3'000'001;
  const Tensor tenths = full({kLength}, 0.1);
  EXPECT_TRUE(holds(dot(tenths, ones({kLength})), {0.1 * kLength}, 1e-5));
  const Tensor rows = randint(-3, 4, {3, 100'003}, kFloat32);
  const Tensor bias = tensor({1.0, 2.0, 3.0});
  EXPECT_TRUE(matches(linear(rows, rows, bias), (rows.unsqueeze(1) * rows).sum(2) + bias));
}

TEST(Arguments, OfProductsAreChecked) {
  EXPECT_ERROR(kDtype, "float32 and float64", matmul(ones({1}), ones({1}, kFloat64)));
  EXPECT_ERROR(kShape, "both need a dimension", matmul(ones({}), ones({1})));
  EXPECT_ERROR(kShape, "batch sizes 2 and 3", bmm(ones({2, 1, 1}), ones({3, 1, 1})));
  EXPECT_ERROR(kShape, "mm: expected a 2-d", mm(ones({2}), ones({2, 2})));
  EXPECT_ERROR(kShape, "linear: expected a bias of shape [3]",
               linear(ones({2}), ones({3, 2}), ones({2})));
}

TEST(Arguments, OfWindowsAreChecked) {
  const Tensor x = ones({1, 2, 4, 4});
  EXPECT_ERROR(kShape, "expects 3 input channels", conv2d(x, ones({1, 3, 1, 1})));
  EXPECT_ERROR(kShape, "does not fit", conv2d(x, ones({1, 2, 5, 5})));
  EXPECT_ERROR(kValue, "stride", conv2d(x, ones({1, 2, 1, 1}), {}, {.stride = 0}));
  EXPECT_ERROR(kValue, "into 2 groups", conv2d(x, ones({3, 1, 1, 1}), {}, {.groups = 2}));
  EXPECT_ERROR(kShape, "[batch, channels, h, w]", max_pool2d(ones({4, 4}), 2));
  EXPECT_ERROR(kValue, "more than half", max_pool2d(x, 2, {.padding = 2}));
  EXPECT_ERROR(kDtype, "got uint8", avg_pool2d(x.to(kUInt8), 2));
  EXPECT_EQ(conv2d(x[0], ones({3, 2, 1, 2})).sizes(), Ints({3, 4, 3}));
}

TEST(Arguments, ThatAreIndicesAreChecked) {
  EXPECT_ERROR(kIndex, "cross_entropy: index 10 is out of range for dimension 1 of size 10",
               cross_entropy(ones({1, 10}), tensor({10})));
  EXPECT_ERROR(kIndex, "index -1", index_select(ones({3, 2}), 0, tensor({-1})));
  EXPECT_ERROR(kIndex, "index 2", scatter_add(ones({2}), 0, tensor({2}), ones({1})));
  EXPECT_ERROR(kDtype, "int64 or int32", gather(ones({2}), 0, ones({1})));
  EXPECT_ERROR(kShape, "labels of shape [2]", cross_entropy(ones({2, 3}), tensor({{0}, {1}})));
  EXPECT_ERROR(kDtype, "labels are integers", cross_entropy(ones({2, 3}), tensor({0.0, 1.0})));
  EXPECT_ERROR(kShape, "only dimension 0 may differ", cat({ones({1, 2}), ones({1, 3})}));
}

TEST(Arguments, ThatAreDimensionsAreNotTakenForFlags) {
  const Tensor x = arange(6.0).view({2, 3});
  EXPECT_TRUE(holds(x.var({1}), {1, 1}));
  EXPECT_TRUE(holds(x.std({-1}), {1, 1}));
  EXPECT_TRUE(holds(var(x, {0}), {4.5, 4.5, 4.5}));
  EXPECT_TRUE(holds(x.var(0), {4.5, 4.5, 4.5}));
  EXPECT_TRUE(holds(x[0].var(false) * 3, {2}, 1e-6));
}

template <class T>
concept TakesPositionalSettings = requires(T x) { conv2d(x, x, x, {1, 1}); } || requires(T x) {
  max_pool2d(x, 2, {1, 1});
} || requires(T x) { avg_pool2d(x, 2, {1}); };

TEST(Arguments, ThatLibTorchReadsAsAStrideDoNotCompile) {
  EXPECT_FALSE(TakesPositionalSettings<Tensor>);
}

TEST(Convolution, TakesWindowsThatMostlyMissTheImage) {
  for (const int64_t far : {100'000, INT32_MAX}) {
    const Tensor x = ones({1, 8, 4, 4}).requires_grad_();
    const Tensor w = ones({1, 8, 3, 3}).requires_grad_();
    const Tensor y = conv2d(x, w, {}, {.stride = far, .padding = far});
    y.sum().backward();
    EXPECT_TRUE(holds(y, {0, 0, 0, 0, 72, 0, 0, 0, 0}));
    EXPECT_TRUE(matches(w.grad(), ones_like(w)));
  }
}

TEST(Arguments, OfRearrangementsAreChecked) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(kIndex, "embedding: index -1 is out of range for dimension 0 of size 2",
               embedding(x, tensor({-1})));
  EXPECT_ERROR(kIndex, "one_hot: index 3", one_hot(tensor({3}), 3));
  EXPECT_ERROR(kShape, "the sizes add up to 2", split_with_sizes(x, {1, 1}, 1));
  EXPECT_ERROR(kValue, "positive size", split(x, 0));
  EXPECT_ERROR(kShape, "no count for each dimension", x.repeat({2}));
  EXPECT_ERROR(kValue, "tile: the count -1", tile(x, {-1}));
  EXPECT_ERROR(kShape, "a reflect border of 3 needs 4 elements", pad(x, {3, 0}, "reflect"));
  EXPECT_ERROR(kShape, "two widths", pad(x, {1}));
  EXPECT_ERROR(kValue, "\"edge\"", pad(x, {1, 1}, "edge"));
  EXPECT_ERROR(kIndex, "twice", x.diagonal(0, 1, -1));
  EXPECT_ERROR(kShape, "unflatten: cannot give the shape [2, 2] to [3]", x.unflatten(1, {2, 2}));
  EXPECT_ERROR(kShape, "expected matrices", x[0].tril());
}

TEST(Rearrangements, TakeTheirLimitingCases) {
  const Tensor x = arange(4).view({2, 2});
  EXPECT_TRUE(holds(roll(x, 1), {3, 0, 1, 2}));
  EXPECT_TRUE(holds(repeat_interleave(x, 2), {0, 0, 1, 1, 2, 2, 3, 3}));
  EXPECT_TRUE(holds(one_hot(tensor({2})), {0, 0, 1}));
  EXPECT_TRUE(holds(x.diagonal(9), {}));
  EXPECT_TRUE(holds(x.triu(INT64_MAX), {0, 0, 0, 0}));
  EXPECT_FALSE(x.repeat({1, 1}).is_alias_of(x));
  EXPECT_EQ(chunk(ones({0}), 3).size(), 3U);
  EXPECT_EQ(roll(ones({0}), 1, 0).numel(), 0);
}

TEST(Tile, TakesMoreCountsThanTheRankHasRoomFor) {
  const Tensor tiled = arange(2).tile(Shape::filled(10, 2));
  EXPECT_EQ(tiled.size(0), 2);
  EXPECT_TRUE(matches(tiled.flatten(), arange(2048) % 2));
}

TEST(Cat, JoinsAnEmptyVectorToAnyShape) {
  EXPECT_TRUE(matches(cat({empty({0}), ones({2, 3}), ones({2, 1})}, 1), ones({2, 4})));
}

TEST(Arange, CountsEitherWay) {
  EXPECT_TRUE(matches(arange(5, 0, -2), tensor({5, 3, 1})));
  EXPECT_TRUE(matches(arange(0, 1, 0.25), tensor({0, 0.25, 0.5, 0.75})));
  EXPECT_ERROR(kValue, "other than 0", arange(0, 1, 0));
  EXPECT_ERROR(kValue, "cannot get from 3 to 1", arange(3, 1));
}

/// [1, 2, 2, 2] with the values 0 to 7, in channels-last memory.
Tensor convolved() { return conv2d(arange(8.0).view({1, 2, 2, 2}), eye(2).view({2, 2, 1, 1})); }

TEST(ChannelsLast, HasTrueStridesAndReadsOutRowMajor) {
  const Tensor y = relu(convolved());
  EXPECT_EQ(y.strides(), Ints({8, 1, 4, 2}));
  EXPECT_TRUE(holds(y, {0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_TRUE(holds(y.view({-1}), {0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_ERROR(kAliasing, "contiguous()", y.data_ptr<float>());
  EXPECT_EQ(y.contiguous().data_ptr<float>()[1], 1);
}

TEST(ChannelsLast, RefusesAWriteThatWouldMissAView) {
  Tensor y = convolved();
  const Tensor flat = y.view({-1});
  EXPECT_ERROR(kAliasing, "only one of the two", y.add_(1));
  EXPECT_ERROR(kAliasing, "only one of the two", flat[0].zero_());
  y = Tensor();
  EXPECT_TRUE(holds(flat.add_(1).slice(0, 0, 2), {1, 2}));
}

TEST(ChannelsLast, AliasesWhereItCan) {
  const Tensor y = convolved();
  y.view({2, 4})[1].zero_();
  EXPECT_TRUE(holds(y, {0, 1, 2, 3, 0, 0, 0, 0}));
}

}  // namespace
}  // namespace keen::test
