#include <keen/core/pool.h>

#include <thread>

#include "tests/expect.h"

namespace keen::test {
namespace {

TEST(Scratch, RefusesACountWhoseBytesOverflow) {
  EXPECT_ERROR(kMemory, "out of host memory", detail::Scratch<double>(int64_t{1} << 61));
}

TEST(Tensor, IsOnePointer) { EXPECT_EQ(sizeof(Tensor), sizeof(void*)); }

TEST(Tensor, TakesItsDtypeAndShapeFromALiteral) {
  EXPECT_EQ(tensor({1, 2}).dtype(), kInt64);
  EXPECT_EQ(tensor({1, 2.5}).dtype(), kFloat32);
  EXPECT_EQ(tensor({true, false}).dtype(), kBool);
  EXPECT_EQ(tensor(3.0).dim(), 0);
  EXPECT_EQ(tensor({1}).sizes(), Ints({1}));
  EXPECT_EQ(tensor({{1}, {2}}).sizes(), Ints({2, 1}));
  EXPECT_EQ(tensor({0.1}, kFloat64).item<double>(), 0.1);
  EXPECT_EQ(tensor({INT64_MAX}).item<int64_t>(), INT64_MAX);
  EXPECT_ERROR(kShape, "ragged", tensor({{1, 2}, {3}}));
  EXPECT_ERROR(kShape, "ragged", tensor({1, {2, 3}}));
}

TEST(Tensor, CopiesAVectorKeepingItsType) {
  std::vector<double> values{1, 2};
  const Tensor copy = tensor(values);
  values[0] = 9;
  EXPECT_EQ(copy.dtype(), kFloat64);
  EXPECT_TRUE(holds(copy, {1, 2}));
  EXPECT_EQ(tensor(std::vector<bool>{true, false}).to_vector<bool>(),
            (std::vector<bool>{true, false}));
}

TEST(Tensor, BorrowsASpanUntilItsLastViewGoes) {
  std::vector<float> values{1, 2, 3, 4};
  int deleted = 0;
  Tensor row = from_span(std::span(values), {2, 2}, [&] { ++deleted; })[1];
  row.add_(1);
  EXPECT_EQ(values, (std::vector<float>{1, 2, 4, 5}));
  EXPECT_EQ(deleted, 0);
  row = Tensor();
  EXPECT_EQ(deleted, 1);
  EXPECT_ERROR(kShape, "the span has 4", from_span(std::span(values), {3}));
}

TEST(Tensor, ReadsOutRowMajorAndConverted) {
  const Tensor x = tensor({{1.5, 2.5}, {3.5, -4.5}}).t();
  EXPECT_EQ(x.strides(), Ints({1, 2}));
  EXPECT_EQ(x.to_vector<int64_t>(), (std::vector<int64_t>{1, 3, 2, -4}));
  EXPECT_EQ(x[1][1].item<double>(), -4.5);
  EXPECT_ERROR(kShape, "expected one element", x.item<float>());
  EXPECT_ERROR(kDtype, "holds float32, not float64", x.data_ptr<double>());
}

TEST(Tensor, WritesElementsWhenATemporaryIsAssignedTo) {
  const Tensor x = zeros({2, 2});
  x[0] = 1;
  x[1] = tensor({2, 3});
  x[1][0] += 5;
  EXPECT_TRUE(holds(x, {1, 1, 7, 3}));
}

TEST(Tensor, MayBeFreedAfterItsThreadHasEnded) {
  empty_cache();
  const size_t before = memory_stats().bytes_in_use;
  Tensor small;
  Tensor large;
  std::thread([&] {
    small = ones({4}) + 1;
    large = ones({8000}) + 2;
  }).join();
  EXPECT_EQ(small.sum().item<int>() + large.sum().item<int>(), 8 + 24000);
  std::thread([&] { small = large = Tensor(); }).join();
  empty_cache();
  EXPECT_EQ(memory_stats().bytes_in_use, before);
}

TEST(Pool, RoundsEachSizeUpByAtMostAnEighth) {
  for (size_t bytes = 1; bytes < size_t{1} << 40; bytes += bytes / 37 + 1) {
    const size_t rounded = detail::class_bytes(detail::size_class(bytes));
    ASSERT_GE(rounded, bytes);
    ASSERT_LE(rounded, bytes + std::max<size_t>(64, bytes / 8));
  }
}

TEST(Pool, KeepsABoundedCache) {
  empty_cache();
  constexpr int64_t kMegabyte = 1 << 20;
  for (int64_t size = 1; size <= 64; ++size) empty({size * kMegabyte}, kUInt8);
  EXPECT_LE(memory_stats().cached_bytes, size_t{3} * 65 * kMegabyte);
  empty_cache();
  EXPECT_EQ(memory_stats().cached_bytes, 0U);
}

}  // namespace
}  // namespace keen::test
